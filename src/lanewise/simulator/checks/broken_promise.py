"""The kernel has told the compiler something that does not hold: an assumption, or that a value is uniform."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.moves import lane_value
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import Place, as_mask, lowest_bit


class BrokenPromise(Check):
    """Front ends state the other promises as failures of this kind."""

    kind = "broken-promise"
    help = "the compiler relies on the promise, so the chip may compute anything: keep it, or do not make it"
    moments = (Moment.UNIFORM,)

    def on_event(self, place: Place, event: Event, r: Registers) -> None:
        leader = lowest_bit(r.exec) & r.lanes - 1
        values, first = r.operands[0].read(), lane_value(r.operands[0], leader)
        others = as_mask(values.cmp("ne", first)) & r.exec
        self.fail(place, others, leader, first, values[lowest_bit(others) & r.lanes - 1])

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        leader, first, own, *_ = evidence.details
        return Account(
            f"{evidence.site.label} takes one operand from a single lane for all, "
            f"but it is {first} in lane {leader} and {own} in this one",
            "make it the same in all lanes, or use an instruction that takes one for each, such as a shuffle",
        )
