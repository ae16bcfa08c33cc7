"""Casts of pointers, and ordinary accesses to memory."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.simulator.graph.addresses import points_into
from lanewise.simulator.graph.nodes import I1, I8, I64, Call, Node, const
from lanewise.simulator.instructions import atomics
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.descriptors import pack_descriptor, unpack_descriptor
from lanewise.simulator.instructions.instruction import (
    BUFFER,
    FAT_POINTER,
    LDS,
    Descriptor,
    Instruction,
    Refusal,
    Value,
)
from lanewise.simulator.instructions.pointers import Pointer, moved_to_space, pointer, pointer_shape
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.meaning import Helper, Shape
from lanewise.simulator.state import Intent, Space

_WIDEST_COPY = 256


@meaning("ptrtoint inttoptr ptrtoaddr")
def pointer_bits(b: Builder, i: Instruction) -> Value:
    source, shape, result = i.operands[0], i.shape(), i.result
    if isinstance(source, Descriptor):
        source = b.from_bytes(pack_descriptor(b, source, i.shapes[0] == FAT_POINTER), shape)
    value = b.resize(source, shape, result.bits)
    return unpack_descriptor(b, b.to_bytes(value, result)) if i.results[0] in (BUFFER, FAT_POINTER) else value


@meaning("ptrmask")
def masked_pointer(b: Builder, i: Instruction) -> Node:
    return b.compute("and", i.result, i.arg(0), b.resize(i.arg(1), i.shape(1), i.result.bits, signed=True))


@meaning("addrspacecast amdgcn.addrspacecast.nonnull")
def space_cast(b: Builder, i: Instruction) -> Value:
    if (i.shapes[0], i.results[0]) == (BUFFER, FAT_POINTER):
        return i.operands[0]
    if i.result.bits > 64:
        raise Refusal("it cannot make a buffer pointer of an address")
    b.has_flat_lds |= pointer_shape(i.shapes[0]).space is Space.LDS
    return moved_to_space(b, i.arg(0), i.shape(), i.result)


@meanings({"amdgcn.is.shared": Space.LDS, "amdgcn.is.private": Space.PRIVATE})
def space_test(b: Builder, i: Instruction, space: Space) -> Node:
    return b.call(Call(Helper(points_into, (space,)), (I64,), (I1,)), i.arg(0))


@meaning("load")
def load(b: Builder, i: Instruction) -> Value:
    return pointer(b, i, 0).load(i.results[0])


@meaning("store")
def store(b: Builder, i: Instruction) -> None:
    is_copy = b.promises.copies_in_lds and i.shapes[1] == LDS
    pointer(b, i, 1).store(
        i.operands[0], i.shapes[0], Intent.WRITE | Intent.COPY if is_copy else Intent.WRITE
    )


@meanings(
    {f"atomicrmw.{name}": name for name in atomics.NAMES - {"cmpxchg", "arrive"}}
    | {f"amdgcn.{space}.atomic.{name}.num": name for space in ("flat", "global") for name in ("fmax", "fmin")}
    | {"amdgcn.global.atomic.fadd": "fadd"}
)
def atomic_update(b: Builder, i: Instruction, name: str) -> Node:
    return pointer(b, i, 0).update(name, i.shape(1), i.arg(1), is_native=i.name.startswith("amdgcn."))


@meaning("cmpxchg")
def compare_exchange(b: Builder, i: Instruction) -> tuple[Node, Node]:
    old = pointer(b, i, 0).update("cmpxchg", i.shape(1), i.arg(2), i.arg(1))
    return old, b.compare("eq", i.shape(1), old, i.arg(1))


def _whole_bytes(shape: Shape) -> Shape:
    if shape.bits != 8 * shape.element_size:
        raise Refusal(f"the elements of {shape} are not whole bytes")
    return shape


def _passed_through(b: Builder, i: Instruction, loaded: Node) -> Node:
    rest = i.arg(2) if i.operands[2:] else 0
    return b.compute("select", i.result._replace(kind="int"), i.arg(1), loaded, rest)


@meaning("masked.load")
def masked_load(b: Builder, i: Instruction) -> Node:
    loaded = pointer(b, i, 0).access(_whole_bytes(i.result).size, Intent.READ, mask=i.arg(1))
    return _passed_through(b, i, loaded)


@meaning("masked.store")
def masked_store(b: Builder, i: Instruction) -> None:
    pointer(b, i, 1).access(_whole_bytes(i.shape()).size, Intent.WRITE, i.arg(0), mask=i.arg(2))


def _element_pointers(
    b: Builder, i: Instruction, position: int, shape: Shape, is_compressed: bool
) -> list[tuple[Pointer, Node]]:
    """Each element's pointer and flag. Compressed elements follow one another in memory."""
    flags = b.elements(i.arg(position + 1), i.shape(position + 1))
    if is_compressed:
        pointers = [pointer(b, i, position)]
        for flag in flags[:-1]:
            pointers.append(pointers[-1] + b.compute("mul", I64, b.resize(flag, I1, 64), shape.element_size))
    else:
        one = pointer_shape(i.shapes[position])._replace(length=1)
        pointers = [Pointer(b, each, one) for each in b.elements(i.arg(position), i.shape(position))]
    return list(zip(pointers, flags))


@meanings({"masked.gather": False, "masked.expandload": True})
def gather(b: Builder, i: Instruction, is_compressed: bool) -> Node:
    size, places = i.result.element_size, _element_pointers(b, i, 0, _whole_bytes(i.result), is_compressed)
    return _passed_through(b, i, b.join([each.access(size, Intent.READ, mask=flag) for each, flag in places]))


@meanings({"masked.scatter": False, "masked.compressstore": True})
def scatter(b: Builder, i: Instruction, is_compressed: bool) -> None:
    places = _element_pointers(b, i, 1, _whole_bytes(i.shape()), is_compressed)
    for value, (each, flag) in zip(b.elements(i.arg(0), i.shape()), places):
        each.access(value.size, Intent.WRITE, value, mask=flag)


class _BlockMove(NamedTuple):
    fills: bool = False
    may_overlap: bool = False


@meanings(
    {
        "memcpy memcpy.inline": _BlockMove(),
        "memmove": _BlockMove(may_overlap=True),
        "memset memset.inline": _BlockMove(fills=True),
    }
)
def block_move(b: Builder, i: Instruction, how: _BlockMove) -> None:
    target, length = pointer(b, i, 0), b.resize(i.arg(2), i.shape(2), 64)

    def move(offset: Node, size: int) -> None:
        data = (
            b.join([i.arg(1)] * size) if how.fills else (pointer(b, i, 1) + offset).access(size, Intent.READ)
        )
        (target + offset).access(size, Intent.WRITE, data)

    if length.constant and length.constant <= _WIDEST_COPY:
        return move(const(0, 8), length.constant)
    loop, (done,) = b.block_taking([I64])
    b.jump(loop, [const(0, 8)])
    b.block = loop
    b.block, after = b.branch(b.compare("ult", I64, done, length))
    offset = done
    if how.may_overlap and i.shape(0) == i.shape(1):  # Backwards, when the target follows the source.
        from_end = b.compute("sub", I64, b.compute("sub", I64, length, done), 1)
        offset = b.select(b.compare("ugt", i.shape(0), i.arg(0), i.arg(1)), from_end, done)
    move(offset, I8.size)
    b.jump(loop, [b.compute("add", I64, done, 1)])
    b.block = after
