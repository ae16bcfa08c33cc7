"""Finds how a kernel's waves may wait for each other, and which atomics can tell them anything."""

from __future__ import annotations

from collections.abc import Iterable

from lanewise.simulator.graph.effects import Moment
from lanewise.simulator.graph.nodes import Graph, Loop, Node, Opcode
from lanewise.simulator.state import Intent, Space

_REPACK = ("trunc", "zext")


def sources(roots: Iterable[Node]) -> set[Node]:
    """The roots, and all that they are computed from without going through memory."""
    found = set(work := list(roots))
    while work:
        if (node := work.pop()).op is not Opcode.ACCESS:
            work += (fresh := set(node.args) - found)
            found |= fresh
    return found


def _atomics(graph: Graph) -> set[Node]:
    return {node for node in graph.accesses() if Intent.ATOMIC in node.access.intent}


def excuse_seed_loads(graph: Graph) -> None:
    """A load whose value a compare-exchange then expects is only a guess. It counts as a relaxed atomic."""
    seen = set(work := [node.args[2] for node in graph.accesses() if node.access.values == 2])
    while work:
        if (node := work.pop()).op is not Opcode.ACCESS:
            work += (fresh := set(_copied(node)) - seen)
            seen |= fresh
        elif not node.access.writes:
            access = node.access
            is_widened = graph.is_compiled and access.size % 4 == 0 and not access.buffer
            node.payload = access._replace(intent=access.intent | Intent.ATOMIC, may_be_widened=is_widened)


def _copied(node: Node) -> list[Node]:
    """The arguments whose bits it passes on."""
    if node.op is Opcode.CALL:
        return [node.args[position] for position in node.call.moves]
    if node.op is Opcode.COMPUTE:
        return node.args[1:] if node.computes == "select" else node.args if node.computes in _REPACK else []
    return node.args


def note_used_results(graph: Graph) -> None:
    if atomics := _atomics(graph):
        used = {argument for node in graph.nodes() for argument in node.args}
        used.update(block.condition for block in graph.blocks if block.condition)
        for node in used & atomics:
            if update := node.access.update:
                node.payload = node.access._replace(update=update._replace(is_used=True))
        graph.observing = (used & atomics) - _retrying(atomics, graph)
    has_named_barriers = any(
        node.op is Opcode.EVENT and node.event.moment is Moment.NAMED_PASS for node in graph.nodes()
    )
    graph.observes = has_named_barriers or (
        bool(graph.observing) and any(node.access.writes for node in atomics)
    )


def _retrying(atomics: set[Node], graph: Graph) -> set[Node]:
    """A compare-exchange that expects what it last saw stands in for an update that the chip lacks."""
    loops = [(node, node.args[2]) for node in atomics if node.access.values == 2]
    retries = sources(
        expected for node, expected in loops if expected.op is Opcode.PHI and node in sources(expected.args)
    )
    homes = {node.home.loop for node in retries & atomics}
    outside = [node for node in graph.nodes() if node.has_effect and node.home.loop not in homes]
    conditions = [block.condition for block in graph.blocks if block.condition and block.loop not in homes]
    return retries and retries - sources([*conditions, *(arg for node in outside for arg in node.args)])


def _choosers(node: Node) -> list[Node]:
    """The arguments that may decide what is stored later, other than by a branch."""
    if node.op is not Opcode.ACCESS:
        return node.args[:1] if node.computes == "select" else []
    end = 1 + node.access.values
    # What goes to LDS may reach a branch in another wave, as the results of Triton's atomics do.
    return node.args[end if node.access.space is Space.GLOBAL else 1 : end + bool(node.access.mask)]


def find_polling(graph: Graph) -> None:
    """A loop may also wait by way of LDS and barriers, at which other waves run anyway."""
    blocks = graph.blocks
    loops = {block.loop for block in blocks if block.loop}
    waits = {block.loop for block in blocks if block.polls and block.loop}
    waits |= {loop for loop in loops if _only_watches(loop, graph)}
    if atomics := _atomics(graph):
        deciding = atomics & sources(block.condition for block in blocks if block.condition)
        choosing = sources(chooser for node in graph.nodes() for chooser in _choosers(node))
        waits |= {loop for node in deciding for loop in node.home.loops()}
        graph.may_poll = any(node.home.loop for node in graph.observing & choosing)
    for loop in waits:
        loop.polls = graph.may_poll = True


def _only_watches(loop: Loop, graph: Graph) -> bool:
    """Whether it goes round until a plain load gives something else, which only another wave can bring about."""
    blocks = graph.blocks[loop.header.index : loop.last.index + 1]
    exits = [b.condition for b in blocks if b.condition and not all(loop.holds(e.target) for e in b.edges)]
    seen, work, loads = set(exits), exits, False
    while work:
        if (node := work.pop()).block and loop.holds(node.block):
            if node.op is Opcode.PHI and node.block.loop and node.block.loop.header is node.block:
                return False
            loads |= node.op is Opcode.ACCESS
            work += (fresh := set(node.args) - seen)
            seen |= fresh
    return loads and not any(n.op is Opcode.ACCESS and n.access.writes for b in blocks for n in b.nodes)
