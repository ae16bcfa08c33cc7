"""Data from LDS that nothing has written reaches a result."""

from __future__ import annotations

from lanewise.simulator.checks.support.shadowed_memory import ShadowedMemory
from lanewise.simulator.checks.support.touch import Touch
from lanewise.simulator.emitter import Val, vec
from lanewise.simulator.state import ALIGNMENT, InsertionPoint, Space, Worker


class UninitialisedLds(ShadowedMemory):
    kind = "uninitialised-lds"
    space = Space.LDS
    what = "uninitialised LDS"
    help = "write that part of LDS first: it holds garbage when a workgroup starts"

    def size_in(self, worker: Worker[int]) -> int:
        return worker.lds_size

    def on_workgroup(self, place: InsertionPoint) -> None:
        size = place.worker.lds_size
        with place.f.when(size.any()):
            place.f.fill(self.plane(place.worker).bits, 0, size)
            self.plane(place.worker).written_up_to = 0

    def on_barrier(self, place: InsertionPoint) -> None:
        f, plane = place.f, self.plane(place.worker)
        with f.forever() as end:
            f.jump_if(plane.written_up_to.cmp("sge", place.worker.lds_size), end)
            f.jump_if((plane.bits + plane.written_up_to).load(vec("i8", ALIGNMENT)).cmp("eq", 0).any(), end)
            plane.written_up_to += ALIGNMENT

    def may_be_undefined(self, touch: Touch) -> Val:
        """Only code that tracks undefined data makes written bytes undefined again."""
        if self.mode.tracking:
            return super().may_be_undefined(touch)
        worker = touch.place.worker
        start = touch.region.host.cast("ptrtoint", "i64") - worker.lds.cast("ptrtoint", "i64") + touch.start
        return (start + touch.extent).cmp("sgt", self.plane(worker).written_up_to)
