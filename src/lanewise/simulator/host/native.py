"""Host code: compiling it through the caches, and loading it into this process."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from lanewise import cache as disk
from lanewise import worker
from lanewise.ir.diagnostics import UNKNOWN, CompileError, Location
from lanewise.simulator.cpu import host, llvm_lock
from lanewise.simulator.host.recent import Recent
from lanewise.simulator.state import KERNEL, SCHEDULER

COMPILER = "lanewise.simulator.host.host_compiler"
_SCHEDULER_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int32)
_objects: Recent[bytes] = Recent(4096)


class Compilation:
    """The objects of one kernel, which workers compile while the caller goes on."""

    def __init__(self, cached: bool) -> None:
        self.cached, self.location = cached, UNKNOWN
        self._pool = ThreadPoolExecutor(worker.core_count())
        self._objects: list[Future[bytes] | bytes] = []

    def add(self, text: str, optimised: bool) -> None:
        self._objects.append(self._pool.submit(self._compile, text, optimised))

    def add_shared(self, name: str, write: Callable[[], str]) -> None:
        """A module that other kernels use too. It is written only if it is new."""
        known = _objects.peek(name) if self.cached else None
        self._objects.append(known or self._pool.submit(self._obtain, name, write))

    def objects(self) -> list[bytes]:
        return [each if isinstance(each, bytes) else each.result() for each in self._objects]

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _compile(self, text: str, optimised: bool = True) -> bytes:
        return worker.call(f"{COMPILER}:compile_object", text, optimised, *host(), location=self.location)

    def _obtain(self, name: str, write: Callable[[], str]) -> bytes:
        if not self.cached:
            return self._compile(write())
        key = disk.key("simulator helper", name, host())
        return _objects.get(name, lambda: disk.remembered(key, lambda: self._compile(write())))


class Library:
    """Loaded code, which is unloaded when the last launch and cache entry let go of it."""

    def __init__(self, objects: list[bytes], location: Location) -> None:
        with llvm_lock:
            import llvmlite.binding as llvm

            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            engine = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
            builder = (
                llvm.JITLibraryBuilder().add_current_process().export_symbol(KERNEL).export_symbol(SCHEDULER)
            )
            for image in objects:
                builder.add_object_img(image)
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
