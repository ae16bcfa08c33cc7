"""Which of a kernel's arrays must fit a buffer descriptor, so that a launch can refuse one that does not."""

from __future__ import annotations

from lanewise.ir.core import Op, Value
from lanewise.ir.functions import FunctionLike
from lanewise.ir.types import MemRefType

_SAME_ARRAY = ("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")


def buffer_arguments(kernel: FunctionLike) -> tuple[int, ...]:
    """A kernel that has a buffer in one branch and plain accesses in another may choose by the size."""
    entry = kernel.body.entry
    positions: dict[Value, int] = {
        argument: position
        for position, argument in enumerate(entry.args[: len(kernel.function_type.inputs)])
        if isinstance(type := argument.type, MemRefType) and (type.layout or not type.is_static)
    }
    always, sometimes, otherwise = set[int](), set[int](), set[int]()
    for op in kernel.walk() if positions else ():
        for position in [positions[operand] for operand in op.operands if operand in positions]:
            if op.name in _SAME_ARRAY:
                positions[op.results[0]] = position
            elif _spans_its_memref(op):
                (always if op.parent is entry else sometimes).add(position)
            elif op.name != "memref.dim":
                otherwise.add(position)
    return tuple(sorted(always | (sometimes - otherwise)))


def _spans_its_memref(op: Op) -> bool:
    if not op.name.startswith("amdgpu."):
        return False
    from lanewise.dialects.amdgpu.buffers import FatRawBufferCast, RawBufferOp

    return isinstance(op, RawBufferOp) or (isinstance(op, FatRawBufferCast) and not op.ends_within_reach)
