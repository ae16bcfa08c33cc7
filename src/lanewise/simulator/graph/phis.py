"""Rewrites of phis that make the later analyses sharper and the code faster."""

from __future__ import annotations

from collections import defaultdict

from lanewise.simulator.graph.nodes import (
    Block,
    Graph,
    Loop,
    Node,
    Opcode,
    Runs,
    assemble,
    computed,
    const,
    raw,
)


def _identity(node: Node) -> Node | tuple[int, int]:
    return (node.bits, node.poison) if node.op is Opcode.CONST else node


def remove_trivial_phis(graph: Graph) -> None:
    """Drop phis that only ever hold one value, such as the fields of a memref that a loop carries."""
    forward: dict[Node, Node] = {}

    def resolved(node: Node) -> Node:
        while node in forward:
            node = forward[node]
        return node

    settled = False
    while not settled:
        settled = True
        for block in graph.blocks:
            for phi in block.phis:
                sources = [source for source in map(resolved, phi.args) if source is not phi]
                if len(set(map(_identity, sources))) == 1:
                    forward[phi], settled = sources[0], False
            block.phis = [phi for phi in block.phis if phi not in forward]
    if forward:
        for block in graph.blocks:
            block.condition = block.condition and resolved(block.condition)
            for node in (*block.phis, *block.nodes):
                node.args = [resolved(argument) for argument in node.args]


def merge_split_vectors(graph: Graph) -> None:
    """Make one phi of those that carry a vector piece by piece, as Triton's accumulators are carried."""
    while [block for block in graph.blocks if block.phis and _merge_in(block)]:
        pass


def _merge_in(block: Block) -> bool:
    merged = False
    for edge in block.incoming:
        slices: defaultdict[Node, dict[int, Node]] = defaultdict(dict)
        for phi in block.phis:
            value = phi.args[edge.position]
            if value.op is Opcode.ASSEMBLE and len(value.args) == 1:
                slices[value.args[0]][value.runs[0][0]] = phi
        for whole, members in slices.items():
            offsets = sorted(members)
            if [0, *(offset + members[offset].size for offset in offsets)] == [*offsets, whole.size]:
                _merge(block, {offset: members[offset] for offset in offsets}, whole.size)
                merged = True
    return merged


def _merge(block: Block, members: dict[int, Node], size: int) -> None:
    whole = block.add(Node(Opcode.PHI, (), size))
    for edge in block.incoming:
        value = assemble([(phi.args[edge.position], 0, phi.size) for phi in members.values()])
        whole.args.append(value if value.block or value.op is Opcode.CONST else edge.source.add(value))
    for offset, phi in members.items():
        phi.op, phi.args, phi.payload = Opcode.ASSEMBLE, [whole], Runs([(offset, phi.size)])
    block.phis = [phi for phi in block.phis if phi.op is Opcode.PHI]
    block.nodes[:0] = members.values()


def keep_escaping_values(graph: Graph) -> None:
    """Route each use outside a value's loop through a `keep`, since other lanes may go on changing it."""
    keeps: dict[tuple[Node, Loop], Node] = {}

    def reaching(value: Node, user: Block) -> Node:
        if not (value.block and value.block.loop and (loop := value.block.outermost_loop_without(user))):
            return value
        if (value, loop) not in keeps:
            keeps[value, loop] = Node(Opcode.KEEP, [value], value.size, loop)
        return keeps[value, loop]

    for block in graph.blocks:
        block.condition = block.condition and reaching(block.condition, block)
        for phi in block.phis:
            phi.args = [reaching(value, edge.source) for value, edge in zip(phi.args, block.incoming)]
        for node in block.nodes:
            node.args = [reaching(value, block) for value in node.args]
    for (value, _), keep in keeps.items():
        value.home.add(keep)


def split_inductions(graph: Graph) -> None:
    """Turn a per-lane value that grows by a uniform step into its start plus a uniform counter."""
    for block in graph.blocks:
        if block.joins or len(block.incoming) != 2 or not block.loop or block.loop.header is not block:
            continue
        entry, back = sorted(block.incoming, key=lambda edge: edge.source.index)
        for phi in list(block.phis):
            grown = phi.args[back.position]
            shape = raw(phi.size)
            if not (phi.varying and grown.payload == ("add", shape, shape) and phi in grown.args):
                continue
            step = grown.args[grown.args[0] is phi]
            if step.varying or shape.count > 1:
                continue
            counter = block.add(Node(Opcode.PHI, [const(0, phi.size)] * 2, phi.size))
            counter.args[back.position] = back.source.add(computed("add", [counter, step], shape, shape))
            phi.op, phi.args, phi.payload = Opcode.COMPUTE, [phi.args[entry.position], counter], grown.payload
            block.phis.remove(phi)
            block.nodes.insert(0, phi)
