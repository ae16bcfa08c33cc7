"""Gives each per-lane value a place in its wave's frame, reusing places so that the frame stays in cache."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from lanewise.simulator.graph.nodes import Block, Edge, Node, Opcode
from lanewise.simulator.state import aligned

Touches = list[tuple[int, Block]]


def assign_slots(blocks: list[Block], lanes: int, start: int) -> tuple[dict[Node, int], int]:
    """Offsets from `start` on, and where they end."""
    beginning: defaultdict[int, list[Node]] = defaultdict(list)
    ending: defaultdict[int, list[Node]] = defaultdict(list)
    touches, bounds = _touches(blocks)
    updates = {value: phi for block in blocks for value, phi in _made_in_place(block, blocks, touches)}
    for value, phi in updates.items():
        touches[phi] = sorted(touches[phi] + touches.pop(value), key=lambda touch: touch[0])
    lifetimes = {
        node: _lifetime(times, bounds) for node, times in touches.items() if node.varying and node.size
    }
    for node, (first, last) in lifetimes.items():
        beginning[first].append(node)
        ending[last].append(node)
    offsets: dict[Node, int] = {}
    free: defaultdict[int, list[int]] = defaultdict(list)
    for time in sorted(beginning.keys() | ending.keys()):
        for node in beginning[time]:
            size = _slot_size(node, lanes)
            if time % 2 and (donor := next((each for each in _donors(node) if each in ending[time]), None)):
                ending[time].remove(donor)
                offsets[node] = offsets[donor]
            elif free[size]:
                offsets[node] = free[size].pop()
            else:
                offsets[node], start = start, start + size
        for node in ending[time]:
            free[_slot_size(node, lanes)].append(offsets[node])
    return offsets | {value: offsets[phi] for value, phi in updates.items()}, start


def _slot_size(node: Node, lanes: int) -> int:
    """A power of two, so that there are few sizes and freed slots fit again."""
    return aligned(lanes << (node.size - 1).bit_length())


def _donors(node: Node) -> list[Node]:
    """The operands whose slots the result may take over."""
    if node.op is Opcode.COMPUTE:
        return [each for each in node.args if each.size == node.size and each.varying]
    if node.op is not Opcode.CALL or node.call.in_place is None:
        return []
    operand = node.args[node.call.in_place]
    return [operand] if operand.size == node.size and node.args.count(operand) == 1 else []


def _touches(blocks: list[Block]) -> tuple[dict[Node, Touches], list[int]]:
    """When each value is written or read, and when blocks start. Nodes run at odd times, edges at even ones."""
    touches: dict[Node, Touches] = defaultdict(list)
    bounds, time = [], 0
    for block in blocks:
        bounds.append(time)
        time += 1
        for node in block.nodes:
            for value in (node, *node.args):
                for each in value.args if value.op is Opcode.EITHER else (value,):
                    touches[each].append((time, block))
            time += 2
        time += 1
        for edge in block.edges:
            for phi in edge.target.phis:
                touches[phi.args[edge.position]].append((time, block))
                touches[phi].append((time, block))
        time += 2
    return touches, [*bounds, time]


def _lifetime(times: Touches, bounds: list[int]) -> tuple[int, int]:
    (first, early), (last, late) = times[0], times[-1]
    if loop := early.outermost_loop_without(late):
        first = bounds[loop.header.index]
    if loop := late.outermost_loop_without(early):
        last = bounds[loop.last.index + 1] - 2
    if not early.index and late.index:  # It is from the prologue, and the next workgroup needs it too.
        last = bounds[-1]
    return first, last


def _made_in_place(
    block: Block, blocks: list[Block], touches: dict[Node, Touches]
) -> Iterator[tuple[Node, Node]]:
    """Pairs of a value and the phi in whose slot it can be made, which saves a copy."""
    if not block.phis:
        return
    is_header = block.loop is not None and block.loop.header is block
    edges = [edge for edge in block.incoming if (edge.source.index >= block.index) == is_header]
    edge = min(edges, key=lambda edge: edge.source.index)
    if edge.source.loop is not block.loop or is_header and (len(edges) > 1 or block.joins):
        return
    for phi in block.phis:
        value = phi.args[edge.position]
        if not phi.varying or value.op is Opcode.PHI or value.tainted != phi.tainted or not value.home.index:
            continue
        if value.home.loop is block.loop and (
            _is_free_for_update(phi, edge, blocks, touches) if is_header else _ends_at(value, edge, touches)
        ):
            yield value, phi


def _ends_at(value: Node, edge: Edge, touches: dict[Node, Touches]) -> bool:
    """Whether the first edge to a phi, which holds nothing yet, is the value's last use."""
    (before, _), (last, block) = touches[value][-2:]
    return block is edge.source and before < last and not last % 2


def _is_free_for_update(phi: Node, back: Edge, blocks: list[Block], touches: dict[Node, Touches]) -> bool:
    """Whether nothing reads a loop's phi once its next value is made."""
    value, loop = phi.args[back.position], phi.home.loop
    assert loop
    if (phi in value.args and phi not in _donors(value)) or sum(
        other.args[back.position] is value for other in loop.header.phis
    ) > 1:
        return False
    later = [block for time, block in touches[phi] if time > touches[value][0][0]]
    rest = blocks[value.home.index : loop.last.index + 1]
    # Its own write at the back edge is one touch. A loop that leaves before the update may still read it.
    return len(later) == 1 or (
        sum(map(loop.holds, later)) == 1
        and all(loop.holds(edge.target) for each in rest for edge in each.edges)
    )
