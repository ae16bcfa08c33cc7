"""Host code in this process: loading it, running it, and replacing a draft that has run for long."""

from __future__ import annotations

import ctypes
import os
import weakref
from time import thread_time
from typing import Any

from lanewise import cache as disk
from lanewise.ir.diagnostics import CompileError, Location
from lanewise.simulator.cpu import llvm_lock
from lanewise.simulator.host.compilation import optimised
from lanewise.simulator.plan import Plan, Unit
from lanewise.simulator.state import KERNEL, SCHEDULER, Worker

_SCHEDULER_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int32)
# How long a draft may run. A kernel's first launch is often its last, so there it is about as long as optimising takes.
_FIRST_SECONDS, _DRAFT_SECONDS = (0.0, 0.0) if os.environ.get("LANEWISE_DRAFTS") == "0" else (0.3, 0.002)


class Library:
    """A kernel's code. All state is in workers and frames, so optimised code can take over in mid-launch."""

    def __init__(self, plan: Plan, key: str | None, is_new: bool) -> None:
        """`key` is the plan's in the disk cache."""
        self._code, self._key = _Code(plan.units, plan.signature.location), key
        self._draft = plan if any(unit.source for unit in plan.units) else None
        self._seconds = 0.0
        self.is_new = is_new  # No launch of it has ended, in any process.

    def run(self, worker: Worker[int]) -> int:
        """Run the scheduler until it returns a `Status`."""
        code = self._code
        worker.kernel = code.kernel
        if not self._draft:
            return code.run(worker.frames, 0)
        start = thread_time()
        status = code.run(worker.frames, 0)
        self._seconds += thread_time() - start
        return status

    def is_worth_optimising(self) -> bool:
        return self._draft is not None and self._seconds >= (
            _FIRST_SECONDS if self.is_new else _DRAFT_SECONDS
        )

    def optimise(self) -> None:
        if plan := self._draft:
            location = plan.signature.location
            plan = plan._replace(units=optimised(plan.units, self._key is not None, location))
            self._code, self._draft = _Code(plan.units, location), None
            if self._key:
                disk.store(self._key, plan.to_plain())


class _Code:
    """Linked code, which is unloaded when the last slice and library let go of it."""

    def __init__(self, units: list[Unit], location: Location) -> None:
        with llvm_lock:
            import llvmlite.binding as llvm

            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            engine = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
            builder = (
                llvm.JITLibraryBuilder().add_current_process().export_symbol(KERNEL).export_symbol(SCHEDULER)
            )
            for unit in units:
                builder.add_object_img(unit.image)
            try:
                symbols = builder.link(engine, "kernel")
            except RuntimeError as error:
                problem = f"this host lacks a routine that the kernel needs: {str(error)[:200]}"
                raise CompileError(problem, location) from None
        weakref.finalize(self, _unload, symbols, engine).atexit = False
        self.kernel: int = symbols[KERNEL]
        self.run = _SCHEDULER_TYPE(symbols[SCHEDULER])


def _unload(symbols: Any, engine: Any) -> None:
    with llvm_lock:
        symbols.close()
        engine.close()
