"""A branch that only picks values is a select: an undefined condition makes those undefined, and does no other harm.

Math libraries branch so, and Triton's waves call them on spare copies that nothing stores.
"""

from __future__ import annotations

from lanewise.simulator.graph import moves
from lanewise.simulator.graph.nodes import Block, Call, Graph, Node, Opcode, raw
from lanewise.simulator.graph.uniformity import spread_taint
from lanewise.simulator.meaning import Helper


def taint_what_branches_pick(graph: Graph) -> None:
    waiting = [block for block in graph.blocks if block.condition]
    while tainted := [block for block in waiting if block.condition and block.condition.tainted]:
        waiting = [block for block in waiting if block.condition and not block.condition.tainted]
        for block in tainted:
            if found := _silent_region(block):
                block.is_silent = True
                _taint_phis(block, *found)
        spread_taint(graph)


def _silent_region(branch: Block) -> tuple[set[Block], Block] | None:
    """The blocks from a branch up to where its ways meet again, and that block. None if anything else happens."""
    region, ahead = {branch}, {edge.target for edge in branch.edges}
    while all(block.index > branch.index and block.loop is branch.loop for block in ahead):
        ahead.remove(block := min(ahead, key=lambda each: each.index))
        if not ahead:
            return region, block
        acts = any(node.has_effect or (node.op is Opcode.CALL and node.call.pinned) for node in block.nodes)
        if acts or not block.edges or any(edge.source not in region for edge in block.incoming):
            break
        region.add(block)
        ahead.update(edge.target for edge in block.edges)
    return None


def _taint_phis(branch: Block, region: set[Block], join: Block) -> None:
    condition = branch.condition
    assert condition
    for edge in join.incoming:
        for phi in join.phis if edge.source in region else ():
            shape = raw(phi.size)
            call = Call(Helper(moves.copy_first), (shape, raw(condition.size)), (shape,), moves=(0,))
            picked = Node(Opcode.CALL, [phi.args[edge.position], condition], phi.size, call)
            phi.args[edge.position] = edge.source.add(picked)
