"""Runs host code, as one thread that may stop for a request and gain or lose memory meanwhile."""

from __future__ import annotations

import ctypes
import struct
import sys
import time
from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from lanewise.abi.arguments import pack
from lanewise.ir.diagnostics import KernelFault
from lanewise.program import Program
from lanewise.simulator.checks.support.observer import Observers
from lanewise.simulator.checks.support.scene import Area
from lanewise.simulator.launch.api import loaded
from lanewise.simulator.launch.attempts import Loaded
from lanewise.simulator.launch.running import Limits, Run
from lanewise.simulator.launch.workspace import WorkgroupContext, Workspace
from lanewise.simulator.plan import REQUEST
from lanewise.simulator.state import Mode, Region, Space
from lanewise.target import Target

Serve = Callable[[int, int], None]
"""Takes the two words of a request."""

_MOST_REGIONS = 1 << 18
_ONE = 1, 1, 1


class Host(Run):
    """A region that has ended keeps its number for as long as possible, so that a late access is named."""

    def __init__(self, code: Loaded, mode: Mode, target: Target, timeout: float | None) -> None:
        space = Workspace(code.plan, mode, target.chip, pack(code.plan.signature, ()), _ONE, _ONE, 0)
        limits = Limits(1, timeout, time.monotonic(), 0)
        super().__init__(
            space, code.library, Observers(mode, in_launch=True), limits, lambda *_: None, _print
        )
        self.passed_on: KernelFault | None = None
        self.ended: deque[int] = deque()
        self.context = super().new_context()
        worker, table = self.context.worker, self.arena.take((_MOST_REGIONS + 1) * Region.SIZE)
        ctypes.memmove(table, worker.regions, len(space.areas) * Region.SIZE)
        worker.regions, worker.last_region = table, _MOST_REGIONS

    def run(self, serve: Serve) -> None:
        self.serve = serve
        try:
            self.complete()
        except KernelFault as fault:
            if fault is not self.passed_on:
                fault.note, fault.workgroup, fault.wave, fault.lane = "in host code", None, None, None
            raise

    def new_context(self) -> WorkgroupContext:
        return self.context

    def attend(self, context: WorkgroupContext) -> None:
        wave = context.worker.wave_at(0)
        if self.scene.plan.site(wave.site).label != REQUEST:
            return super().attend(context)
        try:
            self.serve(*struct.unpack("2Q", ctypes.string_at(wave.address + wave.message, 16)))
        except KernelFault as fault:
            self.passed_on = fault
            raise

    def declared(self) -> dict[int, tuple[str, NDArray[np.uint8]]]:
        """The name and the bytes of each region that the code declares: its globals and its stack."""
        found = {}
        for number, area in enumerate(self.space.areas):
            if area.size:
                start = (Region(self.context.worker.regions) + number).host
                data = np.ctypeslib.as_array((ctypes.c_uint8 * area.size).from_address(start))
                data.flags.writeable = area.writable
                found[number] = area.name, data
        return found

    def new_region(self) -> int | None:
        areas = self.space.areas
        if len(areas) == _MOST_REGIONS:
            return self.ended.popleft() if self.ended else None
        areas.append(areas[0])
        self.scene = self.scene._replace(first_pointee=len(areas))
        return len(areas) - 1

    def open(self, number: int, name: str, data: NDArray[np.uint8], item_bytes: int) -> None:
        self._set(number, Area(name, Space.GLOBAL, data.ctypes.data, len(data), True, item_bytes=item_bytes))

    def close(self, number: int, name: str, why: str, is_for_good: bool = False) -> None:
        self._set(number, Area(name, Space.GLOBAL, 0, 0, True, closed=why))
        if is_for_good:
            self.ended.append(number)

    def _set(self, number: int, area: Area) -> None:
        self.space.areas[number], region = area, Region(self.context.worker.regions) + number
        region.host, region.number = area.start, number
        region.size = region.readable = region.writable = area.size


def _print(text: str) -> None:
    sys.stdout.write(text)


def load_host(program: Program, entry: str, target: Target, timeout: float | None, cache: bool) -> Host:
    mode = Mode(target.wave, checks=False, exact=False)
    return Host(loaded(program, entry, target, mode, cache), mode, target, timeout)
