"""How every command starts and ends."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress

import lanewise
from lanewise.ir.diagnostics import Error, Location, unexpected

INTERRUPTED = 130
# How to open a stand-in for a closed stream: so that reading or printing a result fails, but a message does not.
_STREAMS = {"stdin": ("r", os.O_WRONLY), "stdout": ("w", os.O_RDONLY), "stderr": ("w", os.O_WRONLY)}


def as_whole_process() -> None:
    # A command builds many linked objects and soon ends, so collecting them often, or at exit, is wasted.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    for name, (mode, flags) in _STREAMS.items():
        if (
            getattr(sys, name) is None
        ):  # The next file to be opened would take its number, and what is printed.
            os.set_inheritable(number := os.open(os.devnull, flags), True)
            setattr(sys, name, open(number, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def exit_status(work: Callable[[], int | None]) -> int:
    """Do the work. A failure becomes its text on standard error, and status 1."""
    try:
        try:
            return work() or 0
        finally:
            _flush_output()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # The reader has gone, and wants no more.
        return 1
    except Exception as failure:
        with suppress(OSError):
            print(_as_error(failure), file=sys.stderr)
        return 1


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:  # What is still buffered must not be tried again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _as_error(failure: Exception) -> Error:
    if isinstance(failure, Error):
        return failure
    if isinstance(failure, MemoryError):
        return Error("there is not enough memory", note=str(failure))
    if isinstance(failure, OSError) and failure.strerror:
        place = Location(os.fsdecode(failure.filename)) if isinstance(failure.filename, str | bytes) else None
        return Error(failure.strerror if place else f"input or output failed: {failure.strerror}", place)
    if isinstance(failure, ImportError):
        return Error(f"a module did not load: {failure}", help="reinstall Lanewise, or allow it more memory")
    return unexpected(failure, None, "this command")


def version_text() -> str:
    return f"Lanewise {lanewise.__version__}"
