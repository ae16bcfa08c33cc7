"""Loads host code into this process. Kernels of one mode link the units that they share only once."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from lanewise.ir.diagnostics import CompileError, Location
from lanewise.simulator.cpu import llvm_lock
from lanewise.simulator.host.recent import Recent
from lanewise.simulator.plan import Unit
from lanewise.simulator.state import KERNEL, SCHEDULER, Mode

if TYPE_CHECKING:
    from llvmlite.binding import ResourceTracker
    from llvmlite.binding.ffi import ObjectRef

_SCHEDULER_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int32)
_KERNELS_PER_ENGINE = 128  # Shared units are unloaded only with their engine.


class Code:
    """A linked kernel, which is unloaded when the last slice and library let go of it."""

    def __init__(self, units: list[Unit], mode: Mode | None, location: Location) -> None:
        """Without a mode it shares nothing."""
        with llvm_lock:
            engine = _engines.peek(mode)
            if not engine or not engine.takes(units):
                engine = _Engine()
            try:
                symbols = engine.link(units)
            except RuntimeError as error:
                problem = f"this host lacks a routine that the kernel needs: {str(error)[:200]}"
                raise CompileError(problem, location) from None
            if mode:
                _engines.put(mode, engine)
        weakref.finalize(self, _unload, [symbols], engine).atexit = False
        self.kernel: int = symbols[KERNEL]
        self.run = _SCHEDULER_TYPE(engine.scheduler)


class _Engine:
    """It holds one image under each name, so a kernel gets the code that it would get alone."""

    def __init__(self) -> None:
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self._jit = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        self._resources: list[ObjectRef] = [self._jit]
        self._held: dict[str, tuple[bytes, str]] = {}  # each unit's image and library
        self._kernels = 0
        weakref.finalize(self, _unload, self._resources).atexit = False

    def takes(self, units: list[Unit]) -> bool:
        return self._kernels < _KERNELS_PER_ENGINE and all(
            self._held[unit.name][0] == unit.image for unit in units if unit.name in self._held
        )

    def link(self, units: list[Unit]) -> ResourceTracker:
        self._kernels += 1
        needed = {self._held[unit.name][1] for unit in units if unit.name in self._held}
        if new := [unit for unit in units if unit.name and unit.name not in self._held]:
            name, is_first = f"shared {self._kernels}", not self._held
            self._resources.append(symbols := self._add(name, new, needed, [SCHEDULER] if is_first else []))
            if is_first:
                self.scheduler: int = symbols[SCHEDULER]
            self._held |= {unit.name: (unit.image, name) for unit in new}
            needed.add(name)
        own = [unit for unit in units if not unit.name]
        return self._add(f"kernel {self._kernels}", own, needed, [KERNEL])

    def _add(
        self, name: str, units: list[Unit], libraries: Iterable[str], exports: Sequence[str]
    ) -> ResourceTracker:
        from llvmlite.binding import JITLibraryBuilder

        builder = JITLibraryBuilder()
        for library in libraries:
            builder.add_jit_library(library)
        for unit in units:
            builder.add_object_img(unit.image)
        for symbol in exports:
            builder.export_symbol(symbol)
        return builder.add_current_process().link(self._jit, name)


_engines: Recent[_Engine] = Recent(4)


def _unload(resources: list[ObjectRef], kept_until_now: _Engine | None = None) -> None:
    with llvm_lock:
        for resource in reversed(resources):
            resource.close()
