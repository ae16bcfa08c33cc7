"""Works out from a graph when each access completes, and spells out the fences that its atomics imply."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from lanewise.hardware.cache_policy import writes_back
from lanewise.hardware.chips import WIDEST_ACCESS, Feature
from lanewise.simulator.checks.support.clocks import MARK_COUNTERS, AccessQueue
from lanewise.simulator.checks.support.touch import QUEUE_SHIFT, Trait
from lanewise.simulator.graph.effects import Access, Event, Moment, Ordering, Scope
from lanewise.simulator.graph.nodes import Graph, Node, Opcode, const
from lanewise.simulator.graph.synchronisation import sources
from lanewise.simulator.state import Counter, Intent, Space, Status

_COUNTERS = {
    AccessQueue.LDS: Counter.LDS,
    AccessQueue.ASYNC_LOADS_TO_LDS: Counter.ASYNC,
    AccessQueue.STORES: Counter.STORES,
}
_CARRY_LOADS = (Opcode.ACCESS, Opcode.ASSEMBLE, Opcode.PHI)
_WRITTEN_THROUGH = Event(
    Moment.FENCE, Ordering(releases=True, spaces=())
)  # It releases what is complete already.
_GLOBAL_FENCE = Event(Moment.FENCE, Ordering(Scope.WORKGROUP, releases=True, spaces=(Space.GLOBAL,)))


def state_order(graph: Graph) -> None:
    accesses, is_gfx9 = graph.accesses(), Feature.WAITCNT_GFX9 in graph.chip.has
    needed = (
        dict.fromkeys([n for n in accesses if not n.access.writes], int(Trait.CONSUMED))
        if graph.is_compiled
        else _when_needed(graph)
    )
    if (
        graph.is_compiled
    ):  # No counter of the checks follows scalar loads, and they have a check of their own.
        scalars = (node.args[0] for node in graph.nodes() if node.op is Opcode.FIRST)
        needed |= {node: int(Trait.CONSUMED | Trait.AWAITED) for node in scalars if node in needed}
    for node in accesses:
        traits = _queue(node.access, is_gfx9) << QUEUE_SHIFT | (
            Trait.DEFERRED if node.access.counters else needed.get(node, 0)
        )
        traits |= Trait.OBSERVES * (node in graph.observing) | Trait.CERTAIN * (node in graph.stored_loads)
        node.payload = node.access._replace(traits=node.access.traits | int(traits))
    waits = [node for node in graph.nodes() if node.op is Opcode.EVENT and node.event.moment is Moment.WAIT]
    counted = {node.event.counter for node in waits if node.args[0].constant != 0} | MARK_COUNTERS
    # A load to LDS is one instruction, but two accesses.
    fetches = sources(node.args[1] for node in accesses if node.access.counters and node.access.writes)

    def spelt_out(node: Node) -> list[Node]:
        if node.op is Opcode.EVENT and node.event.moment is Moment.ISSUE:
            return [node] if node.event.counter in counted else []
        if node.op is Opcode.PAUSE and graph.is_compiled and is_gfx9:
            return [_event(_GLOBAL_FENCE), node]  # A workgroup's accesses go through one cache, in order.
        if node.op is not Opcode.ACCESS:
            return [node]
        access, nodes = node.access, _with_fences(node, graph)
        counter = _COUNTERS.get(_queue(access, is_gfx9), Counter.MEMORY)
        is_counted = counter in counted and access.space is not Space.PRIVATE
        is_counted &= Counter.TENSOR not in access.counters  # Many accesses make one such instruction.
        if is_counted and not graph.is_compiled and (node not in fetches or access.space is not Space.GLOBAL):
            instructions = const(-(-access.size // WIDEST_ACCESS), 8)
            nodes.append(_event(Event(Moment.ISSUE, counter=counter), instructions))
        return nodes

    graph.replace_each(spelt_out)


def _event(event: Event, *args: Node) -> Node:
    return Node(Opcode.EVENT, args, 0, event)


def _drained(counter: Counter) -> Node:
    return _event(Event(Moment.WAIT, counter=counter), const(0, 8))


def _queue(access: Access, is_gfx9: bool) -> AccessQueue:
    if Counter.TENSOR in access.counters:
        return AccessQueue.TENSOR_COPIES
    if Counter.ASYNC in access.counters:
        return AccessQueue.ASYNC_LOADS_TO_LDS
    if access.counters:
        return (
            AccessQueue.MARKED_LOADS_TO_LDS if Counter.MARKS in access.counters else AccessQueue.LOADS_TO_LDS
        )
    if access.space is Space.LDS:
        return AccessQueue.LDS
    returns = access.update.is_used if access.update else not access.writes
    return AccessQueue.LOADS if returns or is_gfx9 else AccessQueue.STORES


def _with_fences(node: Node, graph: Graph) -> list[Node]:
    """Machine code acquires from other workgroups by a cache control, and from its own by nothing that shows."""
    access, nodes = node.access, [node]
    ordering = access.ordering
    if Intent.ATOMIC not in access.intent:
        return nodes
    if access.writes and graph.is_compiled and not writes_back(graph.chip):
        nodes.insert(0, _event(_WRITTEN_THROUGH))
    if (
        access.writes
        and graph.is_compiled
        and ordering.scope is Scope.WORKGROUP
        and Feature.WAITCNT_GFX9 in graph.chip.has
    ):
        nodes.insert(0, _event(_GLOBAL_FENCE))
    if access.writes and ordering.releases:
        fence = ordering._replace(acquires=False)
        if access.space is Space.LDS and Space.LDS in fence.spaces:  # It is no fence for its own bytes.
            fence = fence._replace(spaces=tuple(space for space in fence.spaces if space is not Space.LDS))
            nodes = [_drained(Counter.LDS), node, _drained(Counter.FENCE)]
        nodes.insert(0, _event(Event(Moment.FENCE, fence)))
    if node in graph.observing and (ordering.acquires or graph.is_compiled):
        scope = ordering.scope if ordering.acquires else Scope.WORKGROUP
        nodes.append(_event(Event(Moment.FENCE, Ordering(scope, acquires=True, spaces=ordering.spaces))))
    return nodes


class _Use(NamedTuple):
    """When a value is needed: after how many barriers and stores, in the order of the sweep, and where."""

    barriers: int
    stores: int
    block: int
    position: int


def _uses(graph: Graph) -> tuple[dict[Node, _Use], dict[Node, set[_Use]]]:
    """When each access is made, and when each value is needed. Joins and forward phis only carry a value."""
    times: dict[Node, _Use] = {}
    uses: defaultdict[Node, set[_Use]] = defaultdict(set)
    carriers: defaultdict[Node, list[Node]] = defaultdict(list)
    barriers = stores = 0
    for block in graph.blocks:
        for position, node in enumerate(block.nodes):
            for argument in node.args:
                if argument.op in _CARRY_LOADS:
                    if node.op is Opcode.ASSEMBLE:
                        carriers[argument].append(node)
                    else:
                        uses[argument].add(_Use(barriers, stores, block.index, position))
            if type(node.payload) is Access:
                times[node] = _Use(barriers, stores, block.index, position)
                stores += node.access.writes
            elif not node.size:
                barriers += _is_barrier(node)
        at_end = _Use(barriers, stores, block.index, len(block.nodes))
        if block.condition:
            uses[block.condition].add(at_end)
        for edge in block.edges:
            for phi in edge.target.phis:
                if edge.target.index <= block.index:
                    uses[phi.args[edge.position]].add(at_end)
                else:
                    carriers[phi.args[edge.position]].append(phi)
    for node in reversed(graph.nodes()):
        if node in carriers:
            uses[node].update([min(uses[each]) for each in carriers[node] if uses[each]])
    return times, uses


def _when_needed(graph: Graph) -> dict[Node, int]:
    """The traits of loads whose values are needed soon. One that is needed after a barrier gets an event there."""
    times, uses = _uses(graph)
    traits: dict[Node, int] = {}
    needs: dict[tuple[int, int, Counter], _Use] = {}
    for node, made in times.items():
        if not uses[node]:
            continue
        first, access = min(uses[node]), node.access
        traits[node] = Trait.CONSUMED * (first.stores == made.stores and not access.writes)
        if first.barriers == made.barriers:
            traits[node] |= Trait.AWAITED
            continue
        counter = Counter.LDS if access.space is Space.LDS else Counter.MEMORY
        needs |= {(use.block, use.barriers, counter): use for use in uses[node]}
    for (*_, counter), use in sorted(needs.items(), key=lambda need: need[1], reverse=True):
        block, event = graph.blocks[use.block], _event(Event(Moment.NEED, counter=counter))
        event.block = block
        block.nodes.insert(use.position, event)
    return traits


def _is_barrier(node: Node) -> bool:
    if node.op is Opcode.PAUSE:
        return node.status is Status.AT_BARRIER
    return node.op is Opcode.EVENT and node.event.moment in (Moment.SIGNAL, Moment.NAMED_SIGNAL)
