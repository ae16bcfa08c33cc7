"""The `@lw.kernel` functions of a Python file, as one program."""

from __future__ import annotations

import os
import runpy
import sys
import traceback
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from lanewise.abi.signature import pick_kernel
from lanewise.ir.diagnostics import Error, Location

if TYPE_CHECKING:
    from lanewise.hardware.chips import Chip
    from lanewise.ir.core import Op
    from lanewise.language.kernel import Kernel


class PythonKernels:
    """The kernels that a file's top-level names hold, or the one that is chosen."""

    def __init__(self, file: str, chosen: str | None) -> None:
        from lanewise.language.kernel import Kernel

        found = {value: name for name, value in _run(file).items() if isinstance(value, Kernel)}
        if not found:
            raise Error(
                "no top-level name of this file holds a kernel",
                Location(file),
                help="mark a function with @lw.kernel; if a function makes the kernel, write `name = make(...)`",
            )
        # Kernels that one function made share their own name, and go by their variables'.
        names = [kernel.name for kernel in found]
        self.kernels = {
            variable if names.count(kernel.name) > 1 or chosen == variable else kernel.name: kernel
            for kernel, variable in found.items()
        }
        if chosen is not None:
            self.kernels = {chosen: pick_kernel(self.kernels, chosen, Location(file))}

    def trace(self, chip: Chip, wave: int) -> Op:
        modules = [_renamed(kernel, name, chip, wave) for name, kernel in self.kernels.items()]
        first, *others = (module.regions[0].entry.ops[0].regions[0].entry for module in modules)
        for body in others:
            first.append(body.ops[0])
        return modules[0]


def _renamed(kernel: Kernel, name: str, chip: Chip, wave: int) -> Op:
    from lanewise.dialects.gpu.modules import GpuFunc

    module = kernel.trace(chip, wave).clone()
    next(op for op in module.walk() if isinstance(op, GpuFunc)).sym_name = name
    return module


def _run(file: str) -> dict[str, object]:
    """As an import would, so that a script's main part stays out. What it prints is no part of our output."""
    os.stat(file)  # A missing file is no fault of the code in it.
    sys.path.insert(0, os.path.dirname(os.path.abspath(file)))
    sys.argv = [file]
    try:
        with redirect_stdout(sys.stderr):
            return runpy.run_path(file, run_name="__lanewise__")
    except Error:
        raise
    except SyntaxError as failure:
        raise Error(
            failure.msg, Location(failure.filename or file, failure.lineno or 0, failure.offset or 1)
        ) from None
    except (Exception, SystemExit) as failure:
        frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if frame.filename == file]
        place = (
            Location(file, frames[-1].lineno or 0, (frames[-1].colno or 0) + 1) if frames else Location(file)
        )
        raise Error(
            f"running this file raised {type(failure).__name__}: {failure}",
            place,
            help='code that is not for importing goes under `if __name__ == "__main__":`',
        ) from None
