"""The kernel has told the compiler something that does not hold: an assumption, or one about its lanes."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.moves import lane_value
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint, as_mask, lowest_bit

_SOME_ARE_OFF = -1  # in place of the lane whose value counts


class BrokenPromise(Check):
    """Front ends state the other promises as failures of this kind."""

    kind = "broken-promise"
    help = "the compiler relies on the promise, so the chip may compute anything: keep it, or do not make it"
    moments = (Moment.UNIFORM, Moment.ALL_ACTIVE)

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        if event.moment is Moment.ALL_ACTIVE:
            return self.fail(place, r.exec ^ place.wave.lanes, _SOME_ARE_OFF, r.exec)
        leader = lowest_bit(r.exec) & r.lanes - 1
        values, first = r.operands[0].read(), lane_value(r.operands[0], leader)
        others = as_mask(values.cmp("ne", first)) & r.exec
        self.fail(place, others, leader, first, values[lowest_bit(others) & r.lanes - 1])

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        leader, first, own, *_ = evidence.details
        if leader == _SOME_ARE_OFF:
            lanes = evidence.scene.lane_list(first)
            return Account(
                f"this reduction is promised to have all lanes active, but only lanes {lanes} are",
                "move it out of the branch, or drop all_active (in MLIR, `uniform`)",
            )
        return Account(
            f"{evidence.site.label} takes one operand from a single lane for all, "
            f"but it is {first} in lane {leader} and {own} in this one",
            "make it the same in all lanes, or use an instruction that takes one for each, such as a shuffle",
        )
