"""A buffer access is in range by the manual, but not by AMD's other sources."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.checks.support.touch import BufferReach
from lanewise.simulator.graph.effects import BoundsRule


class UncertainBounds(Check):
    kind = "uncertain-bounds"

    def on_buffer(self, reach: BufferReach) -> None:
        if reach.access.buffer is BoundsRule.START:
            self.fail(reach.place, reach.doubtful)

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        return Account(
            f"this buffer {evidence.site.label} starts within the buffer's bounds but, with its size and scalar "
            f"offset, ends out of bounds; AMD's sources disagree on whether {evidence.scene.chip.name} carries it out",
            "add the scalar offset to the index instead, and make the buffer a whole number of accesses long",
        )
