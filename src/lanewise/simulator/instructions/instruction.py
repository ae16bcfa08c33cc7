"""One use of an instruction, as every front end hands it to its meaning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from lanewise.ir.diagnostics import Location
from lanewise.simulator.graph.effects import Ordering
from lanewise.simulator.graph.nodes import Node
from lanewise.simulator.meaning import Shape
from lanewise.simulator.state import Space


class Refusal(Exception):
    """The instruction being read has no meaning here. Its front end adds which one, and where."""

    def __init__(self, reason: str, help: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.help = reason, help


class PointerShape(NamedTuple):
    """The type of `length` pointers. A flat one has no space, and one wider than 64 bits is a `Descriptor`."""

    space: Space | None
    bits: int
    length: int = 1


FLAT, GLOBAL = PointerShape(None, 64), PointerShape(Space.GLOBAL, 64)
LDS, PRIVATE = PointerShape(Space.LDS, 32), PointerShape(Space.PRIVATE, 32)
BUFFER, FAT_POINTER = PointerShape(Space.GLOBAL, 128), PointerShape(Space.GLOBAL, 160)


class Descriptor(NamedTuple):
    """A buffer, and an offset in it. Its fields are kept apart, so that each can be uniform or constant."""

    base: Node  # i64; the stride is in its top 16 bits, where the descriptor has it there
    records: Node  # i64
    flags: Node  # i32
    offset: Node  # i32


Value: TypeAlias = Node | Descriptor
ValueShape: TypeAlias = Shape | PointerShape
Outcome: TypeAlias = Value | tuple[Node, ...] | None


def plain_shape(shape: ValueShape) -> Shape:
    """Pointers as the integers that hold them."""
    return shape if isinstance(shape, Shape) else Shape("int", shape.bits, shape.length)


class Instruction(NamedTuple):
    """Names and the order of operands are LLVM's. An immediate is a constant operand, in its place."""

    name: str
    """Without `llvm.` and types, as in `fadd`, `icmp.slt` or `amdgcn.rcp`. A library's function is `@name`."""
    operands: Sequence[Value]
    shapes: Sequence[ValueShape]
    results: Sequence[ValueShape]
    location: Location
    ordering: Ordering | None = None
    """That of a fence, or of an access that is atomic or volatile."""
    alignment: int = 1

    @property
    def args(self) -> list[Node]:
        """The operands, where none can be a descriptor."""
        nodes = [each for each in self.operands if isinstance(each, Node)]
        if len(nodes) < len(self.operands):
            raise Refusal("it has no use for a buffer pointer here")
        return nodes

    def arg(self, position: int) -> Node:
        if not -len(self.operands) <= position < len(self.operands):
            raise Refusal(f"it has no operand {position}")
        if not isinstance(value := self.operands[position], Node):
            raise Refusal("it has no use for a buffer pointer here")
        return value

    def immediate(self, position: int) -> int:
        """Its bits, unsigned."""
        if (value := self.arg(position).constant) is None:
            raise Refusal(f"its operand {position} is not a constant")
        return value

    def shape(self, position: int = 0) -> Shape:
        return plain_shape(self.shapes[position])

    @property
    def result(self) -> Shape:
        if not self.results:
            raise Refusal("it has no result")
        return plain_shape(self.results[0])

    def expect_sizes(self, operands: Sequence[int | None], results: Sequence[int]) -> None:
        """Refuse it unless its leading operands and its results have these sizes in bytes. None is any size."""
        given = [plain_shape(shape).size for shape in self.shapes]
        fits = len(given) >= len(operands) and all(
            size in (None, found) for size, found in zip(operands, given)
        )
        if not fits or [plain_shape(shape).size for shape in self.results] != list(results):
            sizes = ", ".join(str(size or "any") for size in operands)
            raise self.wrong_types(f"operands of [{sizes}] bytes and results of {list(results)}")

    def wrong_types(self, expected: str) -> Refusal:
        takes, gives = (
            ", ".join(str(plain_shape(each)) for each in side) for side in (self.shapes, self.results)
        )
        return Refusal(f"its type is ({takes}) -> ({gives})", f"it has {expected}")
