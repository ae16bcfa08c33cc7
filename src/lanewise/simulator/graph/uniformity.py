"""Finds the values that may differ between a wave's lanes, and those that may come from uninitialised LDS."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from heapq import heappop, heappush

from lanewise.simulator.graph import moves
from lanewise.simulator.graph.nodes import SCALAR_SIZES, Block, Call, Edge, Loop, Node, raw
from lanewise.simulator.meaning import Helper


def varies_by_itself(node: Node) -> bool:
    """Only scalars that the host can compute inline are held once for the wave."""
    if node.op in ("const", "state", "first"):
        return False
    if node.op in ("call", "access", "assemble") or node.size not in SCALAR_SIZES:
        return True
    return node.op not in ("phi", "keep") and (node.info[0].count > 1 or node.info[0].size > 8)


def analyse(blocks: list[Block], reducible: bool, reads_lds: Callable[[Node], bool]) -> None:
    """Set `varying` and `tainted` on nodes, `joins` on blocks and `divergent` on loops."""
    nodes = [node for block in blocks for node in (*block.phis, *block.nodes)]
    users: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        for argument in node.args:
            users[argument].append(node)
    work = [node for node in nodes if reads_lds(node)]
    while work:
        node = work.pop()
        if not node.tainted:
            node.tainted = True
            work += [user for user in users[node] if user.op != "access"]
            if node.op == "first":  # Uniform values have no shadows, so this one stays in a slot.
                helper, shapes = (
                    Helper(moves.broadcast, (node.info,)),
                    (raw(node.args[0].size), raw(node.size)),
                )
                node.op, node.info = "call", Call(helper, shapes[:1], shapes[1:], moves=(0,))
    _Divergence(blocks, nodes, users).run(reducible)


class _Divergence:
    def __init__(self, blocks: list[Block], nodes: list[Node], users: dict[Node, list[Node]]) -> None:
        self.blocks, self.users = blocks, users
        self.followed: set[object] = set()
        self.work = [node for node in nodes if varies_by_itself(node)]
        self.branches: defaultdict[Node | None, list[Block]] = defaultdict(list)
        self.keeps: defaultdict[Loop, list[Node]] = defaultdict(list)
        self.exits: defaultdict[Loop, list[Edge]] = defaultdict(list)
        for block in blocks:
            self.branches[block.condition].append(block)
            for loop in block.loops():
                self.exits[loop] += [edge for edge in block.edges if not loop.holds(edge.target)]
                self.keeps[loop] += [n for n in block.nodes if n.op == "keep" and n.info.depth <= loop.depth]

    def run(self, reducible: bool) -> None:
        if not reducible:  # Lanes that enter a loop at different blocks are out of step everywhere in it.
            for block in self.blocks:
                self._join(block)
            for loop in list(self.exits):
                self._diverge(loop)
        while self.work:
            node = self.work.pop()
            if not node.varying:
                node.varying = True
                self.work += [user for user in self.users[node] if user.op != "first"]
                for block in self.branches.get(node, ()):
                    self._follow(block.edges)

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
