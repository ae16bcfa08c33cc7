"""Writes to the journal how waves synchronise, other than by their workgroup's barrier.

That is done only for kernels that look at what an atomic returns, and only on the arrays where they do.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.simulator.checks.support.arena import Arena
from lanewise.simulator.checks.support.clocks import Clocks
from lanewise.simulator.checks.support.journal import Exchange, Journal, News
from lanewise.simulator.checks.support.observer import Observer, Service
from lanewise.simulator.checks.support.scene import Scene
from lanewise.simulator.checks.support.touch import SCOPE_SHIFT, Touch, Trait, has
from lanewise.simulator.emitter import Val
from lanewise.simulator.graph.effects import Event, Moment, Scope
from lanewise.simulator.graph.moves import scalar
from lanewise.simulator.meaning import Registers
from lanewise.simulator.plan import Role
from lanewise.simulator.state import InsertionPoint, Number, Record, Space, Word, Worker

if TYPE_CHECKING:
    from lanewise.simulator.graph.nodes import Graph

IN_LDS = 1 << 62  # in a location, or in the number of a line
_NAMED_BARRIERS = IN_LDS | 1 << 61


class Talk(Record[Number]):
    is_on = Word()
    has_read = Word()  # Some wave of the workgroup has been told something.
    has_news = Word()  # since its last barrier
    unfenced = Word()  # the mask of waves that have, since their last acquire
    has_unshared = Word()  # Some wave has been told something since the last barrier.
    heirs = (
        Word()
    )  # the mask of waves that a barrier has passed that on to, since their last acquire of the device
    # What the last records said, so that a wave that polls adds none.
    last_written, last_read, writes_seen = Word(), Word(), Word()
    global_tick = Word()  # of the workgroup's last plain access to global memory


class Exchanges(Observer):
    """Its note on a region says whether atomics there are recorded."""

    needs = (Clocks, Journal)
    moments = (Moment.FENCE, Moment.NAMED_SIGNAL, Moment.NAMED_PASS)
    state_size, note_size = Talk.SIZE, 8

    def talk(self, worker: Worker[Number]) -> Talk[Number]:
        return Talk(self.state_at(worker))

    def prepare(self, scene: Scene, arena: Arena, threads: int) -> None:
        self.recorded = []
        if scene.plan.observes:
            self.recorded = [n for n, area in enumerate(scene.areas) if area.space == Space.LDS]
            self.recorded += [n for s in scene.stretches if s.role & Role.OBSERVED for n in s.numbers]
        self.is_recording = scene.plan.observes

    def furnish(self, worker: Worker[int], arena: Arena) -> None:
        self.talk(worker).is_on = self.is_recording
        for number in self.recorded:
            Flag(self.note_at(worker, number)).is_set = 1

    def hears(self, event: Event, graph: Graph) -> bool:
        return event.moment in self.moments and graph.observes

    def on_workgroup(self, place: InsertionPoint) -> None:
        talk = self.talk(place.worker)
        talk.has_read = talk.has_news = talk.unfenced = talk.last_written = talk.last_read = 0
        talk.has_unshared = talk.heirs = 0

    def on_move(self, touch: Touch) -> None:
        place = touch.place
        if not touch.may_be_atomic or touch.space is Space.PRIVATE:
            return
        is_recorded = Flag(self.note_at(place.worker, touch.region.number)).is_set.any()
        with place.f.when(
            is_recorded & has(touch.traits, Trait.ATOMIC) & self.talk(place.worker).is_on.any()
        ):
            start = touch.region.host.cast("ptrtoint", "i64")
            if touch.space is Space.LDS:
                start = start - place.worker.lds.cast("ptrtoint", "i64") | IN_LDS
            with place.f.each_bit(touch.lanes) as lane:
                place.service("exchange", start + touch.offset(lane), touch.traits)

    def after_atomic(self, place: InsertionPoint) -> None:
        self.team[Journal].unlock(place)

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        talk, journal, local = self.talk(place.worker), self.team[Journal], Scope.WORKGROUP << SCOPE_SHIFT
        if event.moment is Moment.FENCE and not event.ordering.acquires:
            return
        with place.f.when(talk.is_on.any()):
            if event.moment is Moment.NAMED_SIGNAL:
                key = scalar(r.operands[0]) + 1 if r.operands else place.wave.joined
                place.service("exchange", key | _NAMED_BARRIERS, local | Trait.WRITE)
            elif event.moment is Moment.NAMED_PASS:
                place.service("exchange", place.wave.joined | _NAMED_BARRIERS, local | Trait.OBSERVES)
            if event.moment is not Moment.NAMED_SIGNAL:
                self._acquire(place, event)
            journal.unlock(place)

    def _acquire(self, place: InsertionPoint, event: Event) -> None:
        talk, journal, bit = self.talk(place.worker), self.team[Journal], 1 << place.wave.index
        is_wide = event.ordering.scope is Scope.DEVICE
        with place.f.when(((talk.unfenced | talk.heirs if is_wide else talk.unfenced) & bit).any()):
            if is_wide and len(event.ordering.spaces) > 1:
                talk.unfenced &= ~bit
                talk.heirs &= ~bit
            talk.has_news = 1
            with journal.record(place, News.ACQUIRE) as address:
                record = Exchange(address)
                record.scope = event.ordering.scope
                record.spaces = sum(1 << space for space in event.ordering.spaces)

    def on_barrier(self, place: InsertionPoint) -> None:
        talk, journal = self.talk(place.worker), self.team[Journal]
        with place.f.when(talk.has_news.any() & talk.is_on.any()):
            talk.heirs = talk.has_unshared.any().select(-1, talk.heirs)
            talk.has_news = talk.has_unshared = 0
            with journal.record(place, News.BARRIER):
                pass

    def services(self) -> list[Service]:
        return [self.exchange]

    def exchange(self, place: InsertionPoint, location: Val, traits: Val) -> None:
        """It leaves the journal locked, so that atomics take effect in the order of their records."""
        f, journal, talk = place.f, self.team[Journal], self.talk(place.worker)
        journal.lock(place)
        ends, key = journal.ends_for(place), location ^ place.wave.index << 52
        is_known = talk.last_read.cmp("eq", key) & talk.writes_seen.cmp("eq", ends.writes)
        with f.when(has(traits, Trait.OBSERVES) & ~is_known):
            talk.has_read = talk.has_news = talk.has_unshared = 1
            talk.unfenced |= 1 << place.wave.index
            talk.last_read, talk.writes_seen = key, ends.writes
            with journal.record(place, News.READ) as address:
                record = Exchange(address)
                record.location, record.scope = location, traits >> SCOPE_SHIFT & 3
        with f.when(has(traits, Trait.WRITE)):
            self._write(place, location, traits, key)

    def _write(self, place: InsertionPoint, location: Val, traits: Val, key: Val) -> None:
        f, worker, journal, talk = place.f, place.worker, self.team[Journal], self.talk(place.worker)
        clocks = self.team[Clocks]
        clock, time = clocks.of_wave(worker, place.wave.index), clocks.time(worker)
        own, shared = clocks.completed(place, Space.GLOBAL), clocks.floor(worker, Space.GLOBAL)
        ticks = own, clock.released, shared, f.math("smax", clock.released_for_all, time.released)
        # A global flag is taken to be about global memory. Once all of that is covered, writing it again adds nothing.
        covered = sum((f.math("smin", tick, talk.global_tick) for tick in ticks), f.const("i64", 0))
        said = key + has(location, IN_LDS).select(time.tick, covered) * 0x9E3779B97F4A7C15
        with f.when(talk.last_written.cmp("ne", said)):
            talk.last_written = said
            journal.ends_for(place).writes += 1
            with journal.record(place, News.WRITE) as address:
                record, start = Exchange(address), time.start
                record.location, record.scope = location, traits >> SCOPE_SHIFT & 3
                record.own_global, record.own_released, record.all_global, record.all_released = (
                    tick - start for tick in ticks
                )
                record.own_lds = clocks.completed(place, Space.LDS) - start
                record.all_lds = clocks.floor(worker, Space.LDS) - start


class Flag(Record[Number]):
    is_set = Word()
