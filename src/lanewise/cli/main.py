"""Compile AMD GPU kernels, and run them lane by lane on any CPU."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from types import ModuleType

from lanewise.cli.status import as_whole_process, exit_status, version_text

# Each is a module here with `add_arguments` and `run`, whose docstring is its help.
COMMANDS = ("compile", "run", "report", "layout", "chips", "demo", "doctor")


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        as_whole_process()
        if sys.argv[1:2] == ["run"]:  # It uses no BLAS, whose threads would spin while it starts.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return exit_status(lambda: _run(sys.argv[1:] if arguments is None else list(arguments)))


def _run(words: list[str]) -> int | None:
    if words == ["--version"]:
        print(version_text())
        return 0
    if not words or words[0] not in COMMANDS:
        overview = ArgumentParser(prog="lanewise", description=__doc__)
        commands = overview.add_subparsers(required=True, metavar="COMMAND")
        for name in COMMANDS:
            commands.add_parser(name, help=(_command(name).__doc__ or "").partition("\n")[0])
        overview.parse_args(words[:1] or ["--help"])  # It prints help or an error, and exits.
    command = _command(words[0])
    # To ask for the terminal's width, argparse imports shutil, which shows in a cached command.
    formatter = partial(RawDescriptionHelpFormatter, width=None if {"-h", "--help"} & set(words) else 100)
    parser = ArgumentParser(
        prog=f"lanewise {words[0]}", description=command.__doc__, formatter_class=formatter
    )
    command.add_arguments(parser)
    return command.run(parser.parse_intermixed_args(words[1:]))


def _command(name: str) -> ModuleType:
    """Loading only the command that is asked for keeps a cached compile quick."""
    return import_module(f"lanewise.cli.{name}")
