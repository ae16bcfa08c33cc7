"""Only some of a wave's lanes reach a barrier."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import Place


class DivergentBarrier(Check):
    kind = "divergent-barrier"
    moments = (Moment.BARRIER,)

    def on_event(self, place: Place, event: Event, r: Registers) -> None:
        self.fail(place, r.exec ^ place.wave.lanes, r.exec)

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        lanes = evidence.scene.lane_list(evidence.details[0])
        return Account(
            f"barrier under a lane-divergent branch: of this wave, only lanes {lanes} reach it",
            "move the barrier out of the branch, or make the condition the same for the whole wave",
        )
