"""What the commands that simulate share: launch flags, arguments from .npy files, and a progress bar."""

from __future__ import annotations

import io
import re
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from os.path import realpath
from typing import TYPE_CHECKING, Any, NamedTuple

from lanewise.cache import digest
from lanewise.cli.output import write_output
from lanewise.ir.diagnostics import Error, Location
from lanewise.progress import Progress, terminal_bar

if TYPE_CHECKING:  # A report without a launch would spend half of its time importing NumPy.
    import numpy as np

_QUIET_SECONDS = 1.0
_LINE_EVERY_SECONDS = 5.0


class ArrayFile(NamedTuple):
    path: str
    array: np.ndarray
    checksum: str


def _extent(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise ArgumentTypeError(f"expected one to three integers such as 8,8, but got {text!r}") from None


def add_launch_arguments(parser: ArgumentParser, required: bool = True) -> None:
    # argparse would take -1e-3 and -inf for flags.
    parser._negative_number_matcher = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)
    parser.add_argument("arguments", nargs="*", default=[], metavar="ARG", help="numbers and .npy files")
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
        help="skip the checks of races, barriers and uninitialised LDS, and sum matrices in plain FMA order",
    )


def launch_options(args: Namespace) -> dict[str, Any]:
    return {
        name: getattr(args, name)
        for name in ("grid", "block", "kernel", "lds_bytes", "threads", "timeout", "fast")
    }


def read_arguments(words: list[str]) -> tuple[list[Any], list[ArrayFile]]:
    """The kernel's arguments, and the files among them. A file that is named twice is one array."""
    files: dict[str, ArrayFile] = {}

    def read(word: str) -> Any:
        for number in (int, lambda text: int(text, 0), float):
            with suppress(ValueError):
                return number(word)
        if word == "null":
            return None
        path, dtype = word.rsplit(":", 1) if ".npy:" in word else (word, "")
        if realpath(path) not in files:
            files[realpath(path)] = _read_file(path)
        return _viewed(files[realpath(path)], dtype)

    return [read(word) for word in words], list(files.values())


def _read_file(path: str) -> ArrayFile:
    import numpy as np

    try:
        with open(path, "rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError, MemoryError) as error:
        reason = getattr(error, "strerror", None) or error
        help = "an argument is a number, null, or a file written by numpy.save"
        if "'<f1'" in str(reason):
            help = "NumPy cannot load the float8_e5m2 that it saves: save array.view('V1') in its place"
        raise Error(f"cannot read this as an array: {reason}", Location(path), help=help) from None
    return ArrayFile(path, array, digest(array.tobytes()))


def _viewed(file: ArrayFile, dtype: str) -> np.ndarray:
    if not dtype:
        return file.array
    import ml_dtypes  # noqa: F401  (It teaches NumPy its types' names.)
    import numpy as np

    with suppress(TypeError, ValueError, SyntaxError):
        if np.dtype(dtype).itemsize == file.array.itemsize:
            return file.array.view(dtype)
    problem = f"{dtype!r} is not a type of {file.array.itemsize}-byte elements"
    raise Error(problem, Location(file.path), help="name a type of NumPy or ml_dtypes, such as bfloat16")


def save_changes(files: list[ArrayFile]) -> None:
    import numpy as np

    for path, array, checksum in files:
        if digest(array.tobytes()) != checksum:
            np.save(content := io.BytesIO(), array)
            write_output(path, content.getvalue())
            print(f"wrote {path}", file=sys.stderr)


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
