"""python -m lanewise.triton --chip gfx942 train.py"""

from __future__ import annotations

import argparse
import os
import runpy
import sys
import traceback

import lanewise.triton
from lanewise.ir.diagnostics import Error
from lanewise.triton.options import add_flags, from_flags


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m lanewise.triton",
        description="Run a Python program with a simulated AMD GPU behind Triton and torch.",
        allow_abbrev=False,
    )
    parser.add_argument("--chip", required=True, help="such as gfx942")
    add_flags(parser.add_argument)
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is the name of a module")
    parser.add_argument("program", metavar="PROGRAM", help="a Python file")
    parser.add_argument(
        "arguments", metavar="...", nargs=argparse.REMAINDER, help="the program's own arguments"
    )
    given = parser.parse_args()
    if not given.is_module and not os.path.exists(given.program):
        parser.error(f"there is no file '{given.program}'")
    sys.argv = [given.program, *given.arguments]
    try:
        with lanewise.triton.device(given.chip, **from_flags(given)):
            if given.is_module:
                runpy.run_module(given.program, run_name="__main__", alter_sys=True)
            else:
                sys.path[0] = os.path.dirname(os.path.realpath(given.program))
                runpy.run_path(given.program, run_name="__main__")
    except Error as error:
        print(error, *_callers(error), sep="\n", file=sys.stderr)
        return 1
    return 0


def _callers(error: Error) -> list[str]:
    """The program's way to the launch, innermost first."""
    return [
        f"{frame.f_code.co_filename}:{line}: note: launched from here, in {frame.f_code.co_name}"
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__)))
        if frame.f_globals.get("__name__", "").split(".")[0]
        not in ("lanewise", "triton", "torch", "runpy", "contextlib", "importlib")
        and frame.f_code.co_filename != __file__
    ]


if __name__ == "__main__":
    sys.exit(main())
