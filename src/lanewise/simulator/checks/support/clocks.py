"""Which of a workgroup's accesses are complete, and which its barriers have put in order.

Each access takes the context's next tick and joins one of its wave's queues, within which accesses complete in order.
Fences and waits complete them. A barrier publishes to all waves what each had completed when it arrived.
"""

from __future__ import annotations

from enum import IntEnum, auto
from typing import TYPE_CHECKING

from lanewise.simulator.checks.support.arena import Arena
from lanewise.simulator.checks.support.observer import Observer
from lanewise.simulator.emitter import Val, vec
from lanewise.simulator.graph.effects import Event, Moment, Ordering, Scope
from lanewise.simulator.graph.moves import scalar
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import (
    Address,
    Counter,
    Inline,
    InsertionPoint,
    Number,
    Record,
    Space,
    Word,
    Worker,
)

if TYPE_CHECKING:
    from lanewise.simulator.graph.nodes import Graph

_TICKS = vec("i64", 8)  # one for each queue, and one to spare
_REMEMBERED_ISSUES = 64  # The counters that hardware waits on have six bits.


class AccessQueue(IntEnum):
    LDS = 0
    LOADS_TO_LDS = auto()
    MARKED_LOADS_TO_LDS = auto()  # which no fence covers
    ASYNC_LOADS_TO_LDS = auto()  # which have a counter of their own
    TENSOR_COPIES = auto()  # likewise
    LOADS = auto()
    STORES = auto()


_COUNTED = {
    Counter.MEMORY: (AccessQueue.LOADS, AccessQueue.LOADS_TO_LDS, AccessQueue.MARKED_LOADS_TO_LDS),
    Counter.ASYNC: (AccessQueue.ASYNC_LOADS_TO_LDS,),
    Counter.MARKS: (AccessQueue.MARKED_LOADS_TO_LDS, AccessQueue.ASYNC_LOADS_TO_LDS),
    Counter.TENSOR: (AccessQueue.TENSOR_COPIES,),
    Counter.TENSOR_MARKS: (AccessQueue.TENSOR_COPIES,),
    Counter.FENCE: (AccessQueue.LOADS_TO_LDS,),
    Counter.STORES: (AccessQueue.STORES,),
    Counter.LDS: (AccessQueue.LDS,),
}
MARK_COUNTERS = {Counter.MARKS, Counter.TENSOR_MARKS}
_FENCED = {
    Space.GLOBAL: (AccessQueue.LOADS, AccessQueue.STORES),
    Space.LDS: (AccessQueue.LDS, AccessQueue.LOADS_TO_LDS),
}
_OF_SPACE = {Space.GLOBAL: _FENCED[Space.GLOBAL], Space.LDS: tuple(AccessQueue)[: AccessQueue.LOADS]}


class WaveClock(Record[Number]):
    # Each has a tick for each queue.
    last = Inline(64)  # of its latest access
    done = Inline(64)  # up to which its accesses are complete
    signalled = Inline(64)  # as `done` was when it signalled a split barrier
    published = Inline(64)
    fenced = Word()  # the tick of its last fence, wait or barrier, across which the compiler moves nothing
    # What its last release to the whole device covered in global memory: of its own, and of all waves.
    released = Word()
    released_for_all = Word()
    issued = Inline(8 * len(Counter))
    issues = Inline(8 * len(Counter) * _REMEMBERED_ISSUES)  # the tick of each counter's latest instructions


class Time(Record[Number]):
    waves = Address()
    tick = Word()
    start = Word()  # the tick before the workgroup's first
    barrier = Word()  # the tick of its last barrier
    released = Word()  # the tick up to which each wave had released its own accesses, by the last barrier
    floors = Inline(16)  # for global memory and LDS, the tick up to which everything is published


class Clocks(Observer):
    state_size = Time.SIZE
    moments = (Moment.FENCE, Moment.ISSUE, Moment.WAIT, Moment.NEED, Moment.SIGNAL)

    def time(self, worker: Worker[Number]) -> Time[Number]:
        return Time(self.state_at(worker))

    def of_wave(self, worker: Worker[Val], wave: Val) -> WaveClock[Val]:
        return WaveClock(self.time(worker).waves) + wave

    def floor(self, worker: Worker[Val], space: Space) -> Val:
        return (self.time(worker).floors + 8 * space).load("i64")

    def completed(self, place: InsertionPoint, space: Space) -> Val:
        """The tick up to which all of the running wave's accesses to a space are complete."""
        return _least(self._settled(place.worker, self.of_wave(place.worker, place.wave.index)), space)

    def advance(self, place: InsertionPoint, queue: Val, is_awaited: Val) -> Val:
        """The tick of a new access."""
        time, clock = self.time(place.worker), self.of_wave(place.worker, place.wave.index)
        time.tick = tick = time.tick + 1
        (clock.last + queue * 8).store(tick)
        with place.f.when(is_awaited):
            (clock.done + queue * 8).store(tick)
        return tick

    def furnish(self, worker: Worker[int], arena: Arena) -> None:
        self.time(worker).waves = arena.take(worker.waves * WaveClock.SIZE)

    def instrument(self, graph: Graph) -> None:
        from lanewise.simulator.checks.support.queueing import state_order

        state_order(graph)

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        clock, tick = self.of_wave(place.worker, place.wave.index), self.time(place.worker).tick
        if event.moment is Moment.NEED:  # Those that were issued with it count as complete too.
            done = clock.done + 8 * (AccessQueue.LDS if event.counter is Counter.LDS else AccessQueue.LOADS)
            return done.store(place.f.math("smax", done.load("i64"), clock.fenced))
        clock.fenced = tick
        if event.moment is Moment.FENCE:
            self._fence(place, clock, event.ordering)
        elif event.moment is Moment.SIGNAL:
            clock.signalled.store(self._settled(place.worker, clock))
        elif event.moment is Moment.ISSUE:
            _issue(clock, event.counter, scalar(r.operands[0]), tick)
        else:
            _wait(clock, event.counter, scalar(r.operands[0]), tick)

    def _fence(self, place: InsertionPoint, clock: WaveClock[Val], ordering: Ordering) -> None:
        if not ordering.releases or ordering.scope < Scope.WORKGROUP:
            return
        tick = self.time(place.worker).tick
        for space in ordering.spaces:
            for queue in _FENCED.get(space, ()):
                (clock.done + 8 * queue).store(tick)
        if ordering.scope is Scope.DEVICE and (Space.GLOBAL in ordering.spaces or not ordering.spaces):
            clock.released = self.completed(place, Space.GLOBAL)
            clock.released_for_all = self.floor(place.worker, Space.GLOBAL)

    def _settled(self, worker: Worker[Val], clock: WaveClock[Val], field: str = "done") -> Val:
        """For each queue, the tick up to which it is complete: the present, if no access has come since."""
        time, done = self.time(worker), clock.address_of(field).load(_TICKS)
        is_empty = clock.last.load(_TICKS).cmp("sle", done.f.math("smax", done, time.start))
        return is_empty.select(time.tick, done)

    def on_workgroup(self, place: InsertionPoint) -> None:
        time = self.time(place.worker)
        time.start = time.tick

    def on_barrier(self, place: InsertionPoint) -> None:
        f, worker, time = place.f, place.worker, self.time(place.worker)
        least, released = f.variable(time.tick.splat(8)), f.variable(time.tick)
        with f.loop(worker.waves) as wave:
            clock = self.of_wave(worker, wave)
            has_ended, has_signalled = (~worker.live >> wave & 1).any(), (worker.signalled >> wave & 1).any()
            clock.done.store(done := has_ended.select(time.tick.splat(8), self._settled(worker, clock)))
            clock.published.store(
                published := has_signalled.select(self._settled(worker, clock, "signalled"), done)
            )
            clock.fenced = time.tick
            least.set(f.math("smin", least.get(), published))
            latest = clock.last.load(_TICKS).shuffle(map(int, _OF_SPACE[Space.GLOBAL])).reduce("smax")
            with f.when(latest.cmp("sgt", f.math("smax", clock.released, time.start))):
                released.set(f.math("smin", released.get(), clock.released))
        time.barrier = time.tick
        for space in _OF_SPACE:
            (time.floors + 8 * space).store(_least(least.get(), space))
        time.released = f.math("smin", released.get(), self.floor(worker, Space.GLOBAL))


def _least(ticks: Val, space: Space) -> Val:
    return ticks.shuffle(map(int, _OF_SPACE[space])).reduce("smin")


def _issue_at(clock: WaveClock[Val], counter: Counter, number: Val) -> Val:
    return clock.issues + (counter * _REMEMBERED_ISSUES + (number & _REMEMBERED_ISSUES - 1)) * 8


def _issue(clock: WaveClock[Val], counter: Counter, count: Val, tick: Val) -> None:
    """An access that takes several instructions is complete with the last."""
    issued = clock.issued + 8 * counter
    with tick.f.loop(count) as step:
        _issue_at(clock, counter, issued.load("i64") + step).store(
            tick - (step + 1).cmp("ne", count).to("i64")
        )
    issued.store(issued.load("i64") + count)


def _wait(clock: WaveClock[Val], counter: Counter, outstanding: Val, tick: Val) -> None:
    newest = (clock.issued + 8 * counter).load("i64") - outstanding - 1
    covered = outstanding.cmp("ult", _REMEMBERED_ISSUES).select(
        _issue_at(clock, counter, newest).load("i64"), 0
    )
    if counter not in MARK_COUNTERS:  # Marks cover only what came before one.
        covered = outstanding.any().select(covered, tick)
    for queue in _COUNTED[counter]:
        done = clock.done + 8 * queue
        done.store(tick.f.math("smax", done.load("i64"), covered))
