"""The amdgpu dialect object, its memory spaces, and what its ops have in common."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.builtin import FLOATS
from lanewise.ir.attributes import IntegerAttr
from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import counted
from lanewise.ir.dialect import Dialect
from lanewise.ir.kinds import EnumAttr
from lanewise.ir.types import MemRefType

amdgpu = Dialect("amdgpu")

# Each case has the number of its address space in LLVM.
ADDRESS_SPACE = amdgpu.enum(
    "address_space", {"fat_raw_buffer": 7, "buffer_rsrc": 8, "fat_structured_buffer": 9}, brackets=True
)
FAT_RAW_BUFFER = ADDRESS_SPACE.wrap("fat_raw_buffer")

OCP_FP8 = FLOATS["f8E4M3FN"], FLOATS["f8E5M2"]
FP8 = *OCP_FP8, FLOATS["f8E4M3FNUZ"], FLOATS["f8E5M2FNUZ"]
FP6 = FLOATS["f6E2M3FN"], FLOATS["f6E3M2FN"]
FP4 = FLOATS["f4E2M1FN"]
E8M0 = FLOATS["f8E8M0FNU"]

_NUMBERED_SPACES = {0: "global", 1: "global", 3: "workgroup", 7: "fat_raw_buffer"}


def memory_space(memref: MemRefType) -> str | None:
    """The keyword of a memref's space, be that a number, an attribute of gpu or amdgpu, or left out."""
    if memref.space is None:
        return "global"
    if isinstance(memref.space, IntegerAttr):
        return _NUMBERED_SPACES.get(memref.space.value)
    return str(memref.space.value) if isinstance(memref.space, EnumAttr) else None


def check_access(op: Op, memref: Value[MemRefType], indices: Sequence[Value], *spaces: str) -> None:
    """That a memref lies in one of these spaces, and has an index for each dimension."""
    if memory_space(memref.type) not in spaces:
        raise op.error(f"needs a memref in {' or '.join(spaces)} memory, but has {memref.type}")
    if len(indices) != memref.type.rank:
        raise op.error(
            f"needs {counted(memref.type.rank, 'subscript')} for {memref.type}, not {len(indices)}"
        )


def check_same_element(op: Op, first: Value, second: Value) -> None:
    if first.type.element is not second.type.element:
        raise op.error(f"needs one element type, but has {first.type} and {second.type}")
