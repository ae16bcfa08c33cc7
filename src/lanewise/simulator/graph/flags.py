"""Finds the atomic loads and stores of machine code that are plain instructions.

In LDS all of them are. Before chips had fields for a scope, so were all stores, and loads within a workgroup.
"""

from __future__ import annotations

from lanewise.hardware.cache_policy import has_scopes
from lanewise.simulator.graph.effects import Moment, Ordering, Scope
from lanewise.simulator.graph.nodes import Graph, Loop, Node, Opcode
from lanewise.simulator.graph.origins import arrays_of
from lanewise.simulator.graph.synchronisation import sources
from lanewise.simulator.state import Intent, Space


def recover_flags(graph: Graph) -> None:
    """A load is one if a loop does nothing but repeat it.

    So is what may set a flag that a loop waits for, or look at it first.
    """
    if not graph.is_compiled:
        return
    accesses = [node for node in graph.accesses() if node.access.space is not Space.PRIVATE]
    loops = {block.loop for block in graph.blocks if block.loop}
    idle = {loop for loop in loops if _idles(loop, graph)}
    for node in accesses:
        if _may_be_atomic(node, graph) and node.home.loop in idle and _stay_the_same(node.args, node):
            _make_atomic(node, Scope.WORKGROUP)
    if not (looping := {node for node in accesses if Intent.ATOMIC in node.access.intent and node.home.loop}):
        return
    deciding, arrays = (
        sources(block.condition for block in graph.blocks if block.condition),
        arrays_of(accesses),
    )
    # A compare-exchange that expects something new each time stands in for an update, and waits for nothing.
    flags = [
        node for node in looping & deciding if node.access.values < 2 or _stay_the_same(node.args[2:3], node)
    ]
    for node in (node for node in accesses if node.access.writes or node in deciding):
        scopes = [flag.access.ordering.scope for flag in flags if _may_touch(node, flag, arrays)]
        if scopes and _may_be_atomic(node, graph):
            is_written_through = node.access.writes and node.access.space is Space.GLOBAL
            _make_atomic(node, max(scopes) if is_written_through else Scope.WORKGROUP)


def _may_be_atomic(node: Node, graph: Graph) -> bool:
    is_plain = Intent.ATOMIC not in node.access.intent and not node.access.counters
    return is_plain and (node.access.space is Space.LDS or not has_scopes(graph.chip))


def _make_atomic(node: Node, scope: Scope) -> None:
    node.payload = node.access._replace(intent=node.access.intent | Intent.ATOMIC, ordering=Ordering(scope))


def _idles(loop: Loop, graph: Graph) -> bool:
    nodes = (node for block in graph.blocks[loop.header.index : loop.last.index + 1] for node in block.nodes)
    return not any(
        node.access.writes
        if node.op is Opcode.ACCESS
        else node.op is Opcode.EVENT and node.event.moment is Moment.BARRIER
        for node in nodes
    )


def _stay_the_same(values: list[Node], user: Node) -> bool:
    """Throughout the loop that their user is in."""
    inputs = (node for node in sources(values) if node.op in (Opcode.PHI, Opcode.ACCESS))
    return not any(loop is user.home.loop for node in inputs for loop in node.home.loops())


def _may_touch(node: Node, flag: Node, arrays: dict[Node, frozenset[int]]) -> bool:
    """LDS is one array. There, unless both addresses are known, a store of what was loaded is taken for data."""
    if (node.access.space, node.access.size) != (flag.access.space, flag.access.size):
        return False
    if node.access.space is Space.GLOBAL:
        return arrays[node] == arrays[flag] or not arrays[node].isdisjoint(arrays[flag])
    if None not in (addresses := {node.args[0].constant, flag.args[0].constant}):
        return len(addresses) == 1
    return not any(each.op is Opcode.ACCESS for each in sources(node.args[1:2]))
