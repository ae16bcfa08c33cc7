"""Writing a command's result: all of it or none of it, and never over an input."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from lanewise.ir.diagnostics import Error, Location


def _is_same(first: str | int, second: str | int) -> bool:
    with suppress(OSError, ValueError):
        return os.path.isfile(first) and os.path.samefile(first, second)
    return False


def refuse_overwriting(output: str | None, inputs: Iterable[str | int]) -> None:
    """An input is a path or a file descriptor. Links to it count too."""
    if output not in (None, "-") and any(_is_same(output or "", each) for each in inputs):
        raise Error(
            "the output would overwrite the input", Location(output or ""), help="give it another name"
        )


def write_output(path: str | None, content: str | bytes) -> None:
    """Write to the file `path`, or to standard output for `-` or None."""
    data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
    if path is None or path == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    from lanewise.cli.replacing import blaming, replace_files

    # A rename would replace /dev/null or a pipe, or what the shell's >> has kept behind /dev/stdout.
    if (
        path.startswith(("/dev/std", "/dev/fd/", "/proc/"))
        or os.path.exists(path)
        and not os.path.isfile(path)
    ):
        with blaming(path), open(path, "ab") as device:
            device.write(data)
    else:
        replace_files({path: lambda file: file.write(data)})
