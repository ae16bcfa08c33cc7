"""Reads a kernel's arguments from where the launch puts them."""

from __future__ import annotations

from lanewise.abi.lowered import referenced_type
from lanewise.abi.signature import KernelSignature, Slot
from lanewise.dialects.llvm.symbols import Func
from lanewise.ir.types import Type
from lanewise.simulator.frontends.llvm.values import (
    Tree,
    is_aggregate,
    members,
    shape_of,
)
from lanewise.simulator.graph.nodes import Node
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.plan import Allocation
from lanewise.simulator.state import Space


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
    if is_aggregate(type):
        return tuple(_value(b, member, offset + start) for member, start in members(type))
    return b.argument(offset, shape_of(type))
