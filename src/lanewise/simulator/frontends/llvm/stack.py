"""Private memory. Most arrays have one fixed place; the rest, and recursive calls, use each lane's stack."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from lanewise.dialects.llvm.layout import size_of
from lanewise.dialects.llvm.memory import Alloca
from lanewise.ir.core import Op, Value
from lanewise.simulator.frontends.llvm.values import (
    shape_of,
)
from lanewise.simulator.graph.nodes import I32, I64, Node, const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import PRIVATE, Instruction, Refusal
from lanewise.simulator.instructions.pointers import Pointer, moved_to_space
from lanewise.simulator.plan import Allocation
from lanewise.simulator.state import Intent, Space

if TYPE_CHECKING:
    from lanewise.simulator.frontends.llvm.functions import Reader

MAX_PRIVATE_BYTES = 256 << 10  # More than a lane has on any of the chips.
STACK_BYTES = 128 << 10
_ALIGNMENT = 16


def stacked_arrays(function: Op, is_recursive: bool) -> Iterator[Op]:
    """The allocas for which one fixed place will not do."""
    blocks = function.regions[0].blocks
    arrays = [op for block in blocks for op in block.ops if op.name == "llvm.alloca"]
    users: defaultdict[Value, list[Op]] = defaultdict(list)
    if any(array.parent is not blocks[0] for array in arrays):
        for op in function.walk():
            for operand in op.operands:
                users[operand].append(op)
    for array in arrays:
        is_sized = array.operands[0].constant is not None
        if is_recursive or not is_sized or (array.parent is not blocks[0] and _escapes(array, users)):
            yield array


def _escapes(array: Op, users: dict[Value, list[Op]]) -> bool:
    """Whether its address may outlast the iteration of a loop that made it."""
    seen = set(work := list(array.results))
    while work:
        value = work.pop()
        for user in users[value]:
            if user.successors or (user.name == "llvm.store" and user.operands[0] is value):
                return True
            if user.name != "llvm.load":
                work += (fresh := set(user.results) - seen)
                seen |= fresh
    return False


class Register:
    """An address that each lane keeps in private memory, where no phi need carry it."""

    def __init__(self, b: Builder, name: str) -> None:
        self._place = Pointer(b, b.allocate(name, 32, lambda: Allocation(name, Space.PRIVATE, 4)), PRIVATE)

    def get(self) -> Node:
        return self._place.access(4, Intent.READ)

    def set(self, value: Node) -> None:
        self._place.access(4, Intent.WRITE, value)


class Stack:
    def __init__(self, b: Builder) -> None:
        self.b, self.top, self.frame = b, Register(b, "the stack pointer"), Register(b, "the frame pointer")
        self.bottom = b.allocate(
            "stack", 32, lambda: Allocation("the stack", Space.PRIVATE, STACK_BYTES, filled="stack")
        )
        self.top.set(self.bottom)

    def push(self, size: Node) -> Node:
        """The address of this many new bytes, which are given as an i64."""
        b, start = self.b, self.top.get()
        room = b.resize(
            b.compute("sub", I32, b.compute("add", I32, self.bottom, STACK_BYTES), start), I32, 64
        )
        b.fail_if(
            b.compare("ugt", I64, size, room), f"stack overflow: a lane's stack has {STACK_BYTES} bytes"
        )
        padded = b.compute(
            "and", I32, b.compute("add", I32, b.resize(size, I64, 32), _ALIGNMENT - 1), -_ALIGNMENT
        )
        self.top.set(b.compute("add", I32, start, padded))
        return start


def private_array(b: Reader, op: Alloca, count: Node) -> Node:
    item, result = size_of(op.elem_type), shape_of(op.results[0].type)
    if b.stack and op in b.stacked:
        given = b.compute("umin", I64, b.resize(count, shape_of(op.operands[0].type), 64), STACK_BYTES + 1)
        start = b.stack.push(b.compute("mul", I64, given, min(item, STACK_BYTES + 1)))
        return moved_to_space(b, start, I32, result)
    size = count.bits * item
    others = (each.size for each in b.allocations if each.space == Space.PRIVATE)
    if op not in b.regions and size + sum(others) > MAX_PRIVATE_BYTES + STACK_BYTES * bool(b.stack):
        raise Refusal(
            f"a lane has at most {MAX_PRIVATE_BYTES} bytes of private memory, and this takes {size}"
        )
    name = f"the private array at {op.location}"
    return b.allocate(op, result.bits, lambda: Allocation(name, Space.PRIVATE, size))


def _top(b: Reader, i: Instruction) -> Node:
    return moved_to_space(b, b.stack.top.get(), I32, i.result) if b.stack else const(0, i.result.size)


def _release(b: Reader, i: Instruction) -> None:
    if b.stack:
        b.stack.top.set(moved_to_space(b, i.arg(0), i.shape(), I32))


# The stack is this front end's own, since machine code manages its scratch memory itself.
STACK_INTRINSICS: dict[str, Callable[[Reader, Instruction], Node | None]] = {
    "stacksave": _top,
    "stackrestore": _release,
}
