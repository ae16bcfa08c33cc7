"""Puts what a stopped worker recorded into words."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir.diagnostics import KernelFault, Location, listed
from lanewise.simulator.launch.workspace import Area, Seat, Workspace
from lanewise.simulator.state import (
    ATOMIC_STAMP,
    OWNERS,
    SITE_MASK,
    WAVE_SHIFT,
    Fault,
    Sink,
    Space,
)

_BARRIER_HELP = "put a barrier between the two accesses"
_NO_ARRAY_HELP = "the pointer is null or far out of range, or it was in memory and pointees= lacks its array"
_SINKS = {
    Sink.STORE: "is stored",
    Sink.BRANCH: "decides a branch or a mask",
    Sink.ADDRESS: "is used in an address",
    Sink.ATOMIC: "is what this atomic returns",
}


class _Account(NamedTuple):
    message: str
    help: str | None = None
    related: tuple[tuple[Location, str], ...] = ()


def _located(seat: Seat, location: Location, account: _Account, wave: int, lane: int) -> KernelFault:
    group = seat.worker.group_x, seat.worker.group_y, seat.worker.group_z
    note = f"in workgroup {group}, wave {wave}, lane {lane}"
    fault = KernelFault(account.message, location, note, account.help, account.related)
    fault.workgroup, fault.wave, fault.lane = group, wave, lane
    return fault


def recorded_fault(space: Workspace, seat: Seat) -> KernelFault:
    worker = seat.worker
    account = getattr(_Describer(space, seat), Fault(worker.fault).name.lower())(*worker.details)
    return _located(
        seat, space.plan.site(worker.fault_site).location, account, worker.wave, worker.fault_lane
    )


def _stopped(space: Workspace, seat: Seat, index: int, account: _Account) -> KernelFault:
    wave = seat.wave(index)
    lanes = wave.exec or wave.lanes
    return _located(
        seat, space.plan.site(wave.site).location, account, index, (lanes & -lanes).bit_length() - 1
    )


def timed_out(space: Workspace, seat: Seat, seconds: float) -> KernelFault:
    help = "look for a loop that never ends, or allow more time"
    message = f"the kernel was still running at its timeout of {seconds:g} s"
    return _stopped(space, seat, seat.worker.wave, _Account(message, help))


def deadlock(space: Workspace, seat: Seat) -> KernelFault:
    worker = seat.worker
    waves = [index for index in range(worker.waves) if worker.live >> index & 1]
    waiting = [index for index in waves if worker.waiting >> index & 1]
    related = tuple(
        (space.plan.site(seat.wave(n).site).location, f"wave {n} waits here") for n in waiting[:1]
    )
    help = "make sure that another wave changes it, before any barrier that it has to pass"
    if space.queue.value < worker.groups:
        help += f"; no GPU holds more than {seat.most_resident} of these workgroups, so the rest cannot start"
    account = _Account("deadlock: this wave waits for a change that nothing can make", help, related)
    return _stopped(space, seat, next((index for index in waves if index not in waiting), waves[0]), account)


def _lane_list(mask: int, lanes: int) -> str:
    runs: list[list[int]] = []
    for lane in range(lanes):
        if mask >> lane & 1:
            runs += [] if runs and runs[-1][-1] == lane - 1 else [[]]
            runs[-1].append(lane)
    words = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return listed(words if len(words) <= 8 else [*words[:7], "others"])


def _element(area: Area, offset: int) -> str:
    """Which element of an array a byte is, counted in memory order."""
    return f"index {offset // area.item_bytes} (byte {offset})" if area.item_bytes else f"byte {offset}"


class _Describer:
    """One method for each kind of `Fault`, which takes the details that the generated code recorded."""

    def __init__(self, space: Workspace, seat: Seat) -> None:
        self.space, self.worker, self.site = space, seat.worker, space.plan.site(seat.worker.fault_site)

    def byte(self, host_address: int, space: Space) -> str:
        address = host_address - (self.worker.lds if space is Space.LDS else 0)
        areas = (area for area in self.space.areas if area.space == space)
        area = next(area for area in areas if 0 <= address - area.start < area.size)
        return f"{_element(area, address - area.start)} of {area.name}"

    def stamped(self, stamp: int) -> tuple[Location, int]:
        """Where, and by which wave, the access with this stamp was made."""
        site = stamp & SITE_MASK
        return self.space.plan.site(site if site < SITE_MASK else 0).location, stamp >> WAVE_SHIFT & 31

    def out_of_bounds(self, address: int, size: int, *_: int) -> _Account:
        area, offset = self.space.locate(address)
        access = f"out-of-bounds {self.site.label} of {size} byte{'s' * (size > 1)}"
        if area is None:
            return _Account(f"{access} through a pointer into no array", _NO_ARRAY_HELP)
        extent = f"{area.size} bytes"
        if area.item_bytes:
            extent = f"{area.size // area.item_bytes} elements ({extent})"
        help = "guard or mask the access, or pass a larger array"
        if area.space != Space.GLOBAL:
            help = (
                "check the index, or pass a larger lds_bytes" if "dynamic" in area.name else "check the index"
            )
        return _Account(f"{access} at {_element(area, offset)} of {area.name}, which has {extent}", help)

    def bad_index(self, *details: int) -> _Account:
        indices, sizes = (details[start : 2 * self.site.words : 2] for start in (0, 1))
        shape = "x".join(map(str, sizes))
        message = f"out-of-bounds access: index {list(indices)} is outside {self.site.label}, whose shape is {shape}"
        return _Account(message, "guard the access, or launch fewer threads")

    def wild_offset(self, address: int, size: int, *_: int) -> _Account:
        area, offset = self.space.locate(address)
        if area is None or not 0 <= offset < area.size:
            return self.out_of_bounds(address, size)
        return _Account(
            f"out-of-bounds {self.site.label}: its offset in the buffer is negative, so the chip drops it",
            "mask the access, or add the offset to the pointer",
        )

    def in_gap(self, address: int, *_: int) -> _Account:
        return _Account(
            f"out-of-bounds store: {self.byte(address, Space.GLOBAL)} lies between the elements of that strided view",
            "guard or mask the access, or pass the whole array",
        )

    def read_only(self, address: int, *_: int) -> _Account:
        area = self.space.locate(address)[0]
        assert area
        help = "pass a writable array, such as a copy" if area.item_bytes else None
        return _Account(f"{self.site.label} to {area.name}, which is read-only", help)

    def misaligned(self, address: int, size: int, *_: int) -> _Account:
        area, offset = self.space.locate(address)
        assert area
        return _Account(f"the {size}-byte atomic at byte {offset} of {area.name} is not aligned to its size")

    def uncertain_bounds(self, *_: int) -> _Account:
        return _Account(
            f"this buffer {self.site.label} starts within the buffer's bounds but, with its size and scalar offset, "
            f"ends out of bounds; AMD's sources disagree on whether {self.space.chip.name} carries it out",
            "add the scalar offset to the index instead, and make the buffer a whole number of accesses long",
        )

    def lds_race(self, address: int, stamp: int, other_wrote: int, *_: int) -> _Account:
        location, wave = self.stamped(stamp)
        other = "atomic" if stamp & ATOMIC_STAMP else "store" if other_wrote else "load"
        accesses = f"this {self.site.label} by wave {self.worker.wave} and the {other} by wave {wave}"
        message = f"LDS race on {self.byte(address, Space.LDS)}: no barrier orders {accesses}"
        return _Account(message, _BARRIER_HELP, ((location, f"the {other} by wave {wave} is here"),))

    def early_read(self, address: int, stamp: int, *_: int) -> _Account:
        location, wave = self.stamped(stamp)
        return _Account(
            f"{self.byte(address, Space.LDS)} is read before any wait or fence has covered its load to LDS",
            "wait in the wave that loads (amdgpu.memory_counter_wait), and then pass a barrier",
            ((location, f"wave {wave} started the load here"),),
        )

    def global_conflict(self, address: int, owner: int, *_: int) -> _Account:
        width, height, number = *self.space.grid[:2], owner - 1
        other = f"workgroup {number % width, number // width % height, number // width // height}"
        other = other if self.worker.groups <= OWNERS else "another workgroup"
        return _Account(
            f"race between workgroups: {other} stored a different value to {self.byte(address, Space.GLOBAL)}",
            "give each workgroup its own elements, or use an atomic",
        )

    def uninitialised(self, sink: int, *_: int) -> _Account:
        load = self.space.plan.site(self.worker.uninitialised_site).location
        return _Account(
            f"a value from uninitialised LDS {_SINKS[Sink(sink)]}",
            "write that part of LDS first: it holds garbage when a workgroup starts",
            ((load, "uninitialised LDS was last read here"),),
        )

    def divergent_barrier(self, mask: int, *_: int) -> _Account:
        lanes = _lane_list(mask, self.space.mode.lanes)
        return _Account(
            f"barrier under a lane-divergent branch: of this wave, only lanes {lanes} reach it",
            "move the barrier out of the branch, or make the condition the same for the whole wave",
        )

    def unsignalled_barrier(self, *_: int) -> _Account:
        return _Account("deadlock: this wave waits at a barrier that it has not signalled", "signal it first")

    def empty_barrier(self, *_: int) -> _Account:
        return _Account("this named barrier has no members", "initialise it first, and then pass a barrier")

    def partial_matrix(self, mask: int, *_: int) -> _Account:
        lanes = self.space.mode.lanes
        return _Account(
            f"{self.site.label} runs under a partial exec mask: only lanes {_lane_list(mask, lanes)} are on",
            f"matrix instructions need all {lanes} lanes: move it out of the branch, and launch whole waves",
        )

    def stated(self, *_: int) -> _Account:
        return _Account(self.site.label)
