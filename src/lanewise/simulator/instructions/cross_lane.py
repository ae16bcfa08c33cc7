"""Instructions that move values between lanes. Which lane reads which is in `hardware.lanes`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from lanewise.hardware import lanes
from lanewise.hardware.chips import Feature
from lanewise.passes.check.mark_lanes import ALL_ACTIVE, READS_LANE
from lanewise.simulator.emitter import Function, Val, vec
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.moves import lane_values
from lanewise.simulator.graph.nodes import I1, I32, Call, Node
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.helper_calls import call_helper, each_result
from lanewise.simulator.instructions.instruction import (
    Instruction,
    Refusal,
)
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.meaning import Helper, Registers, Slot
from lanewise.simulator.state import all_lanes


class _Rule(NamedTuple):
    """What a lane gets when its source is off or missing: its `old` value, unless one of these is set."""

    fetch_inactive: bool = False
    zero: bool = False


def _moving(b: Builder, i: Instruction, helper: Helper, operands: Sequence[int], moved: int) -> Node:
    """The helper gets `operands`, of which the first `moved` hold the data."""
    return call_helper(b, i, Call(helper, pinned=True, moves=tuple(range(moved))), operands)


def _read(slot: Slot) -> Val:
    """The slot as the widest integers that divide a lane's value."""
    return slot.read(f"i{8 * min(8, slot.shape.size & -slot.shape.size)}")


def _choose(condition: Val, chosen: Val, otherwise: Val | int) -> Val:
    return condition.repeat(chosen.count // condition.count).select(chosen, otherwise)


def _lane_numbers(f: Function, r: Registers, element: str) -> Val:
    return f.const(element, range(r.lanes))


def first_active_lane(f: Function, r: Registers) -> Val:
    return f.intrinsic("cttz", r.exec, f.const("i1", 0)) & r.lanes - 1


def scalar_operand(f: Function, r: Registers, slot: Slot) -> Val:
    """An operand that the chip holds in a scalar register, and so takes from the first active lane."""
    return slot.at(first_active_lane(f, r)).load(f"i{8 * slot.shape.size}").to("i64")


# Patterns that are known when the kernel is compiled.


def _permuted(r: Registers, data: Val, sources: Sequence[int | None], rule: _Rule, old: Val) -> Val:
    """`data` is one or more operands end to end, and `sources` counts their lanes."""
    f, width = data.f, old.count // r.lanes
    valid = f.const("i1", [source is not None for source in sources])
    if not rule.fetch_inactive:
        valid &= r.active().to("i32", signed=True).shuffle((s or 0) % r.lanes for s in sources).cmp("slt", 0)
    fetched = data.shuffle((source or 0) * width + i for source in sources for i in range(width))
    return _choose(valid, fetched, 0 if rule.zero else old)


def _permute(f: Function, r: Registers, sources: tuple[int | None, ...], rule: _Rule, written: int) -> None:
    """The data is the last operand, and `old` the first. Only the lanes set in `written` may change."""
    old = _read(r.operands[0])
    moved = _permuted(r, _read(r.operands[-1]), sources, rule, old)
    r.results[0].write(_choose(f.const("i1", [written >> lane & 1 for lane in range(r.lanes)]), moved, old))


def _fixed(
    b: Builder, i: Instruction, data: int, source: Callable[[int], int | None], rule: _Rule, written: int = -1
) -> Node:
    i.expect_sizes([i.result.size] * data, [i.result.size])
    sources = tuple(map(source, range(b.target.wave)))
    keeps_old = not rule.zero or ~written & all_lanes(b.target.wave)
    operands = range(data) if keeps_old else [data - 1]
    return _moving(b, i, Helper(_permute, (sources, rule, written)), operands, len(operands))


@meanings({"amdgcn.update.dpp": 2, "amdgcn.mov.dpp": 1})
def dpp(b: Builder, i: Instruction, data: int) -> Node:
    """Machine code may add one more immediate, its fetch-inactive bit."""
    code, rows, banks, zero = map(i.immediate, range(data, data + 4))
    control, argument = lanes.decode_dpp(code) or (None, 0)
    if control is None or control.needs not in b.target.chip.has:
        raise Refusal(f"{b.target.chip} has no DPP control {code:#x}")
    written = sum(lanes.dpp_writes(lane, rows, banks) << lane for lane in range(b.target.wave))
    rule = _Rule(_optional_flag(i, data + 4), bool(zero))
    return _fixed(b, i, data, lambda lane: control.source(lane, argument), rule, written)


def _optional_flag(i: Instruction, position: int) -> bool:
    return position < len(i.operands) and bool(i.immediate(position))


@meaning("amdgcn.mov.dpp8")
def dpp8(b: Builder, i: Instruction) -> Node:
    source = partial(lanes.dpp8_source, selectors=i.immediate(1))
    return _fixed(b, i, 1, source, _Rule(_optional_flag(i, 2), zero=True))


@meaning("amdgcn.ds.swizzle")
def swizzle(b: Builder, i: Instruction) -> Node:
    return _fixed(b, i, 1, partial(lanes.swizzle_source, offset=i.immediate(1) & 0xFFFF), _Rule(zero=True))


@meaning("amdgcn.permlane64")
def permlane64(b: Builder, i: Instruction) -> Node:
    return _fixed(b, i, 1, partial(lanes.permlane64_source, wave=b.target.wave), _Rule(fetch_inactive=True))


def _rule(i: Instruction, first: int) -> _Rule:
    return _Rule(bool(i.immediate(first)), bool(i.immediate(first + 1)))


@meanings({"amdgcn.permlane16.swap": 16, "amdgcn.permlane32.swap": 32})
def swap(b: Builder, i: Instruction, size: int) -> tuple[Node, ...]:
    i.expect_sizes([4, 4], [4, 4])
    return each_result(b, _moving(b, i, Helper(_swap_groups, (size, _rule(i, 2))), (0, 1), 2))


def _swap_groups(f: Function, r: Registers, size: int, rule: _Rule) -> None:
    values = [_read(slot) for slot in r.operands]
    for number, result in enumerate(r.results):
        places = (lanes.permlane_swap_source(number, lane, size) for lane in range(r.lanes))
        sources = [operand * r.lanes + lane for operand, lane in places]
        result.write(_permuted(r, f.concat(values), sources, rule, values[number]))


# Patterns that the kernel computes.


def _gather(f: Function, r: Registers, data: Slot, sources: Val) -> None:
    """Fill the result from the lanes that `sources` names, modulo the wave size."""
    offsets, type = f.scratch(4 * r.lanes), vec("i8", data.shape.size)
    offsets.store((sources.to("i32") & r.lanes - 1) * data.shape.size)
    with f.loop(r.lanes, unroll=16) as lane:
        value = (data.address + (offsets + lane * 4).load("i32").to("i64")).load(type)
        r.results[0].at(lane).store(value)


def _without_inactive(f: Function, r: Registers, slot: Slot) -> Slot:
    copy = slot._replace(address=f.scratch(r.lanes * slot.shape.size))
    copy.write(_choose(r.active(), _read(slot), 0))
    return copy


def _addressed_lanes(f: Function, r: Registers, span: int) -> Val:
    return r.operands[1].read("i32") >> 2 & span - 1 | _lane_numbers(f, r, "i32") & -span


def _pull(f: Function, r: Registers, span: int) -> None:
    _gather(f, r, _without_inactive(f, r, r.operands[0]), _addressed_lanes(f, r, span))


def _pull_from_any(f: Function, r: Registers, span: int) -> None:
    _gather(f, r, r.operands[0], _addressed_lanes(f, r, span))


def _push(f: Function, r: Registers, span: int) -> None:
    """Where several lanes write to one, the highest wins. A lane that none writes to gets 0."""
    targets = _addressed_lanes(f, r, span)
    r.results[0].write(f.const(targets.type, 0))
    with f.each_bit(r.exec) as lane:
        r.results[0].at(targets[lane].to("i64")).store(r.operands[0].at(lane).load("i32"))


@meanings(
    {"amdgcn.ds.bpermute": _pull, "amdgcn.ds.bpermute.fi.b32": _pull_from_any, "amdgcn.ds.permute": _push}
)
def through_lds(b: Builder, i: Instruction, build: Callable[[Function, Registers, int], None]) -> Node:
    i.expect_sizes([4, 4], [4])
    span = b.target.wave if Feature.WAVE_WIDE_PERMUTE in b.target.chip.has else 32
    return _moving(b, i, Helper(build, (span,)), (1, 0), 1)


@meaning("amdgcn.wave.shuffle")
def wave_shuffle(b: Builder, i: Instruction) -> Node:
    i.expect_sizes([i.result.size, 4], [i.result.size])
    return _moving(b, i, Helper(_pull_by_lane), (0, 1), 1)


def _pull_by_lane(f: Function, r: Registers) -> None:
    _gather(f, r, _without_inactive(f, r, r.operands[0]), r.operands[1].read("i32"))


@meanings({"amdgcn.permlane16": False, "amdgcn.permlanex16": True})
def permlane16(b: Builder, i: Instruction, other_row: bool) -> Node:
    i.expect_sizes([i.result.size, i.result.size, 4, 4], [i.result.size])
    low, high = i.arg(2).constant, i.arg(3).constant
    if low is None or high is None:
        b.expect_uniform(i, 2, 3)
        return _moving(b, i, Helper(_select_in_row, (other_row, _rule(i, 4))), range(4), 2)
    source = partial(lanes.permlane16_source, selectors=high << 32 | low, other_row=other_row)
    return _fixed(b, i, 2, source, _rule(i, 4))


def _select_in_row(f: Function, r: Registers, other_row: bool, rule: _Rule) -> None:
    low, high = r.operands[2:]
    selectors = scalar_operand(f, r, high) << 32 | scalar_operand(f, r, low)
    _fetch_in_row(f, r, selectors >> (_lane_numbers(f, r, "i64") & 15) * 4, other_row, rule)


@meanings({"amdgcn.permlane16.var": False, "amdgcn.permlanex16.var": True})
def permlane16_by_lane(b: Builder, i: Instruction, other_row: bool) -> Node:
    i.expect_sizes([4, 4, 4], [4])
    return _moving(b, i, Helper(_select_by_lane, (other_row, _rule(i, 3))), range(3), 2)


def _select_by_lane(f: Function, r: Registers, other_row: bool, rule: _Rule) -> None:
    _fetch_in_row(f, r, r.operands[2].read("i32").to("i64"), other_row, rule)


def _fetch_in_row(f: Function, r: Registers, positions: Val, other_row: bool, rule: _Rule) -> None:
    row_starts = [lanes.permlane16_source(lane, 0, other_row) for lane in range(r.lanes)]
    sources = f.const("i64", row_starts) | positions & 15
    old, data = r.operands[:2]
    _gather(f, r, data, sources)
    if not rule.fetch_inactive:
        valid = (r.exec >> sources).to("i1")
        r.results[0].write(_choose(valid, _read(r.results[0]), 0 if rule.zero else _read(old)))


# One lane for the whole wave.


@meanings({"amdgcn.readfirstlane": (), "amdgcn.readlane": (1,)})
def readlane(b: Builder, i: Instruction, selector: tuple[int, ...]) -> Node:
    i.expect_sizes([i.result.size, *(4 for _ in selector)], [i.result.size])
    b.expect_uniform(i, *selector)
    uniform = i.result.count == 1
    value = _moving(b, i, Helper(_broadcast, (uniform,)), (0, *selector), 1)
    value = b.first(value) if uniform else value
    return b.doubted(value, _if_missing(b, i.arg(1))) if selector else value


def _if_missing(b: Builder, lane: Node) -> Node:
    """A flag that is undefined where this lane is off, or past the end of the wave."""
    is_missing = b.call(Call(Helper(_flag_missing), (I32,), (I1,), scalars=(0,), pinned=True), lane)
    return b.doubt(is_missing, "a value from a lane that is off or absent", "inactive-lane")


def _flag_missing(f: Function, r: Registers) -> None:
    sources = lane_values(r.operands[0], r.lanes)
    r.results[0].write(sources.cmp("uge", r.lanes).to("i8"))
    with f.when(r.exec.cmp("ne", all_lanes(r.lanes))):
        is_off = ~(r.exec >> (sources & r.lanes - 1).to("i64")).to("i1")
        r.results[0].write((sources.cmp("uge", r.lanes) | is_off).to("i8"))


@meaning(f"@{READS_LANE}")
def marked_source(b: Builder, i: Instruction) -> Node:
    """The instructions define what such a lane gives, but the op that they were lowered from does not."""
    return _if_missing(b, i.arg(0))


@meaning(f"@{ALL_ACTIVE}")
def marked_reduction(b: Builder, i: Instruction) -> None:
    b.event(Event(Moment.ALL_ACTIVE))


def _broadcast(f: Function, r: Registers, uniform: bool) -> None:
    data, *selector = r.operands
    lane = scalar_operand(f, r, selector[0]) & r.lanes - 1 if selector else first_active_lane(f, r)
    with f.loop(1 if uniform else r.lanes) as target:
        f.copy(r.results[0].at(target), data.at(lane), data.shape.size)


@meaning("amdgcn.writelane")
def writelane(b: Builder, i: Instruction) -> Node:
    i.expect_sizes([i.result.size, 4, i.result.size], [i.result.size])
    b.expect_uniform(i, 1)
    return _moving(b, i, Helper(_replace_lane), (2, 0, 1), 2)


def _replace_lane(f: Function, r: Registers) -> None:
    old, value, selector = r.operands
    r.results[0].write(old.read())
    target = r.results[0].at(scalar_operand(f, r, selector) & r.lanes - 1)
    f.copy(target, value.at(first_active_lane(f, r)), value.shape.size)
