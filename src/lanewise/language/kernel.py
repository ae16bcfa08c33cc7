"""`@lw.kernel`: a Python function as a GPU kernel."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from math import prod
from types import FunctionType
from typing import SupportsIndex, overload

from lanewise.hardware.chips import MAX_WORKGROUP_SIZE, Chip
from lanewise.ir.attributes import UNIT, Attribute, StringAttr, integer
from lanewise.ir.core import Op, Value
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
from lanewise.language.recording import Record
from lanewise.language.values import LaneValue
from lanewise.language.vectors import as_index
from lanewise.target import make_target

BlockSize = int | tuple[int, ...] | None
Count = int | Callable[[Chip], int] | None
_PYTHON_TYPES = {int: i32, float: f32, bool: boolean}
_SIGNS = {"int": "s", "uint": "u"}
_HOW_TO_ANNOTATE = "annotate it as a scalar such as lw.f32, or an array such as lw.Array[lw.f16, 2]"


@overload
def kernel(function: Callable[..., None], /) -> Kernel: ...
@overload
def kernel(
    *, block: BlockSize = None, waves: Count = None, waves_per_eu: Count = None, name: str | None = None
) -> Callable[[Callable[..., None]], Kernel]: ...
def kernel(
    function: Callable[..., None] | None = None,
    /,
    *,
    block: BlockSize = None,
    waves: Count = None,
    waves_per_eu: Count = None,
    name: str | None = None,
) -> Kernel | Callable[[Callable[..., None]], Kernel]:
    """Makes a function a kernel. Its workgroups have `block` threads, or `waves` waves; else each launch says.

    With `waves_per_eu`, LLVM uses so few registers that each SIMD holds at least that many waves. Both counts
    may be functions of the chip.
    """
    # Annotations that are kept as text may name variables of the function around this one.
    around = (
        dict(sys._getframe(1).f_locals) if sys._getframe(1).f_locals is not sys._getframe(1).f_globals else {}
    )
    make = partial(Kernel, block=block, waves=waves, waves_per_eu=waves_per_eu, name=name, around=around)
    return make if function is None else make(function)


class Kernel:
    """Pass it to `lw.compile` or `lw.simulate`."""

    def __init__(
        self,
        function: Callable[..., None],
        block: BlockSize,
        waves: Count,
        waves_per_eu: Count,
        name: str | None,
        around: dict[str, object],
    ) -> None:
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            raise Error(
                f"a kernel is made of a function, not of {function!r}",
                help="write @lw.kernel(block=64) above a def",
            )
        update_wrapper(self, function)
        self.name = name or function.__name__
        self._around = around
        self._read(function)
        if waves is not None and block is not None:
            raise CompileError("waves is given in place of block, not with it", self._location)
        for title, count in ("waves", waves), ("waves_per_eu", waves_per_eu):
            if not callable(count):
                self._checked_count(title, count)
        self.block, self.waves, self.waves_per_eu = self._checked_block(block), waves, waves_per_eu
        self._traced: dict[tuple[str, int], tuple[Op, Captures]] = {}

    def _read(self, function: FunctionType) -> None:
        self._code, self._closure = function.__code__, closure_of(function)
        self._location = self._closure.source.location(self._closure.node)
        spec = self._closure.node.args
        if spec.vararg or spec.kwarg or spec.kwonlyargs or spec.defaults:
            raise CompileError(
                "a kernel's parameters are positional, and have no defaults",
                self._location,
                help="take constants from the code around it",
            )
        self._parameters = {each.arg: self._parameter_type(each) for each in spec.posonlyargs + spec.args}

    def __repr__(self) -> str:
        return f"<kernel {self.name} at {self._location}>"

    def __call__(self, *arguments: object, **named: object) -> None:
        raise refuse(
            f"the kernel {self.name} is launched, not called",
            help=f'write lw.simulate({self.name}, ..., chip="gfx942", grid=...); a helper needs no decorator',
        )

    __getitem__ = __call__  # as in Triton's kernel[grid](...)

    def __reduce__(self) -> str:
        """By name, as a function is."""
        return self._closure.function.__qualname__

    def _checked_block(self, block: BlockSize) -> tuple[int, ...] | None:
        if block is None:
            return None
        sizes = list(block) if isinstance(block, (tuple, list)) else [block]
        if not (0 < len(sizes) < 4 and all(map(_is_count, sizes))) or prod(sizes) > MAX_WORKGROUP_SIZE:
            raise CompileError(
                f"block is one to three sizes, of at most {MAX_WORKGROUP_SIZE} threads in all, not {block!r}",
                self._location,
            )
        return tuple(map(int, [*sizes, 1, 1][:3]))

    def _checked_count(self, title: str, count: object) -> int | None:
        if count is not None and not (isinstance(count, SupportsIndex) and _is_count(count)):
            raise CompileError(f"{title} is a count above zero, not {count!r}", self._location)
        return None if count is None else count.__index__()

    def _count_on(self, chip: Chip, title: str, captures: Captures) -> int | None:
        def read() -> object:
            count = getattr(self, title)
            return count(chip) if callable(count) else count

        return self._checked_count(title, captures.watch(title, read))

    def _parameter_type(self, parameter: ast.arg) -> DType | ArrayType:
        function, location = self._closure.function, self._closure.source.location(parameter)
        found = function.__annotations__.get(parameter.arg)
        if isinstance(found, str):
            try:
                found = eval(found, function.__globals__, self._around)
            except Exception as failure:
                raise CompileError(f"cannot evaluate this annotation: {failure}", location) from None
        if isinstance(found, type):
            found = _PYTHON_TYPES.get(found, found)
        if isinstance(found, DType) or (
            isinstance(found, ArrayType)
            and isinstance(found.dtype, DType)
            and found.rank in range(1, MAX_RANK)
        ):
            return found
        raise CompileError(
            f"{parameter.arg} needs a type that a kernel can take", location, help=_HOW_TO_ANNOTATE
        )

    def mlir(self, chip: str, wave: int | None = None) -> str:
        """The kernel as MLIR text for one chip, before any lowering."""
        target = make_target(chip, wave)
        return print_op(self.trace(target.chip, target.wave))

    def trace(self, chip: Chip, wave: int) -> Op:
        """A module that callers must not change. It stays the same object while all that it captured does."""
        module, captures = self._traced.get((chip.name, wave), (None, None))
        if module is None or captures is None or not captures.unchanged():
            module = self._trace(chip, wave, captures := Captures())
            self._traced[chip.name, wave] = module, captures
        return module

    def trace_with_records(self, chip: Chip, wave: int) -> tuple[Op, list[Record]]:
        """The module that has two more parameters for each `lw.capture`."""
        records: dict[Record, tuple[Value, Value]] = {}
        return self._trace(chip, wave, Captures(), records), list(records)

    def _trace(
        self,
        chip: Chip,
        wave: int,
        captures: Captures,
        records: dict[Record, tuple[Value, Value]] | None = None,
    ) -> Op:
        if self._closure.function.__code__ is not self._code:
            self._read(self._closure.function)
        waves, least = (self._count_on(chip, title, captures) for title in ("waves", "waves_per_eu"))
        trace = Trace(chip, wave, self._checked_block(waves * wave) if waves else self.block, self._location)
        trace.records = records
        with collector_paused(), tracing(trace):
            arguments = [_argument(trace, name, type) for name, type in self._parameters.items()]
            Interpreter(trace, captures).run_kernel(self._closure, arguments)
            return assemble(trace, self.name, self._location, self._attributes(chip, least))

    def _attributes(self, chip: Chip, waves_per_eu: int | None) -> dict[str, Attribute]:
        dtypes = [each if isinstance(each, DType) else each.dtype for each in self._parameters.values()]
        attrs: dict[str, Attribute] = {
            "lanewise.narrow_sizes": UNIT,  # Shapes are i32, so a launch must refuse larger ones.
            # IR's integers have no sign, so a launch would take an unsigned number for a negative one.
            "lanewise.signs": StringAttr("".join(_SIGNS.get(dtype.kind, "-") for dtype in dtypes)),
        }
        if waves_per_eu:
            if waves_per_eu > chip.registers.waves:
                raise refuse(
                    f"a SIMD of {chip} holds at most {chip.registers.waves} waves, not {waves_per_eu}"
                )
            attrs["rocdl.waves_per_eu"] = integer(waves_per_eu, i32.ir)
        return attrs


def _is_count(value: object) -> bool:
    return isinstance(value, SupportsIndex) and value.__index__() > 0


def _argument(trace: Trace, name: str, type: DType | ArrayType) -> LaneValue | Array:
    ir, b = trace.region.entry.add_argument(type.ir, name), trace.b
    if isinstance(type, DType):
        return LaneValue(ir, type)
    sizes = [b.arith.index_castui(b.memref.dim(ir, as_index(axis)), type=i32.ir) for axis in range(type.rank)]
    return Array(ir, type.dtype, name, [LaneValue(size, i32, (0, i32.span[1])) for size in sizes])
