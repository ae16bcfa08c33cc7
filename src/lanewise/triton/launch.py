"""Launches a Triton kernel in the simulator as Triton would launch it on a GPU."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np
from triton.runtime import Autotuner, Heuristics, JITFunction

from lanewise.hardware.chips import Chip
from lanewise.ir.diagnostics import Error, KernelFault
from lanewise.progress import Progress
from lanewise.simulator.launch import api as launch
from lanewise.target import find_chip
from lanewise.triton.arguments import runtime_arguments
from lanewise.triton.compiler import Kernel, UnfitError, specialisations
from lanewise.triton.program import kernel_program, pointee_arguments

Grid = int | Sequence[int]
_Selected = tuple[Kernel, dict[str, Any]]


def simulate(
    jit_function: Any,
    /,
    *args: Any,
    chip: str,
    grid: Grid | Callable[[dict[str, Any]], Grid],
    pointees: Sequence[Any] = (),
    fast: bool = False,
    threads: int | None = None,
    timeout: float | None = None,
    progress: bool | Progress = False,
    **keywords: Any,
) -> None:
    """Run `jit_function[grid](*args, **keywords)` as `chip` would, on NumPy arrays or CPU tensors.

    `keywords` are the kernel's own arguments, and Triton's options such as `num_warps`. `pointees` are the
    arrays that the kernel reaches through addresses held as integers, as in a table of `data_ptr()` values.
    """
    kernel, named = _select(jit_function, find_chip(chip), args, keywords)
    sizes = grid(named) if callable(grid) else grid
    scratch = [np.empty(size * np.prod(sizes), np.uint8) if size else None for size in kernel.scratch_bytes]
    values = [value for _, value in runtime_arguments(kernel.signature, named)]
    try:
        launch.simulate(
            kernel_program(kernel, len(pointees)),
            *values,
            *scratch,
            *pointee_arguments(pointees),
            chip=chip,
            grid=sizes,
            block=kernel.block,
            lds_bytes=kernel.lds_bytes,
            fast=fast,
            threads=threads,
            timeout=timeout,
            progress=progress,
        )
    except KernelFault as fault:
        if "into no array" in fault.message and "inttoptr i64" in kernel.text:
            fault.help = "if the pointer was made from an address, pass its array in pointees=[...]"
        elif re.match("LDS race|.* before any wait", fault.message) and "amdgcn.s.setprio" in kernel.text:
            fault.help = "if Triton's ping-pong schedule did this, TRITON_HIP_USE_BLOCK_PINGPONG=0 avoids it"
        raise


def _select(function: Any, chip: Chip, args: tuple[Any, ...], keywords: dict[str, Any]) -> _Selected:
    """The compiled kernel under Triton's decorators, and its arguments by name with the decorators' choices."""
    if isinstance(function, JITFunction):
        for hook in function.pre_run_hooks:
            hook(*args, **keywords)
        return specialisations(function, chip).select(args, keywords)
    if isinstance(function, Autotuner):
        return _first_that_fits(copy(function), chip, args, keywords)
    if not isinstance(function, Heuristics):
        raise Error(
            f"expected a @triton.jit function, but got a value of type {type(function).__name__}",
            help="decorate the kernel with @triton.jit, and leave TRITON_INTERPRET unset",
        )
    for name, choose in function.values.items():
        keywords = keywords | {name: choose(dict(zip(function.arg_names, args)) | keywords)}
    return _select(function.fn, chip, args, keywords)


def _first_that_fits(tuner: Any, chip: Chip, args: tuple[Any, ...], keywords: dict[str, Any]) -> _Selected:
    """Simulated time says nothing about the chip's, so no configuration is timed."""
    tuner.nargs, refusals = dict(zip(tuner.arg_names, args)), []
    for config in tuner.prune_configs(keywords) if len(tuner.configs) > 1 else tuner.configs:
        chosen = config.all_kwargs() | keywords
        if config.pre_hook:
            config.pre_hook(tuner.nargs | chosen)
        try:
            return _select(tuner.fn, chip, args, chosen)
        except UnfitError as refusal:
            refusals.append(refusal)
    raise refusals[0]
