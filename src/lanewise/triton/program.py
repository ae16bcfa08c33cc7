"""Triton's LLVM IR as a program for the simulator, with the Python arguments' names and the pointees added."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from lanewise import cache
from lanewise.abi.arrays import is_array
from lanewise.abi.lowered import kernel_functions
from lanewise.dialects.llvm.layout import GLOBAL
from lanewise.dialects.llvm.memory import getelementptr
from lanewise.dialects.llvm.types import FuncType, PointerType
from lanewise.ir.attributes import ArrayAttr, StringAttr, TypeAttr
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import Error
from lanewise.ir.types import FunctionType, i8, i64
from lanewise.program import TextProgram
from lanewise.triton.arguments import Tensor
from lanewise.triton.compiler import Kernel

_GLOBAL_POINTER = PointerType(GLOBAL)
# After the kernel's own arguments, each pointee is passed as itself, its host address and its bytes from there on.
_POINTEE_TYPES = (_GLOBAL_POINTER, i64, i64)


def pointee_arguments(pointees: Sequence[Any]) -> Iterator[Any]:
    for position, pointee in enumerate(pointees):
        try:
            if not is_array(pointee):
                raise TypeError(f"it is of type {type(pointee).__name__}, not an array")
            tensor = Tensor(pointee)
        except (TypeError, BufferError, RuntimeError, ValueError) as problem:
            raise Error(f"pointees[{position}] cannot be used: {problem}") from None
        yield from (tensor.memory, tensor.data_ptr(), tensor.array.bounds()[1] - tensor.data_ptr())


class _KernelProgram(TextProgram):
    def __init__(self, kernel: Kernel, pointees: int) -> None:
        added = [f"pointees[{position}]" for position in range(pointees) for _ in _POINTEE_TYPES]
        self.argument_names, self.pointees = [*kernel.argument_names, *added], pointees
        fingerprint = cache.digest(f"{kernel.text}{self.argument_names}")
        super().__init__(kernel.text, f"{kernel.name}.llir", fingerprint, is_llvm=True)

    def module(self) -> Op:
        module = super().module()
        for kernel in kernel_functions(module).values():
            if self.pointees:
                _add_pointees(kernel, self.pointees)
            kernel.attrs["lanewise.signature"] = TypeAttr(FunctionType(kernel.function_type.inputs, ()))
            kernel.attrs["lanewise.arg_names"] = ArrayAttr(tuple(map(StringAttr, self.argument_names)))
        return module


kernel_program = lru_cache(maxsize=256)(_KernelProgram)


def _add_pointees(kernel: Any, count: int) -> None:
    """The simulator's pointers are no host addresses, so an integer is translated as it becomes a pointer."""
    pointees = [list(map(kernel.body.entry.add_argument, _POINTEE_TYPES)) for _ in range(count)]
    kernel.function_type = FuncType(tuple(argument.type for argument in kernel.body.entry.args), ())
    kernel.attrs.pop("arg_attrs", None)
    for block in kernel.body.blocks:
        ops, block.ops = block.ops, []
        for op in ops:
            if op.name == "llvm.inttoptr" and (op.arg.type, op.res.type) == (i64, _GLOBAL_POINTER):
                op.arg = _translated(Builder(block, op.location), op.arg, pointees)
            block.append(op)


def _translated(b: Builder, address: Value, pointees: list[list[Value]]) -> Value:
    result = address
    for pointer, start, size in reversed(pointees):
        offset = b.llvm.sub(address, start)
        inside = b.llvm.ptrtoint(getelementptr(b, pointer, i8, [offset]), type=i64)
        result = b.llvm.select(b.llvm.icmp(offset, size, predicate="ult"), inside, result)
    return result
