"""Poison, `undef`, or an element past the end of a vector reaches a result.

Poison constants are zero in the graph, and most only fill what is then overwritten. Those that remain are
followed, unless they are operands of the chip's own instructions, where they stand for parts that go unused.
"""

from __future__ import annotations

from lanewise.simulator.checks.support.doubts import Doubted
from lanewise.simulator.graph.nodes import I1, Edge, Graph, Node, Opcode, computed, const


class Poison(Doubted):
    kind = "poison"
    help = "give it a value first, or keep the index within the vector: the compiler may put anything there"
    rank = 2

    def instrument(self, graph: Graph) -> None:
        super().instrument(graph)
        if not any(argument.poison for node in graph.nodes() for argument in node.args):
            return
        followed = _followed(graph)
        for phi in (node for node in followed if node.op is Opcode.PHI):
            for edge in phi.home.incoming:
                for node in self._follow(graph, phi, edge.position, _taken(edge)):
                    edge.source.add(node)

        def with_sources(node: Node) -> list[Node]:
            positions = _carried(node) if node in followed else ()
            return [
                *(new for at in positions for new in self._follow(graph, node, at, _chosen(node, at))),
                node,
            ]

        graph.replace_each(with_sources)

    def _follow(self, graph: Graph, user: Node, position: int, flag: Node) -> list[Node]:
        """The nodes that must come before a user, for one argument that matters where the flag is set."""
        value = user.args[position]
        if not value.poison:
            return []
        graph.has_undefined = True
        nodes = [] if flag.block or flag.op is Opcode.CONST else [flag]
        nodes.append(self.noting(flag, value.site))
        if self.is_tracked:
            user.args[position] = self.marked(const(value.bits, value.size), const(value.poison, value.size))
            nodes.append(user.args[position])
        return nodes


def _carried(node: Node) -> range | tuple[int, ...]:
    """The positions of the arguments whose poison is followed."""
    if node.op is Opcode.CALL:
        return node.call.moves
    return range(0 if node.op is Opcode.EVENT else len(node.args))


def _followed(graph: Graph) -> dict[Node, None]:
    """The nodes from which a value can get to memory or to a branch."""
    work = [node for node in graph.nodes() if node.has_effect]
    work += [block.condition for block in graph.blocks if block.condition]
    found = dict.fromkeys(work)
    while work:
        node = work.pop()
        for argument in (node.args[position] for position in _carried(node)):
            if argument not in found:
                found[argument] = None
                work.append(argument)
    return found


def _unless(flag: Node) -> Node:
    return computed("xor", [flag, const(1, 1)], I1, I1)


def _taken(edge: Edge) -> Node:
    condition = edge.source.condition
    return const(1, 1) if not condition else condition if edge is edge.source.edges[0] else _unless(condition)


def _chosen(user: Node, position: int) -> Node:
    if user.computes != "select" or user.operation.shape.count > 1 or not position:
        return const(1, 1)
    return user.args[0] if position == 1 else _unless(user.args[0])
