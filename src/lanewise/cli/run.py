"""Run a kernel in the simulator.

Each ARG is a number, null or a .npy file. The files whose arrays the kernel changes are written back once the
run has succeeded: all of them, or none. NumPy stores bf16 and the small floats as plain bytes, which take the
kernel's type. To read a file or a number as another type, name that after a colon: a.npy:bfloat16, 7:int64.

'(out.npy,2,3)' is a struct or a vector, and '[a.npy,b.npy]' a table of pointers to those arrays.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from lanewise.cli.launching import (
    add_launch_arguments,
    launch_options,
    progress_bar,
    read_values,
)
from lanewise.cli.options import add_target_arguments, target_options
from lanewise.simulator.launch.api import simulate


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_target_arguments(parser, takes_code_objects=True)
    add_launch_arguments(parser)
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the disk cache")


def run(args: Namespace) -> None:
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
