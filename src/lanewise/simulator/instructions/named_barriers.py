"""Named barriers, which only some of a workgroup's waves need take part in.

Each has a number of members and counts signals. When the two are equal it releases the waves that have joined it.
"""

from __future__ import annotations

from lanewise.simulator.checks.deadlock import NO_MEMBERS, Deadlock
from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.graph.moves import scalar
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import (
    NAMED_BARRIERS,
    InsertionPoint,
    NamedBarrier,
)


def _find(place: InsertionPoint, r: Registers, key: Val) -> NamedBarrier[Val]:
    """A key is a barrier's address plus one. Barriers take the table's entries as they are first named."""
    f, table = place.f, NamedBarrier(place.worker.named_barriers)
    found = f.variable(f.const("i64", NAMED_BARRIERS))
    with f.loop(NAMED_BARRIERS) as step:
        held = (table + (index := NAMED_BARRIERS - 1 - step)).key
        found.set((held.cmp("eq", key) | held.cmp("eq", 0)).select(index, found.get()))
    with f.when(found.get().cmp("eq", NAMED_BARRIERS)):
        r.fail(r.exec)
    barrier = table + found.get()
    barrier.key = key
    return barrier


def _key(r: Registers) -> Val:
    return scalar(r.operands[0]) + 1


def _require_members(place: InsertionPoint, r: Registers, barrier: NamedBarrier[Val]) -> None:
    with place.f.when(~barrier.members.any()):
        Deadlock.fail(place, r.exec, NO_MEMBERS)


def _release_if_full(place: InsertionPoint, barrier: NamedBarrier[Val]) -> None:
    f, worker = place.f, place.worker
    with f.when(barrier.signals.cmp("sge", barrier.members)):
        barrier.signals = 0
        with f.loop(worker.waves) as index:
            wave = worker.wave_at(index)
            wave.released |= wave.joined.cmp("eq", barrier.key).to("i64")


def initialise(f: Function, r: Registers) -> None:
    barrier = _find(InsertionPoint(f), r, _key(r))
    barrier.members, barrier.signals = scalar(r.operands[1]), 0


def join(f: Function, r: Registers) -> None:
    wave = InsertionPoint(f).wave
    wave.joined, wave.released = _key(r), 0


def signal(f: Function, r: Registers) -> None:
    """A count of members other than 0 replaces the barrier's own. A result says whether it is the first signal."""
    barrier, members = _find(place := InsertionPoint(f), r, _key(r)), scalar(r.operands[1])
    barrier.members = members.any().select(members, barrier.members)
    _require_members(place, r, barrier)
    for result in r.results:
        result.address.store((~barrier.signals.any()).to("i8"))
    barrier.signals += 1
    _release_if_full(place, barrier)


def leave(f: Function, r: Registers) -> None:
    place = InsertionPoint(f)
    with f.when(place.wave.joined.any()):
        barrier = _find(place, r, place.wave.joined)
        _require_members(place, r, barrier)
        place.wave.joined, barrier.members = 0, barrier.members - 1
        _release_if_full(place, barrier)


def state(f: Function, r: Registers) -> None:
    barrier = _find(InsertionPoint(f), r, _key(r))
    r.results[0].address.store(state_word(barrier.signals, barrier.members))


def state_word(signals: Val, members: Val) -> Val:
    """As in RDNA4's manual: the signals so far from bit 16, the members from bit 4, and a valid bit."""
    return (signals << 16 | members << 4 | 1).to("i32")


def take_release(f: Function, r: Registers) -> None:
    """Whether the wave may go on. One that has joined no barrier always may."""
    wave = InsertionPoint(f).wave
    r.results[0].address.store((wave.released.any() | ~wave.joined.any()).to("i8"))
    wave.released = 0
