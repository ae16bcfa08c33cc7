"""Finds the arrays that each access may go to, so that checks can leave alone those that are only read."""

from __future__ import annotations

from collections import defaultdict

from lanewise.simulator.graph.effects import Scope
from lanewise.simulator.graph.nodes import Block, Graph, Node, Opcode
from lanewise.simulator.plan import Role
from lanewise.simulator.state import Intent, Space, Worker, split_address

_KEEP_A_POINTER = frozenset(("add", "sub", "or", "disjoint", "and", "xor", "trunc", "zext", "sext"))
_LOSE_NOTHING = frozenset(("add", "sub", "xor", "fadd", "fsub", "fmul", "fdiv", "fma", "fpext", "fptrunc"))
_NONE: frozenset[int] = frozenset()
_UNKNOWN = frozenset([0])  # A pointer that was loaded may go anywhere.


def find_stored_loads(graph: Graph) -> None:
    """Those whose every element goes into a store to global memory that the same lanes make."""
    if graph.has_flat_pointers:
        return
    lanes = _lanes_of_accesses(graph)
    stores = [node for node in graph.accesses() if node.access.writes and node.access.space is Space.GLOBAL]
    work = [(node.args[1], lanes[node]) for node in stores if not (node.access.mask or node.access.buffer)]
    seen = set()
    while work:
        node, where = pair = work.pop()
        if node.block is where[0] and pair not in seen:
            seen.add(pair)
            if node.op is Opcode.ACCESS and not node.access.writes and lanes[node] == where:
                graph.stored_loads.add(node)
            elif node.computes in _LOSE_NOTHING:
                work += [(argument, where) for argument in node.args]


def _lanes_of_accesses(graph: Graph) -> dict[Node, tuple[Block, Node | None]]:
    """Each one's block, and the EXEC that was last set there."""
    found = {}
    for block in graph.blocks:
        mask = None
        for node in block.nodes:
            mask = node.args[0] if node.op is Opcode.SET_EXEC else mask
            if node.op is Opcode.ACCESS:
                found[node] = block, mask
    return found


def find_origins(graph: Graph) -> None:
    """An origin is an argument's offset in the worker, or minus the number of a region that the kernel declares."""
    if not (accesses := [node for node in graph.accesses() if node.access.spaces >> Space.GLOBAL & 1]):
        return
    for node, found in arrays_of(accesses).items():
        key = tuple(sorted(found))
        graph.roles[key] = graph.roles.get(key, 0) | _role(node, graph)


def arrays_of(accesses: list[Node]) -> dict[Node, frozenset[int]]:
    """The origins of each, or none if it may go anywhere."""
    bases = [node.args[-4 if node.access.buffer else 0] for node in accesses]
    origins = _origins_of(bases)
    return {node: _NONE if origins[base] & _UNKNOWN else origins[base] for node, base in zip(accesses, bases)}


def _role(node: Node, graph: Graph) -> int:
    access = node.access
    role = Role.READ * access.has_result | Role.WRITTEN * access.writes
    is_observed = node in graph.observing or bool(access.update and access.update.is_used)
    role |= Role.SKIMMED * (not access.writes and node not in graph.stored_loads)
    role |= Role.EXPOSED * (Intent.ATOMIC not in access.intent or access.ordering.scope is not Scope.DEVICE)
    return int(role | Role.OBSERVED * is_observed)


def _carriers(node: Node) -> list[Node]:
    """The arguments from which a pointer can pass to the node's value."""
    if node.op is Opcode.COMPUTE:
        return (
            node.args[1:]
            if node.computes == "select"
            else node.args
            if node.computes in _KEEP_A_POINTER
            else []
        )
    return [] if node.op is Opcode.ACCESS else node.args


def _own_origins(node: Node) -> frozenset[int]:
    if node.op is Opcode.STATE and node.offset >= Worker.SIZE:
        return frozenset([node.offset])
    if node.op is Opcode.CONST and node.size == 8:
        region, _ = split_address(node.bits)
        return frozenset([-region]) if region else _NONE
    return _UNKNOWN if node.op is Opcode.ACCESS and node.size >= 8 else _NONE


def _origins_of(roots: list[Node]) -> dict[Node, frozenset[int]]:
    origins = {node: _own_origins(node) for node in roots}
    users: defaultdict[Node, list[Node]] = defaultdict(list)
    work = list(origins)
    while work:
        for carrier in _carriers(node := work.pop()):
            users[carrier].append(node)
            if carrier not in origins:
                origins[carrier] = _own_origins(carrier)
                work.append(carrier)
    work = [node for node, found in origins.items() if found]
    while work:
        found = origins[node := work.pop()]
        for user in users[node]:
            if not found <= origins[user]:
                origins[user] |= found
                work.append(user)
    return origins
