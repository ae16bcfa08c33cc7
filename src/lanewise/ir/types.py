"""MLIR's builtin types. A dynamic size, stride or offset is None."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar, overload

from lanewise.ir.interned import Interned, lazy

if TYPE_CHECKING:
    import typing_extensions

    from lanewise.hardware.floats import FloatFormat
    from lanewise.ir.affine import AffineMap
    from lanewise.ir.attribute_parser import AttributeParser
    from lanewise.ir.attributes import Attribute, StridedLayout

    TypeT = typing_extensions.TypeVar("TypeT", bound="Type", default="Type", covariant=True)
else:  # Python 3.11 has no defaults, and only mypy needs this one.
    TypeT = TypeVar("TypeT")


class Type(Interned):
    """A scalar answers `shape`, `element` and `count` as a vector of no dimensions would."""

    if TYPE_CHECKING:
        shape: tuple[int, ...]
        element: Type
        bits: int
    else:
        shape = ()
        bits = 0  # the width of an integer, a float or a vector of them

        @lazy
        def element(self):
            return self

    @lazy
    def count(self) -> int:
        return prod(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def with_element(self, element: Type) -> Type:
        return element

    @classmethod
    def parse(cls, parser: AttributeParser) -> Type:
        """Read what follows the name of a dialect's type."""
        return cls()


class IntegerType(Type):
    bits: int
    signedness: str = ""  # "s", "u", or "" for signless

    def spell(self) -> str:
        return f"{self.signedness}i{self.bits}"


class IndexType(Type):
    bits = 64

    def spell(self) -> str:
        return "index"


class FloatType(Type):
    """The builtin dialect makes one of these from each row of the table of float formats."""

    format: FloatFormat

    @lazy
    def bits(self) -> int:
        return self.format.bits

    def spell(self) -> str:
        return self.format.name


class NoneType(Type):
    def spell(self) -> str:
        return "none"


class ComplexType(Type):
    part: Type

    def spell(self) -> str:
        return f"complex<{self.part}>"


class TupleType(Type):
    members: tuple[Type, ...]

    def spell(self) -> str:
        return f"tuple<{spell_types(self.members)}>"


class SignatureType(Type):
    """What the function types of all dialects have."""

    inputs: tuple[Type, ...]
    results: tuple[Type, ...]
    variadic = False


class FunctionType(SignatureType):
    def spell(self) -> str:
        return f"({spell_types(self.inputs)}) -> {spell_results(self.results)}"


class ShapedType(Type):
    def with_element(self, element: Type) -> Type:
        return type(self)(self.shape, element, *self.parameters[2:])

    @lazy
    def is_static(self) -> bool:
        return None not in self.shape

    def _spell_shape(self) -> str:
        return "".join([f"{spell_size(size)}x" for size in self.shape]) + self.element.text


class VectorType(ShapedType):
    shape: tuple[int, ...]
    element: Type

    @lazy
    def bits(self) -> int:
        return self.count * self.element.bits

    def spell(self) -> str:
        return f"vector<{self._spell_shape()}>"


class TensorType(ShapedType):
    """Only as the type of a constant's data."""

    shape: tuple[int, ...]
    element: Type

    def spell(self) -> str:
        return f"tensor<{self._spell_shape()}>"


class MemRefType(ShapedType):
    """`layout` and `space` are None for the default."""

    shape: tuple[Any, ...]  # int | None, which the shape of any other type is not
    element: Type
    layout: StridedLayout | AffineMap | None = None
    space: Attribute | None = None

    @property
    def strided(self) -> tuple[tuple[int | None, ...], int | None]:
        """`strides_and_offset`, for a memref that is known to have them."""
        assert self.strides_and_offset, self
        return self.strides_and_offset

    @property
    def has_contiguous_rows(self) -> bool:
        """Whether it has a last dimension, with a stride of 1."""
        return bool(self.rank and self.strides_and_offset and self.strides_and_offset[0][-1] == 1)

    @lazy
    def strides_and_offset(self) -> tuple[tuple[int | None, ...], int | None] | None:
        """In elements; None for a layout that strides cannot describe."""
        return self.layout.strides_and_offset() if self.layout else (row_major_strides(self.shape), 0)

    def spell(self) -> str:
        space = self.space and self.space.text.removesuffix(" : i64")
        return f"memref<{', '.join(map(str, filter(None, [self._spell_shape(), self.layout, space])))}>"


class UnrankedMemRefType(Type):
    element: Type
    space: Attribute | None = None

    def spell(self) -> str:
        space = f", {self.space.text.removesuffix(' : i64')}" if self.space else ""
        return f"memref<*x{self.element}{space}>"


class OpaqueType(Type):
    """A type that Lanewise carries along without looking into it."""

    spelling: str

    def spell(self) -> str:
        return self.spelling


i1, i4, i8, i16, i32, i64 = (IntegerType(bits) for bits in (1, 4, 8, 16, 32, 64))
index = IndexType()


def vector(shape: int | Iterable[int], element: Type) -> VectorType:
    return VectorType((shape,) if isinstance(shape, int) else tuple(shape), element)


def ranked(type: Type) -> MemRefType:
    """A type that is known to be a ranked memref, as that."""
    assert isinstance(type, MemRefType), type
    return type


def float_format(type: Type) -> FloatFormat:
    """That of a float, or of the elements of a vector of floats."""
    assert isinstance(type.element, FloatType), type
    return type.element.format


@overload
def row_major_strides(shape: Iterable[int]) -> tuple[int, ...]: ...
@overload
def row_major_strides(shape: Iterable[int | None]) -> tuple[int | None, ...]: ...
def row_major_strides(shape: Iterable[int | None]) -> tuple[int | None, ...]:
    strides: list[int | None] = []
    step: int | None = 1
    for size in reversed(list(shape)):
        strides.append(step)
        step = None if step is None or size is None else step * size
    return tuple(reversed(strides))


def spell_size(size: int | None) -> str:
    return "?" if size is None else str(size)


def spell_types(types: Iterable[Type]) -> str:
    return ", ".join([type.text for type in types])


def spell_results(types: Iterable[Type]) -> str:
    """What follows an arrow: parenthesised unless it is one plain type."""
    types = tuple(types)
    bare = len(types) == 1 and not isinstance(types[0], FunctionType)
    return types[0].text if bare else f"({spell_types(types)})"
