"""Ops that make vectors or move their elements about."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from operator import mul

from lanewise.dialects.vector.shapes import (
    Bitcast,
    Broadcast,
    ConstantMask,
    CreateMask,
    Deinterleave,
    Extract,
    ExtractSlice,
    FromElements,
    Insert,
    InsertSlice,
    Interleave,
    ShapeCast,
    Shuffle,
    Step,
    ToElements,
    Transpose,
)
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import Type, VectorType, i32, i64, vector
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter, Position, row_positions
from lanewise.passes.lower.vector.elements import POISON, Elements, lattice, strides_of

rules = RuleSet()


@rules.rule
def lower_broadcast(op: Broadcast, b: LlvmRewriter) -> Value:
    source, type = op.source.type, op.result.type
    if not isinstance(source, VectorType):
        row = b.splat(b.lowered(op.source), b.row_type(type))
        return b.from_rows([row for _ in row_positions(type)], type)
    strides = [0 if size == 1 else stride for size, stride in zip(source.shape, strides_of(source))]
    return Elements(b, op.source).gather(lattice(type.shape, [0] * (type.rank - source.rank) + strides), type)


def _candidates(
    b: LlvmRewriter, position: Sequence[int | Value], shape: Position
) -> Iterator[tuple[Value | None, Position]]:
    """Each static position that one with values in it may be, after the condition that it is."""
    ranges = [range(size) if isinstance(item, Value) else [item] for item, size in zip(position, shape)]
    for candidate in product(*ranges):
        tests = [
            b.llvm.icmp(b.lowered(item), b.index_constant(number), predicate="eq")
            for item, number in zip(position, candidate)
            if isinstance(item, Value)
        ]
        yield reduce(b.llvm.and_, tests) if tests else None, candidate


def _select_rows(b: LlvmRewriter, condition: Value, chosen: Value, other: Value, type: Type) -> Value:
    return b.map_rows(lambda _, *rows: b.llvm.select(condition, *rows), type, chosen, other)


def _column(b: LlvmRewriter, position: Sequence[int | Value]) -> Value:
    column = position[-1] if position else 0
    return b.lowered(column) if isinstance(column, Value) else b.i64(column)


def _split_position(op: Extract | Insert, whole: Type) -> tuple[list[int | Value], list[int | Value], Type]:
    """The position, the part of it that picks rows, and the type of what that part picks."""
    position = op.position
    outer = position[: max(0, whole.rank - 1)]
    return position, outer, vector(whole.shape[len(outer) :], whole.element) if outer else whole


@rules.rule
def lower_extract(op: Extract, b: LlvmRewriter) -> Value:
    type, source = op.result.type, b.lowered(op.source)
    position, outer, part_type = _split_position(op, op.source.type)
    if POISON in position:
        return b.poison(b.types[type])
    candidates = _candidates(b, outer, op.source.type.shape)
    part = b.member(source, *next(candidates)[1])
    for condition, candidate in candidates:
        assert condition
        part = _select_rows(b, condition, b.member(source, *candidate), part, part_type)
    if isinstance(type, VectorType) and type.rank:
        return part
    element = b.llvm.extractelement(part, _column(b, position))
    return b.splat(element, b.types[type]) if isinstance(type, VectorType) else element


@rules.rule
def lower_insert(op: Insert, b: LlvmRewriter) -> Value:
    type, value, whole = op.dest.type, b.lowered(op.value_to_store), b.lowered(op.dest)
    position, outer, part_type = _split_position(op, type)
    if POISON in position:
        return b.poison(whole.type)
    is_element = len(position) == type.rank
    if is_element and value.type.shape:
        value = b.element(value, 0)
    for condition, candidate in _candidates(b, outer, type.shape):
        old = b.member(whole, *candidate) if condition or is_element else whole
        new = b.llvm.insertelement(old, value, _column(b, position)) if is_element else value
        whole = b.with_member(
            whole, _select_rows(b, condition, new, old, part_type) if condition else new, candidate
        )
    return whole


def _window(whole: Type, part: Type, offsets: Sequence[int]) -> list[int]:
    """The numbers in `whole` of the elements of a slice."""
    strides = strides_of(whole)
    return lattice(part.shape, strides[whole.rank - part.rank :], sum(map(mul, offsets, strides)))


@rules.rule
def lower_extract_slice(op: ExtractSlice, b: LlvmRewriter) -> Value:
    type, offsets = op.result.type, op.offsets
    if type.rank == 1 and type is not op.source.type:
        row = b.lowered(op.source)
        return b.shuffle(row, row, range(offsets[0], offsets[0] + type.count))
    return Elements(b, op.source).gather(_window(op.source.type, type, offsets), type)


@rules.rule
def lower_insert_slice(op: InsertSlice, b: LlvmRewriter) -> Value:
    type = op.dest.type
    picks = list(range(type.count))
    for number, place in enumerate(_window(type, op.value_to_store.type, op.offsets), type.count):
        picks[place] = number
    return Elements(b, op.dest, op.value_to_store).gather(picks, type)


@rules.rule
def lower_shuffle(op: Shuffle, b: LlvmRewriter) -> Value:
    type = op.result.type
    if type.rank == 1 and op.v1.type is op.v2.type:
        return b.shuffle(b.lowered(op.v1), b.lowered(op.v2), op.mask)
    size = type.count // len(op.mask)
    picks = [POISON if pick == POISON else pick * size + step for pick in op.mask for step in range(size)]
    return Elements(b, op.v1, op.v2).gather(picks, type)


@rules.rule
def lower_shape_cast(op: ShapeCast, b: LlvmRewriter) -> Value:
    return Elements(b, op.source).gather(range(op.result.type.count), op.result.type)


@rules.rule
def lower_transpose(op: Transpose, b: LlvmRewriter) -> Value:
    type, strides = op.result.type, strides_of(op.source.type)
    return Elements(b, op.source).gather(
        lattice(type.shape, [strides[axis] for axis in op.permutation]), type
    )


@rules.rule
def lower_interleave(op: Interleave, b: LlvmRewriter) -> Value:
    count = op.lhs.type.count
    return Elements(b, op.lhs, op.rhs).gather(lattice([count, 2], [1, count]), op.result.type)


@rules.rule
def lower_deinterleave(op: Deinterleave, b: LlvmRewriter) -> list[Value]:
    elements, count = Elements(b, op.source), op.source.type.count
    return [elements.gather(range(first, count, 2), op.res1.type) for first in (0, 1)]


@rules.rule
def lower_bitcast(op: Bitcast, b: LlvmRewriter) -> Value:
    return b.map_rows(lambda type, row: b.bitcast(row, type), op.result.type, b.lowered(op.source))


@rules.rule
def lower_from_elements(op: FromElements, b: LlvmRewriter) -> Value:
    elements, length = b.all_lowered(op.operands), b.row_type(op.result.type).count
    rows = [b.vector_of(elements[start : start + length], i64) for start in range(0, len(elements), length)]
    return b.from_rows(rows, op.result.type)


@rules.rule
def lower_to_elements(op: ToElements, b: LlvmRewriter) -> list[Value]:
    return list(map(Elements(b, op.source).at, range(len(op.results))))


@rules.rule
def lower_step(op: Step, b: LlvmRewriter) -> Value:
    return b.constant(range(op.result.type.count), op.result.type)


@rules.rule
def lower_constant_mask(op: ConstantMask, b: LlvmRewriter) -> Value:
    type, bounds = op.result.type, op.mask_dim_sizes
    places = product(*map(range, type.shape or (1,)))
    return b.constant([all(n < bound for n, bound in zip(place, bounds)) for place in places], type)


@rules.rule
def lower_create_mask(op: CreateMask, b: LlvmRewriter) -> Value:
    type, (*outer, last) = op.result.type, b.all_lowered(op.operands)
    length = b.row_type(type).count
    # MLIR cuts the bound to 32 bits without this.
    last = b.llvm.intr_smax(b.llvm.intr_smin(last, b.index_constant(length)), b.index_constant(0))
    counters = vector(length, i32)
    row = b.llvm.icmp(
        b.splat(b.resize(last, i32, True), counters), b.number(range(length), counters), predicate="sgt"
    )
    rows = []
    for position in row_positions(type):
        tests = [
            b.llvm.icmp(bound, b.index_constant(n), predicate="sgt") for bound, n in zip(outer, position)
        ]
        rows.append(b.llvm.select(reduce(b.llvm.and_, tests), row, b.number(0, row.type)) if tests else row)
    return b.from_rows(rows, type)
