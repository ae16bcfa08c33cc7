"""Has Triton compile a kernel to LLVM IR for a chip, once for each way that it specialises the arguments."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import triton
from triton import knobs
from triton._C.libtriton import get_cache_invalidating_env_vars, ir
from triton.backends.amd.compiler import HIPBackend, HIPOptions
from triton.backends.compiler import BaseBackend, GPUTarget
from triton.compiler import ASTSource, CompilationError
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import driver
from triton.runtime.jit import compute_cache_key, create_function_from_signature

from lanewise import cache
from lanewise.hardware.chips import MAX_WORKGROUP_SIZE, Chip
from lanewise.ir.diagnostics import CompileError, Error, Location, listed, suggestion
from lanewise.triton.arguments import Tensor, for_triton, from_triton, runtime_arguments

# Triton ends every kernel's arguments with these two pointers.
_SCRATCH = ("global_scratch", "profile_scratch")
_OPTIONS = [field.name for field in fields(HIPOptions)]
_DRIVER_LOCK = threading.RLock()


class UnfitError(CompileError):
    """What makes Triton's autotuner pass over a configuration: a static assertion, or too few resources."""


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    signature: dict[str, Any]
    argument_names: list[str]
    text: str  # LLVM IR
    block: int
    lds_bytes: int
    scratch_bytes: list[int]  # per workgroup


class _Backend(HIPBackend):
    @staticmethod
    def get_tensor_specialization(tensor: Any, **options: Any) -> str:
        """As Triton's own, which spends a second on importing PyTorch to measure an array."""
        as_buffer = knobs.amd.use_buffer_ops and isinstance(tensor, Tensor) and tensor.fits_a_buffer()
        return BaseBackend.get_tensor_specialization(tensor, **options) + "S" * as_buffer


@contextmanager
def _as_current_target(target: GPUTarget) -> Iterator[None]:
    """A kernel's `tl.target_info` asks the process's driver, which knows no GPU or another one."""
    with _DRIVER_LOCK:
        real, driver._active = driver._active, SimpleNamespace(get_current_target=lambda: target)
        try:
            yield
        finally:
            driver._active = real


class _Specialisations:
    """What Triton has compiled of one function for one chip."""

    def __init__(self, function: Any, chip: Chip) -> None:
        self.function, self.chip = function, chip
        self.location = Location(function.file_name, function.def_file_line_number, 1)
        self.target = GPUTarget("hip", chip.name, chip.wave)
        self.backend = _Backend(self.target)
        self.bind = create_function_from_signature(function.signature, function.params, self.backend)
        self.keys: dict[Any, str] = {}
        self.kernels: dict[str, Kernel] = {}

    def select(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Kernel, dict[str, Any]]:
        """The kernel for these arguments, and the arguments by name."""
        try:
            keywords = {name: for_triton(value) for name, value in keywords.items()}
            bound, specialisation, options = self.bind(*map(for_triton, args), **keywords)
            # A keyword can be both, as for a parameter `num_warps: tl.constexpr`.
            options |= {name: value for name, value in keywords.items() if name in _OPTIONS}
            options["debug"] = options.get("debug", self.function.debug) or knobs.runtime.debug
            key = compute_cache_key(self.keys, specialisation, options)
        except (TypeError, OverflowError, BufferError, RuntimeError, ValueError) as problem:
            reason = str(problem).removeprefix("dynamic_func() ")
            note = f"its parameters are {listed(self.function.arg_names)}"
            raise Error(f"cannot launch '{self.function.__name__}': {reason}", self.location, note) from None
        if key not in self.kernels:
            self.kernels[key] = self._compile(key, bound, specialisation, options)
        self._check_globals()
        self._check_resources(kernel := self.kernels[key])
        return kernel, {name: from_triton(value) for name, value in bound.items()}

    def _check_globals(self) -> None:
        for (name, _), (value, scope) in self.function.used_global_vals.items():
            if scope.get(name) != value:
                problem = f"the global '{name}' has changed since Triton read '{self.function.__name__}'"
                raise Error(problem, self.location, help="pass it as a tl.constexpr argument")

    def _check_resources(self, kernel: Kernel) -> None:
        if kernel.block > MAX_WORKGROUP_SIZE:
            help = f"use num_warps={MAX_WORKGROUP_SIZE // self.chip.wave} at most"
            raise UnfitError(
                f"'{kernel.name}' has {kernel.block} threads a workgroup", self.location, help=help
            )
        if kernel.lds_bytes > self.chip.lds_bytes:
            raise UnfitError(
                f"'{kernel.name}' needs {kernel.lds_bytes} bytes of LDS, and {self.chip} has {self.chip.lds_bytes}",
                self.location,
                help="use smaller tiles, or a lower num_stages",
            )

    def _compile(self, key: str, bound: dict[str, Any], specialisation: Any, given: dict[str, Any]) -> Kernel:
        function, backend = self.function, self.backend
        try:
            self._check_options(given)
            options, signature, *rest = function._pack_args(backend, given, bound, specialisation, given)
            source = _source_class(function)(function, signature, *rest)
            # Triton's own hash leaves the file out, so a copied kernel would get the original's locations.
            hashes = key, source.hash(), function.file_name, options.hash()
            toolchain = (
                cache.file_identity(triton.__file__),
                sorted(get_cache_invalidating_env_vars().items()),
            )
            compiled = cache.remembered(
                cache.key("triton", toolchain, hashes), lambda: self._run_stages(source, options)
            )
        except Error:
            raise
        except Exception as problem:  # Triton reports with asserts and exceptions of many kinds.
            raise self._refusal(problem) from problem
        names = [*(name for name, _ in runtime_arguments(signature, bound)), *_SCRATCH]
        return Kernel(function.__name__, signature, names, *compiled)

    def _run_stages(self, source: Any, options: Any) -> tuple[str, int, int, list[int]]:
        """What `triton.compile` does, up to LLVM IR. Gives that, and the sizes that a launch needs."""
        backend, context = self.backend, ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        hooks = backend.get_codegen_implementation(options), backend.get_module_map()
        with _as_current_target(self.target):
            module = source.make_ir(self.target, options, *hooks, context)
        if re.search(r"\btt\.(print|assert)\b", str(module)):
            # Left as calls, printing is the simulator's; linked in, it would wait for a HIP runtime to answer.
            vars(options)["extern_libs"] = tuple(entry for entry in options.extern_libs if entry[0] != "ockl")
        stages, facts = dict[str, Any](), {"target": self.target, **vars(options)}
        backend.add_stages(stages, options, source.language)
        for name, stage in stages.items():
            module = stage(module, facts)
            if name == "llir":
                break
        scratch = [facts[f"{name}_size"] for name in _SCRATCH]
        return module, facts["num_warps"] * options.warp_size, facts["shared"], scratch

    def _check_options(self, given: dict[str, Any]) -> None:
        known = list(vars(self.backend.parse_options(dict(given))))
        for name in given.keys() - known:
            problem = f"'{name}' is neither a parameter of '{self.function.__name__}' nor an option of Triton"
            raise Error(problem, self.location, help=suggestion(name, known + self.function.arg_names))

    def _refusal(self, problem: BaseException) -> CompileError:
        location = self.location
        node = problem.node if isinstance(problem, CompilationError) else None
        if node and hasattr(node, "lineno"):
            column = self.function.def_file_col_number + node.col_offset
            location = Location(location.file, location.line + node.lineno - 1, column)
        while problem.__cause__:
            problem = problem.__cause__
        reason = getattr(problem, "error_message", None) or problem
        kind = UnfitError if isinstance(problem, CompileTimeAssertionFailure) else CompileError
        note = "Triton has printed the cause on standard error" if "PassManager" in str(reason) else None
        return kind(f"Triton cannot compile this for {self.chip}: {reason}", location, note)


def _source_class(function: Any) -> Any:
    if not function.is_gluon():
        return ASTSource
    from triton.experimental.gluon._runtime import GluonASTSource

    return GluonASTSource


specialisations = lru_cache(maxsize=256)(_Specialisations)
