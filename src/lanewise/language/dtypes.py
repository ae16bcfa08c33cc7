"""Element types, and the type that results when they meet."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple, overload

from lanewise.dialects.builtin import FLOATS
from lanewise.ir.types import FloatType, IntegerType, Type, vector

if TYPE_CHECKING:
    import numpy as np

    from lanewise.hardware.floats import FloatFormat
    from lanewise.language.values import Fragment, LaneValue, Number, Operand

Literal = bool | int | float


class DType:
    """An element type. In a kernel, `lw.f16(x)` converts, and `lw.f16[4]` names a vector type."""

    def __init__(self, name: str, ir: IntegerType | FloatType, kind: str) -> None:
        self.name, self.ir, self.kind = name, ir, kind  # kind is "bool", "int", "uint" or "float"
        self.bits: int = ir.bits
        self.is_float, self.is_signed = kind == "float", kind == "int"
        # The least and the greatest of an integer type.
        self.span = -(self.is_signed << self.bits - 1), (1 << self.bits - self.is_signed) - 1

    @property
    def format(self) -> FloatFormat:
        assert isinstance(self.ir, FloatType)
        return self.ir.format

    @property
    def max(self) -> float:
        """The largest finite value."""
        return self.format.max_value if self.is_float else self.span[1]

    @property
    def min(self) -> float:
        """The smallest finite value."""
        if self.is_float:
            return -self.max if self.format.signed else self.format.decode(0)
        return self.span[0]

    @property
    def numpy(self) -> np.dtype[np.generic]:
        """The dtype of the arrays that hold it."""
        from lanewise.hardware.numpy_types import numpy_dtype

        return numpy_dtype(self.numpy_name)

    @property
    def numpy_name(self) -> str:
        return str(self.format.dtype) if self.is_float else self.kind + str(self.bits) * (self.bits > 1)

    @overload
    def __call__(self, value: Number, rounding: str | None = None) -> LaneValue: ...
    @overload
    def __call__(self, value: Fragment, rounding: str | None = None) -> Fragment: ...
    def __call__(self, value: Operand, rounding: str | None = None) -> LaneValue | Fragment:
        from lanewise.language.conversion import convert

        return convert(value, self, rounding)

    def __getitem__(self, length: int) -> ValueType:
        return ValueType(self, length)

    def __repr__(self) -> str:
        return f"lw.{self.name}"

    def __reduce__(self) -> tuple[Callable[[str], DType], tuple[str]]:
        return _named, (self.name,)


class ValueType(NamedTuple):
    dtype: DType
    length: int | None = None  # None for a scalar

    @property
    def ir(self) -> Type:
        return self.dtype.ir if self.length is None else vector(self.length, self.dtype.ir)

    def __repr__(self) -> str:
        return self.dtype.name + ("" if self.length is None else f"[{self.length}]")


def _float(mlir_name: str) -> DType:
    return DType(mlir_name.lower(), FLOATS[mlir_name], "float")


_WIDTHS = (4, 8, 16, 32, 64)
boolean = DType("bool", IntegerType(1), "bool")
i4, i8, i16, i32, i64 = (DType(f"i{bits}", IntegerType(bits), "int") for bits in _WIDTHS)
u4, u8, u16, u32, u64 = (DType(f"u{bits}", IntegerType(bits), "uint") for bits in _WIDTHS)
f16, bf16, f32, f64 = map(_float, ("f16", "bf16", "f32", "f64"))
f8e4m3fn, f8e5m2, f8e4m3fnuz, f8e5m2fnuz = map(_float, ("f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ"))
f8e8m0fnu, f6e2m3fn, f6e3m2fn, f4e2m1fn = map(_float, ("f8E8M0FNU", "f6E2M3FN", "f6E3M2FN", "f4E2M1FN"))

DTYPES = {each.name: each for each in list(globals().values()) if isinstance(each, DType)}


def _named(name: str) -> DType:
    return DTYPES[name]


def dtype_of_ir(type: Type) -> DType | None:
    """IR integers have no sign; they are taken as signed."""
    return next((dtype for dtype in DTYPES.values() if dtype.ir is type), None)


def unsigned(dtype: DType) -> DType:
    return DTYPES[f"u{dtype.bits}"]


def promote(first: DType, second: DType) -> DType | None:
    """The narrowest type that holds both, or None. An integer that meets a float becomes that float."""
    if first is second or second is boolean:
        return first
    if first is boolean:
        return second
    if first.is_float != second.is_float:
        return computing(first if first.is_float else second)
    if first.is_float:
        return _wider_float(first, second)
    holders = (
        each for each in (u8, i8, u16, i16, u32, i32, u64, i64) if holds(each, first) and holds(each, second)
    )
    return next(holders, None)


def _wider_float(first: DType, second: DType) -> DType:
    return first if holds(first, second) else second if holds(second, first) else f32


def holds(wide: DType, narrow: DType) -> bool:
    """Whether every value of `narrow` is one of `wide`, for two integer types or two float types."""
    if not wide.is_float:
        return wide.min <= narrow.min and narrow.max <= wide.max
    outer, inner = wide.format, narrow.format
    return wide is narrow or (
        wide.bits > narrow.bits
        and wide.bits >= 16
        and outer.mantissa_bits >= inner.mantissa_bits
        and outer.exponent_bits >= inner.exponent_bits
    )


def computing(dtype: DType) -> DType:
    """The type that arithmetic is done in: booleans and the types below 16 bits only store values."""
    if dtype.is_float:
        return dtype if dtype.bits >= 16 else f32
    return dtype if dtype.bits >= 8 else i32


def literal_dtype(value: Literal) -> DType | None:
    """The type of a Python number that meets no other."""
    if isinstance(value, (bool, float)):
        return boolean if isinstance(value, bool) else f32
    return next((dtype for dtype in (i32, i64, u64) if dtype.min <= value <= dtype.max), None)


def common_dtype(dtypes: Iterable[DType], literals: Iterable[Literal] = ()) -> DType | None:
    """A Python number takes the type of what it meets, if it fits."""
    found: DType | None = boolean
    for dtype in dtypes:
        found = found and promote(found, dtype)
    for literal in sorted(literals, key=lambda literal: not isinstance(literal, float)):
        if found and not takes_literal(found, literal):
            own = literal_dtype(literal)
            found = own and promote(found, own)
    return found


def takes_literal(dtype: DType, literal: Literal) -> bool:
    if dtype is boolean:
        return isinstance(literal, bool)
    return dtype.is_float or (isinstance(literal, int) and dtype.min <= literal <= dtype.max)
