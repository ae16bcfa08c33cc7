"""What must hold of a graph between any two passes. A violation is a bug of ours, never of the kernel's."""

from __future__ import annotations

from collections.abc import Iterator
from types import NoneType

from lanewise.simulator.graph.effects import Access, Event
from lanewise.simulator.graph.nodes import Block, Call, Graph, Loop, Node, Opcode, Operation, Runs
from lanewise.simulator.state import Status

# Each opcode's type of payload, and its number of arguments where that is fixed.
_FORMS: dict[Opcode, tuple[type, int | None]] = {
    Opcode.CONST: (int, 0),
    Opcode.STATE: (int, 0),
    Opcode.LANES: (NoneType, 0),
    Opcode.PHI: (NoneType, None),
    Opcode.KEEP: (Loop, 1),
    Opcode.COMPUTE: (Operation, None),
    Opcode.ASSEMBLE: (Runs, None),
    Opcode.FIRST: (int, 1),
    Opcode.LANES_WHERE: (NoneType, 2),
    Opcode.CALL: (Call, None),
    Opcode.ACCESS: (Access, None),
    Opcode.EVENT: (Event, None),
    Opcode.DOUBT: (Event, 1),
    Opcode.UNLESS: (NoneType, 1),
    Opcode.REJOIN: (NoneType, 0),
    Opcode.EITHER: (NoneType, 3),
    Opcode.SET_EXEC: (NoneType, 1),
    Opcode.PAUSE: (Status, None),
}


def problems(graph: Graph) -> Iterator[str]:
    """Its blocks must have been ordered."""
    present = set(graph.nodes())
    defined: set[Node] = set()
    for block in graph.blocks:
        where = f"b{block.index}"
        yield from (f"{where} {problem}" for problem in _block_problems(block))
        for node in (*block.phis, *block.nodes):
            found = list(_node_problems(node, block))
            known = present if node.op is Opcode.PHI else defined
            if any(each.op is not Opcode.CONST and each not in known for each in node.args):
                found.append("uses a value that is not defined before it")
            yield from (f"{node.op.name.lower()} in {where} {problem}" for problem in found)
            defined.add(node)
        deciding = block.lanes_taken or block.condition
        if deciding and deciding.op is not Opcode.CONST and deciding not in defined:
            yield f"{where} branches on a value that is not defined before it"


def _block_problems(block: Block) -> Iterator[str]:
    if len(block.edges) != 2 if block.condition else len(block.edges) > 1:
        yield f"has {len(block.edges)} edges"
    if [edge.position for edge in block.incoming] != list(range(len(block.incoming))):
        yield "has incoming edges that are misnumbered"


def _node_problems(node: Node, block: Block) -> Iterator[str]:
    payload, count = _FORMS[node.op]
    sizes = [argument.size for argument in node.args]
    if not isinstance(node.payload, payload):
        yield f"has a payload of type {type(node.payload).__name__}"
    elif len(sizes) != (
        len(block.incoming) if node.op is Opcode.PHI else len(sizes) if count is None else count
    ):
        yield f"has {len(sizes)} arguments"
    elif not _sizes_agree(node, sizes):
        yield f"of {node.size} bytes has arguments of {sizes}"
    if node.block is not block or (node.op is Opcode.PHI) != (node in block.phis):
        yield "is in the wrong place"


def _sizes_agree(node: Node, sizes: list[int]) -> bool:
    match node.op:
        case Opcode.PHI | Opcode.KEEP:
            return set(sizes) <= {node.size}
        case Opcode.COMPUTE:
            name, shape, result = node.operation
            return node.size == result.size and set(sizes[1:] if name == "select" else sizes) == {shape.size}
        case Opcode.ASSEMBLE:
            inside = all(start + length <= size for (start, length), size in zip(node.runs, sizes))
            return inside and len(sizes) == len(node.runs) and node.size == sum(n for _, n in node.runs)
        case Opcode.CALL:
            return sizes[: len(node.call.operands)] == [shape.size for shape in node.call.operands]
    return True
