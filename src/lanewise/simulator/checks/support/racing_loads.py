"""Decides which conflicts are faults. Two stores always are; a load is one only if its value reaches a result.

A load may run long before the store that it races with. So the loads of all conflicts are collected, and the
launch starts again with their bytes undefined.
"""

from __future__ import annotations

import ctypes
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lanewise.ir.diagnostics import Error, KernelFault
from lanewise.ir.garbage import collector_paused
from lanewise.simulator.checks.support.arena import Arena
from lanewise.simulator.checks.support.conflicts import LINE, LINE_SHIFT, MERGED, Conflict, Entry, Party, Race
from lanewise.simulator.checks.support.exchanges import IN_LDS, Exchanges
from lanewise.simulator.checks.support.history import History
from lanewise.simulator.checks.support.journal import (
    CAPACITY,
    Bulletin,
    Clash,
    Exchange,
    Journal,
    News,
    copy_of,
)
from lanewise.simulator.checks.support.lines import Pool, Visit
from lanewise.simulator.checks.support.observer import Service
from lanewise.simulator.checks.support.scene import Scene
from lanewise.simulator.checks.support.touch import Touch, Trait
from lanewise.simulator.checks.support.undefined import SINKS, Finding, UndefinedSource
from lanewise.simulator.emitter import Val
from lanewise.simulator.state import Address, Fault, InsertionPoint, Number, Record, Sink, Space, Word, Worker

if TYPE_CHECKING:
    from lanewise.simulator.checks.support.forgotten import Forgotten
    from lanewise.simulator.checks.support.happens_before import HappensBefore
    from lanewise.simulator.graph.nodes import Graph

_MOST_CAUSES = 8
_FOR_EVER = 1 << 62
_MOST_ATTEMPTS = 24  # Each runs several times as far as the one before, unless the launch differs every time.


class Suspect(NamedTuple):
    """Bytes that are undefined to a wave's loads, between two ticks. Sorted, they can be searched."""

    group: int
    line: int
    wave: int
    bytes: int
    after: int
    until: int


class Listed(Record[Number]):
    """A suspect in the table that generated code searches."""

    group, line, wave, bytes, after, until = Word(), Word(), Word(), Word(), Word(), Word()


class Search(Finding[Number]):
    table = Address()
    length = Word()


class RacingLoads(UndefinedSource):
    needs = (*UndefinedSource.needs, History)
    state_size = Search.SIZE
    rank = 0  # Memory may seem uninitialised only because the wave that writes it comes later.
    attempts = 0
    records_all = False  # The journal is read even while it holds no question.
    forgotten: Forgotten | None = None
    needs_forgotten = False

    def prepare(self, scene: Scene, arena: Arena, threads: int) -> None:
        if not self.attempts:
            self.suspects: dict[
                Suspect, ctypes.Array[ctypes.c_char]
            ] = {}  # each with the record of its conflict
        self.scene, self.attempts, self.is_unsettled = scene, self.attempts + 1, False
        self.order: HappensBefore | None = None
        self.questions_seen, self.has_lost_records = 0, False
        self.listed = [] if self.is_muted else sorted(self.suspects)
        if self.sole is not None:
            self.listed = [each for each in self.listed if self._cause(each) == self.sole]
        self.table = np.array(self.listed, np.int64) if self.listed else None

    def furnish(self, worker: Worker[int], arena: Arena) -> None:
        if self.table is not None:
            search = Search(self.state_at(worker))
            search.table, search.length = self.table.ctypes.data, len(self.table)

    # Reading the journal.

    def review(self, workers: Sequence[Worker[int]]) -> bool:
        journal = self.team[Journal]
        ends = journal.ends
        if ends.questions == self.questions_seen and ends.written - ends.read < CAPACITY // 8:
            return self.is_unsettled
        if ends.is_full and not self.is_unsettled:
            raise Error("the race checks cannot keep up with this launch's atomics", help="pass threads=1")
        if not (ends.questions or self.records_all):  # Most such kernels only count, and order nothing.
            self.has_lost_records, ends.read = True, ends.written
            for worker in workers:
                self.team[Exchanges].talk(worker).is_on = 0
            return False
        self.questions_seen = ends.questions
        with collector_paused():
            for address in journal.unread():
                self._read(address)
        return self.is_unsettled

    def _read(self, address: int) -> None:
        news = Bulletin(address).news
        if news == News.CONFLICT:
            return self._convict(Clash(address))
        if self.forgotten and news >= News.EVICTION:
            return self.forgotten.read(news, address)
        from lanewise.simulator.checks.support.happens_before import Coverage, HappensBefore

        order = self.order = self.order or HappensBefore()
        if news == News.QUESTION:
            return self._answer(order, Clash(address))
        _, group, wave, scope, location, spaces, *ticks = _words(address, Exchange.SIZE)
        if news == News.WRITE:
            order.write(group, wave, location, scope, Coverage(*ticks))
        elif news == News.READ:
            order.read(group, wave, location, scope)
        elif news == News.ACQUIRE:
            order.acquire(group, wave, scope, spaces)
        else:
            order.barrier(group)

    def _answer(self, order: HappensBefore, clash: Clash[int]) -> None:
        if self.has_lost_records:
            self.records_all = self.is_unsettled = True
            return
        space = Space.LDS if clash.line & IN_LDS else Space.GLOBAL
        is_ordered = order.order_before(Entry(clash.now), space)
        if not (earlier := Entry(clash.earlier)).traits & MERGED:
            clashes: Iterable[Clash[int]] = () if is_ordered(earlier) else (clash,)
        elif self._is_reset(order, clash):
            return
        elif self.forgotten:
            clashes = self.forgotten.clashes(clash, is_ordered)
        else:
            self.needs_forgotten = self.is_unsettled = True
            return
        for each in clashes:
            if not self._is_reset(order, each):
                self.is_unsettled |= not self.team[History].is_exhaustive
                self._convict(each)

    def _is_reset(self, order: HappensBefore, clash: Clash[int]) -> bool:
        """Whoever has read a flag or a counter may reset it."""
        start, bytes = self.scene.areas[clash.region].start + clash.offset, clash.bytes % 2**64
        start += clash.line & IN_LDS
        return bool(Entry(clash.earlier).traits & Trait.ATOMIC) and order.has_observed(
            Entry(clash.now).group, range(start + _lowest(bytes), start + bytes.bit_length())
        )

    def _convict(self, clash: Clash[int]) -> None:
        earlier, now = Entry(clash.earlier), Entry(clash.now)
        if (earlier.traits | now.traits) & Trait.CERTAIN:
            raise self._fault(clash)
        if not now.traits & Trait.WRITE:
            suspect = Suspect(now.group, clash.line, now.wave, clash.bytes, now.tick - 1, now.tick)
        elif earlier.traits & (Trait.WRITE | MERGED):
            raise self._fault(clash)
        else:
            ticks = (clash.since, now.tick) if earlier.group == now.group else (0, _FOR_EVER)
            suspect = Suspect(earlier.group, clash.line, earlier.wave, clash.bytes, *ticks)
        self.needs_one_order |= (
            earlier.group != now.group or self.scene.plan.observes or self.scene.plan.polls
        )
        if suspect not in self.suspects and not self.is_muted:
            if self.attempts > _MOST_ATTEMPTS:
                raise self._fault(clash)
            self.suspects[suspect], self.is_unsettled = copy_of(clash), True

    def rewind(self) -> None:
        history = self.team[History]
        history.is_exhaustive |= bool(self.suspects)
        if self.needs_forgotten:
            from lanewise.simulator.checks.support.forgotten import Forgotten

            self.forgotten, self.records_all, history.tells_evictions = Forgotten(), True, True

    @property
    def needs_tracking(self) -> bool:
        return bool(self.suspects)

    def _fault(self, clash: Clash[int], *related: tuple[int, str]) -> KernelFault:
        scene, race, now = self.scene, self.team.numbered(clash.check), Entry(clash.now)
        assert isinstance(race, Race)
        byte = scene.byte(clash.region, clash.offset + _lowest(clash.bytes))
        parties = Party.of(Entry(clash.earlier), scene), Party.of(now, scene)
        account = race.word(Conflict(*parties, byte, bool(clash.passed_barrier)))
        notes = [(scene.plan.site(site).location, text) for site, text in related]
        account = account._replace(related=(*account.related, *notes))
        return scene.fault(race.kind, account, now.site, now.group, now.wave, clash.lane)

    def _cause(self, suspect: Suspect) -> tuple[int, int, int]:
        clash = Clash(ctypes.addressof(self.suspects[suspect]))
        return clash.check, Entry(clash.earlier).site, Entry(clash.now).site

    def causes(self) -> Sequence[Hashable]:
        return list(dict.fromkeys(map(self._cause, self.suspects)))[:_MOST_CAUSES]

    def blame(self, scene: Scene, worker: Worker[int], sink: Sink) -> KernelFault:
        record = self.suspects[self.listed[self.finding(worker).detail]]
        use = Fault(worker.fault).site, f"the value that was loaded {SINKS[sink]} here"
        return self._fault(Clash(ctypes.addressof(record)), use)

    # Making the loads undefined.

    def instrument(self, graph: Graph) -> None:
        for node in graph.accesses() if self.is_tracked else ():
            node.tainted |= not node.access.writes

    def on_move(self, touch: Touch) -> None:
        history = self.team[History]
        if touch.writes or not self.is_tracked or not history.watches(touch.space):
            return
        with touch.place.f.when(history.lining(touch).for_loads.any()):
            touch.place.service("taint_suspects", touch.shadow)

    def services(self) -> list[Service]:
        return [self.taint_suspects] if self.is_tracked else []

    def taint_suspects(self, place: InsertionPoint, shadow_at: Val) -> None:
        """For the latest visit."""
        f, search = place.f, Search(self.state_at(place.worker))
        visit = Visit(self.team[History].books(place.worker).visit)
        now, tag, spans = Entry(visit.entry), Pool(visit.pool).line_tag, visit.spans()
        with f.each_bit(visit.lanes) as lane:
            offset, length = spans.offset(lane), spans.length(lane)
            first = offset >> LINE_SHIFT
            with f.loop((offset + length - 1 >> LINE_SHIFT) - first + 1) as step:
                line = first + step | tag
                index = f.variable(_first_not_below(search, now.group, line))
                with f.forever() as end:
                    f.jump_if(index.get().cmp("eq", search.length), end)
                    row = Listed(search.table) + index.get()
                    f.jump_if(row.group.cmp("ne", now.group) | row.line.cmp("ne", line), end)
                    is_meant = row.wave.cmp("eq", now.wave) & row.after.cmp("slt", now.tick)
                    with f.when(is_meant & now.tick.cmp("sle", row.until)), f.each_bit(row.bytes) as byte:
                        position = (first + step) * LINE + byte - offset
                        with f.when(position.cmp("ult", length)):
                            (shadow_at + (lane * visit.stride + position)).store(f.const("i8", 0xFF))
                            self.note(place)
                            search.detail = index.get()
                    index.set(index.get() + 1)


def _first_not_below(search: Search[Val], group: Val, line: Val) -> Val:
    f = line.f
    low, high = f.variable(f.const("i64", 0)), f.variable(search.length)
    with f.forever() as found:
        f.jump_if(low.get().cmp("eq", high.get()), found)
        middle = (low.get() + high.get()) >> 1
        row = Listed(search.table) + middle
        is_below = row.group.cmp("eq", group).select(row.line.cmp("slt", line), row.group.cmp("slt", group))
        low.set(is_below.select(middle + 1, low.get()))
        high.set(is_below.select(high.get(), middle))
    return low.get()


def _words(address: int, size: int) -> list[int]:
    return (ctypes.c_int64 * (size // 8)).from_address(address)[:]


def _lowest(mask: int) -> int:
    return (mask & -mask).bit_length() - 1
