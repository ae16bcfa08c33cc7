"""Data from private memory that nothing has written reaches a result."""

from __future__ import annotations

from lanewise.simulator.checks.support.shadowed_memory import ShadowedMemory
from lanewise.simulator.checks.support.touch import Touch
from lanewise.simulator.state import (
    InsertionPoint,
    Region,
    Space,
    Worker,
)


class UninitialisedPrivate(ShadowedMemory):
    """A stack is large and mostly unused, so each region notes how far it has been written."""

    kind = "uninitialised-private"
    space = Space.PRIVATE
    what = "uninitialised private memory"
    help = "write that part of the array first: it holds whatever the last wave left there"
    note_size = 8

    def size_in(self, worker: Worker[int]) -> int:
        return worker.waves * self.mode.lanes * worker.private_size

    def on_access(self, touch: Touch) -> None:
        super().on_access(touch)
        if touch.space is Space.PRIVATE and touch.writes:
            reached = self.note_at(touch.place.worker, touch.region.number)
            reached.store(touch.place.f.math("umax", reached.load("i64"), touch.start + touch.extent))

    def on_workgroup(self, place: InsertionPoint) -> None:
        f, worker = place.f, place.worker
        with f.when(worker.private_size.any()), f.loop(worker.last_region) as number:
            reached = self.note_at(worker, number).load("i64")
            with f.when(reached.any()), f.loop(worker.waves * self.mode.lanes) as thread:
                start = (Region(worker.regions) + number).host + thread * worker.private_size
                f.fill(self.bits_of(worker, start), 0, reached)
