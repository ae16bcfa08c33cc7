"""For the instructions that only map registers to registers, and so are one call of a helper."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.simulator.graph import moves as byte_moves
from lanewise.simulator.graph.nodes import Call, Node, raw
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import Instruction, Refusal, plain_shape
from lanewise.simulator.meaning import Helper


def call_helper(
    b: Builder, i: Instruction, call: Call, taken: Sequence[int] | None = None, fault: str = ""
) -> Node:
    """Give `call` the instruction's shapes, and its operands at the positions `taken`, or else all.

    The helper fills all lanes of its results, which overlap no operand. Lanes that are off hold any bits, so
    it must not trap or address memory by an operand that it has not masked. `fault` says what went wrong when
    it calls `Registers.fail`.
    """
    if not i.results:
        raise Refusal("it has no result")
    positions = range(len(i.operands)) if taken is None else taken
    call = call._replace(
        operands=tuple([i.shape(position) for position in positions]),
        results=tuple([plain_shape(shape) for shape in i.results]),
        effect=bool(fault),
    )
    return b.call(call, *map(i.arg, positions), site=b.site(fault) if fault else 0)


def each_result(b: Builder, value: Node) -> tuple[Node, ...]:
    """The results of a call that has several."""
    parts, preceding = [], 0
    for shape in value.call.results:
        helper = Helper(byte_moves.part, (preceding,))
        parts.append(b.call(Call(helper, (raw(value.size),), (raw(shape.size),), moves=(0,)), value))
        preceding += shape.size
    return tuple(parts)
