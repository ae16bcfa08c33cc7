"""Run a kernel in the simulator.

Each ARG is a number or a .npy file. A file whose array the kernel changes is written back once the run has
succeeded. NumPy stores bf16 and the small floats as plain bytes, which take the kernel's type. To read a
file as another type of its width, name that after a colon: a.npy:bfloat16.
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from lanewise.cli.launching import (
    add_launch_arguments,
    launch_options,
    progress_bar,
    read_arguments,
    save_changes,
)
from lanewise.cli.options import add_target_arguments, target_options
from lanewise.simulator.launch.api import simulate


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    add_target_arguments(parser)
    add_launch_arguments(parser)
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the disk cache")


def run(args: Namespace) -> None:
    values, files = read_arguments(args.arguments)
    options = target_options(args) | launch_options(args)
    with progress_bar() as progress:
        simulate(args.file, *values, **options, cache=not args.no_cache, progress=progress)
    save_changes(files)
