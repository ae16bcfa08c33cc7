"""Lays out the memory of one launch: what its workgroups share, and what each has to itself."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import accumulate
from math import prod

from lanewise.abi.arguments import Buffer, Packed, check_set
from lanewise.abi.signature import Extent
from lanewise.hardware.chips import WIDEST_ACCESS, Chip
from lanewise.hardware.products import most_resident
from lanewise.ir.diagnostics import Error
from lanewise.simulator.checks.outside_view import OutsideView
from lanewise.simulator.checks.support.arena import Arena
from lanewise.simulator.checks.support.observer import Observers
from lanewise.simulator.checks.support.scene import Area, Scene, writable_stretches
from lanewise.simulator.launch.host_calls import HostCalls
from lanewise.simulator.plan import HOST_CALL, Allocation, Plan, Role
from lanewise.simulator.state import (
    REGION_SHIFT,
    Mode,
    Region,
    Space,
    Tally,
    Wave,
    Worker,
    aligned,
    region_address,
)

_MOST_CONTEXT_BYTES = 4 << 30
LARGEST_ARRAY = (1 << (REGION_SHIFT[64] - 1)) - (1 << 32)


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


def _with_storage(view: Buffer) -> Buffer:
    start, end = view.array.storage()
    name = view.name if (start, end) == (view.start, view.end) else f"the storage of {view.name}"
    return view._replace(name=name, start=start, end=end, array=view.array._replace(shape=(), strides=()))


class Workspace:
    def __init__(
        self, plan: Plan, mode: Mode, chip: Chip, packed: Packed, grid: Extent, block: Extent, lds_bytes: int
    ) -> None:
        self.plan, self.mode, self.chip = plan, mode, chip
        if OutsideView.kind in mode.ignored:
            packed = packed._replace(
                buffers=[*map(_with_storage, packed.buffers)], pointees=[*map(_with_storage, packed.pointees)]
            )
        self.packed, self.grid, self.block = packed, grid, block
        self.sizes = {Space.LDS: 0, Space.PRIVATE: 0}
        self.areas = [Area("", Space.GLOBAL, 0, 0, False)]
        self._arena = Arena()
        self._filled = {each.filled: number for number, each in enumerate(plan.allocations, 1)}
        waves = prod(grid) * -(-prod(block) // mode.lanes)
        self._host_calls = HostCalls(waves) if HOST_CALL in self._filled else None
        check_set(plan.signature, {symbol.name for symbol in packed.symbols})
        pointees, symbols = _merged(packed.pointees), {key.name: each for key, each in packed.symbols.items()}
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
        if mode.checks:
            self._assign_roles()
        used = lds_bytes + sum(each.size for each in plan.allocations if each.space == Space.LDS)
        if used > chip.lds_bytes:
            problem = f"with lds_bytes={lds_bytes} the kernel needs {used} bytes of LDS"
            raise Error(f"{problem}, and {chip.name} has {chip.lds_bytes}", plan.signature.location)

    def fresh_host_calls(self) -> HostCalls | None:
        if self._host_calls:
            self._host_calls.reset(self.areas[self._filled[HOST_CALL]].start, self._address_of(HOST_CALL))
        return self._host_calls

    def _address_of(self, filled: str) -> int:
        return region_address(self._filled[filled]) if filled in self._filled else 0

    def scene(self) -> Scene:
        # The host takes part in what happens in its buffer, so the checks leave that alone.
        stretches = writable_stretches(self.areas) if self.mode.checks else []
        stretches = [each for each in stretches if self._filled.get(HOST_CALL) not in each.numbers]
        geometry = self.mode.lanes, self.grid, self.block
        return Scene(self.plan, self.chip, *geometry, self.areas, self.first_pointee, stretches)

    def _assign_roles(self) -> None:
        """An access that has no array among its origins may go to any."""
        first = 1 + len(self.plan.allocations)
        numbers = {-number: number for number in range(1, first)}
        for number, buffer in enumerate(self.packed.buffers, first):
            numbers |= {Worker.SIZE + place + half: number for place in buffer.places for half in (0, 4)}
        roles = [0] * len(self.areas)
        for origins, role in self.plan.roles.items():
            known = [numbers[each] for each in origins if each in numbers]
            for number in known or range(len(roles)):
                roles[number] |= role | Role.TARGETED if known and role & Role.WRITTEN else role
        self.areas = [area._replace(role=role) if role else area for area, role in zip(self.areas, roles)]

    def _adopt(self, buffer: Buffer, may_write: bool = True) -> None:
        """Make one of the caller's arrays the next region."""
        size, array = buffer.end - buffer.start, buffer.array
        if size >= LARGEST_ARRAY:
            problem = (
                f"{buffer.name} is too much: the simulator takes arrays of under {LARGEST_ARRAY >> 30} GiB"
            )
            raise Error(problem, self.plan.signature.location)
        writable = may_write and array.writable
        facts = writable, 0, array.item_bytes, array.gaps(), array
        self.areas.append(Area(buffer.name, Space.GLOBAL, buffer.start, size, *facts))

    def _declare(self, allocation: Allocation) -> None:
        name, space, size, data, writable, filled, *_ = allocation
        if filled == "each group":
            size, filled = size * prod(self.grid), ""
        if filled == HOST_CALL and self._host_calls:
            size, filled = self._host_calls.size, ""
        if space == Space.GLOBAL:
            data = self._launch_data(filled)[allocation.skipped :][:size] if filled else data
            ctypes.memmove(start := self._arena.take(size), data, len(data))
            return self.areas.append(Area(name, space, start, size, writable))
        self.areas.append(Area(name, space, self.sizes[Space(space)], size, True))
        self.sizes[Space(space)] += size + -size % WIDEST_ACCESS

    def _launch_data(self, kind: str) -> bytes:
        """The arguments, the grid's barrier, or the start of a dispatch packet or of the implicit arguments."""
        if kind == "arguments":
            return self.arguments
        threads = [groups * size for groups, size in zip(self.grid, self.block)]
        dimensions = self._dimensions()
        if kind == "grid":
            return struct.pack("<12xI8xQ8xI", 1, prod(threads), prod(self.grid) % 2**32)
        if kind == "dispatch":
            return struct.pack("<2xH3H2x3I", dimensions, *self.block, *threads)
        return struct.pack(
            "<3I3H46xH14x2Q", *self.grid, *self.block, dimensions, *map(self._address_of, (HOST_CALL, "grid"))
        )

    def _with_hidden(self, arguments: bytes, lds_bytes: int) -> bytes:
        """A code object's metadata says where it wants each. Those that are not named here are 0."""
        size = max([0] + [each.size for each in self.plan.allocations if each.filled == "arguments"])
        data = bytearray(arguments.ljust(size, b"\0"))
        if not self.plan.hidden_arguments:
            return bytes(data)
        values = {"hidden_grid_dims": self._dimensions(), "hidden_dynamic_lds_size": lds_bytes}
        values["hidden_hostcall_buffer"] = self._address_of(HOST_CALL)
        for axis, groups, threads in zip("xyz", self.grid, self.block):
            values |= {f"hidden_block_count_{axis}": groups, f"hidden_group_size_{axis}": threads}
        for kind, offset, size in self.plan.hidden_arguments:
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


@cache
def _packed_masks(masks: tuple[int, ...]) -> bytes:
    return struct.pack(f"<{len(masks)}I", *masks).ljust(16, b"\0")


class WorkgroupContext:
    """Room for one workgroup at a time: a worker, frames, LDS and private memory."""

    def __init__(self, space: Workspace, observers: Observers, arena: Arena) -> None:
        plan, mode, threads = space.plan, space.mode, prod(space.block)
        waves, private_size = -(-threads // mode.lanes), space.sizes[Space.PRIVATE]
        lds_size, frame_size = aligned(space.sizes[Space.LDS]), plan.frame_size * (2 if mode.tracking else 1)
        sizes = (
            Worker.SIZE + len(space.arguments),
            (len(space.areas) + 1) * Region.SIZE,
            len(plan.sites) * Tally.SIZE * mode.counting,
            observers.state_size,
            (len(space.areas) + 1) * observers.note_size,
            lds_size,
            waves * mode.lanes * private_size,
            waves * frame_size,
        )
        total = sum(rooms := list(map(aligned, sizes)))
        *starts, end = accumulate(rooms, initial=arena.take(total))
        self.worker = worker = Worker(starts[0])
        worker.regions, worker.tallies, worker.states, worker.notes = starts[1:5]
        worker.lds, worker.private, worker.frames = starts[5:]
        ctypes.memmove(worker.address + Worker.SIZE, space.arguments, len(space.arguments))
        worker.weight, worker.groups = plan.weight, prod(space.grid)
        worker.grid_x, worker.grid_y, worker.grid_z = space.grid
        worker.block_x, worker.block_y, worker.block_z = space.block
        worker.waves, worker.frame_size, worker.banks = waves, frame_size, space.chip.lds.banks
        ctypes.memmove(worker.wide_read_groups, _packed_masks(space.chip.lds.wide_read_groups), 16)
        worker.lds_size, worker.private_size, worker.last_region = lds_size, private_size, len(space.areas)
        worker.pointees = len(space.areas) - space.first_pointee
        self._describe_regions(space.areas)
        self._chip, self._size = space.chip, total
        self.states: set[int] = set()  # the fingerprints that it has had while waiting
        self._wave_state = starts[5], end - starts[5]
        for index in range(waves):
            wave = Wave(starts[7] + index * frame_size)
            wave.worker, wave.index, wave.private = starts[0], index, index * mode.lanes * private_size
            present = mode.lanes if plan.is_compiled else threads - index * mode.lanes
            wave.lanes = (1 << min(mode.lanes, present)) - 1
        for observer in observers.all:
            observer.furnish(worker, arena)

    def _describe_regions(self, areas: list[Area]) -> None:
        """In the order of a `Region`'s fields."""
        fields: list[int] = []
        for number, area in enumerate(areas):
            _, space, start, size, writable, _, _, gaps, *_ = area
            if space == Space.GLOBAL:
                limits = size, size if writable else 0, 0, 0
            elif space == Space.LDS:
                start, limits = start + self.worker.lds, (0, 0, size, 0)
            else:
                start, limits = start + self.worker.private, (0, 0, 0, size)
            fields += start, size, space, *limits, *gaps, number, area.known_as
        ctypes.memmove(self.worker.regions, struct.pack(f"{len(fields)}q", *fields), 8 * len(fields))

    @property
    def most_resident(self) -> int:
        on_chip = most_resident(self._chip, self.worker.waves, self.worker.lds_size)
        return min(on_chip, _MOST_CONTEXT_BYTES // self._size)

    def tally(self, site: int) -> Tally[int]:
        return Tally(self.worker.tallies) + site

    def only_polled(self) -> bool:
        """Whether, since it was last asked, there have been polls or atomics, and none changed anything."""
        worker = self.worker
        polled, worker.polled, worker.changed_memory = worker.polled and not worker.changed_memory, 0, 0
        return bool(polled)

    def fingerprint(self) -> int:
        """Changes whenever anything changes that the workgroup's next steps depend on, global memory aside."""
        worker = self.worker
        barriers = ctypes.string_at(worker.named_barriers, Worker.FIELDS["named_barriers"].size)
        return hash(
            (worker.group, worker.turn, worker.waiting, barriers, ctypes.string_at(*self._wave_state))
        )
