"""Has Triton compile a kernel to LLVM IR for a chip, once for each way that it specialises the arguments."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, NamedTuple

import triton
from triton._C.libtriton import get_cache_invalidating_env_vars, ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompilationError, make_backend
from triton.experimental.gluon._runtime import GluonASTSource
from triton.runtime.jit import compute_cache_key, create_function_from_signature

from lanewise import cache
from lanewise.abi.signature import kernel_functions
from lanewise.hardware.chips import Chip
from lanewise.ir.attributes import ArrayAttr, StringAttr, TypeAttr
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError, Error, Location, listed, suggestion
from lanewise.ir.types import FunctionType
from lanewise.program import TextProgram
from lanewise.triton.arguments import for_triton, runtime_arguments

# Triton ends every kernel's arguments with these two pointers.
_SCRATCH = ("global_scratch", "profile_scratch")


class _NamedProgram(TextProgram):
    """Triton's LLVM IR, with the names of the Python arguments put back for faults to use."""

    def __init__(self, text: str, name: str, argument_names: list[str]) -> None:
        super().__init__(text, f"{name}.llir", cache.digest(f"{text}{argument_names}"), is_llvm=True)
        self.argument_names = argument_names

    def module(self) -> Op:
        module = super().module()
        for kernel in kernel_functions(module).values():
            kernel.attrs["lanewise.signature"] = TypeAttr(FunctionType(kernel.function_type.inputs, ()))
            kernel.attrs["lanewise.arg_names"] = ArrayAttr(tuple(map(StringAttr, self.argument_names)))
        return module


class _Kernel(NamedTuple):
    program: _NamedProgram
    signature: dict[str, Any]
    block: int
    lds_bytes: int
    scratch_bytes: list[int]  # per workgroup


class _Specialisations:
    """What Triton has compiled of one function for one chip."""

    def __init__(self, function: Any, chip: Chip) -> None:
        self.function = function
        self.location = Location(function.file_name, function.def_file_line_number, 1)
        self.target = GPUTarget("hip", chip.name, chip.wave)
        self.backend = make_backend(self.target)
        self.bind = create_function_from_signature(function.signature, function.params, self.backend)
        self.keys: dict[Any, str] = {}
        self.kernels: dict[str, _Kernel] = {}

    def select(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[_Kernel, dict[str, Any]]:
        """The kernel for these arguments, and the arguments by name."""
        try:
            keywords = {name: for_triton(value) for name, value in keywords.items()}
            bound, specialisation, options = self.bind(*map(for_triton, args), **keywords)
            key = compute_cache_key(self.keys, specialisation, options)
        except (TypeError, OverflowError, BufferError, RuntimeError, ValueError) as problem:
            reason = str(problem).removeprefix("dynamic_func() ")
            note = f"its parameters are {listed(self.function.arg_names)}"
            raise Error(f"cannot launch '{self.function.__name__}': {reason}", self.location, note) from None
        self._check_globals()
        if key not in self.kernels:
            self.kernels[key] = self._compile(bound, specialisation, options)
        return self.kernels[key], bound

    def _check_globals(self) -> None:
        for (name, _), (value, scope) in self.function.used_global_vals.items():
            if scope.get(name) != value:
                problem = f"the global '{name}' has changed since Triton read '{self.function.__name__}'"
                raise Error(problem, self.location, help="pass it as a tl.constexpr argument")

    def _compile(self, bound: dict[str, Any], specialisation: list[Any], given: dict[str, Any]) -> _Kernel:
        function, backend = self.function, self.backend
        given = {"debug": function.debug} | given
        try:
            self._check_options(given)
            options, signature, *rest = function._pack_args(backend, given, bound, specialisation, given)
            source = (GluonASTSource if function.is_gluon() else ASTSource)(function, signature, *rest)
            # Triton's own hash leaves the file out, so a copied kernel would get the original's locations.
            hashes = source.hash(), function.file_name, backend.hash(), options.hash()
            key = cache.key(
                "triton", triton.__version__, hashes, sorted(get_cache_invalidating_env_vars().items())
            )
            text, *sizes = cache.remembered(key, lambda: self._run_stages(source, options))
        except Error:
            raise
        except Exception as problem:  # Triton reports with asserts and exceptions of many kinds.
            raise self._refusal(problem) from problem
        names = [*(name for name, _ in runtime_arguments(signature, bound)), *_SCRATCH]
        return _Kernel(_NamedProgram(text, function.__name__, names), signature, *sizes)

    def _run_stages(self, source: Any, options: Any) -> tuple[str, int, int, list[int]]:
        """What `triton.compile` does, up to LLVM IR. Gives that, and the sizes that a launch needs."""
        backend, context = self.backend, ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        hooks = backend.get_codegen_implementation(options), backend.get_module_map()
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
        return CompileError(f"Triton cannot compile this for {self.target.arch}: {reason}", location)


specialisations = lru_cache(maxsize=256)(_Specialisations)
