"""Other views of the same memory, and the numbers that describe a view."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING

from lanewise.dialects.memref.base import Named, compatible, memref
from lanewise.ir.affine import AffineMap, dim
from lanewise.ir.attributes import DYNAMIC, StridedLayout
from lanewise.ir.constraints import AnyMemRef, AnyRankMemRef, Signless
from lanewise.ir.core import Op, Value
from lanewise.ir.directives import check_mixed, mixed
from lanewise.ir.fields import Attr, Operand, Operands, Result, Results
from lanewise.ir.kinds import AFFINE_MAP, Int, IntArray, ListOf
from lanewise.ir.syntax import DIRECTIVES
from lanewise.ir.types import MemRefType, Type, UnrankedMemRefType, i8, i32, i64, index

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser

_TYPES = "attr-dict `:` type($source) `to` type($result)"


def known(static: Sequence[int]) -> list[int | None]:
    return [None if item == DYNAMIC else item for item in static]


def _times(*factors: int | None) -> int | None:
    return 0 if 0 in factors else None if None in factors else prod(filter(None, factors))


def _strided(op: Op, type: Type) -> tuple[Sequence[int | None], int | None]:
    if not isinstance(type, MemRefType) or type.strides_and_offset is None:
        raise op.error(f"needs a layout of strides, which {type} does not have")
    return type.strides_and_offset


class ViewLike(Named):
    pure = True
    source: Operand[MemRefType | UnrankedMemRefType]
    result: Result[MemRefType | UnrankedMemRefType]

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        if source.element is not result.element or source.space is not result.space:
            raise self.error(f"keeps the element type and memory space, so cannot make {result} of {source}")


@memref.op("cast")
class Cast(ViewLike):
    """The same view, with more or less of its shape and layout known."""

    source, result = Operand(AnyRankMemRef), Result(AnyRankMemRef)
    syntax = f"$source {_TYPES}"

    def verify(self) -> None:
        super().verify()
        source, result = self.source.type, self.result.type
        if not isinstance(source, MemRefType) or not isinstance(result, MemRefType):
            return
        fits = compatible(source.shape, result.shape)
        if fits and source.layout is not result.layout:
            (strides, offset), (new_strides, new_offset) = _strided(self, source), _strided(self, result)
            mattering = [None if size == 1 else stride for size, stride in zip(source.shape, strides)]
            fits = compatible([offset, *mattering], [new_offset, *new_strides])
        if not fits:
            raise self.error(f"cannot make {result} of {source}: a size, stride or offset differs")


@memref.op("memory_space_cast", pure=True, hint="memspacecast")
class MemorySpaceCast(Named):
    """The same view, through another memory space."""

    source, result = Operand(AnyRankMemRef), Result(AnyRankMemRef)
    syntax = f"$source {_TYPES}"

    def verify(self) -> None:
        if self.source.type.parameters[:-1] != self.result.type.parameters[:-1]:
            raise self.error(
                f"changes only the memory space, so cannot make {self.result.type} of {self.source.type}"
            )


class Window(ViewLike):
    source = Operand(AnyRankMemRef)
    offsets, sizes, strides = Operands(index), Operands(index), Operands(index)
    static_offsets, static_sizes, static_strides = Attr(IntArray()), Attr(IntArray()), Attr(IntArray())
    result = Result(AnyMemRef)

    def mixed(self, part: str) -> list[int | Value]:
        """Its "offsets", "sizes" or "strides", as ints and values."""
        return mixed(getattr(self, f"static_{part}"), getattr(self, part))

    def check_lists(self, offsets: int, rank: int) -> None:
        super().verify()
        for part, count in (("offsets", offsets), ("sizes", rank), ("strides", rank)):
            check_mixed(self, part, getattr(self, f"static_{part}"), getattr(self, part), count)
        if any(DYNAMIC < item < 0 for item in self.static_offsets + self.static_sizes):
            raise self.error("has a negative offset or size")


def _listed(part: str) -> str:
    return f"custom<DynamicIndexList>(${part}, $static_{part})"


@memref.op("reinterpret_cast")
class ReinterpretCast(Window):
    """A view of the same allocation with a new offset, sizes and strides, counted from its start."""

    syntax = f"""$source `to` `offset` `` `:` {_listed("offsets")} `,` `sizes` `` `:` {_listed("sizes")}
        `,` `strides` `` `:` {_listed("strides")} {_TYPES}"""

    def verify(self) -> None:
        type = self.result.type
        self.check_lists(1, type.rank)
        strides, offset = _strided(self, type)
        given = known(self.static_offsets + self.static_sizes + self.static_strides)
        if not compatible(given, [offset, *type.shape, *strides]):
            raise self.error(f"has an offset, sizes or strides other than those of {type}")


@memref.op("subview")
class Subview(Window):
    """A window on a view. Dimensions of size 1 may be left out of the result."""

    syntax = f"$source `` {_listed('offsets')} {_listed('sizes')} {_listed('strides')} {_TYPES}"

    def _full_strides(self) -> list[int | None]:
        return list(map(_times, _strided(self, self.source.type)[0], known(self.static_strides)))

    def kept_dimensions(self) -> list[int]:
        """The dimension of the source behind each dimension of the result."""
        wanted = list(zip(self.result.type.shape, _strided(self, self.result.type)[0]))
        kept: list[int] = []
        for axis, (size, stride) in enumerate(zip(known(self.static_sizes), self._full_strides())):
            if wanted[len(kept) : len(kept) + 1] == [(size, stride)]:
                kept.append(axis)
            elif size != 1:
                return [-1] * (len(wanted) + 1)
        return kept

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        if not AnyMemRef.accepts(source):
            raise self.error(f"needs a ranked memref, not {source}")
        self.check_lists(source.rank, source.rank)
        strides, start = _strided(self, source)
        terms = [start, *map(_times, strides, known(self.static_offsets))]
        offset = None if None in terms else sum(filter(None, terms))
        if len(self.kept_dimensions()) != result.rank or _strided(self, result)[1] != offset:
            layout = StridedLayout(tuple(self._full_strides()), offset)
            full = MemRefType(tuple(known(self.static_sizes)), source.element, layout, source.space)
            raise self.error(f"gives {full}, or that without dimensions of size 1, not {result}")
        lists = zip(source.shape, *map(known, (self.static_offsets, self.static_sizes, self.static_strides)))
        for axis, (whole, first, size, step) in enumerate(lists):
            if None not in (whole, first, size, step) and size and not 0 <= first + (size - 1) * step < whole:
                raise self.error(f"runs past dimension {axis} of {source}")


@memref.op("view", pure=True)
class View(Named):
    """A run of bytes, from an offset on, as a memref of any element type."""

    source, byte_shift, sizes = Operand(AnyMemRef), Operand(index), Operands(index)
    result = Result(AnyMemRef)
    syntax = f"$source `[` $byte_shift `]` `` `[` $sizes `]` {_TYPES}"

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        if source.element is not i8 or source.rank != 1 or source.strides_and_offset != ((1,), 0):
            raise self.error(f"needs a plain 1-D memref of i8, not {source}")
        if result.layout or result.space is not source.space:
            raise self.error(f"gives a memref with no layout in the memory space of {source}, not {result}")
        if len(self.sizes) != result.shape.count(None):
            raise self.error(f"needs a size for each '?' of {result}, but has {len(self.sizes)}")


class Regrouping(ViewLike):
    source = Operand(AnyMemRef)
    reassociation = Attr(ListOf(ListOf(Int(i64))))
    result = Result(AnyMemRef)

    def check_groups(self, narrow: MemRefType, wide: MemRefType) -> None:
        super().verify()
        groups = self.reassociation
        axes = [axis for group in groups for axis in group]
        scalar = not groups and set(wide.shape) <= {1}
        if len(groups) != narrow.rank or not all(groups) or (axes != list(range(wide.rank)) and not scalar):
            raise self.error(
                f"needs a run of the dimensions of {wide}, in order, for each dimension of {narrow}"
            )
        sizes = [[wide.shape[axis] for axis in group] for group in groups]
        if tuple(None if None in each else prod(each) for each in sizes) != narrow.shape:
            raise self.error(f"cannot group {wide} into {narrow}: the sizes differ")
        (outer, offset), (inner, wide_offset) = _strided(self, narrow), _strided(self, wide)
        fits = compatible([offset], [wide_offset])
        for stride, group in zip(outer, groups):
            for axis in [axis for axis in reversed(group) if wide.shape[axis] != 1]:
                fits = fits and compatible([stride], [inner[axis]])
                stride = _times(inner[axis], wide.shape[axis])
        if not fits:
            raise self.error(f"cannot group {wide} into {narrow}: the strides do not line up")


@memref.op("collapse_shape")
class CollapseShape(Regrouping):
    """Merges runs of dimensions."""

    syntax = "$source $reassociation attr-dict `:` type($source) `into` type($result)"

    def verify(self) -> None:
        self.check_groups(self.result.type, self.source.type)


@memref.op("expand_shape")
class ExpandShape(Regrouping):
    """Splits dimensions into runs."""

    output_shape = Operands(index)
    static_output_shape = Attr(IntArray())
    syntax = f"""$source $reassociation `output_shape` {_listed("output_shape")}
        attr-dict `:` type($source) `into` type($result)"""

    def verify(self) -> None:
        self.check_groups(self.source.type, self.result.type)
        check_mixed(self, "sizes", self.static_output_shape, self.output_shape)
        if not compatible(known(self.static_output_shape), self.result.type.shape):
            raise self.error(f"has an output_shape other than that of {self.result.type}")


def _read_permutation(parser: Parser) -> tuple[AffineMap]:
    names, start = parser.list_in("()", parser.keyword), parser.position
    parser.expect("->")
    order = parser.list_in("()", parser.keyword)
    if sorted(order) != sorted(names):
        raise parser.error("expected the same names in another order", start)
    return (AffineMap(len(names), 0, tuple(dim(names.index(name)) for name in order)),)


DIRECTIVES["Permutation"] = _read_permutation, lambda printer, map: map.text.removeprefix("affine_map<")[:-1]


@memref.op("transpose")
class Transpose(ViewLike):
    """The same elements with the dimensions in another order."""

    source = Operand(AnyMemRef)
    permutation = Attr(AFFINE_MAP)
    result = Result(AnyMemRef)
    syntax = f"$source custom<Permutation>($permutation) {_TYPES}"

    def verify(self) -> None:
        super().verify()
        source, result, order = self.source.type, self.result.type, self.permutation.results
        if sorted(map(str, order)) != sorted(str(dim(axis)) for axis in range(source.rank)):
            raise self.error(f"needs a permutation of the {source.rank} dimensions of {source}")
        strides, offset = _strided(self, source)
        shape, moved = (tuple(each[axis.left] for axis in order) for each in (source.shape, strides))
        if (shape, (moved, offset)) != (result.shape, _strided(self, result)):
            raise self.error(f"does not make {result} of {source}")


@memref.op("reshape")
class Reshape(ViewLike):
    """The same dense elements in the shape that a memref of sizes holds."""

    pure, only_reads = False, True
    source, shape = Operand(AnyRankMemRef), Operand(AnyMemRef)
    result = Result(AnyMemRef)
    syntax = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"

    def verify(self) -> None:
        super().verify()
        shape, result = self.shape.type, self.result.type
        if getattr(self.source.type, "layout", None) or result.layout:
            raise self.error("needs a source and a result without a layout")
        if shape.shape != (result.rank,) or not (Signless | index).accepts(shape.element):
            raise self.error(f"needs a memref of {result.rank} integers for its shape, not {shape}")


@memref.op("assume_alignment", hint="assume_align")
class AssumeAlignment(Named):
    """The same view, with the promise that its first element is aligned to this many bytes."""

    pure = True
    source = Operand(AnyMemRef)
    alignment = Attr(Int(i32, [1 << power for power in range(31)]))
    result = Result(like=source)
    syntax = "$source `,` $alignment attr-dict `:` type($source)"


@memref.op("dim", pure=True)
class Dim(Named):
    """The size of one dimension."""

    source, axis = Operand(AnyRankMemRef), Operand(index)
    result = Result(index)
    syntax = "attr-dict $source `,` $axis `:` type($source)"

    def verify(self) -> None:
        if AnyMemRef.accepts(self.source.type) and not self.source.type.rank:
            raise self.error(f"asks for a dimension of {self.source.type}, which has none")


@memref.op("rank", pure=True)
class Rank(Op):
    """The number of dimensions."""

    source, result = Operand(AnyRankMemRef), Result(index)
    syntax = "$source attr-dict `:` type($source)"


@memref.op("extract_aligned_pointer_as_index", pure=True, hint="intptr")
class ExtractPointer(Named):
    """The address of the allocation."""

    source, result = Operand(AnyRankMemRef), Result(index)
    syntax = "$source `:` type($source) `->` type($result) attr-dict"


def _metadata_types(op: ExtractStridedMetadata) -> list[Type]:
    source = op.source.type
    return [MemRefType((), source.element, None, source.space), *[index] * (1 + 2 * source.rank)]


@memref.op("extract_strided_metadata", pure=True)
class ExtractStridedMetadata(Op):
    """The allocation as a 0-D memref, then the view's offset, sizes and strides."""

    source = Operand(AnyMemRef)
    outputs = Results(infer=_metadata_types)
    syntax = "$source `:` type($source) `->` type(results) attr-dict"

    def verify(self) -> None:
        _strided(self, self.source.type)

    def result_names(self) -> Sequence[str]:
        rank = self.source.type.rank
        return ["base_buffer", "offset", *["sizes"] * rank, *["strides"] * rank]
