"""The checks on LDS: races between waves, reads that come too early, and reads of what was never written.

Every byte has a state, and stamps of its last writer and first reader. A stamp is an epoch, a wave, whether
the access was atomic, and its site. An epoch ends at a barrier, so two waves in one epoch are unordered.
Between the signal and the wait of a split barrier a wave stamps the next epoch, which then counts in both.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lanewise.simulator.emitter import Val, vec
from lanewise.simulator.state import (
    ATOMIC_STAMP,
    EPOCH_SHIFT,
    LDS_STAMP_BYTES,
    MAX_TRANSFERS,
    SITE_MASK,
    WAVE_SHIFT,
    Counter,
    Fault,
    Intent,
    Mode,
    Place,
    Status,
    Transfer,
    as_mask,
    element,
    lowest_bit,
)

LAST_EPOCH = (1 << (32 - EPOCH_SHIFT)) - 2
_WAVE_FIELD = (1 << EPOCH_SHIFT) - (1 << WAVE_SHIFT)
WRITTEN, UNDER_WAY, UNWRITTEN = 0, 1, 0xFF
_NEVER = 1 << 62
# Atomics leave no reader's stamp. So there this bit can mark an earlier wave that stored the same value.
_TWIN = ATOMIC_STAMP


class Span(NamedTuple):
    """Bytes that are accessed together: where in memory, where in a slot and its shadow, and for whom."""

    memory: Val
    data: Val
    shadow: Val
    size: int
    lane_of: Callable[[Val], Val]

    def differs(self) -> Val:
        return self.memory.load(vec("i8", self.size)).cmp("ne", self.data.load(vec("i8", self.size)))


def has(intent: Val, flag: Intent) -> Val:
    return (intent & flag).any()


class LdsChecker:
    def __init__(self, place: Place, mode: Mode) -> None:
        self.place, self.mode, self.f, worker = place, mode, place.f, place.worker
        self.start, self.size, self.stamps = worker.lds, worker.lds_size, worker.pointer("stamps")
        self.now, self.epoch = worker.stamp.to("i32"), worker.epoch.to("i32") << EPOCH_SHIFT
        self.stamp = self.now | self.f.math("umin", place.site, SITE_MASK)

    def addresses(self, memory: Val) -> tuple[Val, Val, Val]:
        """Where the states, the writers and the readers of this memory are."""
        writers = self.stamps + (memory.cast("ptrtoint", "i64") - self.start) * 4
        return memory + self.size, writers, writers + self.size * 4

    def in_epoch(self, stamps: Val) -> Val:
        return stamps.cmp("uge", self.epoch)

    def by_another(self, stamps: Val) -> Val:
        return self.in_epoch(stamps) & ((stamps ^ self.now) & _WAVE_FIELD).cmp("ne", 0)

    def report(
        self, run: Span, flags: Val, kind: Fault, stamps: Val, other_wrote: bool, kept: int = -1
    ) -> None:
        mask = as_mask(flags)
        with self.f.when(mask.any()):
            byte = lowest_bit(mask)
            address = run.memory.cast("ptrtoint", "i64") + byte
            self.place.fault(
                kind, run.lane_of(byte), address, (stamps + byte * 4).load("i32") & kept, other_wrote
            )

    def racing_writers(self, writers: Val, intent: Val) -> Val:
        excused = has(intent, Intent.ATOMIC).select(writers & ATOMIC_STAMP, 0)
        return self.by_another(writers) & excused.cmp("eq", 0)

    def stored_a_copy(self, stamps: Val, intent: Val) -> Val:
        return has(intent, Intent.COPY).select((stamps ^ self.stamp) & SITE_MASK, 1).cmp("eq", 0)

    def read(self, run: Span, intent: Val) -> None:
        states_at, writers_at, readers_at = self.addresses(run.memory)
        states, writers = states_at.load(vec("i8", run.size)), writers_at.load(vec("i32", run.size))
        racing = self.racing_writers(writers, intent)
        with self.f.when(as_mask(racing | states.cmp("ne", WRITTEN)).any()):
            self.report(run, states.cmp("eq", UNDER_WAY), Fault.EARLY_READ, writers_at, True)
            self.report(run, racing, Fault.LDS_RACE, writers_at, True)
            if self.mode.tracking:
                run.shadow.store(states)
                self.place.worker.uninitialised_site = self.place.site.to("i64")
            else:
                self.place.leave(Status.NEEDS_TRACKING)
        with self.f.when(~has(intent, Intent.ATOMIC)):
            # A wave that reads its own plain store needs no stamp: what races with the read races with that.
            stored = self.in_epoch(writers) & (writers & ATOMIC_STAMP).cmp("eq", 0)
            readers = readers_at.load(writers.type)
            readers_at.store((self.in_epoch(readers) | stored).select(readers, self.stamp))

    def write(self, run: Span, intent: Val, overwrites: bool = True) -> None:
        states_at, writers_at, readers_at = self.addresses(run.memory)
        writers, readers = (at.load(vec("i32", run.size)) for at in (writers_at, readers_at))
        racing, read = self.racing_writers(writers, intent), self.by_another(readers)
        with self.f.when(as_mask(racing | read).any()):
            differs = run.differs() if overwrites else racing | read
            twin = (readers & _TWIN).cmp("ne", 0)
            clashes, twin_clashes = (
                differs & ~self.stored_a_copy(each, intent) for each in (writers, readers)
            )
            self.report(run, racing & clashes, Fault.LDS_RACE, writers_at, True)
            self.report(run, read & twin & twin_clashes, Fault.LDS_RACE, readers_at, True, ~_TWIN)
            self.report(run, read & ~twin, Fault.LDS_RACE, readers_at, False)
            readers_at.store((racing & ~self.in_epoch(readers)).select(writers | _TWIN, readers))
        # An atomic must not hide its wave's plain store, which the atomics of other waves still race with.
        stored = (writers & ~SITE_MASK).cmp("eq", self.now)
        if_atomic = (self.by_another(writers) | stored).select(writers, self.stamp | ATOMIC_STAMP)
        writers_at.store(has(intent, Intent.ATOMIC).select(if_atomic, self.stamp))
        if overwrites:
            state = has(intent, Intent.DEFERRED).select(self.f.const("i8", UNDER_WAY), WRITTEN)
            states_at.store(state.splat(run.size))

    def update(self, run: Span, intent: Val) -> None:
        """An atomic that reads and writes."""
        states_at, writers_at, _ = self.addresses(run.memory)
        early = states_at.load(vec("i8", run.size)).cmp("eq", UNDER_WAY)
        self.report(run, early, Fault.EARLY_READ, writers_at, True)
        self.write(run, intent, overwrites=False)

    def land(self, memory: Val, size: int) -> None:
        """A load to LDS counts as written when it lands, so other waves need a barrier after that."""
        states_at, writers_at, _ = self.addresses(memory)
        states, writers = states_at.load(vec("i8", size)), writers_at.load(vec("i32", size))
        landing = states.cmp("eq", UNDER_WAY)
        writers_at.store(landing.select((writers & SITE_MASK) | self.now, writers))
        states_at.store(landing.select(WRITTEN, states))


def advance_epoch(place: Place, mode: Mode) -> None:
    """Forget all accesses so far."""
    f, worker = place.f, place.worker
    with f.when(worker.epoch.cmp("eq", LAST_EPOCH)):
        worker.epoch = 0
        stamps = worker.pointer("stamps")
        with f.loop(worker.lds_size * LDS_STAMP_BYTES, 64) as offset:
            (stamps + offset).store((stamps + offset).load(vec("i32", 16)) & ((1 << EPOCH_SHIFT) - 1))
    worker.epoch += 1
    stamp_wave(place)


def stamp_wave(place: Place) -> None:
    worker = place.worker
    worker.stamp = (
        worker.epoch + (worker.signalled >> worker.wave & 1) << EPOCH_SHIFT | worker.wave << WAVE_SHIFT
    )


def start_transfer(
    place: Place, addresses: Val, lanes: Val, size: int, counters: tuple[Counter, ...]
) -> None:
    """Note a load to LDS, which waits on any of `counters` can cover."""
    wave = place.wave
    transfer = element(wave.pointer("transfers"), wave.transfer_count % MAX_TRANSFERS, Transfer)
    place.service("land", transfer.address)
    wave.transfer_count += 1
    transfer.lanes, transfer.size = lanes, size
    transfer.at("offsets").store(addresses)
    for counter in Counter:
        count = wave.at("issued") + 8 * counter
        if counter is Counter.ASYNC and counter in counters:
            count.store(count.load("i64") + 1)
        # A mark covers the loads before it; the other counters have counted this load already.
        issued = count.load("i64") + int(counter is Counter.MARKS)
        (transfer.at("issued") + 8 * counter).store(
            issued if counter in counters else place.f.const("i64", _NEVER)
        )


def wait(place: Place, mode: Mode, counter: Val, outstanding: Val) -> None:
    """Land the transfers that at least `outstanding` others have followed."""
    f, wave = place.f, place.wave
    issued = (wave.at("issued") + counter * 8).load("i64")
    with f.loop(f.math("umin", wave.transfer_count, MAX_TRANSFERS)) as index:
        transfer = element(wave.pointer("transfers"), index, Transfer)
        younger = issued - (transfer.at("issued") + counter * 8).load("i64")
        with f.when(younger.cmp("sge", outstanding) & transfer.lanes.any()):
            place.service("land", transfer.address)


def land_all(place: Place) -> None:
    with place.f.when(place.wave.transfer_count.any()):
        place.service("wait", Counter.FENCE, -_NEVER)
        place.wave.transfer_count = 0
