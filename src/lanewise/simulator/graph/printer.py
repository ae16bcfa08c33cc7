"""A graph as text, for reading and for tests."""

from __future__ import annotations

from enum import Enum

from lanewise.simulator.graph.effects import Access, Event
from lanewise.simulator.graph.nodes import Block, Call, Graph, Loop, Node, Opcode, Operation, Payload


def graph_text(graph: Graph) -> str:
    """A value is `%n` if it is uniform and `$n` if each lane has its own, with `?` if it may be undefined."""
    names = {node: f"{'$' if node.varying else '%'}{n}" for n, node in enumerate(graph.nodes())}

    def name(node: Node) -> str:
        return f"{node.bits:#x}" if node.op is Opcode.CONST else names.get(node, "<lost>")

    lines = []
    for block in graph.blocks:
        lines.append(f"b{block.index}:{_place(block)}")
        for node in (*block.phis, *block.nodes):
            result = f"{name(node)}{'?' if node.tainted else ''}:{node.size} = " if node.size else ""
            words = node.op.name.lower(), _payload(node.payload), ", ".join(map(name, node.args))
            lines.append(f"  {result}{' '.join(filter(None, words))}")
        targets = ", ".join(f"b{edge.target.index}" for edge in block.edges)
        deciding = block.lanes_taken or block.condition
        condition = f"if {name(deciding)} " if deciding else ""
        lines.append(f"  {condition}goto {targets}" if targets else "  end")
    return "\n".join(lines) + "\n"


def _place(block: Block) -> str:
    return f"  ; in the loop of b{block.loop.header.index}" if block.loop else ""


def _payload(payload: Payload) -> str:
    match payload:
        case Operation(name, shape, result):
            return f"{name}.{shape}" if shape == result else f"{name}.{shape}.{result}"
        case Call():
            return payload.helper.build.__name__
        case Access():
            action = payload.update.name if payload.update else "store" if payload.writes else "load"
            return f"{action}.{payload.space.name.lower()}"
        case Event():
            return payload.moment.name.lower()
        case Loop():
            return f"b{payload.header.index}"
        case Enum():
            return payload.name.lower()
    return "" if payload is None else f"[{payload}]"
