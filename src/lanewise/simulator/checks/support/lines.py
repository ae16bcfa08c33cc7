"""Enters an access into the history of each line of memory that it touches, and finds its conflicts there.

A line's history is a list of entries, each a mask of bytes and who accessed them. An access takes the place of
those that it follows and stands for. So most lines have one entry, and a wave's access costs a few stores.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.simulator.checks.support.clocks import Clocks
from lanewise.simulator.checks.support.conflicts import (
    LINE,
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
from lanewise.simulator.checks.support.journal import Clash, Journal, News
from lanewise.simulator.checks.support.observer import Observers
from lanewise.simulator.checks.support.touch import Trait, has
from lanewise.simulator.emitter import Function, Val, vec
from lanewise.simulator.graph.effects import Scope
from lanewise.simulator.state import Address, Inline, Number, Place, Record, Region, Space, Word, lowest_bit

_LOCKED = 1 << 31  # in the `next` of a line's first entry
_MOST_BYSTANDERS = 6  # other workgroups' loads, or atomics, that are kept for one byte
# Where workgroups synchronise, more loads are kept, as long as the launch has taken few entries.
_MOST_READERS, _FEW_ENTRIES = 512, 1 << 16
_NAMED_ENTRIES = 4  # Further down a list, workgroups that have ended lose their names.
POOL_BATCH = 64
_SCATTERED_FROM = 1 << 19  # bytes from the first lane to the last, which is more than LDS has


class Pool(Record[Number]):
    """Where the entries of a space are."""

    heads = Address()  # the first of each line
    covered = Address()  # in LDS, for each line, a mask with all the bytes that its entries have
    entries = Address()
    taken = Address()  # of the count of entries that seats have taken, a batch at a time
    size = Word()
    next, end = Word(), Word()  # this seat's batch
    line_tag = Word()  # `IN_LDS`, or 0
    is_shared = Word()  # between threads
    may_merge = Word()  # entries of different times, as no wave can have released anything between them
    is_exhaustive = Word()  # No question is left out because one like it has been asked.
    asked = Inline(Entry.SIZE)
    asked_by = Word()
    may_repeat = Word()  # The store that was last entered may have lanes that share an address.


class Visit(Record[Number]):
    """An access, as it is entered. A run of lanes whose bytes follow each other counts as its first lane."""

    entry = Inline(Entry.SIZE)
    pool = Address()
    region = Address()
    origin = Word()  # where the region starts among the lines
    start = Word()
    extent = Word()
    distances = Address()
    lanes = Word()
    joined = Word()  # as in `Touch`
    size = Word()
    since = Word()  # the tick of its wave's last fence
    data = Address()
    stride = Word()

    def spans(self: Visit[Val]) -> Spans:
        return Spans(self.origin + self.start, self.distances, self.joined >> 1, self.size)


class Spans(NamedTuple):
    """Where a visit's runs are among the lines. Its fields are loaded once, for a loop over the lanes."""

    start: Val
    distances: Val
    followers: Val
    size: Val

    def offset(self, lane: Val) -> Val:
        return self.start + (self.distances + lane * 4).load("i32").to("i64", signed=True)

    def length(self, lane: Val) -> Val:
        return (lowest_bit(~(self.followers >> lane)) + 1) * self.size


def bits_between(low: Val, high: Val) -> Val:
    """The mask of the bytes from `low` up to `high`, which are not the same."""
    return low.f.const("i64", -1) >> (LINE - (high - low)) << low


def _copy_entry(target: Val, source: Val) -> None:
    target.store(source.load(vec("i64", Entry.SIZE // 8)))


def _overwrite(entry: Entry[Val], now: Entry[Val], bytes: Val) -> None:
    """All but its link."""
    entry.bytes, entry.tick = bytes, now.tick
    entry.address_of("group").store(now.address_of("group").load(vec("i64", 2)))


def _actor(entry: Entry[Val]) -> Val:
    """Its workgroup, seat and wave as one number."""
    return entry.address_of("group").load("i64") << 8


def _role(entry: Entry[Val]) -> Val:
    """Its site and traits as one number."""
    return entry.address_of("site").load("i32")


def _counts(entry: Entry[Val]) -> Val:
    """Whether it is an update that no other such in its workgroup races with."""
    return has(entry.traits, Trait.UPDATE) & entry.scope.cmp("uge", Scope.WORKGROUP)


def enter(place: Place, team: Observers, visit: Visit[Val]) -> None:
    """Lanes that follow each other in a line are entered together."""
    f, zero = place.f, place.f.const("i64", 0)
    left, lane, at, end = f.variable(visit.lanes), f.variable(zero), f.variable(zero), f.variable(zero)
    line, bytes, lanes = f.variable(zero), f.variable(zero), f.variable(zero)
    pool, spans = Pool(visit.pool), visit.spans()
    writer = _Entering(place, team, visit)
    with f.when(visit.extent.cmp("ugt", _SCATTERED_FROM)):
        _prefetch_lists(visit)
    with f.when(visit.extent.cmp("eq", spans.size) & (others := left.get() & left.get() - 1).any()):
        pool.may_repeat = 1  # All have one address, so the first stands for the others.
        left.set(left.get() ^ others)
    with f.forever() as done:
        with f.when(at.get().cmp("eq", end.get()) & left.get().any()):
            lane.set(lowest_bit(left.get()))
            left.set(left.get() & left.get() - 1)
            at.set(spans.offset(lane.get()))
            end.set(at.get() + spans.length(lane.get()))
        is_over = at.get().cmp("eq", end.get())
        with f.when((is_over | (at.get() >> LINE_SHIFT).cmp("ne", line.get())) & bytes.get().any()):
            writer.enter_line(line.get(), bytes.get(), lanes.get())
            bytes.set(0)
            lanes.set(0)
        f.jump_if(is_over, done)
        with f.when(~(bytes.get() | at.get() & LINE - 1).any()):
            at.set(writer.fill_new_lines(at.get(), end.get()))
        line.set(at.get() >> LINE_SHIFT)
        stop = f.math("umin", end.get(), (at.get() | LINE - 1) + 1)
        more = bits_between(at.get() & LINE - 1, stop - (line.get() << LINE_SHIFT))
        with f.when((more & bytes.get()).any()):
            pool.may_repeat = 1
        bytes.set(bytes.get() | more)
        lanes.set(lanes.get() | 1 << lane.get())
        at.set(stop)


def _prefetch_lists(visit: Visit[Val]) -> None:
    """Walks all lanes' lists in step, so that their cache misses overlap. The pool's first entry ends each."""
    f, pool = visit.address.f, Pool(visit.pool)
    spans = visit.spans()
    places, count = f.scratch(8 * 64), f.variable(f.const("i64", 0))
    with f.each_bit(visit.lanes) as lane:
        (places + count.get() * 8).store(
            head := (Entry(pool.heads) + (spans.offset(lane) >> LINE_SHIFT)).address
        )
        f.prefetch(head)
        count.set(count.get() + 1)
    with f.forever() as done:
        links = f.variable(f.const("i64", 0))
        with f.loop(count.get()) as index:
            link = Entry((places + index * 8).load("ptr")).next & _LOCKED - 1
            (places + index * 8).store(entry := (Entry(pool.entries) + link).address)
            f.prefetch(entry)
            links.set(links.get() | link)
        f.jump_if(~links.get().any(), done)


class _Entering:
    """Writes the common cases, in which a line is new, or its one entry is over or the wave's own."""

    def __init__(self, place: Place, team: Observers, visit: Visit[Val]) -> None:
        self.f, self.place, self.team, self.visit = place.f, place, team, visit
        pool, self.now = Pool(visit.pool), Entry(visit.entry)
        self.heads, self.is_shared, traits = Entry(pool.heads), pool.is_shared.any(), self.now.traits
        self.writes, self.updates = has(traits, Trait.WRITE), has(traits, Trait.UPDATE)
        self.is_plain = ~has(traits, Trait.ATOMIC | Trait.DEFERRED)
        clocks = team[Clocks]
        published = clocks.floor(place.worker, Space.LDS) - clocks.time(place.worker).start
        self.in_lds = pool.line_tag.any()
        self.forgotten = self.in_lds.select(published, -1)  # All who can reach LDS follow such entries.

    def enter_line(self, line: Val, bytes: Val, lanes: Val) -> None:
        f, place, head, entered = self.f, self.place, self.heads + line, self.f.label()
        link = head.address_of("next")
        with f.when(self.is_shared), f.forever() as taken:
            f.jump_if(~has(f.emit("i32", f"atomicrmw or {link}, i32 {_LOCKED} acquire"), _LOCKED), taken)
            f.call("sched_yield", "i32")
        with f.when(self.in_lds):
            self.add_if_apart(head, line, bytes, entered)
        with f.when(~has(head.next, _LOCKED - 1)):
            with f.when(~head.bytes.any() | head.tick.cmp("sle", self.forgotten)):
                _overwrite(head, self.now, bytes)
                f.jump(entered)
            with f.when(
                _actor(head).cmp("eq", _actor(self.now)) & head.bytes.cmp("eq", bytes) & self.is_plain
            ):
                self.follow_own(head, line, lanes, entered)
        f.outline(
            _revisit, place.frame, place.site, self.visit.address, line, bytes, lanes, static=(self.team,)
        )
        f.fall_into(entered)
        with f.when(self.is_shared):
            # Another thread that finds the entry must find its value too.
            with (
                f.when(self.writes & ~self.updates),
                _parts(self.visit, line, lanes) as (memory, data, _, size),
            ):
                _copy_part(memory, data, size)
            f.line(f"store atomic {(head.next & _LOCKED - 1).to('i32')}, {link} release, align 4")

    def fill_new_lines(self, start: Val, end: Val) -> Val:
        """Enters whole lines that have no history, all but a run's last. It gives where they end."""
        f, at = self.f, self.f.variable(start)
        with f.when(~(self.is_shared | self.in_lds)), f.forever() as done:
            f.jump_if((at.get() + LINE).cmp("uge", end), done)
            head = self.heads + (at.get() >> LINE_SHIFT)
            f.jump_if((head.bytes | head.next).any(), done)
            _overwrite(head, self.now, f.const("i64", -1))
            at.set(at.get() + LINE)
        return at.get()

    def add_if_apart(self, head: Entry[Val], line: Val, bytes: Val, entered: str) -> None:
        """Narrow stores fill a line with many entries, none of which a further one needs to meet."""
        f, pool = self.f, Pool(self.visit.pool)
        covered = (place := pool.covered + line * 8).load("i64")
        place.store(covered | bytes)
        with f.when(
            ~(covered & bytes).any() & ~self.updates & head.bytes.any() & pool.next.cmp("slt", pool.size)
        ):
            _overwrite(new := Entry(pool.entries) + pool.next, self.now, bytes)
            new.next, head.next = head.next, pool.next
            pool.next += 1
            f.jump(entered)

    def follow_own(self, head: Entry[Val], line: Val, lanes: Val, entered: str) -> None:
        f, now, traits, bytes = self.f, self.now, head.traits, head.bytes
        with f.when(self.writes & has(traits, Trait.CONSUMED)):
            _overwrite(head, now, bytes)
            f.jump(entered)
        is_plain_store = (traits & int(Trait.WRITE | Trait.ATOMIC | Trait.DEFERRED | STALE)).cmp(
            "eq", Trait.WRITE
        )
        is_same_lanes = head.pattern.cmp("eq", now.pattern) & head.first.cmp("eq", now.first)
        with f.when(is_plain_store & is_same_lanes & head.tick.cmp("sgt", self.visit.since)):
            f.jump_if(~self.writes, entered)
            varied = f.variable(traits & VARIED)
            with f.when(~varied.get().any()):
                changes = f.outline(_differing, self.visit.address, line, lanes)
                varied.set(changes.any().select(f.const("i64", VARIED), 0))
            Pool(self.visit.pool).may_repeat |= head.tick.cmp("eq", now.tick).to("i64")
            _overwrite(head, now, bytes)
            head.traits |= varied.get()
            f.jump(entered)


def _copy_part(target: Val, source: Val, size: Val) -> None:
    with target.f.when(size.cmp("eq", LINE)):
        target.f.copy(target, source, LINE)
    with target.f.when(size.cmp("ne", LINE)):
        target.f.copy(target, source, size)


@contextmanager
def _parts(visit: Visit[Val], line: Val, lanes: Val) -> Iterator[tuple[Val, Val, Val, Val]]:
    """For each lane's bytes in a line: where they are in memory, in its value and in the line, and how many."""
    f, spans = line.f, visit.spans()
    with f.each_bit(lanes) as lane:
        offset, first = spans.offset(lane), line << LINE_SHIFT
        low, high = f.math("umax", offset, first), f.math("umin", offset + spans.length(lane), first + LINE)
        memory = Region(visit.region).host + (low - visit.origin)
        yield memory, visit.data + (lane * visit.stride + low - offset), low - first, high - low


def _differing(f: Function, visit_at: Val, line: Val, lanes: Val) -> Val:
    """The bytes of a line that a store changes."""
    found, old, type = f.variable(f.const("i64", 0)), f.scratch(LINE), vec("i8", LINE)
    with _parts(Visit(visit_at), line, lanes) as (memory, data, low, size):
        _copy_part(old, memory, size)
        differing = f.emit(type, f"freeze {old.load(type)}").cmp("ne", data.load(type)).bitcast("i64")
        found.set(found.get() | differing << low & bits_between(low, low + size))
    return found.get()


def _revisit(
    f: Function, frame: Val, site: Val, visit_at: Val, line: Val, bytes: Val, lanes: Val, team: Observers
) -> None:
    _LineWriter(Place(f), team, Visit(visit_at), line, bytes, lanes).write()


class _LineWriter:
    """Writes the code that enters an access into a line that has a history."""

    def __init__(
        self, place: Place, team: Observers, visit: Visit[Val], line: Val, bytes: Val, lanes: Val
    ) -> None:
        self.f, self.place, self.team, self.visit = place.f, place, team, visit
        self.line, self.bytes, self.lanes = line, bytes, lanes
        self.pool, self.now, self.clocks = Pool(visit.pool), Entry(visit.entry), team[Clocks]
        self.head, self.start = Entry(self.pool.heads) + line, self.clocks.time(place.worker).start
        self.writes, self.is_atomic = has(self.now.traits, Trait.WRITE), has(self.now.traits, Trait.ATOMIC)
        self.in_lds = self.pool.line_tag.any()

    @contextmanager
    def each_entry(self) -> Iterator[Entry[Val]]:
        f = self.f
        at = f.variable(self.head.address)
        with f.forever() as end:
            yield (entry := Entry(at.get()))
            f.jump_if(~has(entry.next, _LOCKED - 1), end)
            at.set((Entry(self.pool.entries) + (entry.next & _LOCKED - 1)).address)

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
            changes = f.outline(_differing, self.visit.address, self.line, self.lanes)
            self.differs.set(changes | ~self.stored.get())
        null = f.const("ptr", 0)
        self.free, self.twin, self.ended, self.replaced = (f.variable(null) for _ in range(4))
        self.length, self.bystanders = f.variable(zero), f.variable(zero)
        with self.each_entry() as entry:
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
        with self.each_entry() as entry:
            f.jump_if((entry.bytes & self.bytes).any() & ~(counts & _counts(entry)), otherwise)
            is_twin = _actor(entry).cmp("eq", _actor(now)) & _role(entry).cmp("eq", _role(now))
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
        with self.each_entry() as entry, f.when(entry.bytes.any()):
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
            with f.when(is_stand_in & has(traits, Trait.UPDATE) & now.scope.cmp("eq", Scope.DEVICE)):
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
            is_tight = (
                self.pool.may_merge.any() | are_atomic | self.pool.taken.load("i64").cmp("sgt", _FEW_ENTRIES)
            )
            most = is_tight.select(f.const("i64", _MOST_BYSTANDERS), _MOST_READERS)
            with f.when(self.bystanders.get().cmp("sge", most) & wrote.cmp("eq", self.writes)):
                entry.bytes &= ~self.bytes

    def meeting(self, entry: Entry[Val], shared: Val, is_own: Val, is_ordered: Val) -> Meeting:
        now, both = self.now, entry.traits & self.now.traits
        holds_value = (entry.traits & int(Trait.WRITE | Trait.UPDATE | STALE)).cmp("eq", Trait.WRITE)
        changed = (holds_value & self.writes & (is_own | ~has(entry.traits, VARIED))).select(
            shared & self.differs.get(), shared
        )
        # All stores that still hold have left the same value, so a load that follows one has nothing to fear.
        racing = (holds_value & ~self.writes).select(shared & ~self.settled.get(), changed)
        racing = (has(both, Trait.COPY) & entry.site.cmp("eq", now.site)).select(0, racing)
        is_in_flight = has(entry.traits, Trait.DEFERRED) & entry.tick.cmp("sgt", self.tick_in(entry, "done"))
        is_unfenced = is_own & entry.tick.cmp("sgt", self.visit.since)
        return Meeting(entry, now, shared, changed, racing, is_own, is_ordered, is_in_flight, is_unfenced)

    def accuse(self, race: Race, entry: Entry[Val], bytes: Val) -> Val:
        """Whether the two are taken to be in order until Python has looked into it."""
        talk = self.team[Exchanges].talk(self.place.worker)
        is_question = talk.has_read.any() & race.can_be_ordered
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
            _overwrite(Entry(copy), entry, f.const("i64", 0))
        stale = Entry(self.replaced.get())
        bytes = stale.bytes | lost
        with f.when(entry.tick.cmp("sgt", stale.tick)):
            _overwrite(stale, entry, bytes)
        stale.bytes, stale.traits, stale.pattern = bytes, stale.traits | STALE, UNKNOWN_PATTERN

    def tidy(self, entry: Entry[Val]) -> None:
        """Note an entry that is free, or that this access can join, and merge those of workgroups that have ended."""
        f, now = self.f, self.now
        is_like = entry.site.cmp("eq", now.site) & (entry.traits & ~MERGED).cmp("eq", now.traits)
        with f.when(is_like & entry.bytes.any()):
            with f.when(self.is_own(entry) & entry.tick.cmp("sgt", self.visit.since)):
                self.twin.set(entry.address)
            has_ended = entry.seat.cmp("eq", now.seat) & ~self.is_near(entry) & self.pool.may_merge.any()
            is_anonymous = self.length.get().cmp("sge", _NAMED_ENTRIES) | has(now.traits, Trait.UPDATE)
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


def _add_entry(f: Function, pool_at: Val, head_at: Val, free: Val, source_at: Val, bytes: Val) -> None:
    """In the place `free`, or else in the first empty one, or else at the end of the list."""
    pool, source, at = Pool(pool_at), Entry(source_at), f.variable(free.cmp("ne", 0).select(free, head_at))
    with f.forever() as is_last:
        entry = Entry(at.get())
        with f.when(~entry.bytes.any()):
            _overwrite(entry, source, bytes)
            f.ret()
        f.jump_if(~has(entry.next, _LOCKED - 1), is_last)
        at.set((Entry(pool.entries) + (entry.next & _LOCKED - 1)).address)
    with f.when(pool.next.cmp("eq", pool.end)):
        pool.next = first = f.emit("i64", f"atomicrmw add {pool.taken}, i64 {POOL_BATCH} monotonic") + 1
        pool.end = first + POOL_BATCH
    with f.when(pool.next.cmp("slt", pool.size)):  # Python sees from the count when the pool has run out.
        new = Entry(pool.entries) + pool.next
        _overwrite(new, source, bytes)
        new.next = 0
        f.emit("i32", f"atomicrmw or {Entry(at.get()).address_of('next')}, {pool.next.to('i32')} monotonic")
    pool.next += 1


def report(
    place: Place,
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
    asker = _actor(now) | now.traits & Trait.ATOMIC
    is_alike = _actor(asked).cmp("eq", _actor(entry)) & asked.traits.cmp("eq", entry.traits)
    is_settled = is_alike & pool.asked_by.cmp("eq", asker) & entry.tick.cmp("ule", asked.tick)
    with f.when(is_question & ~has(entry.traits, Trait.ATOMIC) & ~pool.is_exhaustive.any()):
        with f.when(is_settled):
            f.ret()
        _copy_entry(asked.address, entry.address)
        pool.asked_by = asker
    with journal.record(place, is_question.select(f.const("i64", News.QUESTION), News.CONFLICT)) as address:
        clash, time = Clash(address), clocks.time(worker)
        _copy_entry(clash.earlier, entry.address)
        _copy_entry(clash.now, now.address)
        clash.line, clash.bytes, clash.check = line | pool.line_tag, bytes, check
        clash.region, clash.offset = Region(visit.region).number, (line << LINE_SHIFT) - visit.origin
        published = (clocks.of_wave(worker, entry.wave).published + entry.queue * 8).load("i64") - time.start
        clash.since = f.math("smax", entry.wave.cmp("eq", now.wave).select(visit.since, published), 0)
        clash.passed_barrier = entry.tick.cmp("sle", time.barrier - time.start)
        byte, spans = (line << LINE_SHIFT) + lowest_bit(bytes), visit.spans()
        with (
            f.each_bit(lanes) as lane,
            f.when((into := byte - spans.offset(lane)).cmp("ult", spans.length(lane))),
        ):
            clash.lane = lane + into // visit.stride
    with f.when(~is_question & has(entry.traits & now.traits, Trait.WRITE)):
        worker.fuel = -1
