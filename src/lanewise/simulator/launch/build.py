"""From a program to a plan: lower, read, analyse, simplify, write and compile."""

from __future__ import annotations

from contextlib import closing
from functools import partial

from lanewise.abi.lowered import kernel_functions, read_signature
from lanewise.abi.signature import KernelSignature, pick_kernel
from lanewise.ir.diagnostics import CompileError, Location
from lanewise.ir.garbage import collector_paused
from lanewise.program import Program
from lanewise.simulator.checks.bookkeeping import attach_checks
from lanewise.simulator.frontends.isa.machine_program import MachineProgram
from lanewise.simulator.frontends.llvm.functions import Reader
from lanewise.simulator.graph.nodes import Graph
from lanewise.simulator.graph.passes import passes
from lanewise.simulator.host import native
from lanewise.simulator.host.kernel_writer import KernelWriter, weight_of
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.launch.scheduler import write_atomic_service, write_runtime
from lanewise.simulator.plan import Plan, plain_location
from lanewise.simulator.state import Mode
from lanewise.target import Target

_MAX_FRAME_BYTES = 32 << 20
_OPTIMISED_UP_TO = 150  # nodes; in a larger kernel the time goes to helpers, and optimising it would not pay


@collector_paused()
def build_plan(program: Program, kernel: str | None, target: Target, mode: Mode, cached: bool) -> Plan:
    with closing(native.Compilation(cached)) as compilation:
        compilation.add_shared(repr(mode), partial(write_runtime, mode))  # It needs nothing of the kernel.
        if isinstance(program, MachineProgram):
            return _lifted_plan(program, Builder(target, mode), compilation)
        module = program.only(kernel).lowered(target, for_simulator=True)
        function = pick_kernel(kernel_functions(module), kernel, Location(program.name))
        reader, signature = Reader(target, mode, program.promises), read_signature(function)
        reader.read_kernel(function, signature)
        return _plan(reader, signature, compilation)


def _lifted_plan(program: MachineProgram, b: Builder, compilation: native.Compilation) -> Plan:
    from lanewise.simulator.frontends.isa.kernel_lifter import KernelLifter

    KernelLifter(b, program.code, program.kernel, program.has_whole_waves).lift()
    hidden = tuple((kind, at, size) for kind, at, size in program.kernel.arguments if "hidden_" in kind)
    return _plan(b, program.signature, compilation)._replace(hidden_arguments=hidden)


def _plan(reader: Builder, signature: KernelSignature, compilation: native.Compilation) -> Plan:
    compilation.location = signature.location
    target, mode = reader.target, reader.mode
    graph = Graph(reader.prologue)
    attach = partial(
        attach_checks,
        mode=mode,
        chip=target.chip,
        has_flat_lds=reader.has_flat_lds,
        counts_itself=reader.counts_issues,
    )
    for run in passes(attach):
        run(graph)
    blocks, accesses = graph.blocks, [node.access for node in graph.accesses()]
    has_transfers = mode.checks and any(access.counters for access in accesses)
    if any(access.update for access in accesses):
        compilation.add_shared(f"atomics {mode}", partial(write_atomic_service, mode))
    writer = KernelWriter(blocks, mode)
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
        graph.may_poll,
        any(site.label == "print" for site in reader.sites),
    )
