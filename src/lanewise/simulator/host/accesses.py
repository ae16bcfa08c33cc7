"""The helpers for loads, stores and atomics.

An address arrives as a per-lane part, its footprint, and a uniform part. When the lowest and the highest
address are in one allocation, one scalar test clears the whole wave. Otherwise `lane_accesses` sorts it out.
"""

from __future__ import annotations

from collections.abc import Callable
from math import gcd

from lanewise.simulator.checks.support.conflicts import UNKNOWN_PATTERN
from lanewise.simulator.checks.support.observer import observers_of
from lanewise.simulator.checks.support.touch import BufferReach, Touch, traits_of
from lanewise.simulator.checks.support.undefined import UNDEFINED
from lanewise.simulator.emitter import Function, Val, vec
from lanewise.simulator.graph.addresses import find_region, fits, to_flat
from lanewise.simulator.graph.effects import Access, BoundsRule
from lanewise.simulator.graph.footprints import (
    BREAKS,
    DISTANCES,
    FOOTPRINT,
    LOWEST,
    PATTERN,
    SPACING,
    SPAN,
    STEP,
    TOO_FAR,
)
from lanewise.simulator.graph.moves import copy_bytes, copy_slot, lane_values, lanes_with_bits, scalar
from lanewise.simulator.graph.nodes import I32, I64, Call, raw
from lanewise.simulator.instructions import atomics
from lanewise.simulator.meaning import Helper, Registers, Shape
from lanewise.simulator.state import (
    InsertionPoint,
    Intent,
    Mode,
    Region,
    Sink,
    Space,
    all_lanes,
    as_mask,
)

_RUN_BYTES = (64, 32)
_CACHE_LINE, _AHEAD = 64, 2048


def access_call(access: Access) -> Call:
    address = Shape("int", access.bits)
    operands = [FOOTPRINT, address, address, *[raw(access.size)] * access.values]
    if access.mask:
        operands.append(Shape("int", 1, access.mask))
    descriptor = [I64, I64, I32, I32] if access.buffer else []
    return Call(
        Helper(write_access, (access,)),
        (*operands, *descriptor),
        (raw(access.size),) if access.has_result else (),
        scalars=(2, *range(len(operands), len(operands) + len(descriptor))),
        effect=True,
        takes_mode=True,
        weight=400 if Intent.ATOMIC in access.intent else 20,
    )


def write_access(f: Function, r: Registers, access: Access, mode: Mode) -> None:
    _AccessWriter(f, r, access, mode).write()


class _AccessWriter:
    def __init__(self, f: Function, r: Registers, access: Access, mode: Mode) -> None:
        self.f, self.r, self.access, self.mode, self.place = f, r, access, mode, InsertionPoint(f)
        self.writes, self.observers = access.writes, observers_of(mode)
        self.footprint = r.operands[0].address
        self.data = r.results[0] if access.has_result else r.operands[3]
        self.shadow = self.data
        if mode.tracking:
            self.shadow = r.results[1] if access.has_result else r.shadows[3]
        self.mask = r.operands[3 + access.values] if access.mask else None
        self.descriptor = r.operands[-4:] if access.buffer else []
        self.lanes = r.exec
        if self.mask and access.mask == 1:
            self.lanes, self.mask = r.exec & as_mask(self.mask.read().cmp("ne", 0)), None
        self.is_atomic = Intent.ATOMIC in access.intent
        self.table = f.scratch(8 * r.lanes)  # of each lane's address; an update needs the host's
        self.updating = f.variable(self.lanes)
        self.lacking = (
            f.scratch(r.lanes) if access.may_be_widened else None
        )  # each lane's bytes past its array
        if self.lacking:
            f.fill(self.lacking, 0, r.lanes)

    def write(self) -> None:
        f, access, done = self.f, self.access, self.f.label()
        undefined = lanes_with_bits(self.r.shadows[3]) if self.mode.tracking and access.update else None
        if self.mode.tracking:
            self.check_shadows()
        if self.is_atomic:
            self.start_atomic()
        if all(field.lanes == 1 for field in self.descriptor) and (
            not self.is_atomic or (access.update and access.space is not Space.PRIVATE)
        ):
            self.try_whole_wave(done)
        self.lane_by_lane()
        f.fall_into(done)
        if undefined is not None:  # Only now is it known which lanes a buffer has switched off.
            self.place.fault_in(undefined & self.updating.get(), UNDEFINED, Sink.STORE)
        if access.update:
            atomics.update(self.place, self.r, access.update, self.table, self.updating.get(), self.lacking)
        if self.is_atomic:
            for observer in self.observers.all:
                observer.after_atomic(self.place)
        if self.mode.counting:
            self.count()

    def start_atomic(self) -> None:
        worker = self.place.worker
        worker.polled = 1
        if not self.access.update:
            self.f.line("fence seq_cst")
            worker.changed_memory |= int(self.writes)

    def check_shadows(self) -> None:
        r, place = self.r, self.place
        place.fault_in(lanes_with_bits(r.shadows[1]) & self.lanes, UNDEFINED, Sink.ADDRESS)
        if self.access.mask:
            tainted = lanes_with_bits(r.shadows[3 + self.access.values])
            place.fault_in(tainted & r.exec, UNDEFINED, Sink.BRANCH)
        if self.access.has_result:
            self.f.fill(self.shadow.address, 0, r.lanes * self.access.size)

    def addresses(self) -> Val:
        return self.r.operands[1].read() + scalar(self.r.operands[2])

    def pattern(self) -> Val:
        """Only a few lanes go into it, so it says nothing of addresses that depend on data in any other way."""
        pattern, is_uneven = (self.footprint + PATTERN).load("i64"), self.steps()[1].any()
        return pattern if self.access.is_steady else is_uneven.select(UNKNOWN_PATTERN, pattern)

    # The whole wave at once.

    def try_whole_wave(self, done: str) -> None:
        f, access = self.f, self.access
        uniform = scalar(self.r.operands[2])
        first = uniform + (self.footprint + LOWEST).load(uniform.type)
        extent = (self.footprint + SPAN).load("i64") + access.size
        safe = f.const("i1", 1)
        if access.buffer:
            base, records, flags, scalar_offset = map(scalar, self.descriptor)
            safe = self.in_range(first.to("i64") + extent, records, flags, scalar_offset)
            first = base + first.to("i64") + scalar_offset.to("i64")
        if self.mask:
            safe &= self.mask.read().reduce("and").any()
        region, offset = find_region(self.place, first)
        kinds = {Space.LDS: "in_lds", Space.PRIVATE: "in_private"}
        limit = getattr(region, kinds.get(access.space, "writable" if self.writes else "readable"))
        with f.when(safe & fits(offset, extent, limit)):
            touch = self.touch(region, offset, extent)
            self.observers.before_move(touch)
            if access.update:
                distances = touch.distances.load(vec("i32", self.r.lanes))
                self.table.store(region.host + offset + distances.to("i64"))
            else:
                self.transfer(touch)
                self.observers.after_move(touch)
            f.jump(done)

    def touch(self, region: Region[Val], start: Val, extent: Val) -> Touch:
        access, distances = self.access, self.footprint + DISTANCES
        step, breaks = self.steps()
        joined = step.cmp("eq", access.size).select(self.lanes & self.lanes << 1 & ~breaks, 0)
        where = (
            region,
            self.lanes,
            start,
            distances,
            extent,
            joined,
            joined.cmp("eq", all_lanes(self.r.lanes) - 1),
        )
        values = access.size, access.size, self.data.address, self.shadow.address
        lane_order = self.pattern(), start + distances.load("i32").to("i64")
        spacing = access.alignment, (self.footprint + SPACING).load("i64")
        traits = self.f.const("i64", traits_of(access))
        return Touch(
            self.place,
            access.space,
            self.writes,
            self.is_atomic,
            traits,
            *where,
            *values,
            *lane_order,
            *spacing,
        )

    def steps(self) -> tuple[Val, Val]:
        """The distance from lane 0 to lane 1, and the lanes that do not follow their neighbour so."""
        return (self.footprint + STEP).load("i64"), (self.footprint + BREAKS).load("i64")

    def transfer(self, touch: Touch) -> None:
        f, size, end = self.f, self.access.size, self.f.label()
        start, private = touch.region.host + touch.start, self.place.worker.private_size

        def move_lane(lane: Val) -> None:
            memory = start + self.distance(lane) + (lane * private if touch.space is Space.PRIVATE else 0)
            self.move(memory, lane, size)

        if touch.space is Space.PRIVATE:
            start += self.place.wave.private
        # Loading for lanes that are off is harmless here, and needs no mask.
        with f.when(self.lanes.cmp("eq", all_lanes(self.r.lanes)) | int(not self.writes)):
            if touch.space is not Space.PRIVATE:
                self.transfer_runs(start, end)
            with f.loop(self.r.lanes, unroll=8 if size <= 16 else 1) as lane:
                move_lane(lane)
            f.jump(end)
        with f.each_bit(self.lanes) as lane:
            move_lane(lane)
        f.fall_into(end)

    def distance(self, lane: Val) -> Val:
        return (self.footprint + DISTANCES + lane * 4).load("i32").to("i64")

    def transfer_runs(self, start: Val, end: str) -> None:
        """Where neighbouring lanes access neighbouring bytes, or load the same ones, several lanes move at once."""
        f, data, size = self.f, self.data, self.access.size
        step, breaks = self.steps()

        def has_runs_of(lanes: int) -> Val:
            return ~(breaks & ~sum(1 << lane for lane in range(0, data.lanes, lanes))).any()

        runs = [
            run // size for run in _RUN_BYTES if size < run and run % size == 0 and run // size <= data.lanes
        ]
        with f.when(step.cmp("eq", size)):
            with f.when(~breaks.any()):
                self.transfer_all(start)
                f.jump(end)
            for lanes in runs:
                with f.when(has_runs_of(lanes)):
                    with f.loop(data.lanes, lanes, unroll=4) as lane:
                        self.move(start + self.distance(lane), lane, lanes * size)
                    f.jump(end)
        if runs and not self.writes and size <= 8:
            with f.when(~step.any() & has_runs_of(runs[0])):
                with f.loop(data.lanes, runs[0], unroll=4) as lane:
                    data.at(lane).store((start + self.distance(lane)).load(f"i{8 * size}").splat(runs[0]))
                f.jump(end)

    def transfer_all(self, start: Val) -> None:
        """The next waves mostly go on where this one ends, and the host's own prefetching looks too little ahead."""
        f, data = self.f, self.data
        target, source = (start, data.address) if self.writes else (data.address, start)
        copy_slot(data._replace(address=target), source)
        if self.access.space is Space.GLOBAL:
            with f.loop(data.lanes * data.shape.size, _CACHE_LINE, unroll=4) as offset:
                f.prefetch(start + (offset + _AHEAD))

    def move(self, memory: Val, lane: Val, size: int) -> None:
        value = self.data.at(lane)
        copy_bytes(*((memory, value) if self.writes else (value, memory)), size)

    # Lane by lane.

    def in_range(self, end: Val, records: Val, flags: Val, scalar_offset: Val) -> Val:
        """Whether a buffer access that ends at this offset is in range by every reading of the rules."""
        inside = (end + scalar_offset.to("i64")).cmp("ule", records)
        if self.access.buffer is not BoundsRule.SELECTED:
            return inside
        rule = (flags >> 28) & 3
        unchecked = rule.cmp("ne", 0) & records.cmp("ne", 0) & end.cmp("ult", TOO_FAR)
        return rule.cmp("eq", 3).select(inside, unchecked)

    def allowed(self, start: Val | int, size: int) -> tuple[Val, Val]:
        """The lanes that make these bytes of their access: for certain, and by the manual."""
        if not self.access.buffer:
            return self.lanes, self.lanes
        _, records, flags, scalar_offset = (lane_values(field, self.r.lanes) for field in self.descriptor)
        offsets = self.addresses().to("i64") + start
        certain = as_mask(self.in_range(offsets + size, records, flags, scalar_offset)) & self.lanes
        if self.access.buffer is not BoundsRule.START:
            return certain, certain
        # FlyDSL's kernels show that a word which ends at 2^32 is dropped, even if it starts in range.
        return certain, as_mask(offsets.cmp("ult", records) & offsets.cmp("ult", 2**32 - 4)) & self.lanes

    def reach(self, lanes: Val, doubtful: Val) -> None:
        if self.access.buffer:
            reach = BufferReach(
                self.place, self.access, lanes, self.buffer_starts(), self.addresses(), doubtful
            )
            for observer in self.observers.all:
                observer.on_buffer(reach)

    def flagged(self, first: Val | int, count: int) -> Val:
        """The lanes whose mask has all of these flags set."""
        f = self.f
        if not self.mask:
            return f.const("i64", -1)
        lanes = f.variable(f.const("i64", 0))
        with f.loop(self.r.lanes) as lane:
            flag = (self.mask.at(lane) + first).load(vec("i8", count)).reduce("and")
            lanes.set(lanes.get() | flag.to("i64") << lane)
        return lanes.get()

    def buffer_starts(self) -> Val:
        base, _, _, scalar_offset = (lane_values(field, self.r.lanes) for field in self.descriptor)
        return base + scalar_offset.to("i64")

    def flat_addresses(self) -> Val:
        addresses = self.addresses()
        return self.buffer_starts() + addresses.to("i64") if self.access.buffer else to_flat(addresses)

    def granules(self) -> tuple[int, int]:
        """The bytes that one flag of the mask covers, and the fewest that can be left out."""
        access = self.access
        element = access.size // access.mask if self.mask else access.size
        return element, gcd(element, 4) if access.buffer and not access.update else element

    def count(self) -> None:
        f, size, (element, unit) = self.f, self.access.size, self.granules()
        (table := self.table).store(self.flat_addresses())
        parts, started = f.scratch(8 * size // unit), self.allowed(0, unit)[1]
        with f.loop(size, unit) as start:
            lanes = started & self.allowed(start, unit)[1] & self.flagged(start // element, 1)
            (parts + start // unit * 8).store(lanes)
        self.place.service("count", table, parts, size, unit, int(self.access.writes))

    def cut_short(self, lacking: Val, move: Callable[[Val, int, Val], None]) -> Val:
        """Makes the accesses whose array ends within their last word, up to that end, and gives their lanes."""
        f, size, cut = self.f, self.access.size, self.f.variable(self.f.const("i64", 0))
        with f.each_bit(self.lanes) as lane:
            region, offset = find_region(self.place, (self.table + lane * 8).load("i64"))
            excess, is_aligned = (
                offset + size - region.readable,
                ~(region.host.cast("ptrtoint", "i64") + offset & 3).any(),
            )
            with f.when((excess - 1).cmp("ult", 3) & is_aligned):
                (lacking + lane).store(excess.to("i8"))
                f.fill(self.data.at(lane), 0, size)
                move(1 << lane, 0, size - excess)
                cut.set(cut.get() | 1 << lane)
        return cut.get()

    def lane_by_lane(self) -> None:
        f, access, size = self.f, self.access, self.access.size
        (table := self.table).store(addresses := self.flat_addresses())
        if access.buffer and access.has_result:
            f.fill(self.data.address, 0, self.r.lanes * size)
        certain, started = self.allowed(0, size)
        self.reach(self.lanes, started & ~certain if access.update else f.const("i64", 0))

        def move(lanes: Val, start: Val | int, count: Val | int) -> None:
            values = self.data.address + start, self.shadow.address + start, size, count
            traits = traits_of(access._replace(is_steady=False))  # The service's distances do not outlast it.
            facts = traits, access.spaces, self.pattern(), access.alignment if count == size else 1
            self.place.service("access", table, lanes, *values, *facts)

        cut = self.cut_short(self.lacking, move) if self.lacking else f.const("i64", 0)
        if access.update:
            move(started & ~cut, 0, size)
            return self.updating.set(started)
        move(whole := certain & ~cut & self.flagged(0, access.mask), 0, size)
        if access.buffer or self.mask:
            element, unit = self.granules()
            rest = self.allowed(0, unit)[1] & ~whole
            with f.when(rest.any()), f.loop(size, unit) as start:
                wanted = rest & self.flagged(start // element, 1)
                certain, started = self.allowed(start, unit)
                self.reach(f.const("i64", 0), started & wanted & ~certain)
                table.store(addresses + start)
                move(started & wanted, start, unit)
