"""Buffer descriptors as bits."""

from __future__ import annotations

from lanewise.hardware.chips import Feature
from lanewise.simulator.graph.nodes import I32, I64, Node, const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import (
    Descriptor,
)

BASE_BITS = 48
_SIZE = 16


def _layout(b: Builder) -> tuple[int, int]:
    """The width of the base, and the bit at which the number of records starts."""
    return (57, 57) if Feature.BUFFER_45_BIT_SIZE in b.target.chip.has else (64, 64)


def unpack_descriptor(b: Builder, data: Node) -> Descriptor:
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
    return Descriptor(base, records, words[3], b.slice(data, 0, 4) if start else const(0, 4))


def pack_descriptor(b: Builder, descriptor: Descriptor, with_offset: bool) -> Node:
    (base, records, flags, _), (base_bits, records_at) = descriptor, _layout(b)
    offset = [descriptor.offset] if with_offset else []
    low = b.compute("and", I64, base, (1 << base_bits) - 1)
    if records_at == 64:
        return b.join([*offset, low, b.resize(records, I64, 32), flags])
    low = b.compute("or", I64, low, b.compute("shl", I64, records, records_at))
    high = b.compute("shl", I64, b.resize(flags, I32, 64), 32)
    return b.join(
        [*offset, low, b.compute("or", I64, high, b.compute("lshr", I64, records, 64 - records_at))]
    )
