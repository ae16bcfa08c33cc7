"""Data from LDS that nothing has written reaches a result."""

from __future__ import annotations

from lanewise.simulator.checks.support.shadowed_memory import ShadowedMemory
from lanewise.simulator.state import Place, Space, Worker


class UninitialisedLds(ShadowedMemory):
    kind = "uninitialised-lds"
    space = Space.LDS
    what = "uninitialised LDS"
    help = "write that part of LDS first: it holds garbage when a workgroup starts"

    def size_in(self, worker: Worker[int]) -> int:
        return worker.lds_size

    def on_workgroup(self, place: Place) -> None:
        size = place.worker.lds_size
        with place.f.when(size.any()):
            place.f.fill(self.plane(place.worker).bits, 0, size)
