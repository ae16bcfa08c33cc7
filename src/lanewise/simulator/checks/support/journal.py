"""A queue of records from all of a launch's threads to Python, in the order in which things happened."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto

from lanewise.simulator.checks.support.arena import Arena
from lanewise.simulator.checks.support.conflicts import LINE, Entry
from lanewise.simulator.checks.support.observer import Observer
from lanewise.simulator.checks.support.scene import Scene
from lanewise.simulator.emitter import Val
from lanewise.simulator.state import Address, Inline, InsertionPoint, Number, Record, Word, Worker

CAPACITY = 1 << 20


class News(IntEnum):
    CONFLICT = auto()  # between two accesses that nothing can have ordered
    QUESTION = auto()  # between two that atomics may have ordered
    WRITE = auto()  # by an atomic, or a named barrier's signal
    READ = auto()  # by an atomic whose value is used, or a named barrier's release
    ACQUIRE = auto()  # a fence
    BARRIER = auto()
    # These three are for `Forgotten`. The last two come before each question about a merged entry.
    EVICTION = auto()
    PUBLISHED = auto()
    LANES = auto()


class Bulletin(Record[Number]):
    news = Word()
    group = Word()
    wave = Word()


class Exchange(Bulletin[Number]):
    """For writes, reads, acquires and barriers."""

    scope = Word()
    location = Word()
    spaces = Word()  # the mask of those that a fence acquires
    # The ticks up to which a write covers the accesses of its own wave, and of all waves.
    own_global, own_lds, own_released = Word(), Word(), Word()
    all_global, all_lds, all_released = Word(), Word(), Word()


class Clash(Bulletin[Number]):
    earlier = Inline(Entry.SIZE)
    now = Inline(Entry.SIZE)
    line = Word()
    bytes = Word()
    offset = Word()  # of the line in the region
    since = Word(4)  # the tick up to which the earlier one's wave is known not to conflict
    region = Word(2)
    lane = Word(1)
    check = Word(1)  # its position among the observers
    passed_barrier = Word()


class Eviction(Bulletin[Number]):
    entry = Inline(Entry.SIZE)
    line = Word()
    bytes = Word()
    kept = Word()  # those that the merged entry had before


class Published(Bulletin[Number]):
    tick = Word()  # up to which barriers have published the wave's accesses of the kind in question


class LaneMap(Bulletin[Number]):
    lanes = Inline(LINE)  # for each byte in question, the lane that accesses it


def copy_of(clash: Clash[int]) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(ctypes.string_at(clash.address, Clash.SIZE))


class Ends(Record[Number]):
    lock = Word()
    pen_lock = Word()  # A thread that holds it waits for nothing, so one that holds a line may take it.
    written = Word()
    read = Word()
    questions = Word()  # how many conflicts and questions there have been
    writes = Word()
    is_full = Word()  # so that records were lost


class Pen(Record[Number]):
    ends = Address()
    records = Address()
    holds_lock = Word()


class Journal(Observer):
    state_size = Pen.SIZE

    def prepare(self, scene: Scene, arena: Arena, threads: int) -> None:
        self.ends = Ends(arena.take(Ends.SIZE))
        self.records = arena.take(CAPACITY * Clash.SIZE)

    def furnish(self, worker: Worker[int], arena: Arena) -> None:
        pen = Pen(self.state_at(worker))
        pen.ends, pen.records = self.ends.address, self.records

    def ends_for(self, place: InsertionPoint) -> Ends[Val]:
        return Ends(Pen(self.state_at(place.worker)).ends)

    def lock(self, place: InsertionPoint) -> None:
        """Until `unlock`, no other thread records an atomic. It must be taken before any line of the history."""
        pen = Pen(self.state_at(place.worker))
        with place.f.when(~pen.holds_lock.any()):
            _take(self.ends_for(place).address_of("lock"))
        pen.holds_lock = 1

    def unlock(self, place: InsertionPoint) -> None:
        pen = Pen(self.state_at(place.worker))
        with place.f.when(pen.holds_lock.any()):
            pen.holds_lock = 0
            _release(self.ends_for(place).address_of("lock"))

    @contextmanager
    def record(self, place: InsertionPoint, news: News | Val) -> Iterator[Val]:
        """The address of a new record to fill in."""
        f, worker, ends = place.f, place.worker, self.ends_for(place)
        _take(lock := ends.address_of("pen_lock"))
        waiting = ends.written - ends.read
        ends.is_full |= waiting.cmp("sge", CAPACITY).to("i64")
        with f.when(waiting.cmp("sgt", CAPACITY // 8)):
            worker.fuel = -1
        with f.when(waiting.cmp("slt", CAPACITY)):
            bulletin = Bulletin(Pen(self.state_at(worker)).records + ends.written % CAPACITY * Clash.SIZE)
            bulletin.news, bulletin.group, bulletin.wave = news, worker.group.to("i32"), place.wave.index
            yield bulletin.address
            f.line("fence release")
            ends.written += 1
        f.line("fence release")  # Python reads no record until it sees this count rise.
        ends.questions += (f.const("i64", 0) + news).cmp("ule", News.QUESTION).to("i64")
        _release(lock)

    def unread(self) -> Iterator[int]:
        """The address of each record that has not been read. It stays valid until the next is asked for."""
        for number in range(self.ends.read, end := self.ends.written):
            yield self.records + number % CAPACITY * Clash.SIZE
        self.ends.read = end

    def abandon(self, worker: Worker[int]) -> None:
        if Pen(self.state_at(worker)).holds_lock:
            self.ends.lock = 0


def _take(lock: Val) -> None:
    with (f := lock.f).forever() as taken:
        f.jump_if(~f.emit("i64", f"atomicrmw xchg {lock}, i64 1 acquire").any(), taken)
        f.call("sched_yield", "i32")


def _release(lock: Val) -> None:
    lock.f.line(f"store atomic i64 0, {lock} release, align 8")
