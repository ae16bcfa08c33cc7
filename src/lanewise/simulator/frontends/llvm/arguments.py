"""Reads a kernel's arguments from where the launch puts them."""

from __future__ import annotations

import ctypes

from lanewise.abi.lowered import referenced_type
from lanewise.abi.signature import KernelSignature, Slot
from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import ArrayType, StructType
from lanewise.ir.types import Type
from lanewise.simulator.frontends.llvm.builder import Builder, Tree, members, packed_size, shape_of, shapes_of
from lanewise.simulator.graph.nodes import Node, Opcode, raw
from lanewise.simulator.plan import Allocation
from lanewise.simulator.state import Space, Worker


def read_arguments(b: Builder, kernel: Func, signature: KernelSignature) -> list[Tree]:
    return [
        _reference(b, position, slot)
        if referenced_type(kernel, position)
        else _value(b, argument.type, slot.offset)
        for position, (argument, slot) in enumerate(zip(kernel.body.entry.args, signature.slots))
    ]


def _reference(b: Builder, position: int, slot: Slot) -> Node:
    name = f"argument {position}, a struct passed by value"
    return b.allocate(
        slot, 64, lambda: Allocation(name, Space.GLOBAL, slot.size, b"", False, "arguments", slot.offset)
    )


def _value(b: Builder, type: Type, offset: int) -> Tree:
    if isinstance(type, ArrayType | StructType):
        shapes_of(type)  # It refuses one that is too large.
        return tuple(_value(b, member, offset + start) for member, start in members(type))
    shape = shape_of(type)
    start, words = ctypes.sizeof(Worker) + offset, raw(packed_size(shape))
    step = words.element_size
    parts = [b.prologue.add(Node(Opcode.STATE, (), step, start + at)) for at in range(0, words.size, step)]
    return b.from_bytes(b.join(parts), shape)
