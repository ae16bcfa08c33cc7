"""What the commands that simulate share: launch flags, arguments from .npy files, and a progress bar."""

from __future__ import annotations

import re
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from lanewise.progress import Progress, terminal_bar

if TYPE_CHECKING:  # A report without a launch would spend half of its time importing NumPy.
    from lanewise.cli.values import Values

_QUIET_SECONDS = 1.0
_LINE_EVERY_SECONDS = 5.0


def _extent(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise ArgumentTypeError(f"expected one to three integers such as 8,8, but got {text!r}") from None


def add_launch_arguments(parser: ArgumentParser, required: bool = True) -> None:
    # argparse would take -1e-3 and -inf for flags.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)
    parser.add_argument("arguments", nargs="*", default=[], metavar="ARG", help="numbers and .npy files")
    parser.add_argument(
        "--symbol", action="append", default=[], metavar="NAME=ARG", help="a global's contents"
    )
    parser.add_argument("--grid", type=_extent, required=required, metavar="X[,Y[,Z]]", help="workgroups")
    parser.add_argument(
        "--block", type=_extent, metavar="X[,Y[,Z]]", help="threads in each; the kernel's own by default"
    )
    parser.add_argument("--kernel", metavar="NAME", help="which kernel, if there are several")
    parser.add_argument("--lds-bytes", type=int, default=0, metavar="N", help="the size of dynamic LDS")
    parser.add_argument("--threads", type=int, metavar="N", help="host threads; all cores by default")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="stop a kernel that runs longer")
    parser.add_argument(
        "--fast",
        action="store_true",
        help="skip the checks of races, barriers and undefined values, and sum matrices in plain FMA order",
    )
    parser.add_argument(
        "--ignore",
        type=lambda kinds: kinds.split(","),
        action="extend",
        default=[],
        metavar="KIND[,KIND]",
        help="switch off the checks of these kinds, such as global-race",
    )


def launch_options(args: Namespace) -> dict[str, Any]:
    return {
        name: getattr(args, name)
        for name in ("grid", "block", "kernel", "lds_bytes", "threads", "timeout", "fast", "ignore")
    }


def read_values(args: Namespace) -> Values:
    from lanewise.cli.values import Values

    return Values(args.arguments, args.symbol)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shows nothing on a short run. Where standard error is no terminal, it writes a line now and then."""
    bar: Progress | None = None
    due: float | None = None

    def show(done: int, total: int) -> None:
        nonlocal bar, due
        due = due or time.monotonic() + _QUIET_SECONDS
        if time.monotonic() < due:
            return
        if sys.stderr.isatty():
            bar = bar or stack.enter_context(terminal_bar("Workgroups"))
            bar(done, total)
        else:
            due += _LINE_EVERY_SECONDS
            print(f"{done} of {total} workgroups", file=sys.stderr)

    with ExitStack() as stack:
        yield show
