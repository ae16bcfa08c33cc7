"""Enters an access into a line that has a history, and finds its conflicts there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.simulator.checks.support.clocks import Clocks
from lanewise.simulator.checks.support.conflicts import (
    LINE_SHIFT,
    MERGED,
    STALE,
    UNKNOWN_PATTERN,
    VARIED,
    Entry,
    Meeting,
    Race,
)
from lanewise.simulator.checks.support.exchanges import Exchanges
from lanewise.simulator.checks.support.journal import Clash, Eviction, Journal, LaneMap, News, Published
from lanewise.simulator.checks.support.lines import (
    LOCKED,
    POOL_BATCH,
    Pool,
    Visit,
    actor_of,
    changed_bytes,
    overwrite,
)
from lanewise.simulator.checks.support.observer import Observers
from lanewise.simulator.checks.support.touch import Trait, has
from lanewise.simulator.emitter import Function, Val, vec
from lanewise.simulator.graph.effects import Scope
from lanewise.simulator.state import InsertionPoint, Region, Space, lowest_bit

_MOST_BYSTANDERS = 6  # other workgroups' loads, or atomics, that a line keeps for one byte
_NAMED_ENTRIES = 4  # Further down a list, workgroups that have ended lose their names.


def revisit(
    f: Function, frame: Val, site: Val, visit_at: Val, line: Val, bytes: Val, lanes: Val, team: Observers
) -> None:
    _LineWriter(InsertionPoint(f), team, Visit(visit_at), line, bytes, lanes).write()


def _role(entry: Entry[Val]) -> Val:
    """Its site and traits as one number."""
    return entry.address_of("site").load("i32")


def _counts(entry: Entry[Val]) -> Val:
    """Whether it is an update that no other such in its workgroup races with."""
    return has(entry.traits, Trait.UPDATE) & entry.scope.cmp("uge", Scope.WORKGROUP)


def _is_forgotten(entry: Entry[Val], pool: Pool[Val]) -> Val:
    return has(entry.traits, MERGED) & ~pool.may_merge.any()


@contextmanager
def _each_entry(pool: Pool[Val], head: Entry[Val]) -> Iterator[Entry[Val]]:
    f = head.address.f
    at = f.variable(head.address)
    with f.forever() as end:
        yield (entry := Entry(at.get()))
        f.jump_if(~has(entry.next, LOCKED - 1), end)
        at.set((Entry(pool.entries) + (entry.next & LOCKED - 1)).address)


class _LineWriter:
    """Writes the code that enters an access into a line that has a history."""

    def __init__(
        self, place: InsertionPoint, team: Observers, visit: Visit[Val], line: Val, bytes: Val, lanes: Val
    ) -> None:
        self.f, self.place, self.team, self.visit = place.f, place, team, visit
        self.line, self.bytes, self.lanes = line, bytes, lanes
        self.pool, self.now, self.clocks = Pool(visit.pool), Entry(visit.entry), team[Clocks]
        self.head, self.start = Entry(self.pool.heads) + line, self.clocks.time(place.worker).start
        self.writes, self.is_atomic = has(self.now.traits, Trait.WRITE), has(self.now.traits, Trait.ATOMIC)
        self.in_lds = self.pool.line_tag.any()

    def is_near(self, entry: Entry[Val]) -> Val:
        """Whether it is of this workgroup."""
        return entry.group.cmp("eq", self.now.group) & ~has(entry.traits, MERGED)

    def is_own(self, entry: Entry[Val]) -> Val:
        return self.is_near(entry) & entry.wave.cmp("eq", self.now.wave)

    def tick_in(self, entry: Entry[Val], field: str) -> Val:
        """A tick from the clock of an entry's wave, for its queue. It means something only within the workgroup."""
        ticks = self.clocks.of_wave(self.place.worker, entry.wave).address_of(field)
        return (ticks + entry.queue * 8).load("i64") - self.start

    def is_published(self, entry: Entry[Val]) -> Val:
        return self.is_near(entry) & entry.tick.cmp("sle", self.tick_in(entry, "published"))

    def write(self) -> None:
        f, zero, is_entangled = self.f, self.f.const("i64", 0), self.f.label()
        self.enter_unless_it_meets(is_entangled)
        f.fall_into(is_entangled)
        self.survey()
        self.differs = f.variable(f.const("i64", -1))
        with f.when(
            self.writes & ~has(self.now.traits, Trait.UPDATE) & (self.stored.get() & self.bytes).any()
        ):
            changes = f.outline(changed_bytes, self.visit.address, self.line, self.lanes)
            self.differs.set(changes | ~self.stored.get())
        null = f.const("ptr", 0)
        self.free, self.twin, self.ended, self.replaced = (f.variable(null) for _ in range(4))
        self.length, self.bystanders = f.variable(zero), f.variable(zero)
        with _each_entry(self.pool, self.head) as entry:
            with f.when((entry.bytes & self.bytes).any()):
                self.meet(entry)
            self.tidy(entry)
        # What races with a load of the wave's own store races with that store.
        self.insert(
            has(self.now.traits, Trait.WRITE | Trait.DEFERRED).select(
                self.bytes, self.bytes & ~self.own.get()
            )
        )

    def enter_unless_it_meets(self, otherwise: str) -> None:
        """One walk does for bytes that no entry has, and for counting in LDS where all others only count too."""
        f, now = self.f, self.now
        counts = _counts(now) & self.in_lds & self.pool.may_merge.any()
        since = counts.select(self.clocks.time(self.place.worker).barrier - self.start, self.visit.since)
        twin, length = f.variable(f.const("ptr", 0)), f.variable(f.const("i64", 0))
        with _each_entry(self.pool, self.head) as entry:
            f.jump_if((entry.bytes & self.bytes).any() & ~(counts & _counts(entry)), otherwise)
            is_twin = actor_of(entry).cmp("eq", actor_of(now)) & _role(entry).cmp("eq", _role(now))
            twin.set(
                (is_twin & entry.tick.cmp("sgt", since) & entry.bytes.any()).select(entry.address, twin.get())
            )
            length.set(length.get() + 1)
        with f.when(twin.get().cmp("ne", 0)):
            self.join(found := Entry(twin.get()), self.bytes)
            found.tick = counts.select(now.tick, found.tick)
            f.ret()
        with f.when(length.get().cmp("slt", _NAMED_ENTRIES)):
            f.outline(_add_entry, self.pool.address, self.head.address, twin.get(), now.address, self.bytes)
            f.ret()

    def join(self, twin: Entry[Val], bytes: Val) -> None:
        twin.bytes |= bytes
        is_alike = twin.pattern.cmp("eq", self.now.pattern) & twin.first.cmp("eq", self.now.first)
        twin.pattern = is_alike.select(self.now.pattern, UNKNOWN_PATTERN)

    def survey(self) -> None:
        """Find the bytes that hold a store's value, those of them that this access follows, and its wave's own."""
        f, now, zero = self.f, self.now, self.f.const("i64", 0)
        self.stored, self.settled, self.own = f.variable(zero), f.variable(zero), f.variable(zero)
        with _each_entry(self.pool, self.head) as entry, f.when(entry.bytes.any()):
            is_published, traits = self.is_published(entry), entry.traits
            with f.when(is_published & self.in_lds):  # All who can reach it follow it.
                entry.bytes = 0
            bytes = (traits & int(Trait.WRITE | STALE)).cmp("eq", Trait.WRITE).select(entry.bytes, 0)
            plain = has(traits, Trait.ATOMIC | Trait.DEFERRED).select(0, bytes)
            is_own = self.is_own(entry)
            self.stored.set(self.stored.get() | bytes)
            self.settled.set(self.settled.get() | (is_own | is_published).select(plain, 0))
            self.own.set(self.own.get() | (is_own & entry.tick.cmp("sgt", self.visit.since)).select(plain, 0))
            # Atomics are many. One that another workgroup's stands for need not be entered.
            is_stand_in = (traits ^ now.traits).cmp("eq", MERGED) & ~(self.bytes & ~entry.bytes).any()
            is_stand_in &= has(traits, Trait.UPDATE) & self.pool.may_merge.any()
            with f.when(is_stand_in & now.scope.cmp("eq", Scope.DEVICE)):
                f.ret()

    def meet(self, entry: Entry[Val]) -> None:
        f, now, shared = self.f, self.now, entry.bytes & self.bytes
        is_own, wrote = self.is_own(entry), has(entry.traits, Trait.WRITE)
        is_ordered = is_own | self.is_published(entry)
        needed = self.is_near(entry).select(f.const("i64", Scope.WORKGROUP), Scope.DEVICE)
        are_atomic = has(entry.traits & now.traits, Trait.ATOMIC) & f.math(
            "umin", entry.scope, now.scope
        ).cmp("uge", needed)
        is_followed = f.variable(is_ordered & (~is_own | entry.tick.cmp("sle", now.tick)))
        with f.when((wrote | self.writes) & ~are_atomic):
            meeting = self.meeting(entry, shared, is_own, is_ordered)
            for race in self.team.of_type(Race):
                looks = (
                    f.const("i1", 1) if race.space is None else self.in_lds.cmp("eq", race.space is Space.LDS)
                )
                clashing = looks.select(race.judge(meeting), 0)
                with f.when(clashing.any()):
                    is_followed.set(is_followed.get() | self.accuse(race, entry, clashing))
            with f.when(is_own & wrote & self.writes):
                self.pool.may_repeat = 1
        with f.when(is_followed.get()):
            self.supersede(entry, shared)
        with f.when(
            ~self.is_near(entry) & ~has(entry.traits, MERGED) & (are_atomic | ~(wrote | self.writes))
        ):
            self.bystanders.set(self.bystanders.get() + 1)
            with f.when(self.bystanders.get().cmp("sge", _MOST_BYSTANDERS) & wrote.cmp("eq", self.writes)):
                entry.bytes &= ~self.bytes
                with f.when(~self.pool.may_merge.any()):
                    self.evict(entry, shared)

    def evict(self, entry: Entry[Val], bytes: Val) -> None:
        """Where workgroups synchronise, a later access may be in order with those that stay and not with this."""
        place, arguments = self.place, (self.pool.address, self.line, entry.address, bytes)
        self.f.outline(_evict, place.frame, place.site, *arguments, static=(self.team,))

    def meeting(self, entry: Entry[Val], shared: Val, is_own: Val, is_ordered: Val) -> Meeting:
        now, both = self.now, entry.traits & self.now.traits
        holds_value = (entry.traits & int(Trait.WRITE | Trait.UPDATE | STALE)).cmp("eq", Trait.WRITE)
        changed = (holds_value & self.writes & (is_own | ~has(entry.traits, VARIED))).select(
            shared & self.differs.get(), shared
        )
        # All stores that still hold have left the same value, so a load that follows one has nothing to fear.
        racing = (holds_value & ~self.writes).select(shared & ~self.settled.get(), changed)
        # Nor does a load have to fear a later store of that value.
        racing = has(entry.traits, Trait.WRITE).select(racing, shared & self.differs.get())
        racing = (has(both, Trait.COPY) & entry.site.cmp("eq", now.site)).select(0, racing)
        is_in_flight = has(entry.traits, Trait.DEFERRED) & entry.tick.cmp("sgt", self.tick_in(entry, "done"))
        is_unfenced = is_own & entry.tick.cmp("sgt", self.visit.since)
        return Meeting(entry, now, shared, changed, racing, is_own, is_ordered, is_in_flight, is_unfenced)

    def accuse(self, race: Race, entry: Entry[Val], bytes: Val) -> Val:
        """Whether the two are taken to be in order until Python has looked into it."""
        talk = self.team[Exchanges].talk(self.place.worker)
        is_question = (talk.has_read.any() | _is_forgotten(entry, self.pool)) & race.can_be_ordered
        arguments = self.visit.address, entry.address, self.line, bytes, self.lanes, self.team.number_of(race)
        self.place.service("report_conflict", *arguments, is_question)
        return is_question

    def supersede(self, entry: Entry[Val], shared: Val) -> None:
        """An access stands for those before it that conflict with no more than it does."""
        f, traits = self.f, entry.traits
        wrote, is_weaker = has(traits, Trait.WRITE), self.is_atomic & ~has(traits, Trait.ATOMIC)
        with f.when(~is_weaker & (self.writes | ~wrote)):
            entry.bytes &= ~shared
            # A store of the same value is harmless only if it was the same all along.
            lost = has(traits, STALE | VARIED).select(shared, shared & self.differs.get())
            with f.when(wrote & ~self.is_atomic & lost.any() & self.is_near(entry)):
                self.keep_stale(entry, lost)

    def keep_stale(self, entry: Entry[Val], lost: Val) -> None:
        """One entry stands for all the overwritten stores that a visit finds: the latest of them."""
        f = self.f
        with f.when(self.replaced.get().cmp("eq", 0)):
            self.replaced.set(copy := f.scratch(Entry.SIZE))
            overwrite(Entry(copy), entry, f.const("i64", 0))
        stale = Entry(self.replaced.get())
        bytes = stale.bytes | lost
        with f.when(entry.tick.cmp("sgt", stale.tick)):
            overwrite(stale, entry, bytes)
        stale.bytes, stale.traits, stale.pattern = bytes, stale.traits | STALE, UNKNOWN_PATTERN

    def tidy(self, entry: Entry[Val]) -> None:
        """Note an entry that is free, or that this access can join, and merge those of workgroups that have ended."""
        f, now = self.f, self.now
        is_like = entry.site.cmp("eq", now.site) & (entry.traits & ~MERGED).cmp("eq", now.traits)
        with f.when(is_like & entry.bytes.any()):
            with f.when(self.is_own(entry) & entry.tick.cmp("sgt", self.visit.since)):
                self.twin.set(entry.address)
            has_ended = entry.context.cmp("eq", now.context) & ~self.is_near(entry)
            is_far, may_merge = self.length.get().cmp("sge", _NAMED_ENTRIES), self.pool.may_merge.any()
            with f.when(has_ended & is_far & ~may_merge & ~has(entry.traits, MERGED)):
                bytes, entry.bytes = entry.bytes, 0
                self.evict(entry, bytes)
            is_anonymous = may_merge & (is_far | has(now.traits, Trait.UPDATE))
            with f.when(has_ended & is_anonymous), f.forever() as merged:
                with f.when(self.ended.get().cmp("eq", 0)):
                    self.ended.set(entry.address)
                    f.jump(merged)
                first = Entry(self.ended.get())
                first.bytes, first.traits, entry.bytes = first.bytes | entry.bytes, first.traits | MERGED, 0
                f.jump(merged)
        with f.when(~entry.bytes.any() & self.free.get().cmp("eq", 0)):
            self.free.set(entry.address)
        self.length.set(self.length.get() + 1)

    def insert(self, bytes: Val) -> None:
        f, now = self.f, self.now
        with f.when(self.twin.get().cmp("ne", 0) & bytes.any()):
            self.join(Entry(self.twin.get()), bytes)
        with f.when(self.twin.get().cmp("eq", 0) & bytes.any()):
            f.outline(_add_entry, self.pool.address, self.head.address, self.free.get(), now.address, bytes)
        with f.when(self.replaced.get().cmp("ne", 0)):
            stale, null = Entry(self.replaced.get()), f.const("ptr", 0)
            f.outline(_add_entry, self.pool.address, self.head.address, null, stale.address, stale.bytes)


def _evict(
    f: Function, frame: Val, site: Val, pool_at: Val, line: Val, entry_at: Val, bytes: Val, team: Observers
) -> None:
    """Give these bytes, which an entry has just lost, to the merged one that has its traits."""
    pool, entry, kept = Pool(pool_at), Entry(entry_at), f.variable(f.const("i64", 0))
    head, traits = Entry(pool.heads) + line, entry.traits | MERGED
    with _each_entry(pool, head) as merged, f.when(merged.traits.cmp("eq", traits) & merged.bytes.any()):
        kept.set(merged.bytes)
        merged.bytes |= bytes
    with (
        f.when(pool.tells_evictions.any()),
        team[Journal].record(InsertionPoint(f), News.EVICTION) as address,
    ):
        eviction = Eviction(address)
        _copy_entry(eviction.entry, entry_at)
        eviction.line, eviction.bytes, eviction.kept = line, bytes, kept.get()
    with f.when(~kept.get().any()):
        _copy_entry(copy := f.scratch(Entry.SIZE), entry_at)
        Entry(copy).traits = traits
        f.outline(_add_entry, pool_at, head.address, f.const("ptr", 0), copy, bytes)


def _add_entry(f: Function, pool_at: Val, head_at: Val, free: Val, source_at: Val, bytes: Val) -> None:
    """In the place `free`, or else in the first empty one, or else at the end of the list."""
    pool, source, at = Pool(pool_at), Entry(source_at), f.variable(free.cmp("ne", 0).select(free, head_at))
    with f.forever() as is_last:
        entry = Entry(at.get())
        with f.when(~entry.bytes.any()):
            overwrite(entry, source, bytes)
            f.ret()
        f.jump_if(~has(entry.next, LOCKED - 1), is_last)
        at.set((Entry(pool.entries) + (entry.next & LOCKED - 1)).address)
    with f.when(pool.next.cmp("eq", pool.end)):
        pool.next = first = f.emit("i64", f"atomicrmw add {pool.taken}, i64 {POOL_BATCH} monotonic") + 1
        pool.end = first + POOL_BATCH
    with f.when(pool.next.cmp("slt", pool.size)):  # Python sees from the count when the pool has run out.
        new = Entry(pool.entries) + pool.next
        overwrite(new, source, bytes)
        new.next = 0
        f.emit("i32", f"atomicrmw or {Entry(at.get()).address_of('next')}, {pool.next.to('i32')} monotonic")
    pool.next += 1


def report(
    place: InsertionPoint,
    team: Observers,
    visit: Visit[Val],
    entry: Entry[Val],
    line: Val,
    bytes: Val,
    lanes: Val,
    check: Val,
    is_question: Val,
) -> None:
    """Tell Python of a conflict, through the journal."""
    f, worker, pool, now = place.f, place.worker, Pool(visit.pool), Entry(visit.entry)
    journal, clocks, asked = team[Journal], team[Clocks], Entry(pool.asked)
    asker = actor_of(now) | now.traits & Trait.ATOMIC
    is_alike = actor_of(asked).cmp("eq", actor_of(entry)) & asked.traits.cmp("eq", entry.traits)
    is_settled = is_alike & pool.asked_by.cmp("eq", asker) & entry.tick.cmp("ule", asked.tick)
    with f.when(is_question & ~has(entry.traits, Trait.ATOMIC | MERGED) & ~pool.is_exhaustive.any()):
        with f.when(is_settled):
            f.ret()
        _copy_entry(asked.address, entry.address)
        pool.asked_by = asker
    time = clocks.time(worker)

    def published(wave: Val) -> Val:
        return (clocks.of_wave(worker, wave).published + entry.queue * 8).load("i64") - time.start

    with f.when(has(entry.traits, MERGED) & pool.tells_evictions.any()):
        with f.loop(worker.waves) as wave, journal.record(place, News.PUBLISHED) as address:
            Published(address).wave, Published(address).tick = wave, f.math("smax", published(wave), 0)
        with journal.record(place, News.LANES) as address, f.each_bit(bytes) as byte:
            _note_lane(LaneMap(address).lanes + byte, visit, lanes, (line << LINE_SHIFT) + byte)
    with journal.record(place, is_question.select(f.const("i64", News.QUESTION), News.CONFLICT)) as address:
        clash = Clash(address)
        _copy_entry(clash.earlier, entry.address)
        _copy_entry(clash.now, now.address)
        clash.line, clash.bytes, clash.check = line | pool.line_tag, bytes, check
        clash.region, clash.offset = Region(visit.region).number, (line << LINE_SHIFT) - visit.origin
        since = entry.wave.cmp("eq", now.wave).select(visit.since, published(entry.wave))
        clash.since = f.math("smax", since, 0)
        clash.passed_barrier = entry.tick.cmp("sle", time.barrier - time.start)
        _note_lane(clash.address_of("lane"), visit, lanes, (line << LINE_SHIFT) + lowest_bit(bytes))
    with f.when(~is_question & has(entry.traits & now.traits, Trait.WRITE)):
        worker.fuel = -1


def _note_lane(target: Val, visit: Visit[Val], lanes: Val, byte: Val) -> None:
    """Store the number of the lane that accesses this byte."""
    f, spans = target.f, visit.spans()
    with (
        f.each_bit(lanes) as lane,
        f.when((into := byte - spans.offset(lane)).cmp("ult", spans.length(lane))),
    ):
        target.store((lane + into // visit.stride).to("i8"))


def _copy_entry(target: Val, source: Val) -> None:
    target.store(source.load(vec("i64", Entry.SIZE // 8)))
