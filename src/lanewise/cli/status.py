"""How every command starts and ends."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Callable

import lanewise
from lanewise.ir.diagnostics import Error

INTERRUPTED = 130


def as_whole_process() -> None:
    """A command builds many linked objects and soon ends, so collecting them often, or at exit, is wasted."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def exit_status(work: Callable[[], int | None]) -> int:
    """Do the work. An error becomes its text on standard error, and status 1."""
    try:
        status = work() or 0
        sys.stdout.flush()
        return status
    except Error as error:
        print(error, file=sys.stderr)
    except BrokenPipeError:  # The reader has gone; what is still buffered must not be tried again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return INTERRUPTED
    return 1


def version_text() -> str:
    return f"Lanewise {lanewise.__version__}"
