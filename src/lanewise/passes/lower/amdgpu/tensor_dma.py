"""Lowers tensor transfers, whose descriptor is four groups of 32-bit words filled with bit fields."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.amdgpu.tensor_dma import (
    GROUP_TYPES,
    GatherBaseType,
    MakeBase,
    MakeGatherDmaDescriptor,
    Tile,
    Transfer,
)
from lanewise.dialects.builtin import UnrealizedConversionCast
from lanewise.dialects.llvm.symbols import Func
from lanewise.hardware.chips import Feature
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import i16, i32, i64, vector
from lanewise.passes.lower.amdgpu.features import require
from lanewise.passes.lower.conversion.descriptor import Descriptor
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()

_TRANSFERS = {
    "amdgpu.tensor_load_to_lds": "rocdl.tensor.load.to.lds",
    "amdgpu.tensor_store_from_lds": "rocdl.tensor.store.from.lds",
}


class _Group:
    """Words under construction. Fields are placed by the number of their first bit in the group."""

    def __init__(self, b: LlvmRewriter, numbers: Sequence[Value], length: int) -> None:
        self.b, self.numbers, self.length = b, numbers, length  # `numbers` are the constants 0, 1, 2...
        self.words: dict[int, Value] = {}

    def put(self, bit: int, field: Value) -> None:
        b, (word, shift) = self.b, divmod(bit, 32)
        if shift:
            field = b.llvm.shl(field, b.i32(shift))
        self.words[word] = (
            b.llvm.or_(self.words[word], field, is_disjoint=True) if word in self.words else field
        )

    def put_flag(self, bit: int) -> None:
        self.put(bit, self.numbers[1])

    def put_16(self, bit: int, items: Sequence[int | Value], dimension: int) -> None:
        """Like the next two, this takes a list from its innermost entry, and skips a dimension it lacks."""
        if dimension < len(items):
            self.put(bit, self._word(items[dimension]))

    def put_32(self, bit: int, items: Sequence[int | Value], dimension: int) -> None:
        if dimension < len(items):
            self.put(bit, word := self._word(items[dimension]))
            if bit % 32:
                self.put(bit + 16, self.b.llvm.lshr(word, self.b.i32(16)))

    def put_48(self, bit: int, items: Sequence[int | Value], dimension: int) -> None:
        if dimension < len(items):
            b, item, low_bits = self.b, items[dimension], 32 - bit % 32
            value = b.i64(item) if isinstance(item, int) else b.resize(b.lowered(item), i64)
            value = b.llvm.and_(b.i64(2**48 - 1), value)
            self.put(bit, b.resize(value, i32))
            self.put(bit + low_bits, b.resize(b.llvm.lshr(value, b.i64(low_bits)), i32))

    def _word(self, item: int | Value) -> Value:
        return self.b.i32(item) if isinstance(item, int) else self.b.resize(self.b.lowered(item), i32)

    def finish(self, zero_unused: bool = True) -> Value:
        group = self.b.poison(vector(self.length, i32))
        for word in range(self.length if zero_unused else len(self.words)):
            group = self.b.llvm.insertelement(
                group, self.words.get(word, self.numbers[0]), self.numbers[word]
            )
        return group


def _require_tensor_dma(op: Op, b: LlvmRewriter) -> None:
    require(op, b.chip, Feature.TENSOR_DMA, "the tensor data mover")


def _high_word(b: LlvmRewriter, value: Value, bits: int) -> Value:
    return b.llvm.and_(b.resize(b.llvm.lshr(value, b.i64(32)), i32), b.i32(2**bits - 1))


@rules.rule
def lower_base(op: MakeBase, b: LlvmRewriter) -> Value:
    _require_tensor_dma(op, b)
    group = _Group(b, [b.i32(number) for number in range(4)], 4)
    group.put_flag(0)  # one valid descriptor
    if isinstance(op.result.type, GatherBaseType):
        # MLIR has these two the other way round from AMD's own libraries, which matters for 16-bit indices.
        if op.result.type.index_type is i32:
            group.put_flag(30)
        group.put_flag(31)  # gather mode
    lds = Descriptor(b, op.lds).element_pointer(op.lds_indices)
    pointer = Descriptor(b, op.global_).element_pointer(op.global_indices)
    group.put(32, b.llvm.ptrtoint(lds, type=i32))
    address = b.llvm.ptrtoint(pointer, type=i64)
    group.put(64, b.resize(address, i32))
    group.put(96, _high_word(b, address, 25))
    group.put(126, group.numbers[2])  # the kind of descriptor
    return group.finish()


def _put_options(op: Tile, b: LlvmRewriter, group: _Group) -> None:
    one = group.numbers[1]
    if op.workgroup_mask:
        group.put(0, b.resize(b.bitcast(b.lowered(op.workgroup_mask), i16), i32))
    group.put(16, group.numbers[(op.base.type.element_type.bits // 8).bit_length() - 1])
    for bit, operand in (18, op.atomic_barrier_address), (19, op.global_increment), (20, op.pad_amount):
        if operand:
            group.put_flag(bit)
    if op.early_timeout:  # MLIR asks for one whenever there is a mask.
        group.put(21, b.resize(b.lowered(op.early_timeout), i32))
    if op.pad_amount and op.pad_interval:
        group.put(22, b.llvm.sub(b.llvm.intr_cttz(b.lowered(op.pad_interval), is_zero_poison=False), one))
        group.put(25, b.llvm.sub(b.lowered(op.pad_amount), one))
    if op.atomic_barrier_address:
        barrier = Descriptor(b, op.atomic_barrier_address).element_pointer(op.atomic_barrier_indices)
        slot = b.llvm.lshr(b.llvm.ptrtoint(barrier, type=i32), group.numbers[3])
        group.put(32, b.llvm.and_(slot, b.i32(0xFFFF)))


def _extents(op: Tile) -> tuple[list[int | Value], ...]:
    """Sizes, strides and tile sizes, innermost first. The innermost stride is 1, and has no field."""
    sizes, strides, tile = (
        op.index_list(keyword)[::-1] for keyword in ("globalSize", "globalStride", "sharedSize")
    )
    return sizes, strides[1:], tile


def _first_dimensions(op: Tile, b: LlvmRewriter, numbers: Sequence[Value], rows: int | None = None) -> Value:
    """Group 1. In a gather, the number of `rows` stands for the tile's second size."""
    group, (sizes, strides, tile) = _Group(b, numbers, 8), _extents(op)
    tile = tile if rows is None else [tile[0], rows]
    _put_options(op, b, group)
    group.put_32(48, sizes, 0)
    group.put_32(80, sizes, 1)
    for dimension in range(3):
        group.put_16(112 + 16 * dimension, tile, dimension)
    group.put_48(160, strides, 0)
    group.put_48(208, strides, 1)
    return group.finish()


def _further_dimensions(op: Tile, b: LlvmRewriter, numbers: Sequence[Value]) -> list[Value]:
    """Groups 2 and 3. Iteration takes over the fields of the fourth dimension."""
    sizes, strides, tile = _extents(op)
    if len(sizes) <= 2 and not op.global_increment:
        return [b.llvm.mlir_zero(type=type) for type in GROUP_TYPES[2:]]
    second, third = _Group(b, numbers, 4), _Group(b, numbers, 4)
    second.put_32(0, sizes, 2)
    if op.global_increment and op.lds_increment and op.iteration_count:
        step = b.resize(b.lowered(op.global_increment), i64)
        second.put(32, b.lowered(op.lds_increment))
        second.put(64, b.resize(step, i32))
        second.put(96, _high_word(b, step, 16))
        second.put(112, b.llvm.sub(b.resize(b.lowered(op.iteration_count), i32), numbers[1]))
    else:
        second.put_32(32, sizes, 3)
        second.put_48(64, strides, 2)
        second.put_16(112, tile, 3)  # MLIR repeats the third size of the tile here.
    finished = second.finish()
    third.put_48(0, strides, 3)
    third.put_32(48, sizes, 4)
    third.put_16(80, tile, 4)
    return [finished, third.finish()]


def _row_indices(b: LlvmRewriter, indices: Value, numbers: Sequence[Value], half: int) -> Value:
    """Group 2 or 3 of a gather."""
    group, bits = _Group(b, numbers, 4), indices.type.element.bits
    positions = range(indices.type.count)[half * 128 // bits : (half + 1) * 128 // bits]
    rows = [
        b.llvm.extractelement(indices, numbers[at] if at < len(numbers) else b.i32(at)) for at in positions
    ]
    rows = [b.resize(row, i32) for row in rows]
    for position, row in enumerate(rows + [numbers[0]] * (len(rows) * bits % 32 // 16)):
        group.put(position * bits, row)
    return group.finish(zero_unused=False)


def _holds_structs(op: Op) -> bool:
    """While its function is not lowered, MLIR shows a descriptor as a cast of its four groups."""
    return op.enclosing(Func) is not None


@rules.rule
def lower_descriptor(op: Tile, b: LlvmRewriter) -> Value | Op:
    _require_tensor_dma(op, b)
    groups, numbers = [b.lowered(op.base)], [b.i32(number) for number in range(8)]
    if isinstance(op, MakeGatherDmaDescriptor):
        groups.append(_first_dimensions(op, b, numbers, op.indices.type.count))
        groups += [_row_indices(b, b.lowered(op.indices), numbers, half) for half in range(2)]
    else:
        groups += _first_dimensions(op, b, numbers), *_further_dimensions(op, b, numbers)
    if _holds_structs(op):
        return b.aggregate(b.convert(op.result.type), [((at,), group) for at, group in enumerate(groups)])
    return b.builtin.unrealized_conversion_cast(groups, types=[op.result.type])


@rules.rule
def lower_transfer(op: Transfer, b: LlvmRewriter) -> Op:
    _require_tensor_dma(op, b)
    if _holds_structs(op):
        groups = [b.member(b.lowered(op.desc), at) for at in range(len(GROUP_TYPES))]
    elif isinstance(op.desc.owner, UnrealizedConversionCast) and len(op.desc.owner.operands) == len(
        GROUP_TYPES
    ):
        groups = op.desc.owner.operands
    else:
        groups = b.builtin.unrealized_conversion_cast([op.desc], types=GROUP_TYPES).results
    return b.op(_TRANSFERS[op.name], *groups, cache_policy=0)
