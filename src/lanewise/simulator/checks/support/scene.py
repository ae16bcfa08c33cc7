"""A launch as the checks see it from Python, and the words in which they describe its parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lanewise.abi.arrays import Array
from lanewise.abi.signature import Extent
from lanewise.hardware.chips import Chip
from lanewise.ir.diagnostics import KernelFault, Location, listed
from lanewise.simulator.plan import Plan, Role, Site
from lanewise.simulator.state import Space, Worker, split_address

_NEAR_A_POINTEE = 1 << 12


class Area(NamedTuple):
    """A region as faults describe it. `start` is a host address, or an offset in LDS or private memory."""

    name: str
    space: int
    start: int
    size: int
    writable: bool
    role: int = 0
    """How the kernel may use it, as a `Role`."""
    item_bytes: int = 0  # known for the caller's arrays
    gaps: tuple[int, int] = (0, 0)
    array: Array | None = None  # the caller's
    closed: str = ""
    """Why host code may not reach it, to follow its name."""

    def storage_holds(self, offset: int, size: int) -> bool:
        """Whether these bytes belong to the allocation that the array is a view of."""
        start, end = self.array.storage() if self.array else (0, 0)
        return start <= self.start + offset <= end - size

    @property
    def known_as(self) -> int:
        """The address that pointers in memory have for its start."""
        return self.start - (self.array.moved_by if self.array else 0)

    def distance_to(self, host_address: int) -> int:
        return max(self.known_as - host_address, host_address + 1 - self.known_as - self.size)

    def element(self, offset: int) -> str:
        """Which element of an array a byte is, counted in memory order."""
        return f"index {offset // self.item_bytes} (byte {offset})" if self.item_bytes else f"byte {offset}"


class MemoryStretch(NamedTuple):
    """Areas of global memory that overlap, by their numbers, and all that they cover together."""

    start: int
    size: int
    numbers: list[int]
    role: int


def writable_stretches(areas: Sequence[Area]) -> list[MemoryStretch]:
    """Arrays that overlap go together, so that a race through two is seen."""
    stretches: list[MemoryStretch] = []
    shared = [
        (area.start, n, area) for n, area in enumerate(areas) if area.space == Space.GLOBAL and area.size
    ]
    for _, number, area in sorted(shared):
        is_inside = bool(stretches) and area.start < stretches[-1].start + stretches[-1].size
        start, size, numbers, role = stretches.pop() if is_inside else (area.start, 0, [], 0)
        numbers.append(number)
        role |= area.role if area.writable else area.role & ~(Role.WRITTEN | Role.TARGETED)
        stretches.append(MemoryStretch(start, max(size, area.start + area.size - start), numbers, role))
    return [each for each in stretches if any(areas[number].writable for number in each.numbers)]


class Account(NamedTuple):
    """The wording of a fault."""

    message: str
    help: str | None = None
    related: tuple[tuple[Location, str], ...] = ()
    kind: str | None = None  # if not that of the check that found it
    lacks_array: bool = False


class Scene(NamedTuple):
    plan: Plan
    chip: Chip
    lanes: int
    grid: Extent
    block: Extent
    areas: Sequence[Area]
    first_pointee: int
    """The areas from this one on are reached by their host addresses."""
    stretches: Sequence[MemoryStretch]

    def locate(self, address: int) -> tuple[Area | None, int]:
        """The area that a kernel's address is in or near, and the offset there."""
        number, offset = split_address(address)
        pointees = self.areas[self.first_pointee :]
        nearest = min(pointees, key=lambda area: area.distance_to(address), default=None)
        if nearest and nearest.distance_to(address) < _NEAR_A_POINTEE:
            return nearest, address - nearest.known_as
        return self.areas[number] if 0 < number < self.first_pointee else None, offset

    def byte(self, region: int, offset: int) -> str:
        return f"{self.areas[region].element(offset)} of {self.areas[region].name}"

    def workgroup(self, number: int) -> tuple[int, int, int]:
        width, height, _ = self.grid
        return number % width, number // width % height, number // width // height

    def lane_list(self, mask: int) -> str:
        runs: list[list[int]] = []
        for lane in range(self.lanes):
            if mask >> lane & 1:
                runs += [] if runs and runs[-1][-1] == lane - 1 else [[]]
                runs[-1].append(lane)
        words = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
        return listed(words if len(words) <= 8 else [*words[:7], "others"])

    def fault(self, kind: str, account: Account, site: int, group: int, wave: int, lane: int) -> KernelFault:
        workgroup = self.workgroup(group)
        note = f"in workgroup {workgroup}, wave {wave}, lane {lane}"
        fault = KernelFault(
            account.message, self.plan.site(site).location, note, account.help, account.related
        )
        fault.kind, fault.workgroup, fault.wave, fault.lane = account.kind or kind, workgroup, wave, lane
        fault.lacks_array = account.lacks_array
        return fault

    def stopped(self, kind: str, account: Account, worker: Worker[int], index: int) -> KernelFault:
        """A fault at the place where this wave last stopped."""
        wave = worker.wave_at(index)
        lanes = wave.exec or wave.lanes
        return self.fault(kind, account, wave.site, worker.group, index, (lanes & -lanes).bit_length() - 1)


class Evidence(NamedTuple):
    """What a check has to word a fault with."""

    scene: Scene
    worker: Worker[int]
    site: Site
    details: Sequence[int]
    """As its generated code passed them to `Check.fail`, and then some more."""
