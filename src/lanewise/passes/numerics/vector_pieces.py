"""Builds the vector ops that cut and join vectors, leaving out those that would change nothing."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.builder import Builder
from lanewise.ir.core import Value
from lanewise.ir.types import Type, VectorType, vector


def reshaped(b: Builder, value: Value, type: Type) -> Value:
    """The same elements in another shape. A scalar counts as a shape of one element."""
    if value.type is type:
        return value
    if not isinstance(type, VectorType):
        return element(b, value, *[0] * value.type.rank)
    if not isinstance(value.type, VectorType):
        return b.vector.broadcast(value, type=type)
    return b.vector.shape_cast(value, type=type)


def flattened(b: Builder, value: Value) -> Value:
    return reshaped(b, value, vector(value.type.count, value.type.element))


def element(b: Builder, source: Value, *position: int) -> Value:
    return b.vector.extract(source, [], static_position=position, type=source.type.element)


def block_of(b: Builder, source: Value, offsets: Sequence[int], sizes: Sequence[int]) -> Value:
    if tuple(sizes) == source.type.shape:
        return source
    return b.vector.extract_strided_slice(source, offsets=offsets, sizes=sizes, strides=[1] * len(sizes))


def piece(b: Builder, row: Value, start: int, most: int) -> Value:
    """Up to `most` elements of a 1-D vector."""
    return block_of(b, row, [start], [min(most, row.type.count - start)])


def with_part(b: Builder, whole: Value, part: Value, *position: int) -> Value:
    """`whole` with a scalar or a block put in at a position."""
    if part.type is whole.type:
        return part
    if not isinstance(part.type, VectorType):
        return b.vector.insert(part, whole, [], static_position=position)
    return b.vector.insert_strided_slice(part, whole, offsets=position, strides=[1] * part.type.rank)
