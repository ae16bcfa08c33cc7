"""Finds the values that may differ between a wave's lanes, and those that may hold undefined bits."""

from __future__ import annotations

from collections import defaultdict
from heapq import heappop, heappush

from lanewise.simulator.graph import moves
from lanewise.simulator.graph.nodes import (
    SCALAR_SIZES,
    Block,
    Call,
    Edge,
    Graph,
    Loop,
    Node,
    Opcode,
    Operation,
    raw,
)
from lanewise.simulator.meaning import Helper

ALWAYS_UNIFORM = frozenset((Opcode.CONST, Opcode.STATE, Opcode.LANES, Opcode.FIRST, Opcode.LANES_WHERE))
_IN_SLOTS = frozenset((Opcode.CALL, Opcode.ACCESS, Opcode.ASSEMBLE))


def varies_by_itself(node: Node) -> bool:
    """Only scalars that the host can compute inline are held once for the wave."""
    if node.op in ALWAYS_UNIFORM:
        return False
    if node.op in _IN_SLOTS or node.size not in SCALAR_SIZES:
        return True
    return type(node.payload) is Operation and (node.payload.shape.count > 1 or node.payload.shape.size > 8)


def _users(nodes: list[Node]) -> dict[Node, list[Node]]:
    users: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        for argument in node.args:
            users[argument].append(node)
    return users


def spread_taint(graph: Graph) -> None:
    """Set `tainted` on all that is computed from a node that has it."""
    nodes = graph.nodes()
    if not (work := [node for node in nodes if node.tainted]):
        return
    users = _users(nodes)
    while work:
        node = work.pop()
        for user in users[node]:
            if user.size and not user.tainted and user.op not in (Opcode.ACCESS, Opcode.LANES_WHERE):
                user.tainted = True
                work.append(user)
        if node.op is Opcode.FIRST:  # Uniform values have no shadows, so this one stays in a slot.
            helper, whole = Helper(moves.broadcast, (node.offset,)), raw(node.args[0].size)
            node.op, node.payload = Opcode.CALL, Call(helper, (whole,), (raw(node.size),), moves=(0,))


def find_varying(graph: Graph) -> None:
    """Set `varying` on nodes, `joins` on blocks and `divergent` on loops."""
    _Divergence(graph).run()


class _Divergence:
    def __init__(self, graph: Graph) -> None:
        blocks, nodes = graph.blocks, graph.nodes()
        self.blocks, self.users, self.are_loops_settled = blocks, _users(nodes), graph.is_reducible
        self.followed: set[object] = set()
        self.work = [node for node in nodes if varies_by_itself(node)]
        self.branches: defaultdict[Node | None, list[Block]] = defaultdict(list)
        self.keeps: defaultdict[Loop, list[Node]] = defaultdict(list)
        self.exits: defaultdict[Loop, list[Edge]] = defaultdict(list)
        for block in blocks:
            self.branches[block.condition].append(block)
            for loop in block.loops():
                self.exits[loop] += [edge for edge in block.edges if not loop.holds(edge.target)]
                self.keeps[loop] += [
                    n for n in block.nodes if n.op is Opcode.KEEP and n.loop.depth <= loop.depth
                ]

    def run(self) -> None:
        while self.work:
            node = self.work.pop()
            if not node.varying:
                node.varying = True
                self.work += [user for user in self.users[node] if user.op not in ALWAYS_UNIFORM]
                for block in self.branches.get(node, ()):
                    self._allow_for_irreducible_loops()
                    self._follow(block.edges)

    def _allow_for_irreducible_loops(self) -> None:
        """Lanes that enter a loop at different blocks are out of step everywhere in it."""
        if not self.are_loops_settled:
            self.are_loops_settled = True
            for block in self.blocks:
                self._join(block)
            for loop in list(self.exits):
                self._diverge(loop)

    def _join(self, block: Block) -> None:
        if not block.joins:
            block.joins = True
            self.work += block.phis

    def _diverge(self, loop: Loop) -> None:
        loop.divergent = True
        self.work += self.keeps[loop]
        for edge in self.exits[loop]:
            self._join(edge.target)

    def _follow(self, edges: list[Edge]) -> None:
        """Sweep on from a divergent branch, with a label for each group of lanes, until one is left."""
        labels: dict[tuple[int, int], object] = {}
        queue: list[tuple[tuple[int, int], Block]] = []

        def send(edge: Edge, label: object) -> None:
            target, loop = edge.target, edge.target.loop
            backwards = loop and target.index <= edge.source.index
            stop = (
                (loop.last.index, len(self.blocks) - loop.depth) if loop and backwards else (target.index, 0)
            )
            if stop not in labels:
                labels[stop] = label
                heappush(queue, (stop, target))
            elif labels[stop] is not label:
                labels[stop] = object()
                self._join(target)

        for edge in edges:
            send(edge, edge)
        while len(queue) > 1:
            if len(queue) == 2:  # Many branches lead to the same two groups, as early returns do.
                state = (
                    queue[0][0],
                    queue[1][0],
                    edges[0].source.loop,
                    labels[queue[0][0]] is labels[queue[1][0]],
                )
                if state in self.followed:
                    return
                self.followed.add(state)
            stop, block = heappop(queue)
            label, loop = labels[stop], block.loop
            if not (loop and stop[1]):
                for edge in block.edges:
                    send(edge, label)
            elif loop.holds(edges[0].source):  # Some lanes go round again while others wait outside.
                self._diverge(loop)
                for edge in self.exits[loop]:
                    send(edge, edge)
