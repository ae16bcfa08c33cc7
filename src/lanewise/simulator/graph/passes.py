"""The passes over a graph, in their order."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from lanewise.simulator.graph import phis, synchronisation, uniformity
from lanewise.simulator.graph.flags import recover_flags
from lanewise.simulator.graph.nodes import Graph, remove_dead_nodes
from lanewise.simulator.graph.ordering import order_blocks
from lanewise.simulator.graph.origins import find_origins, find_stored_loads
from lanewise.simulator.graph.silent_branches import taint_what_branches_pick
from lanewise.simulator.graph.simplify import simplify
from lanewise.simulator.graph.sinking import sink_into_branches

Pass = Callable[[Graph], None]


def passes(attach_checks: Pass) -> tuple[Pass, ...]:
    """The checks come in once dead code is gone. They drop the events that none hears, and mark what is tainted."""
    return (
        order_blocks,
        phis.remove_trivial_phis,
        phis.merge_split_vectors,
        remove_dead_nodes,
        synchronisation.excuse_seed_loads,
        recover_flags,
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
        sink_into_branches,
    )


def run_passes(graph: Graph, attach_checks: Pass) -> None:
    """LANEWISE_GRAPH=verify verifies the graph after each pass, and LANEWISE_GRAPH=print also prints it."""
    wanted = os.environ.get("LANEWISE_GRAPH")
    for run in passes(attach_checks):
        run(graph)
        if wanted:
            _inspect(graph, getattr(run, "__name__", "attach_checks"), prints=wanted == "print")


def _inspect(graph: Graph, name: str, prints: bool) -> None:
    from lanewise.simulator.graph.printer import graph_text
    from lanewise.simulator.graph.verifier import problems

    if prints:
        print(f"; after {name}\n{graph_text(graph)}", file=sys.stderr)
    if problem := next(problems(graph), None):
        raise AssertionError(f"after {name}, {problem}")
