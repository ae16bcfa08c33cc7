"""Moves pure nodes behind the branches that lead to their only uses, so that other paths do not pay for them."""

from __future__ import annotations

from lanewise.simulator.graph.nodes import Block, Graph, Node, Opcode


def sink_into_branches(graph: Graph) -> None:
    if not graph.is_reducible or not any(block.condition for block in graph.blocks):
        return
    dominators = _dominators(graph.blocks)
    needed_in: dict[Node, Block] = {}
    arrivals: dict[Block, list[Node]] = {}

    def use(values: list[Node], block: Block) -> None:
        for value in values:
            known = needed_in.setdefault(value, block)
            if known is not block:
                needed_in[value] = _common(known, block, dominators)

    for block in graph.blocks:
        use([phi.args[edge.position] for edge in block.edges for phi in edge.target.phis], block)
        use([deciding] if (deciding := block.lanes_taken or block.condition) else [], block)
    for block in graph.blocks[:0:-1]:
        staying: list[Node] = []
        is_skippable = False
        for node in reversed(block.nodes):
            is_skippable = node.op is Opcode.REJOIN or (is_skippable and node.op is not Opcode.UNLESS)
            target = needed_in.get(node, block)
            if target is not block:
                is_free = not is_skippable and _is_movable(node)
                target = _last_branch(block, target, dominators) if is_free else block
            (staying if target is block else arrivals.setdefault(target, [])).append(node)
            node.block = target
            use(node.args, target)
        block.nodes = staying[::-1]
    for block, nodes in arrivals.items():
        block.nodes[:0] = nodes[::-1]


def _is_movable(node: Node) -> bool:
    if node.op is Opcode.CALL:
        return not (node.call.effect or node.call.pinned)
    if node.op is Opcode.FIRST:
        return node.args[0].op is not Opcode.PHI  # Lane 0 of a phi may change while that lane is elsewhere.
    return node.op is Opcode.COMPUTE or node.op is Opcode.ASSEMBLE


def _dominators(blocks: list[Block]) -> dict[Block, Block]:
    """Each block's nearest one. In sweep order, the edges that lead forward tell all."""
    dominators: dict[Block, Block] = {}
    for block in blocks[1:]:
        nearest, *others = [edge.source for edge in block.incoming if edge.source.index < block.index]
        for other in others:
            nearest = _common(nearest, other, dominators)
        dominators[block] = nearest
    return dominators


def _common(a: Block, b: Block, dominators: dict[Block, Block]) -> Block:
    while a is not b:
        a, b = (dominators[a], b) if a.index > b.index else (a, dominators[b])
    return a


def _last_branch(source: Block, user: Block, dominators: dict[Block, Block]) -> Block:
    """The last block on the way to the user that is one side of a branch in the source's own loop."""
    while user.index > source.index:
        above = dominators[user]
        if user.loop is above.loop is source.loop and above.condition and len(user.incoming) == 1:
            return user
        user = above
    return source
