"""From a program to a plan: lower, read, analyse, simplify, write and compile."""

from __future__ import annotations

from contextlib import closing
from functools import partial

from lanewise.abi.signature import kernel_functions, pick_kernel, read_signature
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError, Location
from lanewise.ir.garbage import collector_paused
from lanewise.program import Program
from lanewise.simulator.frontends.llvm.functions import Reader
from lanewise.simulator.graph import phis, synchronisation, uniformity
from lanewise.simulator.graph.nodes import Block, Node, remove_dead_nodes
from lanewise.simulator.graph.ordering import order_blocks
from lanewise.simulator.graph.simplify import simplify
from lanewise.simulator.host import native
from lanewise.simulator.host.kernel_writer import KernelWriter, weight_of
from lanewise.simulator.launch.scheduler import write_atomic_service, write_runtime
from lanewise.simulator.plan import Plan, plain_location
from lanewise.simulator.state import Intent, Mode, Space
from lanewise.target import Target

_MAX_FRAME_BYTES = 32 << 20
_OPTIMISED_UP_TO = 150  # nodes; in a larger kernel the time goes to helpers, and optimising it would not pay


@collector_paused()
def build_plan(program: Program, kernel: str | None, target: Target, mode: Mode, cached: bool) -> Plan:
    with closing(native.Compilation(cached)) as compilation:
        compilation.add_shared(repr(mode), partial(write_runtime, mode))  # It needs nothing of the kernel.
        module = program.lowered(target, for_simulator=True)
        function = pick_kernel(kernel_functions(module), kernel, Location(program.name))
        return _plan(function, target, mode, compilation)


def _plan(function: Op, target: Target, mode: Mode, compilation: native.Compilation) -> Plan:
    signature = read_signature(function)
    compilation.location = signature.location
    reader = Reader(target, mode)
    reader.read_kernel(function, signature)
    blocks, reducible = order_blocks(reader.prologue)
    has_transfers = mode.checks and bool(synchronisation.accesses(blocks, Intent.DEFERRED))
    synchronisation.count_for_waits(blocks, target.chip, has_transfers)
    if any(node.info.update for node in synchronisation.accesses(blocks, Intent.ATOMIC)):
        compilation.add_shared(f"atomics {mode}", partial(write_atomic_service, mode))
    polling = _optimise(blocks, reducible, reader)
    writer = KernelWriter(blocks, polling.loops, mode)
    if writer.size > _MAX_FRAME_BYTES:
        problem = f"'{signature.name}' keeps {writer.size} bytes of values alive in each wave"
        raise CompileError(f"{problem}, and the simulator takes {_MAX_FRAME_BYTES}", signature.location)
    compilation.add(writer.write(), sum(len(block.nodes) for block in blocks[1:]) <= _OPTIMISED_UP_TO)
    for routine, symbol in reversed(writer.routines.items()):  # The last tend to be the largest.
        compilation.add_shared(symbol, routine.write)
    return Plan(
        signature,
        compilation.objects(),
        writer.size,
        weight_of(blocks[1:]),
        [(plain_location(place), *rest) for place, *rest in reader.sites],
        reader.allocations,
        has_transfers,
        polling.is_possible,
        any(site.label == "print" for site in reader.sites),
    )


def _optimise(blocks: list[Block], reducible: bool, reader: Reader) -> synchronisation.Polling:
    def reads_lds(node: Node) -> bool:
        if not reader.mode.checks or node.op != "access" or Intent.WRITE in node.info.intent:
            return False
        return node.info.space is Space.LDS or reader.has_flat_lds

    phis.remove_trivial_phis(blocks)
    phis.merge_split_vectors(blocks)
    remove_dead_nodes(blocks)
    synchronisation.note_used_results(blocks)
    polling = synchronisation.follow_atomics(blocks, reader.mode.checks)
    phis.keep_escaping_values(blocks)
    uniformity.analyse(blocks, reducible, reads_lds)
    for node in synchronisation.accesses(blocks, Intent.READ) * reader.mode.checks:
        node.info = node.info._replace(avoids_lds=Intent.WRITE not in node.info.intent and not node.tainted)
    phis.split_inductions(blocks)
    simplify(blocks)
    return polling
