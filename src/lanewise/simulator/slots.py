"""Gives each per-lane value a place in its wave's frame, reusing places so that the frame stays in cache."""

from __future__ import annotations

from collections import defaultdict

from lanewise.simulator.graph import Block, Node
from lanewise.simulator.state import aligned


def assign_slots(blocks: list[Block], lanes: int, start: int) -> tuple[dict[Node, int], int]:
    """Offsets from `start` on, and where they end."""
    beginning: defaultdict[int, list[Node]] = defaultdict(list)
    ending: defaultdict[int, list[Node]] = defaultdict(list)
    lifetimes = _lifetimes(blocks)
    for node, (first, last) in lifetimes.items():
        beginning[first].append(node)
        ending[last].append(node)
    offsets: dict[Node, int] = {}
    free: defaultdict[int, list[int]] = defaultdict(list)
    for time in sorted(beginning.keys() | ending.keys()):
        for node in beginning[time]:
            size, donor = aligned(node.size * lanes), _donor(node)
            if donor in ending[time] and time % 2:
                ending[time].remove(donor)
                offsets[node] = offsets[donor]
            elif free[size]:
                offsets[node] = free[size].pop()
            else:
                offsets[node], start = start, start + size
        for node in ending[time]:
            free[aligned(node.size * lanes)].append(offsets[node])
    return offsets, start


def _donor(node: Node) -> Node | None:
    """The operand whose slot the result may take over."""
    if node.op != "call" or node.info.in_place is None:
        return None
    operand = node.args[node.info.in_place]
    return operand if operand.size == node.size and node.args.count(operand) == 1 else None


def _lifetimes(blocks: list[Block]) -> dict[Node, tuple[int, int]]:
    """From first write to last read in sweep order. Nodes run at odd times, and blocks meet at even ones."""
    touches: dict[Node, list[tuple[int, Block]]] = defaultdict(list)
    starts, ends, time = [], [], 0
    for block in blocks:
        starts.append(time)
        time += 1
        for node in block.nodes:
            for value in (node, *node.args):
                touches[value].append((time, block))
            time += 2
        time += 1
        for edge in block.edges:
            for phi in edge.target.phis:
                touches[phi].append((time, block))
                touches[phi.args[edge.position]].append((time, block))
        ends.append(time)
        time += 2
    lifetimes = {}
    for node, times in touches.items():
        if not (node.varying and node.size):
            continue
        (first, early), (last, late) = times[0], times[-1]
        if loop := early.outermost_loop_without(late):
            first = starts[loop.header.index]
        if loop := late.outermost_loop_without(early):
            last = ends[loop.last.index]
        if early is blocks[0] and late is not early:  # The next workgroup needs it too.
            last = time
        lifetimes[node] = first, last
    return lifetimes
