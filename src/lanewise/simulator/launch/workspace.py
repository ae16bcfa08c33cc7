"""Lays out the memory of one launch: what its workgroups share, and what each has to itself."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

import numpy as np

from lanewise.abi.arguments import Buffer, Packed, check_set
from lanewise.abi.signature import Extent
from lanewise.hardware.chips import WIDEST_ACCESS, Chip
from lanewise.ir.diagnostics import Error
from lanewise.simulator.plan import Allocation, Plan
from lanewise.simulator.state import (
    ALIGNMENT,
    LDS_STAMP_BYTES,
    MAX_TRANSFERS,
    OWNER_BYTES,
    REGION_SHIFT,
    Mode,
    Region,
    Space,
    Tally,
    Transfer,
    Wave,
    Worker,
    aligned,
    region_address,
    split_address,
)

_COMPUTE_UNITS, _WAVES_PER_UNIT = 304, 32  # as on an MI300X, which has the most
_MOST_SEAT_BYTES = 4 << 30
_LARGEST_ARRAY = 1 << (REGION_SHIFT[64] - 1)
_NEAR_A_POINTEE = 1 << 12
_TRANSFERS_SIZE = MAX_TRANSFERS * ctypes.sizeof(Transfer)


class Area(NamedTuple):
    """A region as faults describe it. `start` is a host address, or an offset in LDS or private memory."""

    name: str
    space: int
    start: int
    size: int
    writable: bool
    owners: int = 0
    item_bytes: int = 0  # known for the caller's arrays
    gaps: tuple[int, int] = (0, 0)

    def distance_to(self, host_address: int) -> int:
        return max(self.start - host_address, host_address + 1 - self.start - self.size)


def _zeros(size: int) -> tuple[np.ndarray, int]:
    """Zeroed memory, whose pages the system provides only when touched, and an aligned address in it."""
    try:
        memory = np.zeros(size + ALIGNMENT, np.uint8)
    except MemoryError:
        help = "the checks take two bytes for each byte of a writable array; fast=True takes none"
        raise Error(f"the host cannot spare the {size:,} bytes that this launch needs", help=help) from None
    return memory, aligned(memory.__array_interface__["data"][0])


def _overlapping(buffers: list[Buffer]) -> list[tuple[int, list[Buffer]]]:
    """Groups in the order of their addresses, each with its end."""
    groups: list[tuple[int, list[Buffer]]] = []
    for buffer in sorted(buffers, key=lambda buffer: buffer.start):
        end, members = groups.pop() if groups and buffer.start < groups[-1][0] else (0, [])
        members.append(buffer)
        groups.append((max(end, buffer.end), members))
    return groups


def _merged(pointees: list[Buffer]) -> list[Buffer]:
    """An address alone must tell which pointee is meant, so those that overlap become one."""
    merged = []
    for end, (first, *others) in _overlapping([each for each in pointees if each.end > each.start]):
        writable = any(each.array.writable for each in (first, *others))
        whole = first.array._replace(shape=(), strides=(), writable=writable)
        merged.append(first._replace(end=end, array=whole) if others else first)
    return merged


class Workspace:
    def __init__(
        self, plan: Plan, mode: Mode, chip: Chip, packed: Packed, grid: Extent, block: Extent, lds_bytes: int
    ) -> None:
        self.plan, self.mode, self.chip = plan, mode, chip
        self.packed, self.grid, self.block = packed, grid, block
        self.queue = ctypes.c_int64()
        self.sizes = {Space.LDS: 0, Space.PRIVATE: 0}
        self.areas = [Area("", Space.GLOBAL, 0, 0, False)]
        self._kept: list[np.ndarray] = []
        check_set(plan.signature, {symbol.name for symbol in packed.symbols})
        pointees, symbols = _merged(packed.pointees), {key.name: each for key, each in packed.symbols.items()}
        self._owners_at = self._owners_of_arrays([*packed.buffers, *symbols.values(), *pointees])
        self.arguments = self._with_hidden(self._in_regions(first=1 + len(plan.allocations)), lds_bytes)
        for allocation in plan.allocations:
            if allocation.symbol in symbols:
                self._adopt(symbols[allocation.symbol], allocation.writable)
            else:
                self._declare(
                    allocation._replace(size=allocation.size + lds_bytes * (allocation.filled == "dynamic"))
                )
        for buffer in (*packed.buffers, *pointees):
            self._adopt(buffer)
        self.first_pointee = len(self.areas) - len(pointees)
        used = lds_bytes + sum(each.size for each in plan.allocations if each.space == Space.LDS)
        if used > chip.lds_bytes:
            problem = f"with lds_bytes={lds_bytes} the kernel needs {used} bytes of LDS"
            raise Error(f"{problem}, and {chip.name} has {chip.lds_bytes}", plan.signature.location)

    def locate(self, address: int) -> tuple[Area | None, int]:
        """The area that a kernel's address is in or near, and the offset there."""
        number, offset = split_address(address)
        pointees = self.areas[self.first_pointee :]
        nearest = min(pointees, key=lambda area: area.distance_to(address), default=None)
        if nearest and nearest.distance_to(address) < _NEAR_A_POINTEE:
            return nearest, address - nearest.start
        return self.areas[number] if 0 < number < self.first_pointee else None, offset

    def _allocate(self, size: int) -> int:
        memory, address = _zeros(size)
        self._kept.append(memory)
        return address

    def _owners(self, size: int, writable: bool = True) -> int:
        return self._allocate(size * OWNER_BYTES) if writable and self.mode.checks else 0

    def _owners_of_arrays(self, buffers: list[Buffer]) -> dict[int, int]:
        """By where each starts. Arrays that overlap share them, so that a race through two is seen."""
        owners: dict[int, int] = {}
        for end, members in _overlapping(
            [each for each in buffers if each.array.writable and self.mode.checks]
        ):
            first = self._owners(end - (start := members[0].start))
            owners |= {each.start: first + (each.start - start) * OWNER_BYTES for each in members}
        return owners

    def _adopt(self, buffer: Buffer, may_write: bool = True) -> None:
        """Make one of the caller's arrays the next region."""
        size, array = buffer.end - buffer.start, buffer.array
        if size >= _LARGEST_ARRAY:
            problem = (
                f"{buffer.name} is too much: the simulator takes arrays of under {_LARGEST_ARRAY >> 30} GiB"
            )
            raise Error(problem, self.plan.signature.location)
        writable = may_write and array.writable
        owners = self._owners_at.get(buffer.start, 0) if writable else 0
        facts = writable, owners, array.item_bytes, array.gaps()
        self.areas.append(Area(buffer.name, Space.GLOBAL, buffer.start, size, *facts))

    def _declare(self, allocation: Allocation) -> None:
        name, space, size, data, writable, filled, *_ = allocation
        if space == Space.GLOBAL:
            data = self._launch_data(filled)[allocation.skipped :][:size] if filled else data
            ctypes.memmove(start := self._allocate(size), data, len(data))
            return self.areas.append(Area(name, space, start, size, writable, self._owners(size, writable)))
        self.areas.append(Area(name, space, self.sizes[Space(space)], size, True))
        self.sizes[Space(space)] += size + -size % WIDEST_ACCESS

    def _launch_data(self, kind: str) -> bytes:
        """The arguments, or the start of an HSA dispatch packet or of the implicit arguments."""
        if kind == "arguments":
            return self.arguments
        threads = [groups * size for groups, size in zip(self.grid, self.block)]
        dimensions = self._dimensions()
        if kind == "dispatch":
            return struct.pack("<2xH3H2x3I", dimensions, *self.block, *threads)
        return struct.pack("<3I3H46xH", *self.grid, *self.block, dimensions)

    def _with_hidden(self, arguments: bytes, lds_bytes: int) -> bytes:
        """A code object's metadata says where it wants each. Those that are not named here are 0."""
        size = max([each.size for each in self.plan.allocations if each.filled == "arguments"], default=0)
        data = bytearray(arguments.ljust(size, b"\0"))
        values = {"hidden_grid_dims": self._dimensions(), "hidden_dynamic_lds_size": lds_bytes}
        for axis, groups, threads in zip("xyz", self.grid, self.block):
            values |= {f"hidden_block_count_{axis}": groups, f"hidden_group_size_{axis}": threads}
        for kind, offset, size in self.plan.hidden_arguments or ():
            data[offset : offset + size] = (values.get(kind, 0) % 256**size).to_bytes(size, "little")
        return bytes(data)

    def _dimensions(self) -> int:
        return max([1, *(axis + 1 for axis in range(3) if self.grid[axis] * self.block[axis] > 1)])

    @contextmanager
    def shared_symbols(self) -> Iterator[None]:
        """While it lasts, the variables within a code object hold what their arrays do."""
        given = {symbol.name: buffer for symbol, buffer in self.packed.symbols.items()}
        copies = [
            (area.start + offset, given[name])
            for area, allocation in zip(self.areas[1:], self.plan.allocations)
            for name, offset in allocation.members
            if name in given
        ]
        for inside, buffer in copies:
            ctypes.memmove(inside, buffer.start, buffer.end - buffer.start)
        try:
            yield
        finally:
            for inside, buffer in copies:
                if buffer.array.writable:
                    ctypes.memmove(buffer.start, inside, buffer.end - buffer.start)

    def _in_regions(self, first: int) -> bytes:
        """The arguments, with each array's host address replaced by that of its region."""
        data = bytearray(self.packed.data)
        for region, buffer in enumerate(self.packed.buffers, first):
            for offset in buffer.places:
                [pointer] = struct.unpack_from("<Q", data, offset)
                struct.pack_into(
                    "<Q", data, offset, (pointer - buffer.start + region_address(region)) % 2**64
                )
        return bytes(data)


class Seat:
    """Room for one workgroup at a time: a worker, frames, LDS and private memory."""

    def __init__(self, space: Workspace, kernel: int, batch: int) -> None:
        plan, mode, threads = space.plan, space.mode, prod(space.block)
        waves, private_size = -(-threads // mode.lanes), space.sizes[Space.PRIVATE]
        lds_size = aligned(space.sizes[Space.LDS])
        frame_size = plan.frame_size * (2 if mode.checks and lds_size else 1)
        sizes = (
            ctypes.sizeof(Worker) + len(space.arguments),
            (len(space.areas) + 1) * ctypes.sizeof(Region),
            len(plan.sites) * ctypes.sizeof(Tally) * mode.counting,
            waves * _TRANSFERS_SIZE * plan.has_transfers,
            lds_size * LDS_STAMP_BYTES * mode.checks,
            lds_size * (1 + mode.checks),
            waves * mode.lanes * private_size,
            waves * frame_size,
        )
        self.memory, end = _zeros(sum(map(aligned, sizes)))
        starts = [(end := end + aligned(size)) - aligned(size) for size in sizes]
        self.worker = worker = Worker.from_address(starts[0])
        (
            worker.regions,
            worker.tallies,
            transfers,
            worker.stamps,
            worker.lds,
            worker.private,
            worker.frames,
        ) = starts[1:]
        ctypes.memmove(starts[0] + ctypes.sizeof(Worker), space.arguments, len(space.arguments))
        worker.kernel, worker.weight, worker.batch = kernel, plan.weight, batch
        worker.queue, worker.groups, worker.epoch = ctypes.addressof(space.queue), prod(space.grid), 1
        worker.grid_x, worker.grid_y, worker.grid_z = space.grid
        worker.block_x, worker.block_y, worker.block_z = space.block
        worker.waves, worker.frame_size, worker.banks = waves, frame_size, space.chip.lds.banks
        worker.lds_size, worker.private_size, worker.last_region = lds_size, private_size, len(space.areas)
        worker.pointees = len(space.areas) - space.first_pointee
        self._describe_regions(space.areas)
        per_unit = min(_WAVES_PER_UNIT // waves, space.chip.lds_bytes // max(lds_size, 1))
        self.most_resident = min(_COMPUTE_UNITS * max(per_unit, 1), _MOST_SEAT_BYTES // self.memory.size)
        self.states: set[int] = set()  # the fingerprints that it has had while waiting
        self._wave_state = worker.lds, end - worker.lds
        for index in range(waves):
            wave = self.wave(index)
            wave.worker, wave.index, wave.private = starts[0], index, index * mode.lanes * private_size
            present = mode.lanes if plan.hidden_arguments is not None else threads - index * mode.lanes
            wave.lanes = (1 << min(mode.lanes, present)) - 1
            wave.transfers = transfers + index * _TRANSFERS_SIZE

    def _describe_regions(self, areas: list[Area]) -> None:
        bases = {Space.GLOBAL: 0, Space.LDS: self.worker.lds, Space.PRIVATE: self.worker.private}
        table = bytearray()
        for _, space, start, size, writable, owners, _, gaps in areas:
            shared, in_lds, in_private = (size * (space == each) for each in bases)
            limits = shared, shared * writable, in_lds, in_private
            table += struct.pack("10q", bases[Space(space)] + start, size, space, owners, *limits, *gaps)
        ctypes.memmove(self.worker.regions, bytes(table), len(table))

    def wave(self, index: int) -> Wave:
        return Wave.from_address(self.worker.frames + index * self.worker.frame_size)

    def tally(self, site: int) -> Tally:
        return Tally.from_address(self.worker.tallies + site * ctypes.sizeof(Tally))

    def only_polled(self) -> bool:
        """Whether, since it was last asked, there have been polls or atomics, and none changed anything."""
        worker = self.worker
        polled, worker.polled, worker.changed_memory = worker.polled and not worker.changed_memory, 0, 0
        return bool(polled)

    def fingerprint(self) -> int:
        """Changes whenever anything changes that the workgroup's next steps depend on, global memory aside."""
        worker = self.worker
        memory = bytes(worker.named_barriers), ctypes.string_at(*self._wave_state)
        return hash((worker.group, worker.turn, worker.waiting, *memory))
