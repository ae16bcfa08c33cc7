"""Only some of a wave's lanes reach a barrier."""

from __future__ import annotations

from lanewise.simulator.checks.support.observer import Check
from lanewise.simulator.checks.support.scene import Account, Evidence
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.nodes import Graph, Node, Opcode
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint


class DivergentBarrier(Check):
    kind = "divergent-barrier"
    moments = (Moment.BARRIER,)

    def instrument(self, graph: Graph) -> None:
        """Lanes that are sure to trap have a better reason to give. Triton's assertions pass a barrier first."""
        for block in graph.blocks:
            if ends := [n for n, node in enumerate(block.nodes) if _always_fails(node)]:
                block.nodes[: ends[0]] = [
                    node for node in block.nodes[: ends[0]] if not _is_event(node, Moment.BARRIER)
                ]

    def on_event(self, place: InsertionPoint, event: Event, r: Registers) -> None:
        self.fail(place, r.exec ^ place.wave.lanes, r.exec)

    @classmethod
    def describe(cls, evidence: Evidence) -> Account:
        lanes = evidence.scene.lane_list(evidence.details[0])
        return Account(
            f"barrier under a lane-divergent branch: of this wave, only lanes {lanes} reach it",
            "move the barrier out of the branch, or make the condition the same for the whole wave",
        )


def _is_event(node: Node, moment: Moment) -> bool:
    return node.op is Opcode.EVENT and node.event.moment is moment


def _always_fails(node: Node) -> bool:
    return _is_event(node, Moment.FAILURE) and bool(node.args[0].constant)
