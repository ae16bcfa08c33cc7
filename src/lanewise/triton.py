"""Triton's kernels in the simulator: compiled by Triton for the chip, without a GPU, then run lane by lane."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lanewise import cache
from lanewise.abi.arrays import describe_array, is_array
from lanewise.abi.signature import kernel_functions
from lanewise.hardware.chips import Chip
from lanewise.ir.attributes import ArrayAttr, StringAttr, TypeAttr
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError, Error, Location, listed, suggestion
from lanewise.ir.types import FunctionType
from lanewise.passes.target import find_chip
from lanewise.program import TextProgram
from lanewise.simulator import launch

try:
    from triton._utils import type_canonicalisation_dict
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, CompilationError, compile, make_backend
    from triton.runtime import Autotuner, Heuristics, JITFunction
    from triton.runtime.jit import compute_cache_key, create_function_from_signature
except ImportError as missing:
    raise Error("lanewise.triton needs Triton 3.9", help="pip install 'lanewise[triton]'") from missing

Grid = int | Sequence[int]

# Triton ends every kernel's arguments with these two pointers.
_SCRATCH = ("global_scratch", "profile_scratch")


def simulate(
    jit_function: Any,
    /,
    *args: Any,
    chip: str,
    grid: Grid | Callable[[dict[str, Any]], Grid],
    fast: bool = False,
    threads: int | None = None,
    timeout: float | None = None,
    **keywords: Any,
) -> None:
    """Run `jit_function[grid](*args, **keywords)` as `chip` would, on NumPy arrays or CPU tensors.

    `keywords` are the kernel's own arguments, and Triton's options such as `num_warps`.
    """
    function = _unwrap(jit_function, args, keywords)
    kernel, bound = _specialisations(function, find_chip(chip)).select(args, keywords)
    named = {name: _original(value) for name, value in bound.items()}
    sizes = grid(named) if callable(grid) else grid
    values = [value for _, value in _runtime_arguments(kernel.signature, named)]
    scratch = [np.empty(size * np.prod(sizes), np.uint8) if size else None for size in kernel.scratch_bytes]
    launch.simulate(
        kernel.program,
        *values,
        *scratch,
        chip=chip,
        grid=sizes,
        block=kernel.block,
        lds_bytes=kernel.lds_bytes,
        fast=fast,
        threads=threads,
        timeout=timeout,
    )


def _unwrap(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The JIT function under Triton's decorators, whose choices are added to `keywords`."""
    while isinstance(function, Autotuner | Heuristics):
        if isinstance(function, Autotuner):  # Simulated time says nothing about the chip's, so none is tuned.
            for name, value in function.configs[0].all_kwargs().items():
                keywords.setdefault(name, value)
        else:
            for name, choose in function.values.items():
                keywords[name] = choose(dict(zip(function.arg_names, args)) | keywords)
        function = function.fn
    if not isinstance(function, JITFunction):
        raise Error(
            f"expected a @triton.jit function, but got a value of type {type(function).__name__}",
            help="decorate the kernel with @triton.jit, and leave TRITON_INTERPRET unset",
        )
    return function


class _Tensor:
    """An array as Triton's launcher wants to see it, so that the kernel is specialised as on a GPU."""

    def __init__(self, original: Any) -> None:
        self.original, self.array = original, describe_array(original, None)
        self.dtype = self.array.dtype
        if self.dtype not in type_canonicalisation_dict:
            raise TypeError(f"Triton has no type for an array of {self.dtype}")

    def data_ptr(self) -> int:
        return self.array.address

    def ptr_range(self) -> int:
        start, end = self.array.bounds()
        return end - start


def _for_triton(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_for_triton, value))
    return _Tensor(value) if is_array(value) else value


def _original(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_original, value))
    return value.original if isinstance(value, _Tensor) else value


def _runtime_arguments(signature: dict[str, Any], values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Tuples are spread out, and what Triton compiled in as a constant is dropped."""
    for name, type in signature.items():
        if isinstance(type, tuple):
            names = [f"{name}[{position}]" for position in range(len(type))]
            yield from _runtime_arguments(dict(zip(names, type)), dict(zip(names, values[name])))
        elif type != "constexpr":
            yield name, values[name]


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
    scratch_bytes: tuple[int, ...]  # per workgroup


class _Source(ASTSource):
    def hash(self) -> str:
        # Triton's own key leaves the file out, so a copied kernel would get the original's locations.
        return cache.digest(super().hash() + self.fn.file_name)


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
            keywords = {name: _for_triton(value) for name, value in keywords.items()}
            bound, specialisation, options = self.bind(*map(_for_triton, args), **keywords)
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
        function = self.function
        given = {"debug": function.debug} | given
        try:
            self._check_options(given)
            options, signature, constants, hints = function._pack_args(
                self.backend, given, bound, specialisation, given
            )
            compiled = compile(_Source(function, signature, constants, hints), self.target, vars(options))
        except Error:
            raise
        except Exception as problem:  # Triton reports with asserts and exceptions of many kinds.
            raise self._refusal(problem) from problem
        names = [name for name, _ in _runtime_arguments(signature, bound)]
        facts = compiled.metadata
        return _Kernel(
            _NamedProgram(compiled.asm["llir"], function.__name__, [*names, *_SCRATCH]),
            signature,
            facts.num_warps * facts.warp_size,
            facts.shared,
            tuple(getattr(facts, f"{name}_size") for name in _SCRATCH),
        )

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


_specialisations = lru_cache(maxsize=256)(_Specialisations)
