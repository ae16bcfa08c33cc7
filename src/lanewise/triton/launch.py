"""Launches a Triton kernel in the simulator as Triton would launch it on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from triton.runtime import Autotuner, Heuristics, JITFunction

from lanewise.ir.diagnostics import Error
from lanewise.simulator import launch
from lanewise.target import find_chip
from lanewise.triton.arguments import from_triton, runtime_arguments
from lanewise.triton.compiler import specialisations

Grid = int | Sequence[int]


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
    kernel, bound = specialisations(function, find_chip(chip)).select(args, keywords)
    named = {name: from_triton(value) for name, value in bound.items()}
    sizes = grid(named) if callable(grid) else grid
    values = [value for _, value in runtime_arguments(kernel.signature, named)]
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
