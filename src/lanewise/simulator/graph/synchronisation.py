"""Adds the bookkeeping that only some kernels need: around atomics, and for loads to LDS."""

from __future__ import annotations

from collections.abc import Iterable

from lanewise.simulator.graph.nodes import Graph, Node, Opcode
from lanewise.simulator.state import Intent, Space


def accesses(graph: Graph, intent: Intent) -> list[Node]:
    return [node for node in graph.accesses() if intent in node.access.intent]


def _sources(roots: Iterable[Node]) -> set[Node]:
    """The roots, and all that they are computed from without going through memory."""
    found = set(work := list(roots))
    while work:
        if (node := work.pop()).op is not Opcode.ACCESS:
            work += (fresh := set(node.args) - found)
            found |= fresh
    return found


def note_used_results(graph: Graph) -> None:
    if updates := {node: update for node in graph.accesses() if (update := node.access.update)}:
        used = {argument for node in graph.nodes() for argument in node.args}
        used.update(block.condition for block in graph.blocks if block.condition)
        for node in used.intersection(updates):
            node.payload = node.access._replace(update=updates[node]._replace(is_used=True))


def _choosers(node: Node) -> list[Node]:
    """The arguments that may decide what is stored later, other than by a branch."""
    if node.op is not Opcode.ACCESS:
        return node.args[:1] if node.computes == "select" else []
    end = 1 + node.access.values
    # What goes to LDS may reach a branch in another wave, as the results of Triton's atomics do.
    return node.args[end if node.access.space is Space.GLOBAL else 1 : end + bool(node.access.mask)]


def _retrying(atomics: set[Node]) -> set[Node]:
    """A compare-exchange that expects what it last saw stands in for an update that the chip lacks."""
    loops = [(node, node.args[2]) for node in atomics if node.access.values == 2]
    return _sources(
        expected for node, expected in loops if expected.op is Opcode.PHI and node in expected.args
    )


def find_polling(graph: Graph) -> None:
    """A loop may also wait by way of LDS and barriers, at which other waves run anyway."""
    blocks = graph.blocks
    waits = {block.loop for block in blocks if block.polls and block.loop}
    if atomics := set(accesses(graph, Intent.ATOMIC)):
        deciding = atomics & _sources(block.condition for block in blocks if block.condition)
        choosing = _sources(chooser for node in graph.nodes() for chooser in _choosers(node))
        locks = atomics & (deciding | choosing) - _retrying(atomics)
        waits |= {loop for node in deciding for loop in node.home.loops()}
        graph.may_poll = any(node.home.loop for node in locks)
        graph.locks, graph.deciding = locks, deciding
    for loop in waits:
        loop.polls = graph.may_poll = True
