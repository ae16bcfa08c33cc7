"""Memref descriptors: the struct of two pointers, an offset, sizes and strides that stands for a memref."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.core import Value
from lanewise.ir.types import MemRefType, ranked
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter, Position

ALLOCATED, ALIGNED, OFFSET, SIZES, STRIDES = range(5)
Extent = int | Value


class Descriptor:
    """Reads the fields of a memref, which is given as it was before lowering."""

    def __init__(self, b: LlvmRewriter, memref: Value) -> None:
        self.b, self.type, self.struct = b, ranked(memref.type), b.lowered(memref)
        self.element_type = b.types[self.type.element]
        self.static_strides, self.static_offset = self.type.strided

    def allocated(self) -> Value:
        return self.b.member(self.struct, ALLOCATED)

    def aligned(self) -> Value:
        return self.b.member(self.struct, ALIGNED)

    def offset(self) -> Value:
        return self._field(self.static_offset, OFFSET)

    def size(self, dimension: int) -> Value:
        return self._field(self.type.shape[dimension], SIZES, dimension)

    def stride(self, dimension: int) -> Value:
        return self._field(self.static_strides[dimension], STRIDES, dimension)

    def sizes_array(self) -> Value:
        return self.b.member(self.struct, SIZES)

    def strides_array(self) -> Value:
        return self.b.member(self.struct, STRIDES)

    def _field(self, static: int | None, *position: int) -> Value:
        if static is not None and self.b.optimizes:
            return self.b.index_constant(static)
        return self.b.member(self.struct, *position)

    def sizes(self) -> list[Extent]:
        """As ints where the type states them, like `strides`."""
        return [self.size(n) if size is None else size for n, size in enumerate(self.type.shape)]

    def strides(self) -> list[Extent]:
        return [self.stride(n) if stride is None else stride for n, stride in enumerate(self.static_strides)]

    def buffer_pointer(self) -> Value:
        """The address of the first element."""
        b, aligned = self.b, self.aligned()
        if self.static_offset == 0:
            return aligned
        offset = self.offset() if self.static_offset is None else b.index_constant(self.static_offset)
        return b.gep(aligned, self.element_type, offset)

    def element_pointer(self, indices: Sequence[Value], flags: Sequence[str] = ()) -> Value:
        """`flags` are those of getelementptr, and extend to the arithmetic before it."""
        b, base = self.b, self.buffer_pointer()
        overflow = frozenset(["nuw" if flag == "nuw" else "nsw" for flag in flags])
        total = None
        for dimension, (position, stride) in enumerate(zip(indices, self.static_strides)):
            term = b.lowered(position)
            if stride != 1:
                step = self.stride(dimension) if stride is None else b.index_constant(stride)
                term = b.llvm.mul(term, step, overflow_flags=overflow)
            total = b.llvm.add(total, term, overflow_flags=overflow) if total else term
        return b.gep(base, self.element_type, total, flags=flags) if total else base


def field_positions(rank: int) -> list[Position]:
    """Every scalar of a descriptor, in the order that functions take them."""
    extents = [(array, dimension) for array in (SIZES, STRIDES) for dimension in range(rank)]
    return [(ALLOCATED,), (ALIGNED,), (OFFSET,), *extents]


def pack(
    b: LlvmRewriter,
    type: MemRefType,
    allocated: Value,
    aligned: Value,
    offset: Extent,
    sizes: Sequence[Extent] | Value,
    strides: Sequence[Extent] | Value,
) -> Value:
    """A new descriptor. Sizes and strides are each a list of ints and values, or one array value."""
    members: list[tuple[Position, Extent]] = [
        ((ALLOCATED,), allocated),
        ((ALIGNED,), aligned),
        ((OFFSET,), offset),
    ]
    if isinstance(sizes, Value):
        assert isinstance(strides, Value)
        members += [((SIZES,), sizes), ((STRIDES,), strides)]
    else:
        assert not isinstance(strides, Value)
        for dimension, (size, stride) in enumerate(zip(sizes, strides)):
            members += [((SIZES, dimension), size), ((STRIDES, dimension), stride)]
    return b.aggregate(b.types[type], ((position, b.as_index(member)) for position, member in members))


def times(b: LlvmRewriter, left: Extent, right: Extent) -> Extent:
    if isinstance(left, int) and isinstance(right, int):
        return left * right
    if left == 0 or right == 0:
        return 0
    return right if left == 1 else left if right == 1 else b.llvm.mul(b.as_index(left), b.as_index(right))


def plus(b: LlvmRewriter, left: Extent, right: Extent) -> Extent:
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    return right if left == 0 else left if right == 0 else b.llvm.add(b.as_index(left), b.as_index(right))


def dense_strides(b: LlvmRewriter, sizes: Sequence[Extent]) -> tuple[list[Extent], Extent]:
    """The row-major strides for these sizes, and the number of elements."""
    strides: list[Extent] = []
    count: Extent = 1
    for size in reversed(sizes):
        strides.append(count)
        count = times(b, count, size)
    return strides[::-1], count


def extent_of(b: LlvmRewriter, type: MemRefType) -> int:
    """How many elements a buffer needs to hold a memref of this type."""
    strides, offset = type.strides_and_offset or ((None,), None)
    parts = [part for part in (*type.shape, *strides, offset) if part is not None and part >= 0]
    if len(parts) <= 2 * type.rank:
        raise b.error(
            f"cannot set memory aside for {type}",
            help="give it static sizes, and a layout of static strides that are not negative",
        )
    last = sum((size - 1) * stride for size, stride in zip(type.shape, parts[type.rank :]))
    return type.count and parts[-1] + last + 1


def describe_buffer(
    b: LlvmRewriter, type: MemRefType, pointer: Value, sizes: Sequence[Extent] | None = None
) -> Value:
    """The descriptor of a whole buffer. Its strides and offset are the type's, or else dense."""
    sizes = type.shape if sizes is None else sizes
    stated, offset = type.strides_and_offset or ((), 0)
    strides = [dense if each is None else each for each, dense in zip(stated, dense_strides(b, sizes)[0])]
    return pack(b, type, pointer, pointer, offset or 0, sizes, strides)
