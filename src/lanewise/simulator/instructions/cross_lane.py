"""Instructions that read other lanes or the exec mask. Which lane reads which is in `hardware.lanes`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from lanewise.hardware import lanes
from lanewise.hardware.chips import Feature
from lanewise.simulator.emitter import Function, Val, vec
from lanewise.simulator.graph.moves import lanes_with_bits
from lanewise.simulator.instructions.elementwise import evaluate
from lanewise.simulator.instructions.uses import Describe, expect_sizes, immediate, wrong_types
from lanewise.simulator.meaning import Helper, Meaning, Registers, Slot, Use


class _Rule(NamedTuple):
    """What a lane gets when its source is off or missing: its `old` value, unless one of these is set."""

    fetch_inactive: bool = False
    zero: bool = False


def _size(use: Use) -> int:
    return use.results[0].size if use.results else 0


def _moving(build: Callable[..., None], operands: tuple[int, ...], moved: int, *static: Any) -> Meaning:
    """The helper gets `operands`, of which the first `moved` hold the data."""
    return Meaning(Helper(build, static), operands, crosses_lanes=True, moves=tuple(range(moved)))


def _read(slot: Slot) -> Val:
    """The slot as the widest integers that divide a lane's value."""
    return slot.read(f"i{8 * min(8, slot.shape.size & -slot.shape.size)}")


def _choose(condition: Val, chosen: Val, otherwise: Val | int) -> Val:
    return condition.repeat(chosen.count // condition.count).select(chosen, otherwise)


def _lane_numbers(f: Function, r: Registers, element: str) -> Val:
    return f.const(element, range(r.lanes))


def _first_active(f: Function, r: Registers) -> Val:
    return f.intrinsic("cttz", r.exec, f.const("i1", 0)) & r.lanes - 1


def _uniform(f: Function, r: Registers, slot: Slot) -> Val:
    """An operand that the chip holds in a scalar register, and so takes from the first active lane."""
    return slot.at(_first_active(f, r)).load(f"i{8 * slot.shape.size}").to("i64")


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
    use: Use, data: int, source: Callable[[int], int | None], rule: _Rule, written: int = -1
) -> Meaning:
    expect_sizes(use, [_size(use)] * data, [_size(use)])
    sources = tuple(map(source, range(use.target.wave)))
    return _moving(_permute, tuple(range(data)), data, sources, rule, written)


def _dpp(data: int, use: Use) -> Meaning:
    names = "dppCtrl", "rowMask", "bankMask", "boundCtrl"
    code, rows, banks, zero = (immediate(use, data + i, name) for i, name in enumerate(names))
    control, argument = lanes.decode_dpp(code) or (None, 0)
    if control is None or control.needs not in use.target.chip.has:
        raise use.refusal(f"{use.target.chip} has no DPP control {code:#x}")
    written = sum(lanes.dpp_writes(lane, rows, banks) << lane for lane in range(use.target.wave))
    return _fixed(use, data, lambda lane: control.source(lane, argument), _Rule(zero=bool(zero)), written)


def _dpp8(use: Use) -> Meaning:
    return _fixed(
        use, 1, partial(lanes.dpp8_source, selectors=immediate(use, 1, "selectors")), _Rule(zero=True)
    )


def _swizzle(use: Use) -> Meaning:
    offset = immediate(use, 1, "offset") & 0xFFFF
    return _fixed(use, 1, partial(lanes.swizzle_source, offset=offset), _Rule(zero=True))


def _permlane64(use: Use) -> Meaning:
    return _fixed(use, 1, partial(lanes.permlane64_source, wave=use.target.wave), _Rule(fetch_inactive=True))


def _rule(use: Use, first: int) -> _Rule:
    return _Rule(bool(immediate(use, first, "fi")), bool(immediate(use, first + 1, "boundControl")))


def _swap(size: int, use: Use) -> Meaning:
    expect_sizes(use, [4, 4], [4, 4])
    return _moving(_swap_groups, (0, 1), 2, size, _rule(use, 2))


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


def _through_lds(build: Callable[..., None], use: Use) -> Meaning:
    expect_sizes(use, [4, 4], [4])
    span = use.target.wave if Feature.WAVE_WIDE_PERMUTE in use.target.chip.has else 32
    return _moving(build, (1, 0), 1, span)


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


def _wave_shuffle(use: Use) -> Meaning:
    expect_sizes(use, [_size(use), 4], [_size(use)])
    return _moving(_pull_by_lane, (0, 1), 1)


def _pull_by_lane(f: Function, r: Registers) -> None:
    _gather(f, r, _without_inactive(f, r, r.operands[0]), r.operands[1].read("i32"))


def _permlane16(other_row: bool, use: Use) -> Meaning:
    expect_sizes(use, [_size(use), _size(use), 4, 4], [_size(use)])
    low, high = use.constants[2:4]
    if low is None or high is None:
        return _moving(_select_in_row, (0, 1, 2, 3), 2, other_row, _rule(use, 4))
    source = partial(lanes.permlane16_source, selectors=high << 32 | low, other_row=other_row)
    return _fixed(use, 2, source, _rule(use, 4))


def _select_in_row(f: Function, r: Registers, other_row: bool, rule: _Rule) -> None:
    low, high = r.operands[2:]
    selectors = _uniform(f, r, high) << 32 | _uniform(f, r, low)
    # The table's formula is plain bit arithmetic, so it runs on vectors as well as on numbers.
    formula: Callable[..., Any] = lanes.permlane16_source
    _fetch(f, r, formula(_lane_numbers(f, r, "i64"), selectors, other_row), rule)


def _permlane16_by_lane(other_row: bool, use: Use) -> Meaning:
    expect_sizes(use, [4, 4, 4], [4])
    return _moving(_select_by_lane, (0, 1, 2), 2, other_row, _rule(use, 3))


def _select_by_lane(f: Function, r: Registers, other_row: bool, rule: _Rule) -> None:
    rows = _lane_numbers(f, r, "i64") & ~15 ^ 16 * other_row
    _fetch(f, r, rows | r.operands[2].read("i32").to("i64") & 15, rule)


def _fetch(f: Function, r: Registers, sources: Val, rule: _Rule) -> None:
    old, data = r.operands[:2]
    _gather(f, r, data, sources)
    if not rule.fetch_inactive:
        valid = (r.exec >> sources).to("i1")
        r.results[0].write(_choose(valid, _read(r.results[0]), 0 if rule.zero else _read(old)))


# One lane for the whole wave.


def _readlane(selected: bool, use: Use) -> Meaning:
    expect_sizes(use, [_size(use), *[4] * selected], [_size(use)])
    uniform = use.results[0].count == 1
    return _moving(_broadcast, (0, 1)[: 1 + selected], 1, uniform)._replace(uniform=uniform)


def _broadcast(f: Function, r: Registers, uniform: bool) -> None:
    data, *selector = r.operands
    lane = _uniform(f, r, selector[0]) & r.lanes - 1 if selector else _first_active(f, r)
    with f.loop(1 if uniform else r.lanes) as target:
        f.copy(r.results[0].at(target), data.at(lane), data.shape.size)


def _writelane(use: Use) -> Meaning:
    expect_sizes(use, [_size(use), 4, _size(use)], [_size(use)])
    return _moving(_replace_lane, (2, 0, 1), 2)


def _replace_lane(f: Function, r: Registers) -> None:
    old, value, selector = r.operands
    r.results[0].write(old.read())
    target = r.results[0].at(_uniform(f, r, selector) & r.lanes - 1)
    f.copy(target, value.at(_first_active(f, r)), value.shape.size)


def _ballot(use: Use) -> Meaning:
    expect_sizes(use, [1], [8 if _size(use) == 8 else 4])
    return Meaning(
        Helper(_collect_bits, (False,)), None, True, uniform=True, shadow=Helper(_collect_bits, (True,))
    )


def _collect_bits(f: Function, r: Registers, shadows: bool) -> None:
    bits = (r.shadows if shadows else r.operands)[0].read().cmp("ne", 0).bitcast(f"i{r.lanes}")
    r.results[0].write((bits.to("i64") & r.exec).to(r.results[0].shape.element))


def _reduction(name: str, use: Use) -> Meaning:
    expect_sizes(use, [_size(use), 4], [_size(use)])
    if use.results[0].count > 1 or (use.results[0].kind == "int") == name.startswith("f"):
        raise wrong_types(use, "one float" if name.startswith("f") else "one integer")
    return Meaning(
        Helper(_reduce, (_REDUCTIONS[name],)), (0,), True, uniform=True, shadow=Helper(_reduce_shadows)
    )


def _reduce(f: Function, r: Registers, name: str) -> None:
    """Lowest lane first, as LLVM's loop goes. A difference starts from zero."""
    data, shape = r.operands[0], r.operands[0].shape
    first = data.at(_first_active(f, r)).load(shape.element)
    total = f.variable(
        evaluate(name, [f.const(first.type, 0), first], shape, shape) if "sub" in name else first
    )
    with f.each_bit(r.exec & r.exec - 1) as lane:
        total.set(evaluate(name, [total.get(), data.at(lane).load(first.type)], shape, shape))
    r.results[0].address.store(total.get())


def _reduce_shadows(f: Function, r: Registers) -> None:
    tainted = (lanes_with_bits(r.shadows[0]) & r.exec).any()
    r.results[0].address.store(tainted.to(f"i{8 * r.results[0].shape.size}", signed=True))


def _inverse_ballot(use: Use) -> Meaning:
    expect_sizes(use, [use.target.wave // 8], [1])
    return Meaning(Helper(_deal_bits), crosses_lanes=True)


def _deal_bits(f: Function, r: Registers) -> None:
    r.results[0].write(r._replace(exec=_uniform(f, r, r.operands[0])).active().to("i8"))


def _mbcnt(first: int, use: Use) -> Meaning:
    expect_sizes(use, [4, 4], [4])
    return Meaning(Helper(_count_lower_lanes, (first,)))


def _count_lower_lanes(f: Function, r: Registers, first: int) -> None:
    mask, base = (slot.read("i32") for slot in r.operands)
    lower = f.const("i32", [(1 << lane) - 1 >> first for lane in range(r.lanes)])
    r.results[0].write(f.math("ctpop", mask & lower) + base)


_REDUCTIONS = {name: name for name in ("add", "sub", "and", "or", "xor", "umin", "umax", "fadd", "fsub")}
_REDUCTIONS |= {"min": "smin", "max": "smax", "fmin": "minnum", "fmax": "maxnum"}
MEANINGS: dict[str, Describe] = {
    "update.dpp": partial(_dpp, 2),
    "mov.dpp": partial(_dpp, 1),
    "mov.dpp8": _dpp8,
    "ds.swizzle": _swizzle,
    "ds.bpermute": partial(_through_lds, _pull),
    "ds.permute": partial(_through_lds, _push),
    "wave.shuffle": _wave_shuffle,
    "permlane16": partial(_permlane16, False),
    "permlanex16": partial(_permlane16, True),
    "permlane16.var": partial(_permlane16_by_lane, False),
    "permlanex16.var": partial(_permlane16_by_lane, True),
    "ds.bpermute.fi.b32": partial(_through_lds, _pull_from_any),
    **{f"wave.reduce.{name}": partial(_reduction, name) for name in _REDUCTIONS},
    "permlane64": _permlane64,
    "permlane16.swap": partial(_swap, 16),
    "permlane32.swap": partial(_swap, 32),
    "readfirstlane": partial(_readlane, False),
    "readlane": partial(_readlane, True),
    "writelane": _writelane,
    "ballot": _ballot,
    "inverse.ballot": _inverse_ballot,
    "mbcnt.lo": partial(_mbcnt, 0),
    "mbcnt.hi": partial(_mbcnt, 32),
}
