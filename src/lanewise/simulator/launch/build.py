"""From a program to a plan: lower, read, analyse, simplify, write and compile."""

from __future__ import annotations

from functools import partial

from lanewise.abi.lowered import kernel_functions, read_signature, stated_threads
from lanewise.abi.signature import KernelSignature, pick_kernel
from lanewise.ir.diagnostics import CompileError, Location
from lanewise.ir.garbage import collector_paused
from lanewise.llvmir.attributes import DEFAULT_THREADS
from lanewise.program import Program
from lanewise.simulator.checks.support.hooks import attach_checks
from lanewise.simulator.checks.support.observer import Service, observers_of
from lanewise.simulator.frontends.isa.machine_program import MachineProgram
from lanewise.simulator.frontends.llvm.functions import Reader
from lanewise.simulator.graph.addresses import from_host
from lanewise.simulator.graph.nodes import Graph
from lanewise.simulator.graph.passes import run_passes
from lanewise.simulator.host import lane_accesses
from lanewise.simulator.host.compilation import Compilation
from lanewise.simulator.host.kernel_writer import KernelWriter, weight_of
from lanewise.simulator.host.services import write_services
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.launch import counting
from lanewise.simulator.launch.scheduler import write_scheduler
from lanewise.simulator.plan import HOST_CALL, MESSAGE, Plan, plain_location
from lanewise.simulator.state import Mode, Space
from lanewise.target import Target

_MAX_FRAME_BYTES = 32 << 20
_OPTIMISED_UP_TO = 1000  # nodes; in a larger kernel the time goes to helpers, and optimising it would not pay


@collector_paused()
def build_plan(program: Program, kernel: str | None, target: Target, mode: Mode, cached: bool) -> Plan:
    compilation = Compilation(cached)
    _add_runtime(compilation, mode)
    if isinstance(program, MachineProgram):
        return _lifted_plan(program, Builder(target, mode, program.promises), compilation)
    module = program.only(kernel).lowered(target, for_simulator=True)
    function = pick_kernel(kernel_functions(module), kernel, Location(program.name))
    reader, signature = Reader(target, mode, program.promises), read_signature(function)
    reader.read_kernel(function, signature)
    plan = _plan(reader, signature, compilation)
    is_stated = signature.block or stated_threads(function)
    return plan if is_stated else plan._replace(compiled_threads=DEFAULT_THREADS)


def _add_runtime(compilation: Compilation, mode: Mode) -> None:
    """It needs nothing of the kernel, so workers compile it while that is read."""
    general: list[Service] = [from_host, lane_accesses.access, *([counting.count] if mode.counting else [])]
    for services in (*(observer.services() for observer in observers_of(mode).all), general):
        if services:
            compilation.add_shared(f"{services[0].__name__} {mode}", partial(write_services, services, mode))
    compilation.add_shared(repr(mode), partial(write_scheduler, mode))
    compilation.dispatch()


def _lifted_plan(program: MachineProgram, b: Builder, compilation: Compilation) -> Plan:
    from lanewise.simulator.frontends.isa.kernel_lifter import KernelLifter

    KernelLifter(b, program.code, program.kernel, program.has_whole_waves).lift()
    hidden = tuple((kind, at, size) for kind, at, size in program.kernel.arguments if "hidden_" in kind)
    return _plan(b, program.signature, compilation)._replace(hidden_arguments=hidden)


def _plan(reader: Builder, signature: KernelSignature, compilation: Compilation) -> Plan:
    compilation.location = signature.location
    target, mode = reader.target, reader.mode
    graph = Graph(reader.prologue, target.chip)
    graph.is_compiled = reader.is_compiled
    graph.has_flat_pointers = reader.has_flat_lds or any(
        each.space == Space.PRIVATE for each in reader.allocations
    )
    run_passes(graph, partial(attach_checks, mode=mode))
    blocks = graph.blocks
    writer = KernelWriter(blocks, mode, compilation.add_shared)
    if writer.size > _MAX_FRAME_BYTES:
        problem = f"'{signature.name}' keeps {writer.size} bytes of values alive in each wave"
        raise CompileError(f"{problem}, and the simulator takes {_MAX_FRAME_BYTES}", signature.location)
    compilation.add(writer.write(), sum(len(block.nodes) for block in blocks[1:]) <= _OPTIMISED_UP_TO)
    return Plan(
        signature,
        compilation.units(),
        writer.size,
        weight_of(blocks[1:]),
        [(plain_location(place), *rest) for place, *rest in reader.sites],
        reader.allocations,
        graph.roles,
        graph.is_compiled,
        graph.observes,
        graph.has_undefined,
        graph.may_poll,
        any(site.label in (MESSAGE, HOST_CALL) for site in reader.sites),
    )
