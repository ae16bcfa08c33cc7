"""The values of host code, as Python sees them while it serves a request."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lanewise.dialects.llvm.layout import size_of
from lanewise.ir.core import Value
from lanewise.ir.diagnostics import KernelFault
from lanewise.ir.types import Type, UnrankedMemRefType
from lanewise.passes.lower.conversion.types import TypeConverter
from lanewise.runner.memory import Memory
from lanewise.runner.requests import WORD, Request


def element_bytes(type: Type) -> int:
    return size_of(TypeConverter()[type.element])


class MemRef(NamedTuple):
    type: Type
    allocated: int
    aligned: int
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    def words(self) -> list[int]:
        return [self.allocated, self.aligned, self.offset, *self.sizes, *self.strides]


class Call:
    """One request that host code has stopped at."""

    def __init__(self, request: Request, mailbox: int, memory: Memory) -> None:
        self.request, self.mailbox, self.memory = request, mailbox, memory

    def fault(self, message: str, help: str | None = None) -> KernelFault:
        return self.memory.fault(f"'{self.request.op.name}' op {message}", help)

    def parts(self, operand: Value) -> list[bytes]:
        return [
            self.memory.span(self.mailbox + part.start, part.size).tobytes()
            for part in self.request.operands[operand]
        ]

    def integers(self, operand: Value) -> list[int]:
        return [int.from_bytes(part, "little", signed=True) for part in self.parts(operand)]

    def integer(self, operand: Value) -> int:
        return self.integers(operand)[0]

    def memref(self, operand: Value) -> MemRef:
        words = self.integers(operand)
        if isinstance(operand.type, UnrankedMemRefType):
            rank, descriptor = words
            words = self.memory.span(descriptor, WORD * (3 + 2 * rank)).view(np.int64).tolist()
        allocated, aligned, offset, *extents = words
        rank = len(extents) // 2
        return MemRef(operand.type, allocated, aligned, offset, tuple(extents[:rank]), tuple(extents[rank:]))

    def elements(self, memref: MemRef, *, from_host: bool = False, writes: bool = False) -> NDArray[np.void]:
        """The memref's own memory, with each element as plain bytes."""
        size = element_bytes(memref.type)
        if 0 in memref.sizes:
            return np.empty([max(each, 0) for each in memref.sizes], f"V{size}")
        allocation, start = self.memory.find(memref.aligned, from_host=from_host)
        if writes and not allocation.data.flags.writeable:
            raise self.fault(f"writes to {allocation.name}, which is constant")
        reaches = [(count - 1) * stride for count, stride in zip(memref.sizes, memref.strides)]
        first, last = (memref.offset + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
        if (
            min(memref.sizes, default=1) < 0
            or start + first * size < 0
            or start + (last + 1) * size > allocation.size
        ):
            shape = f"sizes {list(memref.sizes)}, strides {list(memref.strides)} and offset {memref.offset}"
            raise self.fault(f"is out of bounds: a memref of {shape} leaves {allocation.name}")
        strides = [stride * size * (count > 1) for count, stride in zip(memref.sizes, memref.strides)]
        return np.ndarray(memref.sizes, f"V{size}", allocation.data, start + memref.offset * size, strides)
