"""Cuts an access into the lines of memory that it touches, and enters it where a line's history is simple."""

from __future__ import annotations

from lanewise.simulator.checks.support.clocks import Clocks
from lanewise.simulator.checks.support.conflicts import (
    LINE,
    LINE_SHIFT,
    STALE,
    VARIED,
    Entry,
)
from lanewise.simulator.checks.support.lines import (
    LOCKED,
    Pool,
    Visit,
    actor_of,
    bits_between,
    changed_bytes,
    copy_part,
    lane_parts,
    overwrite,
)
from lanewise.simulator.checks.support.observer import Observers
from lanewise.simulator.checks.support.revisiting import revisit
from lanewise.simulator.checks.support.touch import Trait, has
from lanewise.simulator.emitter import Val
from lanewise.simulator.state import InsertionPoint, Space, lowest_bit

_SCATTERED_FROM = 1 << 19  # bytes from the first lane to the last, which is more than LDS has


def enter(place: InsertionPoint, team: Observers, visit: Visit[Val]) -> None:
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
            link = Entry((places + index * 8).load("ptr")).next & LOCKED - 1
            (places + index * 8).store(entry := (Entry(pool.entries) + link).address)
            f.prefetch(entry)
            links.set(links.get() | link)
        f.jump_if(~links.get().any(), done)


class _Entering:
    """Writes the common cases, in which a line is new, or its one entry is over or the wave's own."""

    def __init__(self, place: InsertionPoint, team: Observers, visit: Visit[Val]) -> None:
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
            f.jump_if(~has(f.emit("i32", f"atomicrmw or {link}, i32 {LOCKED} acquire"), LOCKED), taken)
            f.call("sched_yield", "i32")
        with f.when(self.in_lds):
            self.add_if_apart(head, line, bytes, entered)
        with f.when(~has(head.next, LOCKED - 1)):
            with f.when(~head.bytes.any() | head.tick.cmp("sle", self.forgotten)):
                overwrite(head, self.now, bytes)
                f.jump(entered)
            with f.when(
                actor_of(head).cmp("eq", actor_of(self.now)) & head.bytes.cmp("eq", bytes) & self.is_plain
            ):
                self.follow_own(head, line, lanes, entered)
        f.outline(
            revisit, place.frame, place.site, self.visit.address, line, bytes, lanes, static=(self.team,)
        )
        f.fall_into(entered)
        with f.when(self.is_shared):
            # Another thread that finds the entry must find its value too.
            with (
                f.when(self.writes & ~self.updates),
                lane_parts(self.visit, line, lanes) as (memory, data, _, size),
            ):
                copy_part(memory, data, size)
            f.line(f"store atomic {(head.next & LOCKED - 1).to('i32')}, {link} release, align 4")

    def fill_new_lines(self, start: Val, end: Val) -> Val:
        """Enters whole lines that have no history, all but a run's last. It gives where they end."""
        f, at = self.f, self.f.variable(start)
        with f.when(~(self.is_shared | self.in_lds)), f.forever() as done:
            f.jump_if((at.get() + LINE).cmp("uge", end), done)
            head = self.heads + (at.get() >> LINE_SHIFT)
            f.jump_if((head.bytes | head.next).any(), done)
            overwrite(head, self.now, f.const("i64", -1))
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
            overwrite(new := Entry(pool.entries) + pool.next, self.now, bytes)
            new.next, head.next = head.next, pool.next
            pool.next += 1
            f.jump(entered)

    def follow_own(self, head: Entry[Val], line: Val, lanes: Val, entered: str) -> None:
        f, now, traits, bytes = self.f, self.now, head.traits, head.bytes
        with f.when(self.writes & has(traits, Trait.CONSUMED)):
            overwrite(head, now, bytes)
            f.jump(entered)
        is_plain_store = (traits & int(Trait.WRITE | Trait.ATOMIC | Trait.DEFERRED | STALE)).cmp(
            "eq", Trait.WRITE
        )
        is_same_lanes = head.pattern.cmp("eq", now.pattern) & head.first.cmp("eq", now.first)
        with f.when(is_plain_store & is_same_lanes & head.tick.cmp("sgt", self.visit.since)):
            f.jump_if(~self.writes, entered)
            varied = f.variable(traits & VARIED)
            with f.when(~varied.get().any()):
                changes = f.outline(changed_bytes, self.visit.address, line, lanes)
                varied.set(changes.any().select(f.const("i64", VARIED), 0))
            Pool(self.visit.pool).may_repeat |= head.tick.cmp("eq", now.tick).to("i64")
            overwrite(head, now, bytes)
            head.traits |= varied.get()
            f.jump(entered)
