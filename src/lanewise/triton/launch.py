"""One launch of a Triton kernel on host arrays, with Lanewise's located errors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any, TypeAlias

from triton import Config
from triton.compiler import CompilationError
from triton.runtime import Autotuner, Heuristics, JITFunction, OutOfResources

from lanewise.hardware.chips import MAX_WORKGROUP_SIZE, Chip
from lanewise.ir.diagnostics import CompileError, Error, listed, suggestion
from lanewise.target import find_chip
from lanewise.triton import internals
from lanewise.triton.arguments import for_triton, from_triton
from lanewise.triton.driver import as_tritons_driver
from lanewise.triton.options import Options
from lanewise.triton.state import Device, in_this_thread

Grid = int | Sequence[int]
GridChoice = Grid | Callable[[dict[str, object]], Grid]
Kernel: TypeAlias = JITFunction | Autotuner | Heuristics
_OPTIONS = (*Options.__optional_keys__, "pointees", "progress")


def simulate(jit_function: Kernel, /, *args: object, chip: str, grid: GridChoice, **keywords: Any) -> None:
    """Run `jit_function[grid](*args, **keywords)` as `chip` would, on NumPy arrays or CPU tensors.

    `keywords` are the kernel's own arguments, Triton's options such as `num_warps`, the options of `device`,
    `progress`, and `pointees`: the NumPy arrays that the kernel reaches through addresses held as integers.
    A keyword that names a parameter of the kernel goes to the kernel, unless that was given by position.
    """
    function = _innermost(jit_function)
    unfilled = function.arg_names[len(args) :]
    for name in {"chip", "grid"}.intersection(unfilled):
        problem = f"'{name}' is both a parameter of '{function.__name__}' and one of simulate"
        raise Error(problem, internals.locate(function), help="pass the kernel's by position")
    ours: Any = {name: keywords.pop(name) for name in _OPTIONS if name in keywords and name not in unfilled}
    pointees, progress = ours.pop("pointees", ()), ours.pop("progress", False)
    if not isinstance(pointees, (list, tuple)):
        raise Error(f"pointees must be a list of arrays, but is of type {type(pointees).__name__}")
    device = Device(find_chip(chip), Options(**ours), is_direct=True, pointees=pointees, progress=progress)
    with as_tritons_driver, in_this_thread(device):
        try:
            _on_host_arrays(jit_function, keywords).run(*args, grid=grid, warmup=False, **keywords)
        except Error:
            raise
        except Exception as problem:  # Triton reports with asserts and exceptions of many kinds.
            raise _refusal(function, device.chip, problem, keywords) from problem


def _innermost(kernel: Kernel) -> JITFunction:
    while isinstance(kernel, (Autotuner, Heuristics)):
        kernel = kernel.fn
    if not isinstance(kernel, JITFunction):
        raise Error(
            f"expected a @triton.jit function, but got a value of type {type(kernel).__name__}",
            help="decorate the kernel with @triton.jit, and leave TRITON_INTERPRET unset",
        )
    return kernel


def _on_host_arrays(kernel: Kernel, given: Mapping[str, object]) -> Kernel:
    """A copy of the kernel's decorators, which see the caller's arrays, around a function that adapts them."""
    if isinstance(kernel, JITFunction):
        return _Adapter(kernel)
    outer = internals.fresh_copy(kernel)
    outer.fn = _on_host_arrays(kernel.fn, given)
    return _Overriding(outer, given) if isinstance(outer, Autotuner) else outer


class _Adapter:
    def __init__(self, function: JITFunction) -> None:
        self.fn = function

    def run(self, *args: object, grid: GridChoice, **keywords: object) -> None:
        def sizes(named: dict[str, object]) -> Sequence[int]:
            chosen = (
                grid({name: from_triton(value) for name, value in named.items()}) if callable(grid) else grid
            )
            if not isinstance(chosen, Sequence):
                return (chosen,)
            if not 1 <= len(chosen) <= 3:
                raise ValueError(f"grid must be one to three integers, but is {chosen!r}")
            return chosen

        self.fn.run(*map(for_triton, args), grid=sizes, **{k: for_triton(v) for k, v in keywords.items()})


class _Overriding:
    """Triton's autotuner refuses a keyword that a configuration sets, so it is set in each of them."""

    def __init__(self, tuner: Autotuner, given: Mapping[str, object]) -> None:
        self.fn = tuner
        self.tuned = given.keys() & {name for config in tuner.configs for name in config.all_kwargs()}
        if self.tuned:
            tuner.configs = [self._with(config, given) for config in tuner.configs]

    def _with(self, config: Config, given: Mapping[str, object]) -> Config:
        changed = copy(config)
        changed.kwargs = config.kwargs | {name: given[name] for name in self.tuned}
        vars(changed).update({name: given[name] for name in self.tuned & vars(config).keys() - {"kwargs"}})
        return changed

    def run(self, *args: object, **keywords: object) -> None:
        self.fn.run(*args, **{name: value for name, value in keywords.items() if name not in self.tuned})


def _refusal(
    function: JITFunction, chip: Chip, problem: BaseException, keywords: Mapping[str, object]
) -> Error:
    name, location = function.__name__, internals.locate(function, problem)
    if isinstance(problem, OutOfResources):
        if problem.name == "threads":
            help = f"use num_warps={MAX_WORKGROUP_SIZE // chip.wave} at most"
            return CompileError(f"'{name}' has {problem.required} threads a workgroup", location, help=help)
        message = f"'{name}' needs {problem.required} bytes of LDS, and {chip} has {problem.limit}"
        return CompileError(message, location, help="use smaller tiles, or a lower num_stages")
    known = [*function.arg_names, *internals.OPTION_NAMES, *_OPTIONS]
    for keyword in keywords:
        if keyword not in known and isinstance(problem, (KeyError, TypeError)):
            message = f"'{keyword}' is neither a parameter of '{name}' nor an option of Triton"
            return Error(message, location, help=suggestion(keyword, known))
    if not isinstance(problem, CompilationError) and not internals.arose_in_compiler(problem):
        note = f"its parameters are {listed(function.arg_names)}"
        return Error(f"cannot launch '{name}': {internals.reason_of(problem)}", location, note)
    while problem.__cause__:
        problem = problem.__cause__
    reason = internals.reason_of(problem)
    hint = "Triton has printed the cause on standard error" if "PassManager" in reason else None
    return CompileError(f"Triton cannot compile this for {chip}: {reason}", location, hint)
