"""The history of LDS and of the arrays that a kernel writes, which the race checks share.

Most loads from LDS find no store that a barrier has not published, and no store comes to their bytes before the
next barrier. Such a load is only put aside, at the cost of a few words, and entered if a store does come near it.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.diagnostics import Error
from lanewise.simulator.checks.support import entering, revisiting
from lanewise.simulator.checks.support.arena import Arena, Usage
from lanewise.simulator.checks.support.clocks import AccessQueue, Clocks
from lanewise.simulator.checks.support.conflicts import (
    LAST_SITE,
    LINE,
    SEVERAL_LANES,
    UNKNOWN_PATTERN,
    Entry,
    Race,
)
from lanewise.simulator.checks.support.exchanges import IN_LDS, Exchanges, Flag
from lanewise.simulator.checks.support.journal import Journal
from lanewise.simulator.checks.support.lines import POOL_BATCH, Pool, Visit, bits_between
from lanewise.simulator.checks.support.observer import Observer, Service
from lanewise.simulator.checks.support.scene import MemoryStretch, Scene
from lanewise.simulator.checks.support.touch import QUEUE_SHIFT, Touch, Trait, has
from lanewise.simulator.emitter import Val, vec
from lanewise.simulator.plan import Role
from lanewise.simulator.state import (
    Address,
    Inline,
    InsertionPoint,
    Number,
    Record,
    Region,
    Space,
    Word,
    Worker,
    as_mask,
    lowest_bit,
)

_BLOCKS = 64  # LDS is cut into this many, so that a set of them is one word.
_MOST_ASIDE = 1024
# These only reserve addresses. In LDS a byte has at most a load by every wave and a few stores.
_ENTRIES_PER_LDS_LINE, _ENTRIES_PER_LINE = LINE * 36, 256
_SPARE_ENTRIES, _MOST_ENTRIES = 1 << 20, (1 << 31) - 1


class Aside(Visit[Number]):
    """A load from LDS that has not been entered."""

    blocks = Word()
    own_distances = Inline(4 * 64)


class Books(Record[Number]):
    global_pool = Inline(Pool.SIZE)
    lds_pool = Inline(Pool.SIZE)
    visit = Inline(Visit.SIZE)  # the latest
    reorders = Word()  # The compiler has yet to have its way with the kernel.
    block_shift = Word()
    stored_at = Inline(8 * _BLOCKS)  # the tick of the last store to each block
    stored = Word()  # the blocks with stores that may not be published
    loaded = Word()  # those with loads that are put aside
    aside = Address()
    aside_count = Word()
    dirty = Word()  # those with entries
    entered = Word()  # No entry in LDS has a later tick.


class Lining(Record[Number]):
    """How a region's accesses are entered."""

    origin = Word()  # where it starts among the lines
    for_loads, for_stores = Word(), Word()  # Neither is set where the region has no lines.
    has_loads, has_stores = Word(), Word()


def _may_race(stretch: MemoryStretch) -> bool:
    """Not where atomics only count."""
    return bool(stretch.role & (Role.EXPOSED | Role.OBSERVED))


class History(Observer):
    needs = (Clocks, Journal, Exchanges)
    state_size, note_size = Books.SIZE, Lining.SIZE
    is_exhaustive = tells_evictions = False
    surprises: frozenset[int] = frozenset()  # the stretches, by their starts, that turned out to be written

    def books(self, worker: Worker[Number]) -> Books[Number]:
        return Books(self.state_at(worker))

    def lining(self, touch: Touch) -> Lining[Val]:
        return Lining(self.note_at(touch.place.worker, touch.region.number))

    def watches(self, space: Space) -> bool:
        return space is not Space.PRIVATE and any(
            race.space in (None, space) for race in self.team.of_type(Race)
        )

    # The launch.

    def prepare(self, scene: Scene, arena: Arena, threads: int) -> None:
        self.scene, self.is_shared, size = scene, threads > 1, 0
        self.linings = [
            (n, area.start, True) for n, area in enumerate(scene.areas) if area.space == Space.LDS
        ]
        for stretch in filter(_may_race, scene.stretches):
            for number in stretch.numbers:
                origin = size + scene.areas[number].start - stretch.start
                self.linings.append((number, origin, not self._is_watched(stretch)))
            size += stretch.size + -stretch.size % LINE
        self.watched = [
            each for each in scene.stretches if each.role & Role.WRITTEN and self._is_watched(each)
        ]
        self.heads = arena.take(size // LINE * Entry.SIZE, Usage.DENSE)
        self.pool_size = min(size // LINE * _ENTRIES_PER_LINE + _SPARE_ENTRIES, _MOST_ENTRIES)
        # Its first stands for none, and holds the count.
        self.entries = arena.take(self.pool_size * Entry.SIZE, Usage.GROWING)

    def furnish(self, worker: Worker[int], arena: Arena) -> None:
        books, plan = self.books(worker), self.scene.plan
        books.reorders = not plan.is_compiled
        for number, origin, for_loads in self.linings:
            lining = Lining(self.note_at(worker, number))
            lining.origin, lining.for_loads, lining.for_stores = origin, for_loads, 1
        pool = Pool(books.global_pool)
        pool.heads, pool.size, pool.is_shared = self.heads, self.pool_size, self.is_shared
        pool.entries = pool.taken = self.entries
        pool.may_merge, pool.is_exhaustive = not plan.observes, self.is_exhaustive
        pool.tells_evictions = self.tells_evictions
        if count := worker.lds_size // LINE:
            pool = Pool(books.lds_pool)
            pool.size, pool.line_tag = count * _ENTRIES_PER_LDS_LINE, IN_LDS
            pool.heads, pool.entries = arena.take(count * Entry.SIZE), arena.take(pool.size * Entry.SIZE)
            pool.covered, pool.is_exhaustive = arena.take(count * 8), self.is_exhaustive
            pool.may_merge = not plan.observes
            pool.next, pool.end = 1, 1 << 62  # The context has the whole pool as its batch.
            books.aside = arena.take(_MOST_ASIDE * Aside.SIZE)
            books.block_shift = ((worker.lds_size - 1) // _BLOCKS).bit_length()

    def review(self, workers: Sequence[Worker[int]]) -> bool:
        if Flag(self.entries).is_set > self.pool_size + POOL_BATCH:
            help = 'pass ignore={"global-race", "lane-exchange"}, or check a smaller launch'
            raise Error("the race checks have run out of room for this launch's accesses", help=help)
        for stretch in self.watched:
            linings = [
                Lining(self.note_at(worker, number)) for worker in workers for number in stretch.numbers
            ]
            if any(each.has_stores for each in linings) and any(each.has_loads for each in linings):
                self.surprises |= {stretch.start}
        return any(stretch.start in self.surprises for stretch in self.watched)

    def _is_watched(self, stretch: MemoryStretch) -> bool:
        """No store is known to go there, so its loads are left out unless one does."""
        return not stretch.role & Role.TARGETED and stretch.start not in self.surprises

    # Generated code.

    def on_workgroup(self, place: InsertionPoint) -> None:
        books = self.books(place.worker)
        books.stored = books.loaded = books.aside_count = 0
        with place.f.when(books.dirty.any()):
            self._forget_lds(place)

    def _forget_lds(self, place: InsertionPoint) -> None:
        f, books = place.f, self.books(place.worker)
        pool, blocks = Pool(books.lds_pool), 64 - f.intrinsic("ctlz", books.dirty, f.const("i1", 1))
        first = (lowest_bit(books.dirty) << books.block_shift) // LINE
        count = (
            f.math("umin", blocks << books.block_shift, place.worker.lds_size) + (LINE - 1)
        ) // LINE - first
        f.fill((Entry(pool.heads) + first).address, 0, count * Entry.SIZE)
        f.fill(pool.covered + first * 8, 0, count * 8)
        books.dirty, pool.next = 0, 1

    def on_barrier(self, place: InsertionPoint) -> None:
        f, books, clocks = place.f, self.books(place.worker), self.team[Clocks]
        floor, start = clocks.floor(place.worker, Space.LDS), clocks.time(place.worker).start
        with f.when(books.dirty.any() & books.entered.cmp("sle", floor)):
            self._forget_lds(place)
        books.stored &= as_mask(books.stored_at.load(vec("i64", _BLOCKS)).cmp("sgt", floor))
        count, books.loaded = books.aside_count, 0
        books.aside_count = 0
        with f.loop(count) as index:
            aside = Aside(books.aside) + index
            entry = Entry(aside.entry)
            published = (clocks.of_wave(place.worker, entry.wave).published + 8 * AccessQueue.LDS).load("i64")
            with f.when((entry.tick + start).cmp("sgt", published) & aside.blocks.any()):
                self._put_aside(books, aside, aside.blocks, aside.distances.cmp("ne", aside.own_distances))

    def on_move(self, touch: Touch) -> None:
        if not self.watches(touch.space):
            return
        place, lining = touch.place, self.lining(touch)
        if touch.space is Space.GLOBAL:
            lining.address_of("has_stores" if touch.writes else "has_loads").store(place.f.const("i64", 1))
        with place.f.when((lining.for_stores if touch.writes else lining.for_loads).any()):
            visit = Visit(self.books(place.worker).visit)
            visit.region, visit.origin, visit.data = touch.region.address, lining.origin, touch.data
            visit.start, visit.extent, visit.distances = touch.start, touch.extent, touch.distances
            visit.lanes, visit.size, visit.stride = touch.lanes, touch.size, touch.stride
            service = "remember_lds" if touch.space is Space.LDS else "remember_global"
            place.service(service, touch.traits, touch.pattern, touch.first, touch.joined)

    def after_access(self, touch: Touch) -> None:
        """Lanes of one store that share an address must store the same value."""
        races = [
            race for race in self.team.of_type(Race) if race.space is touch.space and race.can_be_ordered
        ]
        if touch.writes and races:
            books = self.books(touch.place.worker)
            pool = Pool(books.lds_pool if touch.space is Space.LDS else books.global_pool)
            with touch.place.f.when(pool.may_repeat.any() & ~has(touch.traits, Trait.ATOMIC | Trait.COPY)):
                touch.place.service("compare_lanes", self.team.number_of(races[0]))

    def services(self) -> list[Service]:
        return [self.remember_global, self.remember_lds, self.enter, self.report_conflict, self.compare_lanes]

    def _stamp(
        self, place: InsertionPoint, pool: Val, traits: Val, pattern: Val, first: Val, joined: Val
    ) -> Visit[Val]:
        """Fill in the rest of the latest visit."""
        f, worker, clocks, books = place.f, place.worker, self.team[Clocks], self.books(place.worker)
        visit, start = Visit(books.visit), clocks.time(worker).start
        now, lanes = Entry(visit.entry), visit.lanes
        tick = clocks.advance(place, traits >> QUEUE_SHIFT & 7, has(traits, Trait.AWAITED))
        visit.pool, visit.since = pool, clocks.of_wave(worker, place.wave.index).fenced - start
        only_lane = (lanes & lanes - 1).any().select(SEVERAL_LANES, lowest_bit(lanes))
        now.tick = tick - start
        now.set_together(
            group=worker.group,
            context=worker.context,
            wave=place.wave.index,
            log_size=64 - f.intrinsic("ctlz", visit.size - 1, f.const("i1", 0)),
            site=f.math("umin", place.site, LAST_SITE),
            traits=traits,
            pattern=books.reorders.any().select(pattern, UNKNOWN_PATTERN),
            first=pattern.any().select(first + visit.origin, only_lane),
        )
        visit.lanes, visit.joined = lanes & ~joined, joined
        Pool(pool).may_repeat = 0
        return visit

    def remember_global(
        self, place: InsertionPoint, traits: Val, pattern: Val, first: Val, joined: Val
    ) -> None:
        worker = place.worker
        visit = self._stamp(place, self.books(worker).global_pool, traits, pattern, first, joined)
        with place.f.when(~has(traits, Trait.OBSERVES)):
            self.team[Exchanges].talk(worker).global_tick = self.team[Clocks].time(worker).tick
        place.service("enter", visit.address)

    def remember_lds(self, place: InsertionPoint, traits: Val, pattern: Val, first: Val, joined: Val) -> None:
        f, books = place.f, self.books(place.worker)
        traits = has(traits, Trait.DEFERRED).select(
            traits, traits & ~(7 << QUEUE_SHIFT)
        )  # It may be a flat one.
        visit = self._stamp(place, books.lds_pool, traits, pattern, first, joined)
        low, shift = visit.origin + visit.start, books.block_shift
        blocks = bits_between(low >> shift, (low + visit.extent - 1 >> shift) + 1)
        writes, is_full = has(traits, Trait.WRITE), books.aside_count.cmp("eq", _MOST_ASIDE)
        with f.when(is_full | writes & (blocks & books.loaded).any()):
            self._enter_aside(place, is_full.select(-1, blocks))
        with f.when(~has(traits, Trait.WRITE | Trait.DEFERRED) & ~(blocks & books.stored).any()):
            self._put_aside(books, visit, blocks, has(traits, Trait.STEADY))
            f.ret()
        with f.when(writes):
            books.stored |= blocks
            ticks, flags = books.stored_at.load(vec("i64", _BLOCKS)), blocks.bitcast(vec("i1", _BLOCKS))
            books.stored_at.store(flags.select(self.team[Clocks].time(place.worker).tick, ticks))
        self._soil(place, blocks)
        Pool(books.lds_pool).may_repeat = 0
        place.service("enter", visit.address)

    def _soil(self, place: InsertionPoint, blocks: Val) -> None:
        books = self.books(place.worker)
        books.dirty, books.entered = books.dirty | blocks, self.team[Clocks].time(place.worker).tick

    def _put_aside(self, books: Books[Val], visit: Visit[Val], blocks: Val, is_steady: Val) -> None:
        aside, distances = Aside(books.aside) + books.aside_count, visit.distances
        aside.address.store(visit.address.load(vec("i64", Visit.SIZE // 8)))
        with blocks.f.when(~is_steady):
            aside.own_distances.store(distances.load(vec("i32", self.mode.lanes)))
            aside.distances = aside.own_distances
        aside.blocks = blocks
        books.loaded |= blocks
        books.aside_count += 1

    def _enter_aside(self, place: InsertionPoint, blocks: Val) -> None:
        """Enter the loads that may touch these blocks."""
        f, books = place.f, self.books(place.worker)
        books.loaded = 0
        with f.loop(books.aside_count) as index:
            aside = Aside(books.aside) + index
            with f.when((aside.blocks & blocks).any()):
                self._soil(place, aside.blocks)
                aside.blocks = 0
                place.service("enter", aside.address)
            books.loaded |= aside.blocks
        books.aside_count = books.loaded.any().select(books.aside_count, 0)

    def enter(self, place: InsertionPoint, visit_at: Val) -> None:
        entering.enter(place, self.team, Visit(visit_at))

    def report_conflict(
        self,
        place: InsertionPoint,
        visit_at: Val,
        entry_at: Val,
        line: Val,
        bytes: Val,
        lanes: Val,
        check: Val,
        asks: Val,
    ) -> None:
        revisiting.report(
            place, self.team, Visit(visit_at), Entry(entry_at), line, bytes, lanes, check, asks.any()
        )

    def compare_lanes(self, place: InsertionPoint, check: Val) -> None:
        """After the latest store: a lane that does not find its value in memory has lost it to another."""
        f, visit = place.f, Visit(self.books(place.worker).visit)
        Pool(visit.pool).may_repeat, spans = 0, visit.spans()
        with f.when((visit.lanes & visit.lanes - 1).any()), f.each_bit(visit.lanes) as lane:
            offset, data = spans.offset(lane), visit.data + lane * visit.stride
            memory = Region(visit.region).host + (offset - visit.origin)
            length = f.variable(spans.length(lane))
            with f.when(length.get().cmp("eq", 4)), f.when(memory.load("i32").cmp("eq", data.load("i32"))):
                length.set(0)  # Most are words, which one test clears.
            with (
                f.loop(length.get()) as at,
                f.when((memory + at).load("i8").cmp("ne", (data + at).load("i8"))),
            ):
                line, byte = (offset + at) // LINE, 1 << (offset + at) % LINE
                place.service("report_conflict", visit.address, visit.entry, line, byte, 1 << lane, check, 0)
                f.ret()
