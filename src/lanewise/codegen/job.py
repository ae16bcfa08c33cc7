"""Everything that the worker needs to turn LLVM IR into code."""

from __future__ import annotations

from typing import NamedTuple

from lanewise import worker
from lanewise.codegen import BACKEND
from lanewise.hardware.rocm import TRIPLE
from lanewise.ir.diagnostics import Location

CODE_OBJECT_VERSION = 500  # LLVM's default, 600, adds nothing that we use, and needs ROCm 6.3


class Job(NamedTuple):
    llvm_ir: str
    chip: str
    features: str = ""
    constants: tuple[tuple[str, int, int], ...] = ()  # name, bits and value of each __oclc_* setting
    folders: tuple[str, ...] = ()  # that hold AMD's bitcode, in order of preference
    opt_level: int = 3
    triple: str = TRIPLE
    code_object_version: int = CODE_OBJECT_VERSION
    linked_files: tuple[str, ...] = ()
    unguarded: tuple[str, ...] = ()  # the guards to leave out, to see whether LLVM still needs them

    def run(self, format: str, location: Location | None = None) -> Outcome:
        """The formats are those of `backend.generate`."""
        return Outcome(*worker.call(f"{BACKEND}:generate", tuple(self), format, location=location))


class Outcome(NamedTuple):
    output: str | bytes | None  # None when symbols are undefined
    undefined: tuple[str, ...]
    missing: tuple[str, ...]  # the device libraries that were needed, and of which no copy could be read
    skipped: tuple[str, ...]  # why each bitcode file that was passed over could not be used
