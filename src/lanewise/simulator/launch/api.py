"""The simulator's public functions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from math import prod
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from lanewise import cache as disk
from lanewise import worker
from lanewise.abi.arguments import pack
from lanewise.abi.geometry import launch_geometry
from lanewise.ir.diagnostics import Error, KernelFault
from lanewise.program import Program, is_machine_code, load, load_for
from lanewise.progress import Progress, reporter
from lanewise.simulator.checks.catalogue import ignorable
from lanewise.simulator.cpu import host
from lanewise.simulator.host.compilation import COMPILER, load_plan, store_plan
from lanewise.simulator.host.native import Library
from lanewise.simulator.host.recent import Recent
from lanewise.simulator.launch.attempts import Attempts, Loaded
from lanewise.simulator.launch.running import Run
from lanewise.simulator.launch.workspace import Workspace
from lanewise.simulator.plan import Plan
from lanewise.simulator.state import Mode
from lanewise.target import Target

if TYPE_CHECKING:
    from lanewise.simulator.launch.counting import Count


_MOST_WORKGROUPS = 1 << 62
_loaded: Recent[Loaded] = Recent(64)


def simulate(
    source: Any,
    *args: Any,
    chip: str | None = None,
    grid: Any,
    block: Any = None,
    kernel: str | None = None,
    threads: int | None = None,
    fast: bool = False,
    ignore: Iterable[str] = (),
    lds_bytes: int = 0,
    pointees: Sequence[object] | Mapping[str, object] = (),
    symbols: Mapping[str, object] | None = None,
    timeout: float | None = None,
    wave: int | None = None,
    saturate_fp8: bool = False,
    bare_pointers: bool = False,
    cache: bool = True,
    progress: bool | Progress = False,
) -> None:
    """Run a kernel on the CPU as `chip` would, reading and writing the arrays in `args` in place.

    `source` is a file name, a parsed module or a Python kernel; `kernel` picks one of several by name. A `Binary`,
    or a .hsaco or .co file, runs as machine code and needs no `chip`. `grid`
    counts workgroups and `block` their threads, each as one to three integers. `block` defaults to the
    kernel's own, and `threads` to all of the host's cores. `lds_bytes` is the size of dynamic LDS.
    `pointees` are arrays whose host addresses the kernel finds in memory, and `symbols` are its globals, by name.

    A bug in the kernel raises `KernelFault`, and so does running for more than `timeout` seconds. With
    `fast`, races, barriers and undefined values go unchecked, and matrix instructions sum in plain FMA order.
    `ignore` switches single checks off, by the `kind` of their faults, such as {"global-race"}.
    `progress=True` draws a bar; a function is called now and then with the workgroups ended and their total.
    """
    source, target = _with_target(source, chip, wave, saturate_fp8, bare_pointers, kernel, grid, block)
    mode = _mode(target, fast, ignore)
    _launch(
        source,
        args,
        target,
        mode,
        grid,
        block,
        kernel,
        threads,
        lds_bytes,
        pointees,
        symbols,
        timeout,
        cache,
        progress,
    )


def count(
    source: Any,
    *args: Any,
    chip: str | None = None,
    fast: bool = False,
    ignore: Iterable[str] = (),
    wave: int | None = None,
    saturate_fp8: bool = False,
    bare_pointers: bool = False,
    **options: Any,
) -> list[Count]:
    """Simulate, and count the memory accesses and matrix instructions at each place in the source."""
    from lanewise.simulator.launch.counting import counts_of

    launch = [options.get(name) for name in ("kernel", "grid", "block")]
    source, target = _with_target(source, chip, wave, saturate_fp8, bare_pointers, *launch)
    run = _launch(source, args, target, _mode(target, fast, ignore)._replace(counting=True), **options)
    return counts_of(run.space.plan, run.contexts) if run else []


def last_store(
    source: Any,
    *args: object,
    address: int,
    chip: str,
    wave: int,
    saturate_fp8: bool,
    bare_pointers: bool,
    ignore: Iterable[str],
    fast: bool = False,
    **options: Any,
) -> KernelFault | None:
    """Simulate, and say which lane of which instruction wrote last to the byte at this host address."""
    from lanewise.simulator.checks.support.watch import Watch

    launch = [options.get(name) for name in ("kernel", "grid", "block")]
    source, target = _with_target(source, chip, wave, saturate_fp8, bare_pointers, *launch)
    mode = _mode(target, fast, ignore)._replace(watching=True)
    options["threads"] = 1
    run = _launch(source, args, target, mode, **options, watched=address)
    return run.observers[Watch].last_store() if run else None


def _mode(target: Target, fast: bool, ignore: Iterable[str]) -> Mode:
    ignored = ignorable(ignore)
    if fast:  # Only this one changes what is left, the bounds.
        ignored = tuple(kind for kind in ignored if kind == "outside-view")
    return Mode(target.wave, checks=not fast, exact=not fast, ignored=ignored)


def _with_target(
    source: Any,
    chip: str | None,
    wave: int | None,
    saturate_fp8: bool,
    bare_pointers: bool,
    kernel: str | None,
    grid: Any,
    block: Any,
) -> tuple[Any, Target]:
    """Machine code says itself what it is for."""
    if is_machine_code(source):
        from lanewise.simulator.frontends.isa.machine_program import MachineProgram

        program = MachineProgram(source, chip, wave, kernel)
        program.fit(grid, block)
        return program, program.target
    return load_for(source, chip, wave, saturate_fp8, bare_pointers)


def _launch(
    source: Any,
    args: tuple[Any, ...],
    target: Target,
    mode: Mode,
    grid: Any,
    block: Any = None,
    kernel: str | None = None,
    threads: int | None = None,
    lds_bytes: int = 0,
    pointees: Sequence[object] | Mapping[str, object] = (),
    symbols: Mapping[str, object] | None = None,
    timeout: float | None = None,
    cache: bool = True,
    progress: bool | Progress = False,
    watched: int = 0,
) -> Run | None:
    check_limits(threads, timeout)
    _check_options(lds_bytes, kernel)
    program = load(source, target)
    plan, library = loaded(program, kernel, target, mode, cache)
    packed = pack(plan.signature, args, None, pointees, symbols)
    grid, block = launch_geometry(plan.signature, grid, block)
    space, groups = Workspace(plan, mode, target.chip, packed, grid, block, int(lds_bytes)), prod(grid)
    if groups > _MOST_WORKGROUPS:
        raise Error(f"the grid has {groups:,} workgroups, and the simulator takes {_MOST_WORKGROUPS:,}")
    if not groups:
        return None
    with reporter(progress or False, "Workgroups") as report, space.shared_symbols():
        reload = partial(loaded, program, kernel, target, cache=cache)
        attempts = Attempts(space, reload, int(threads or worker.core_count()), timeout, report)
        attempts.observers.watched = watched
        return attempts.complete(library)


def check_limits(threads: object, timeout: object) -> None:
    if threads is not None and not (isinstance(threads, Integral) and 1 <= int(threads) <= 1024):
        raise Error(f"threads must be an integer from 1 to 1024, but is {threads!r}")
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
        raise Error(f"timeout must be a positive number of seconds, but is {timeout!r}")


def _check_options(lds_bytes: object, kernel: object) -> None:
    if not isinstance(lds_bytes, Integral) or lds_bytes < 0:
        raise Error(f"lds_bytes must be an integer of at least 0, but is {lds_bytes!r}")
    if kernel is not None and not isinstance(kernel, str):
        raise Error(f"kernel must be a name, but is {kernel!r}")


def loaded(program: Program, kernel: str | None, target: Target, mode: Mode, cache: bool) -> Loaded:
    identity = program.fingerprint, kernel, target.chip.name, target[1:], mode

    def build() -> Plan:
        worker.prepare(COMPILER)
        from lanewise.simulator.launch.build import build_plan

        return build_plan(program, kernel, target, mode, cache)

    def link() -> Loaded:
        key = disk.key("simulator", identity, host()) if cache else None
        stored = load_plan(key) if key else None
        plan = stored or Plan.from_plain(build().to_plain())
        if key and not stored:
            store_plan(key, plan)
        return Loaded(plan._replace(units=[]), Library(plan, mode, key, is_new=not stored))

    return _loaded.get(identity, link) if cache else link()
