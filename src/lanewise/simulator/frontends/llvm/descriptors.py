"""Buffer descriptors as bits. Elsewhere one is its base, number of records and flags, and then any offset.

Except on gfx1250, the base holds the stride in its top 16 bits.
"""

from __future__ import annotations

from lanewise.dialects.llvm.layout import BUFFER, FAT_POINTER
from lanewise.dialects.llvm.types import PointerType
from lanewise.hardware.chips import Feature
from lanewise.ir.types import Type
from lanewise.simulator.frontends.llvm.builder import Builder, Tree
from lanewise.simulator.graph.nodes import I32, I64, Node

BASE_BITS = 48
_SIZE = 16


def is_descriptor(type: Type) -> bool:
    return isinstance(type, PointerType) and type.space in (BUFFER, FAT_POINTER)


def _layout(b: Builder) -> tuple[int, int]:
    """The width of the base, and the bit at which the number of records starts."""
    return (57, 57) if Feature.BUFFER_45_BIT_SIZE in b.target.chip.has else (64, 64)


def unpack_descriptor(b: Builder, data: Node) -> Tree:
    """A fat pointer's offset comes before its descriptor."""
    start, (base_bits, records_at) = data.size - _SIZE, _layout(b)
    words = [b.slice(data, at, 4) for at in range(start, data.size, 4)]
    low, high = (
        b.compute("or", I64, b.resize(x, I32, 64), b.compute("shl", I64, b.resize(y, I32, 64), 32))
        for x, y in (words[:2], words[2:])
    )
    records = b.compute("shl", I64, high, 64 - records_at)
    if records_at < 64:
        records = b.compute("or", I64, records, b.compute("lshr", I64, low, records_at))
    base = b.compute("and", I64, low, (1 << base_bits) - 1)
    records = b.compute("and", I64, records, b.target.chip.max_buffer_bytes)
    return (base, records, words[3], *[b.slice(data, 0, 4)] * bool(start))


def pack_descriptor(b: Builder, descriptor: Tree) -> Node:
    (base, records, flags, *offset), (base_bits, records_at) = descriptor, _layout(b)
    low = b.compute("and", I64, base, (1 << base_bits) - 1)
    if records_at == 64:
        return b.join([*offset, low, b.resize(records, I64, 32), flags])
    low = b.compute("or", I64, low, b.compute("shl", I64, records, records_at))
    return b.join([*offset, low, b.compute("lshr", I64, records, 64 - records_at)])
