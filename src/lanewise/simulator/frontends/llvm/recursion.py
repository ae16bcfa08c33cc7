"""Recursive calls. A call jumps to the one copy of its function, and a return jumps back by the call's number.

A function's values that are needed after a call, or in another block, are kept in a frame on the lane's stack.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from lanewise.dialects.llvm.symbols import Func
from lanewise.ir.core import Value
from lanewise.ir.types import i32
from lanewise.simulator.frontends.llvm.body import Body
from lanewise.simulator.frontends.llvm.stack import Stack
from lanewise.simulator.frontends.llvm.values import (
    Tree,
    as_node,
    grow,
    leaves,
)
from lanewise.simulator.graph.nodes import I32, Block, Opcode, const
from lanewise.simulator.instructions.instruction import PRIVATE
from lanewise.simulator.instructions.pointers import Pointer
from lanewise.simulator.state import Intent

if TYPE_CHECKING:
    from lanewise.simulator.frontends.llvm.functions import Reader

_LINK_BYTES = 8  # A frame starts with the call's number and the caller's frame.


class Recursion:
    """The recursive functions that one call from outside them reaches."""

    def __init__(self, b: Reader, stack: Stack) -> None:
        self.b, self.stack = b, stack
        self.copies: dict[Func, _Copy] = {}

    def call(self, function: Func, arguments: list[Tree]) -> Tree:
        b, is_new = self.b, function not in self.copies
        copy = self.copies[function] = _Copy(b, self.stack, function) if is_new else self.copies[function]
        b.jump_with(copy.entry, (const(len(copy.continuations), 4), *arguments))
        copy.continuations.append(after := Block())
        if is_new:
            call = b.location
            copy.read_function()
            b.location = call
        b.block = after
        return copy.result

    def finish(self) -> None:
        b, after = self.b, self.b.block
        for copy in self.copies.values():
            b.block = copy.exit
            for number, continuation in enumerate(copy.continuations[:-1]):
                b.block, otherwise = b.branch(b.compare("eq", I32, copy.returning_to, number))
                b.jump(continuation)
                b.block = otherwise
            b.jump(copy.continuations[-1])
        b.block = after


class _Copy(Body):
    def __init__(self, b: Reader, stack: Stack, function: Func) -> None:
        type = function.function_type
        self.entry, (called_by, *arguments) = b.block_with([i32, *type.inputs])
        self.exit, (returning_to, *results) = b.block_with([i32, *type.results])
        self.called_by, self.returning_to = as_node(called_by), as_node(returning_to)
        self.result = results[0] if results else ()
        super().__init__(b, function.regions[0], arguments, self.entry)
        self.stack = stack
        self.continuations: list[Block] = []
        self.offsets: dict[Value, int] = {}
        self.size = _LINK_BYTES
        for value in self._lasting_values():
            self.offsets[value] = self.size
            self.size += sum(
                node.size for node in leaves(grow(value.type, lambda shape: const(0, shape.size)))
            )

    def _lasting_values(self) -> dict[Value, None]:
        lasting: dict[Value, None] = {}
        for block in self.order:
            fresh = set(block.args)
            for op in block.ops:
                lasting |= {value: None for value in op.operands if value not in fresh}
                if self.b.calls.recursive.intersection(self.b.calls.targets(op)):
                    fresh.clear()
                fresh.update(op.results)
        return lasting

    def read_function(self) -> None:
        b, stack = self.b, self.stack
        b.block = self.entry
        link = b.join([self.called_by, stack.frame.get()])
        stack.frame.set(frame := stack.push(const(self.size, 8)))
        Pointer(b, frame, PRIVATE).access(_LINK_BYTES, Intent.WRITE, link)
        self.blocks[self.order[0]] = b.block
        for b.block, value in self.read():
            link = Pointer(b, frame := stack.frame.get(), PRIVATE).access(_LINK_BYTES, Intent.READ)
            stack.top.set(frame)
            stack.frame.set(b.slice(link, 4, 4))
            b.jump_with(self.exit, (b.slice(link, 0, 4), value))

    def _is_kept(self, value: Value) -> bool:
        return value in self.offsets and any(
            node.op is not Opcode.CONST for node in leaves(self.values[value])
        )

    def _places(self, value: Value) -> Iterator[Pointer]:
        place = Pointer(self.b, self.stack.frame.get(), PRIVATE) + self.offsets[value]
        for node in leaves(self.values[value]):
            yield place
            place += node.size

    def define(self, value: Value, tree: Tree) -> None:
        self.values[value] = tree
        if self._is_kept(value):
            for node, place in zip(leaves(tree), self._places(value)):
                place.access(node.size, Intent.WRITE, node)

    def use(self, value: Value) -> Tree:
        if not self._is_kept(value):
            return self.values[value]
        places = self._places(value)
        return grow(value.type, lambda shape: next(places).access(shape.size, Intent.READ))
