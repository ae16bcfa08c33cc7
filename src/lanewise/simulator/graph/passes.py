"""The passes over a graph, in their order."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.simulator.graph import phis, synchronisation, uniformity
from lanewise.simulator.graph.nodes import Graph, remove_dead_nodes
from lanewise.simulator.graph.ordering import order_blocks
from lanewise.simulator.graph.origins import find_origins, find_stored_loads
from lanewise.simulator.graph.silent_branches import taint_what_branches_pick
from lanewise.simulator.graph.simplify import simplify

Pass = Callable[[Graph], None]


def passes(attach_checks: Pass) -> tuple[Pass, ...]:
    """The checks come in once dead code is gone. They drop the events that none hears, and mark what is tainted."""
    return (
        order_blocks,
        phis.remove_trivial_phis,
        phis.merge_split_vectors,
        remove_dead_nodes,
        synchronisation.note_used_results,
        synchronisation.find_polling,
        find_stored_loads,
        find_origins,
        attach_checks,
        phis.keep_escaping_values,
        uniformity.spread_taint,
        taint_what_branches_pick,
        uniformity.find_varying,
        phis.split_inductions,
        simplify,
        remove_dead_nodes,
    )
