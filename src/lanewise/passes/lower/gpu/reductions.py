"""Reductions over a wave and over a workgroup."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod

from lanewise.dialects.gpu.threads import AllReduce, SubgroupReduce
from lanewise.dialects.llvm.layout import WORKGROUP
from lanewise.dialects.llvm.types import ArrayType
from lanewise.dialects.vector.combining import combiner
from lanewise.ir.attributes import ArrayAttr, integer
from lanewise.ir.core import Block, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import IntegerType, i1, i32
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import is_small_float
from lanewise.passes.lower.conversion.words import map_words
from lanewise.passes.lower.gpu.ids import groups_of, known_sizes, lane_id, thread_count, thread_number
from lanewise.passes.lower.gpu.shuffles import HALF_WAVE, broadcast, need_lanes

rules = RuleSet()

Combine = Callable[[Value, Value], Value]
_QUAD = 4
_MIRRORS = {4: "row_half_mirror", 8: "row_mirror"}


def _combine_of(op: SubgroupReduce | AllReduce, b: LlvmRewriter) -> Combine:
    """Takes and gives lowered values."""
    if op.op:
        name = combiner(op.op, op.value.type.element)
        return lambda left, right: b.op(name, left, right)

    def run_body(left: Value, right: Value) -> Value:
        body, after = op.regions[0].clone(), Block([left.type])
        b.convert_arguments(body.entry)
        b.jump(body.entry, left, right)
        for values in b.inline_with_exits(body, "gpu.yield"):
            b.jump(after, *b.all_lowered(values))
        return b.start(after).args[0]

    return run_body


def _partner(b: LlvmRewriter, value: Value, distance: int, width: int) -> Value:
    return b.gpu.shuffle(value, b.i32(distance), b.i32(width), mode="xor").results[0]


def _halves(b: LlvmRewriter, value: Value, distance: int, contiguous: bool) -> tuple[Value, Value]:
    """The operands of one step of a butterfly, by the cheapest instruction.

    In a contiguous cluster, each run of `distance` lanes agrees by now, so any lane of it will do.
    """
    if distance == HALF_WAVE and contiguous:
        return broadcast(b, value, b.i32(0)), broadcast(b, value, b.i32(HALF_WAVE))
    if distance < _QUAD:
        kind, selectors = (
            "quad_perm",
            ArrayAttr(tuple(integer(lane ^ distance, i32) for lane in range(_QUAD))),
        )
    elif distance in _MIRRORS and contiguous:
        kind, selectors = _MIRRORS[distance], None
    else:
        return value, _partner(b, value, distance, max(2 * distance, HALF_WAVE))
    return value, map_words(
        b, lambda word: b.amdgpu.dpp(word, word, bound_ctrl=True, kind=kind, perm_argument=selectors), value
    )


@rules.rule
def lower_subgroup_reduce(op: SubgroupReduce, b: LlvmRewriter) -> Value | None:
    type, stride = op.value.type, op.cluster_stride
    span = op.cluster_size * stride if op.cluster_size else b.wave
    if span > b.wave:
        raise op.error(
            f"has clusters that span {span} lanes, but a wave has {b.wave}",
            help=f"keep cluster size times stride at {b.wave} or less",
        )
    if is_small_float(type):
        return None
    if op.cluster_size:
        need_lanes(op, b, span)
    combine = _combine_of(op, b)
    distances = [1 << power for power in range(stride.bit_length() - 1, span.bit_length() - 1)]
    block = known_sizes(op, "block")
    all_take_part = op.uniform and block and prod(block) % b.wave == 0

    def butterfly(value: Value) -> Value:
        for distance in distances:
            total = combine(*_halves(b, value, distance, contiguous=stride == 1))
            if distance >= min(b.waves):
                total = b.llvm.select(
                    b.llvm.icmp(b.i32(distance), b.wave_size(), predicate="ult"), total, value
                )
            value = total
        return value

    def reduce_row(_: object, value: Value) -> Value:
        if all_take_part:
            return butterfly(value)
        active = b.rocdl.ballot(b.number(1, i1), type=IntegerType(b.wave))
        full, ragged, after = Block(), Block(), Block([value.type])
        b.branch(b.llvm.icmp(active, _all_lanes(b), predicate="eq"), full, ragged)
        b.start(full)
        b.jump(after, butterfly(value))
        b.start(ragged)
        b.jump(after, _reduce_active_lanes(b, combine, value, active, sum(distances)))
        return b.start(after).args[0]

    return b.map_rows(reduce_row, type, b.lowered(op.value))


def _all_lanes(b: LlvmRewriter) -> Value:
    """The ballot of a full wave."""
    ones = b.number(-1, IntegerType(b.wave))
    if len(b.waves) == 1:
        return ones
    return b.llvm.lshr(ones, b.resize(b.llvm.sub(b.i32(b.wave), b.wave_size()), ones.type))


def _reduce_active_lanes(
    b: LlvmRewriter, combine: Combine, value: Value, active: Value, varying: int
) -> Value:
    """One lane at a time, since a butterfly breaks at an idle lane. A cluster's lanes differ in `varying`."""
    lane, loop, after = lane_id(b), Block([active.type, value.type, i1]), Block()
    b.jump(loop, active, value, b.number(0, i1))
    left, total, started = b.start(loop).args
    source = b.resize(b.llvm.intr_cttz(left, is_zero_poison=True), i32)
    other = broadcast(b, value, source)
    belongs = b.llvm.icmp(b.llvm.and_(b.llvm.xor(source, lane), b.i32(~varying)), b.i32(0), predicate="eq")
    total = b.llvm.select(belongs, b.llvm.select(started, combine(total, other), other), total)
    left = b.llvm.and_(left, b.llvm.sub(left, b.number(1, left.type)))
    more = b.llvm.icmp(left, b.number(0, left.type), predicate="ne")
    b.branch(more, loop, after, [left, total, b.llvm.or_(started, belongs)])
    b.start(after)
    return total


@rules.rule
def lower_all_reduce(op: AllReduce, b: LlvmRewriter) -> Value | None:
    """Each 32 threads reduce their values, and the first 32 then reduce those results."""
    if op.op and is_small_float(op.value.type):
        return None
    value, combine = b.lowered(op.value), _combine_of(op, b)
    type = value.type
    # The total has a slot of its own, so that a loop's next round cannot overwrite it too early.
    slots = b.new_global("__wg_all_reduce_", ArrayType(HALF_WAVE + 1, type), WORKGROUP)
    total_slot, thread, count = b.gep(slots, type, HALF_WAVE), thread_number(b, op), thread_count(b, op)

    def store_from_first(total: Value, among: Value, slot: Value) -> None:
        for power in range(HALF_WAVE.bit_length() - 1):
            other = _partner(b, total, 1 << power, HALF_WAVE)
            exists = b.llvm.icmp(b.llvm.xor(thread, b.i32(1 << power)), among, predicate="ult")
            if op.op:
                total = b.llvm.select(exists, combine(total, other), total)
            else:  # The body may divide, so it sees only real values.
                total = b.choose(exists, partial(combine, total, other), total)
        with b.when(b.llvm.icmp(b.llvm.urem(thread, b.i32(HALF_WAVE)), b.i32(0), predicate="eq")):
            b.llvm.store(total, slot)

    store_from_first(value, count, b.gep(slots, type, b.llvm.udiv(thread, b.i32(HALF_WAVE))))
    b.gpu.barrier()
    groups = groups_of(b, count, b.i32(HALF_WAVE))
    with b.when(b.llvm.icmp(thread, groups, predicate="ult")):
        store_from_first(b.llvm.load(b.gep(slots, type, thread), type=type), groups, total_slot)
    b.gpu.barrier()
    return b.llvm.load(total_slot, type=type)
