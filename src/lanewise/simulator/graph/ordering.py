"""Puts blocks in the order in which a wave sweeps them.

A wave visits each block in turn with the lanes that wait there, and at a loop's end goes back if any lane
waits at its header. With every loop consecutive and all other edges leading forward, lanes reconverge at
the earliest place, whatever the shape of the control flow.
"""

from __future__ import annotations

from lanewise.ir.cfg import postorder
from lanewise.simulator.graph.nodes import Block, Graph, Loop


def order_blocks(graph: Graph) -> None:
    """List the blocks in sweep order, with `index` and `loop` set."""
    order = postorder(graph.blocks[:1], lambda block: [edge.target for edge in reversed(block.edges)])
    graph.blocks = blocks = order[::-1]
    _forget_unreachable(blocks)
    _number(blocks)
    graph.is_reducible = _find_loops(blocks)
    blocks.sort(key=lambda block: [*[loop.header.index for loop in block.loops()][::-1], block.index])
    _number(blocks)
    for block in blocks:
        for loop in block.loops():
            loop.last = block
        if (inner := block.loop) and inner.header is block and inner.parent:
            inner.depth = inner.parent.depth + 1


def _forget_unreachable(blocks: list[Block]) -> None:
    reachable = set(blocks)
    for block in blocks:
        block.incoming = [edge for edge in block.incoming if edge.source in reachable]
        for phi in block.phis:
            phi.args = [phi.args[edge.position] for edge in block.incoming]
        for position, edge in enumerate(block.incoming):
            edge.position = position


def _number(blocks: list[Block]) -> None:
    for index, block in enumerate(blocks):
        block.index = index


def _find_loops(blocks: list[Block]) -> bool:
    """Innermost first, each loop takes the later blocks that reach one of its back edges."""
    reducible = True
    entries = {block: [edge.source for edge in block.incoming] for block in blocks}
    for header in reversed(blocks):
        work = [source for source in entries[header] if source.index >= header.index]
        if not work:
            continue
        header.loop = loop = Loop(header)
        entries[header] = [source for source in entries[header] if source.index < header.index]
        while work:
            block = work.pop()
            outermost = [None, *block.loops()][-1]
            if outermost is loop:
                continue
            if block.index < header.index:
                reducible = False
                entries[header].append(block)
            elif outermost:
                outermost.parent = loop
                work += entries[outermost.header]
            else:
                block.loop = loop
                work += entries[block]
    return reducible
