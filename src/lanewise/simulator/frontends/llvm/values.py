"""LLVM's types as shapes, and its values as trees: a struct or an array is a tuple of its members."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeAlias

from lanewise.dialects.llvm import layout
from lanewise.dialects.llvm.types import ArrayType, PointerType, StructType
from lanewise.ir.limits import MAX_SIMULATED_INTEGER_BITS, MAX_VALUE_BYTES
from lanewise.ir.types import FloatType, IntegerType, Type
from lanewise.simulator.graph.nodes import I32, I64, Node
from lanewise.simulator.instructions import instruction
from lanewise.simulator.instructions.instruction import Descriptor, Refusal, Value, ValueShape, plain_shape
from lanewise.simulator.meaning import Shape

Tree: TypeAlias = "Node | Descriptor | tuple[Tree, ...]"
POINTERS = {
    layout.GENERIC: instruction.FLAT,
    layout.GLOBAL: instruction.GLOBAL,
    layout.CONSTANT: instruction.GLOBAL,
    layout.WORKGROUP: instruction.LDS,
    layout.PRIVATE: instruction.PRIVATE,
}
_DESCRIPTORS = {layout.BUFFER: instruction.BUFFER, layout.FAT_POINTER: instruction.FAT_POINTER}
_MAX_MEMBERS = 1 << 14


@cache
def value_shape(type: Type) -> ValueShape:
    """Of any type but a struct or an array."""
    element = type.element
    shape: ValueShape
    if isinstance(type, PointerType) and type.space in _DESCRIPTORS:
        return _DESCRIPTORS[type.space]
    if isinstance(element, PointerType) and element.space in POINTERS:
        shape = POINTERS[element.space]._replace(length=type.count)
    elif isinstance(element, IntegerType) and 0 < element.bits <= MAX_SIMULATED_INTEGER_BITS:
        shape = Shape("int", element.bits, type.count)
    elif isinstance(element, FloatType) and element.text in ("f16", "bf16", "f32", "f64"):
        shape = Shape("bfloat" if element.text == "bf16" else "float", element.bits, type.count)
    else:
        raise Refusal(f"it has no use for a value of type {type} here")
    if not 0 < (size := plain_shape(shape).size) <= MAX_VALUE_BYTES:
        raise Refusal(f"a lane's value takes at most {MAX_VALUE_BYTES} bytes, and {type} takes {size}")
    return shape


def _is_descriptor(type: Type) -> bool:
    return isinstance(type, PointerType) and type.space in _DESCRIPTORS


@cache
def shape_of(type: Type) -> Shape:
    """Of a type that one node holds."""
    if _is_descriptor(type):
        raise Refusal(f"it has no use for a value of type {type} here")
    return plain_shape(value_shape(type))


def is_aggregate(type: Type) -> bool:
    return isinstance(type, ArrayType | StructType)


@cache
def _member_count(type: Type) -> int:
    if isinstance(type, ArrayType):
        return type.length * max(1, _member_count(type.item))
    return sum(map(_member_count, type.members)) if isinstance(type, StructType) else 1


def placed_members(type: Type) -> list[tuple[Type, int]]:
    """The types and byte offsets of an aggregate's members."""
    if isinstance(type, ArrayType):
        return [(type.item, position * layout.size_of(type.item)) for position in range(type.length)]
    assert isinstance(type, StructType)
    return list(zip(type.members, layout.field_offsets(type)))


@cache
def members(type: Type) -> list[tuple[Type, int]]:
    """The same, for an aggregate that is held as a value."""
    if _member_count(type) > _MAX_MEMBERS:
        raise Refusal(f"a value holds at most {_MAX_MEMBERS} members", "keep large arrays in memory")
    return placed_members(type)


def grow(type: Type, make: Callable[[Shape], Node]) -> Tree:
    """A value of this type, whose nodes are made in order."""
    if is_aggregate(type):
        return tuple([grow(member, make) for member, _ in members(type)])
    if _is_descriptor(type):
        return Descriptor(make(I64), make(I64), make(I32), make(I32))
    return make(shape_of(type))


def leaves(tree: Tree) -> Iterator[Node]:
    if isinstance(tree, Node):
        yield tree
    else:
        for member in tree:
            yield from leaves(member)


def parts(tree: Tree) -> tuple[Tree, ...]:
    assert isinstance(tree, tuple)
    return tree


def as_node(tree: Tree) -> Node:
    if not isinstance(tree, Node):
        raise Refusal("it has no use for a struct, an array or a buffer pointer here")
    return tree


def as_value(tree: Tree) -> Value:
    return tree if isinstance(tree, Descriptor) else as_node(tree)
