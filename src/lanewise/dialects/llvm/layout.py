"""Address spaces on AMD GPUs, and the sizes and alignments of LLVM's types there, in bytes."""

from __future__ import annotations

from functools import lru_cache

from lanewise.dialects.llvm.types import ArrayType, PointerType, StructType
from lanewise.ir.types import IntegerType, Type

GENERIC, GLOBAL, WORKGROUP, CONSTANT, PRIVATE = 0, 1, 3, 4, 5
FAT_POINTER, BUFFER, STRUCTURED_POINTER = 7, 8, 9
# As MLIR's convert-gpu-to-rocdl records it.
DATA_LAYOUT = (
    "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128:128:48-"
    "p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-"
    "v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
)
_POINTER_BITS = {
    int(name[1:] or 0): int(sizes[0])
    for name, *sizes in (entry.split(":") for entry in DATA_LAYOUT.split("-"))
    if name[0] == "p"
}
_WIDEST_INTEGER_ALIGNMENT = 8


def pointer_bits(space: int) -> int:
    return _POINTER_BITS.get(space, _POINTER_BITS[0])


def bits_of(type: Type) -> int:
    """The width of a scalar, a pointer or a vector."""
    element = type.element
    return type.count * (pointer_bits(element.space) if isinstance(element, PointerType) else element.bits)


def stored_size(type: Type) -> int:
    """How much a load or a store touches."""
    return size_of(type) if isinstance(type, ArrayType | StructType) else -(-bits_of(type) // 8)


@lru_cache(maxsize=1024)
def size_of(type: Type) -> int:
    """The distance from one element of an array to the next."""
    if isinstance(type, ArrayType):
        return type.length * size_of(type.item)
    end = _struct_boundaries(type)[-1] if isinstance(type, StructType) else stored_size(type)
    return end + -end % align_of(type)


@lru_cache(maxsize=1024)
def align_of(type: Type) -> int:
    if isinstance(type, ArrayType):
        return align_of(type.item)
    if isinstance(type, StructType):
        return 1 if type.packed else max(map(align_of, type.members), default=1)
    natural = 1 << (stored_size(type) - 1).bit_length()
    return min(natural, _WIDEST_INTEGER_ALIGNMENT) if isinstance(type, IntegerType) else natural


def field_offsets(type: StructType) -> tuple[int, ...]:
    return _struct_boundaries(type)[:-1]


@lru_cache(maxsize=1024)
def _struct_boundaries(type: StructType) -> tuple[int, ...]:
    """Where each member starts, and where the last one ends."""
    starts, end = [], 0
    for member in type.members:
        starts.append(end if type.packed else end + -end % align_of(member))
        end = starts[-1] + size_of(member)
    return *starts, end
