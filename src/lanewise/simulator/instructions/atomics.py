"""Atomic read-modify-writes. They are real ones where workgroups run on several threads."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.hardware.counters import BARRIER_FIELDS
from lanewise.simulator.emitter import Val, vec
from lanewise.simulator.graph.effects import Update
from lanewise.simulator.instructions.elementwise import evaluate
from lanewise.simulator.instructions.formats import flush
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint

_ELEMENTWISE = {
    **{name: name for name in ["add", "sub", "and", "or", "xor", "umax", "umin", "fadd", "fsub"]},
    **{"max": "smax", "min": "smin", "fmax": "maxnum", "fmin": "minnum"},
    **{"fmaximum": "maximum", "fminimum": "minimum", "usub_sat": "usub.sat"},
}


def _arrived(state: Val, count: Val) -> Val:
    """A pending count that goes below zero borrows from the phase, and starts again from the initial count."""
    pending = (1 << BARRIER_FIELDS["pending_count"][1]) - 1
    initial, counted = state >> BARRIER_FIELDS["init_count"][0], (state - count).to("i32").to("i64")
    restarted = counted & ~pending | initial & pending
    return initial << 32 | (state & pending).cmp("ult", count).select(restarted, counted)


_ON_BITS: dict[str, Callable[..., Val]] = {
    "xchg": lambda old, value: value,
    "cmpxchg": lambda old, value, expected: old.cmp("eq", expected).select(value, old),
    "nand": lambda old, value: ~(old & value),
    "uinc_wrap": lambda old, limit: old.cmp("uge", limit).select(0, old + 1),
    "udec_wrap": lambda old, limit: (old.cmp("eq", 0) | old.cmp("ugt", limit)).select(limit, old - 1),
    "usub_cond": lambda old, value: old.cmp("uge", value).select(old - value, old),
    "arrive": _arrived,
}
NAMES = frozenset(_ELEMENTWISE | _ON_BITS)


def _applied(how: Update, old: Val, operands: list[Val]) -> Val:
    if how.name in _ON_BITS:
        return _ON_BITS[how.name](old, *operands)
    type = vec(how.shape.element, how.shape.count)
    values = [value.bitcast(type) for value in (old, *operands)]
    values = [flush(value) for value in values] if how.flushes_inputs else values
    result = evaluate(_ELEMENTWISE[how.name], values, how.shape, how.shape)
    return (flush(result) if how.flushes_result else result).bitcast(old.type)


def update(
    place: InsertionPoint, r: Registers, how: Update, targets: Val, lanes: Val, lacking: Val | None
) -> None:
    """`targets` holds each lane's host address. Lanes take their turns lowest first.

    `lacking` counts for each lane the highest bytes that are not its array's. They read as zeros, and stay as they are.
    """
    f, size = place.f, how.shape.size
    word = f"i{8 * size}"
    changes = f.variable(f.const(word, 0))

    def turn(lane: Val, is_alone: bool) -> None:
        target = (targets + lane * 8).load("ptr")
        operands = [slot.at(lane).load(word) for slot in r.operands[3 : 5 if how.name == "cmpxchg" else 4]]
        own = f.const(word, -1)
        if lacking:
            own >>= (lacking + lane).load("i8").to(word) * 8
        if is_alone:
            target.store(new := _applied(how, old := target.load(word), operands))
        else:
            with f.forever() as done:
                old = f.emit(word, f"load atomic {word}, {target} monotonic, align {size}")
                new = _applied(how, old & own, operands) & own | old & ~own
                pair = f.emit(f"{{{word}, i1}}", f"cmpxchg {target}, {old}, {new} seq_cst seq_cst")
                f.jump_if(f.emit("i1", f"extractvalue {pair}, 1"), done)
        r.results[0].at(lane).store(old & own)
        changes.set(changes.get() | old ^ new)

    is_plain = place.worker.is_alone.any() & int(not lacking)
    for is_alone in (True, False):
        with f.when(is_plain if is_alone else ~is_plain), f.each_bit(lanes) as lane:
            turn(lane, is_alone)
    place.worker.changed_memory |= changes.get().any().to("i64")
