"""Constants, as values and as they lie in memory."""

from __future__ import annotations

from collections.abc import Iterator

from lanewise.dialects.llvm.layout import size_of
from lanewise.dialects.llvm.types import ArrayType
from lanewise.ir.attributes import ArrayAttr, Attribute, DenseElementsAttr, FloatAttr, IntegerAttr, StringAttr
from lanewise.ir.types import Type
from lanewise.simulator.frontends.llvm.values import (
    Tree,
    as_node,
    grow,
    is_aggregate,
    members,
    parts,
    placed_members,
    shape_of,
)
from lanewise.simulator.graph.nodes import Node, const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.meaning import Shape


def _codes(attribute: Attribute) -> Iterator[int]:
    if isinstance(attribute, DenseElementsAttr):
        return iter(attribute.all_codes)
    if isinstance(attribute, StringAttr):
        return iter(attribute.data)
    assert isinstance(attribute, FloatAttr | IntegerAttr)
    return iter([attribute.code if isinstance(attribute, FloatAttr) else attribute.value])


def _from_codes(codes: Iterator[int], shape: Shape) -> Node:
    size, mask = shape.element_size, (1 << shape.bits) - 1
    data = b"".join([(next(codes) & mask).to_bytes(size, "little") for _ in range(shape.count)])
    return const(int.from_bytes(data, "little"), shape.size)


def constant_value(attribute: Attribute, type: Type) -> Tree:
    if isinstance(attribute, ArrayAttr):
        return tuple(
            constant_value(item, member) for item, (member, _) in zip(attribute.value, members(type))
        )
    codes = _codes(attribute)
    return grow(type, lambda shape: _from_codes(codes, shape))


def constant_bytes(b: Builder, attribute: Attribute, type: Type) -> bytes:
    """Unlike a value, it may be of any size."""
    if isinstance(attribute, ArrayAttr):
        data = bytearray(size_of(type))
        for part, (member, offset) in zip(attribute.value, placed_members(type)):
            data[offset : offset + size_of(member)] = constant_bytes(b, part, member)
        return bytes(data)
    item = type
    while isinstance(item, ArrayType):
        item = item.item
    shape, codes = shape_of(item), _codes(attribute)
    items = (b.to_bytes(_from_codes(codes, shape), shape) for _ in range(size_of(type) // size_of(item)))
    return b"".join([node.bits.to_bytes(size_of(item), "little") for node in items])


def value_bytes(b: Builder, value: Tree, type: Type) -> bytes | None:
    """None, if it is not constant."""
    if not is_aggregate(type):
        bits = b.to_bytes(as_node(value), shape_of(type)).constant
        return None if bits is None else bits.to_bytes(size_of(type), "little")
    data = bytearray(size_of(type))
    for part, (member, offset) in zip(parts(value), members(type)):
        if (inner := value_bytes(b, part, member)) is None:
            return None
        data[offset : offset + len(inner)] = inner
    return bytes(data)
