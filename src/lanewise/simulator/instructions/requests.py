"""How host code hands a request to Python."""

from __future__ import annotations

from lanewise.simulator.graph.nodes import Node, Opcode
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import Instruction
from lanewise.simulator.instructions.registry import meaning
from lanewise.simulator.plan import REQUEST
from lanewise.simulator.state import Status


@meaning(f"@{REQUEST}")
def request(b: Builder, i: Instruction) -> None:
    """Its two words leave the way a message does."""
    b.block.add(Node(Opcode.PAUSE, [b.join([i.arg(0), i.arg(1)])], 0, Status.PRINTING, b.site(REQUEST, 2)))
