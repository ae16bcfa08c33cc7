"""Gives each per-lane value a place in its wave's frame, reusing places so that the frame stays in cache."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from lanewise.simulator.graph.nodes import Block, Node, Opcode
from lanewise.simulator.state import aligned

Touches = list[tuple[int, Block]]


def assign_slots(blocks: list[Block], lanes: int, start: int) -> tuple[dict[Node, int], int]:
    """Offsets from `start` on, and where they end."""
    beginning: defaultdict[int, list[Node]] = defaultdict(list)
    ending: defaultdict[int, list[Node]] = defaultdict(list)
    touches, bounds = _touches(blocks)
    updates = {value: phi for block in blocks for value, phi in _updates_in_place(block, blocks, touches)}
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
            size, donor = _slot_size(node, lanes), _donor(node)
            if donor in ending[time] and time % 2:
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


def _donor(node: Node) -> Node | None:
    """The operand whose slot the result may take over."""
    if node.op is not Opcode.CALL or node.call.in_place is None:
        return None
    operand = node.args[node.call.in_place]
    return operand if operand.size == node.size and node.args.count(operand) == 1 else None


def _touches(blocks: list[Block]) -> tuple[dict[Node, Touches], list[int]]:
    """When each value is written or read, and when blocks start. Nodes run at odd times, edges at even ones."""
    touches: dict[Node, Touches] = defaultdict(list)
    bounds, time = [], 0
    for block in blocks:
        bounds.append(time)
        time += 1
        for node in block.nodes:
            for value in (node, *node.args):
                touches[value].append((time, block))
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


def _updates_in_place(
    latch: Block, blocks: list[Block], touches: dict[Node, Touches]
) -> Iterator[tuple[Node, Node]]:
    """Pairs of a value and the loop's phi that it can overwrite at once, which saves a copy in each iteration."""
    loop = latch.loop
    back = [edge for edge in latch.edges if loop and edge.target is loop.header and loop.last is latch]
    if (
        not (loop and len(back) == 1)
        or loop.header.joins
        or any(b.lanes_taken for b in blocks[loop.header.index : latch.index + 1])
    ):
        return
    carried = Counter(phi.args[back[0].position] for phi in loop.header.phis)
    for phi in loop.header.phis:
        value = phi.args[back[0].position]
        if (
            value.op is Opcode.PHI
            or value.block is not latch
            or value.tainted != phi.tainted
            or not phi.varying
        ):
            continue
        made = touches[value][0][0]
        later = [block for time, block in touches[phi] if time > made]
        # Its own write at the back edge is one touch. A loop that leaves from its header may still read it.
        is_free = len(later) == 1 or (len(latch.edges) == 1 and later.count(latch) == 1)
        if is_free and (phi not in value.args or _donor(value) is phi) and carried[value] == 1:
            yield value, phi
