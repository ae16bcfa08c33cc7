"""`@lw.kernel`: a Python function as a GPU kernel."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from functools import update_wrapper
from math import prod
from types import FunctionType
from typing import Any, overload

from lanewise.hardware.chips import MAX_WORKGROUP_SIZE, Chip
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError, Error
from lanewise.ir.garbage import collector_paused
from lanewise.ir.limits import MAX_RANK
from lanewise.ir.printer import print_op
from lanewise.language.arrays import Array, ArrayType
from lanewise.language.assembly import assemble
from lanewise.language.captures import Captures
from lanewise.language.context import Trace, refuse, tracing
from lanewise.language.dtypes import DType, boolean, f32, i32
from lanewise.language.interpreter import Interpreter, closure_of
from lanewise.language.values import LaneValue
from lanewise.language.vectors import as_index
from lanewise.target import make_target

BlockSize = int | tuple[int, ...] | None
_PYTHON_TYPES = {int: i32, float: f32, bool: boolean}
_HOW_TO_ANNOTATE = "annotate it as a scalar such as lw.f32, or an array such as lw.Array[lw.f16, 2]"


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *, block: BlockSize = None, waves: int | None = None, name: str | None = None
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Any = None, /, *, block: BlockSize = None, waves: int | None = None, name: str | None = None
) -> Any:
    """Makes a function a kernel. Its workgroups have `block` threads, or `waves` waves; else each launch says."""
    # Annotations that are kept as text may name variables of the function around this one.
    around = (
        dict(sys._getframe(1).f_locals) if sys._getframe(1).f_locals is not sys._getframe(1).f_globals else {}
    )
    if function is None:
        return lambda function: Kernel(function, block, waves, name, around)
    return Kernel(function, block, waves, name, around)


class Kernel:
    """Pass it to `lw.compile` or `lw.simulate`."""

    def __init__(
        self, function: Any, block: BlockSize, waves: int | None, name: str | None, around: dict[str, Any]
    ) -> None:
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            raise Error(
                f"a kernel is made of a function, not of {function!r}",
                help="write @lw.kernel(block=64) above a def",
            )
        update_wrapper(self, function)
        self.name = name or function.__name__
        self._closure = closure_of(function)
        self._location = self._closure.source.location(self._closure.node)
        if waves is not None and (block is not None or not hasattr(waves, "__index__") or waves < 1):
            raise CompileError(
                f"waves is a count above zero, given in place of block, not {waves!r}", self._location
            )
        self.block, self.waves = self._checked_block(block), waves
        spec = self._closure.node.args
        if spec.vararg or spec.kwarg or spec.kwonlyargs or spec.defaults:
            raise CompileError(
                "a kernel's parameters are positional, and have no defaults",
                self._location,
                help="take constants from the code around it",
            )
        self._parameters = {
            each.arg: self._parameter_type(each, around) for each in spec.posonlyargs + spec.args
        }
        self._traced: dict[tuple[str, int], tuple[Op, Captures]] = {}

    def __repr__(self) -> str:
        return f"<kernel {self.name} at {self._location}>"

    def __call__(self, *arguments: Any, **named: Any) -> None:
        raise refuse(
            f"the kernel {self.name} is launched, not called",
            help=f'write lw.simulate({self.name}, ..., chip="gfx942", grid=...); a helper needs no decorator',
        )

    __getitem__ = __call__  # as in Triton's kernel[grid](...)

    def __reduce__(self) -> str:
        """By name, as a function is."""
        return self._closure.function.__qualname__

    def _checked_block(self, block: Any) -> tuple[int, ...] | None:
        if block is None:
            return None
        sizes = list(block) if isinstance(block, (tuple, list)) else [block]
        if (
            not (0 < len(sizes) < 4 and all(hasattr(size, "__index__") and size > 0 for size in sizes))
            or prod(sizes) > MAX_WORKGROUP_SIZE
        ):
            raise CompileError(
                f"block is one to three sizes, of at most {MAX_WORKGROUP_SIZE} threads in all, not {block!r}",
                self._location,
            )
        return tuple(map(int, [*sizes, 1, 1][:3]))

    def _parameter_type(self, parameter: ast.arg, around: dict[str, Any]) -> Any:
        function, location = self._closure.function, self._closure.source.location(parameter)
        found = function.__annotations__.get(parameter.arg)
        if isinstance(found, str):
            try:
                found = eval(found, function.__globals__, around)
            except Exception as failure:
                raise CompileError(f"cannot evaluate this annotation: {failure}", location) from None
        if isinstance(found, type):
            found = _PYTHON_TYPES.get(found, found)
        is_array = (
            isinstance(found, ArrayType)
            and isinstance(found.dtype, DType)
            and found.rank in range(1, MAX_RANK)
        )
        if not is_array and not isinstance(found, DType):
            raise CompileError(
                f"{parameter.arg} needs a type that a kernel can take", location, help=_HOW_TO_ANNOTATE
            )
        return found

    def mlir(self, chip: str, wave: int | None = None) -> str:
        """The kernel as MLIR text for one chip, before any lowering."""
        target = make_target(chip, wave)
        return print_op(self.trace(target.chip, target.wave))

    def trace(self, chip: Chip, wave: int) -> Op:
        """A module that callers must not change. It stays the same object while all that it captured does."""
        module, captures = self._traced.get((chip.name, wave), (None, None))
        if module is None or captures is None or not captures.unchanged():
            block = self._checked_block(self.waves * wave) if self.waves else self.block
            trace, captures = Trace(chip, wave, block, self._location), Captures()
            with collector_paused(), tracing(trace):
                arguments = [_argument(trace, name, type) for name, type in self._parameters.items()]
                Interpreter(trace, captures).run_kernel(self._closure, arguments)
                module = assemble(trace, self.name, self._location)
            self._traced[chip.name, wave] = module, captures
        return module


def _argument(trace: Trace, name: str, type: Any) -> Any:
    ir, b = trace.region.entry.add_argument(type.ir, name), trace.b
    if isinstance(type, DType):
        return LaneValue(ir, type)
    sizes = [b.arith.index_castui(b.memref.dim(ir, as_index(axis)), type=i32.ir) for axis in range(type.rank)]
    return Array(ir, type.dtype, name, [LaneValue(size, i32, (0, i32.max)) for size in sizes])
