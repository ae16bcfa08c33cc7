"""Reads the ops that only LLVM's form has, and that are no instruction: constants, aggregates and addressing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from lanewise.dialects.llvm.aggregates import ShuffleVector
from lanewise.dialects.llvm.intrinsics import Assume
from lanewise.dialects.llvm.memory import GetElementPtr, LoadOrStore
from lanewise.ir.core import Value
from lanewise.ir.types import Type
from lanewise.simulator.frontends.llvm.translation import ordering_of
from lanewise.simulator.frontends.llvm.values import (
    Tree,
    as_node,
    as_value,
    is_aggregate,
    members,
    parts,
    shape_of,
    value_shape,
)
from lanewise.simulator.graph.nodes import I1, I32, Node, assemble
from lanewise.simulator.instructions.builder import Builder, splat
from lanewise.simulator.instructions.instruction import Descriptor
from lanewise.simulator.instructions.pointers import Pointer, pointer_shape
from lanewise.simulator.meaning import Shape


def member_at(tree: Tree, path: Sequence[int]) -> Tree:
    return reduce(lambda outer, position: parts(outer)[position], path, tree)


def with_member(tree: Tree, path: Sequence[int], member: Tree) -> Tree:
    if not path:
        return member
    old = parts(tree)
    return (*old[: path[0]], with_member(old[path[0]], path[1:], member), *old[path[0] + 1 :])


def selected(b: Builder, condition: Node, chosen: Tree, otherwise: Tree) -> Tree:
    if isinstance(chosen, Node):
        return b.select(condition, chosen, as_node(otherwise))
    pairs = [selected(b, condition, *pair) for pair in zip(chosen, parts(otherwise))]
    return Descriptor(*map(as_node, pairs)) if isinstance(chosen, Descriptor) else tuple(pairs)


def shuffled(b: Builder, op: ShuffleVector, args: list[Tree]) -> Node:
    shape, vectors = shape_of(op.operands[0].type), list(map(as_node, args))
    count, size = shape.count, shape.element_size
    anything = b.poison(size), 0, size
    return b.add(
        assemble([(vectors[n // count], n % count * size, size) if n >= 0 else anything for n in op.mask])
    )


def assumed(b: Builder, op: Assume, args: list[Tree]) -> Tree:
    """Of what its bundles can say, only alignment is checked."""
    values = dict(zip(op.operands, args))
    b.emit("assume", (as_node(args[0]), I1))
    for tag, operands in op.bundles():
        if tag == "align" and len(operands) == 2 and isinstance(address := values[operands[0]], Node):
            b.expect_aligned(address, as_node(values[operands[1]]).constant or 1)
    return ()


def _broadcast(b: Builder, value: Node, shape: Shape, count: int) -> Node:
    return b.join([value] * count) if shape.count < count else value


def element_address(b: Builder, op: GetElementPtr, args: list[Tree]) -> Tree:
    base, dynamic = as_value(args[0]), map(as_node, args[1:])
    if isinstance(base, Descriptor):
        shape, address = I32, base.offset
    else:
        shape = shape_of(op.results[0].type)
        address = _broadcast(b, base, shape_of(op.operands[0].type), shape.count)
    for index, stride in op.offsets():
        if isinstance(index, Value):
            given = shape_of(index.type)
            steps = b.resize(next(dynamic), given, shape.bits, signed=True)
            offset = b.compute("mul", shape, _broadcast(b, steps, given, shape.count), stride)
        else:
            offset = splat(index * stride, shape)
        address = b.compute("add", shape, address, offset)
    return base._replace(offset=address) if isinstance(base, Descriptor) else address


def place_of_aggregate(b: Builder, op: LoadOrStore, address: Tree) -> Pointer:
    shape = pointer_shape(value_shape(op.operands[-1].type))
    return Pointer(b, as_value(address), shape, ordering=ordering_of(op))


def load_members(place: Pointer, type: Type) -> Tree:
    if is_aggregate(type):
        return tuple(load_members(place + offset, member) for member, offset in members(type))
    return place.load(value_shape(type))


def store_members(place: Pointer, value: Tree, type: Type) -> None:
    if not is_aggregate(type):
        return place.store(as_value(value), value_shape(type))
    for part, (member, offset) in zip(parts(value), members(type)):
        store_members(place + offset, part, member)
