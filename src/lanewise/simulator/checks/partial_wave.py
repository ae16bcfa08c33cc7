"""A matrix instruction or a transposed load runs with lanes off."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint, all_lanes


class PartialWave(Check):
    kind = "partial-wave"
    moments = (Moment.WHOLE_WAVE,)

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        self.fail(place, r.exec ^ all_lanes(r.lanes), r.exec)

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        scene, _, site, (mask, *_) = evidence
        return Account(
            f"{site.label} runs under a partial exec mask: only lanes {scene.lane_list(mask)} are on",
            f"it needs all {scene.lanes} lanes: move it out of the branch, and launch whole waves",
        )
