"""Compile AMD GPU kernels, and run them lane by lane on any CPU."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module

from lanewise.cli.status import as_whole_process, exit_status, version_text

# Each is a module here with `add_arguments` and `run`, whose docstring is its help.
COMMANDS = ("compile", "run", "report", "layout", "chips", "demo", "doctor")


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        as_whole_process()
    words = sys.argv[1:] if arguments is None else list(arguments)
    if words == ["--version"]:
        print(version_text())
        return 0
    parser = ArgumentParser(prog="lanewise", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # Loading only the command that is asked for keeps a cached compile quick.
    for name in words[:1] if words and words[0] in COMMANDS else COMMANDS:
        module = import_module(f"lanewise.cli.{name}")
        text = module.__doc__ or ""
        command = commands.add_parser(
            name, help=text.partition("\n")[0], description=text, formatter_class=RawDescriptionHelpFormatter
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(words or ["--help"])
    return exit_status(lambda: args.run(args))
