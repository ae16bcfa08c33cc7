"""Run a kernel, or a whole MLIR program, in the simulator.

Each ARG is a number, null or a .npy file. The files whose arrays the kernel changes are written back once the
run has succeeded: all of them, or none. NumPy stores bf16 and the small floats as plain bytes, which take the
kernel's type. To read a file or a number as another type, name that after a colon: a.npy:bfloat16, 7:int64.

'(out.npy,2,3)' is a struct or a vector, and '[a.npy,b.npy]' a table of pointers to those arrays.

Without --grid, the file's @main runs with its launches, as mlir-runner runs it on a machine with a GPU.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial

from lanewise.cli.launching import (
    add_launch_arguments,
    launch_options,
    progress_bar,
    read_values,
)
from lanewise.cli.options import add_target_arguments, target_options
from lanewise.ir.diagnostics import Error
from lanewise.simulator.launch.api import simulate
from lanewise.target import make_target


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_target_arguments(parser, takes_code_objects=True)
    add_launch_arguments(parser, required=False)
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the disk cache")


def _run_program(args: Namespace) -> None:
    from lanewise.runner.program import run_program

    for_one_launch = args.arguments, args.symbol, args.block, args.kernel, args.lds_bytes
    if any(for_one_launch) or not args.chip:
        raise Error(
            "give the kernel's --grid", help="only a program with its own @main runs with --chip alone"
        )
    options = {name: getattr(args, name) for name in ("threads", "fast", "ignore")} | target_options(args)
    launch = partial(simulate, **options, cache=not args.no_cache)
    run_program(args.file, make_target(**target_options(args)), launch, args.timeout, not args.no_cache)


def run(args: Namespace) -> None:
    if args.grid is None:
        return _run_program(args)
    values = read_values(args)
    options = target_options(args) | launch_options(args)
    with progress_bar() as progress:
        simulate(
            args.file,
            *values.arguments,
            **options,
            **values.options,
            cache=not args.no_cache,
            progress=progress,
        )
    values.files.save_changes()
