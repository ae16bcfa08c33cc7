"""The kernel stops itself: an assertion, a trap, or code that it must never reach."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.moves import scalar
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint


class Trap(Check):
    """It also raises the failures that front ends state for other checks, whose kinds are in their sites."""

    kind = "trap"
    is_optional = False
    moments = (Moment.FAILURE,)

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        r.fail(scalar(r.operands[0]) & r.exec)
