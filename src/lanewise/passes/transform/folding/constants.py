"""Reads constant operands, and works ops out on them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lanewise.ir.attributes import DenseElementsAttr, FloatAttr, IntegerAttr
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, OpT, Value
from lanewise.ir.rewrite import Rewriter
from lanewise.ir.types import FloatType, IndexType, IntegerType

# A fold looks no further back along a chain of ops, so that time stays linear.
LONGEST_CHAIN = 128


class Folder(Rewriter):
    """The builder that folds and patterns get."""

    used: set[Value]  # the values that have a use, or had one in this round

    def run(self, root: Op) -> bool:
        self.used = {operand for op in root.walk() for operand in op.operands}
        return super().run(root)

    def replace(self, old: Value, new: Value) -> None:
        if old in self.used:
            self.used.add(new)
        super().replace(old, new)

    def insert(self, op: OpT) -> OpT:
        self.used.update(op.operands)
        return super().insert(op)

    def create(self, cls: type[Op], /, *operands: Value | Sequence[Value] | None, **fields: Any) -> Any:
        made = super().create(cls, *operands, **fields)
        self.used.update(self.block.ops[-1].operands)
        return made


def numbers(value: Value) -> Sequence[float] | None:
    """A constant's elements; just one for a scalar or a splat. Python's floats cannot hold f80 or f128."""
    attribute = value.constant
    if not isinstance(attribute, IntegerAttr | FloatAttr | DenseElementsAttr):
        return None
    element = attribute.type.element
    if not isinstance(element, IntegerType | IndexType) and not (
        isinstance(element, FloatType) and element.bits <= 64
    ):
        return None
    if not isinstance(attribute, DenseElementsAttr):
        return (attribute.value,)
    return (attribute.at(0).value,) if attribute.is_splat else attribute.value


def uniform(value: Value) -> float | None:
    """The number in a constant scalar or splat, or None."""
    known = numbers(value)
    return known[0] if known and len(known) == 1 else None


def uniform_integer(value: Value) -> int | None:
    return known if isinstance(known := uniform(value), int) else None


def uniform_integers(values: Sequence[Value]) -> list[int] | None:
    """None unless all are known."""
    known = [each for each in map(uniform_integer, values) if each is not None]
    return known if len(known) == len(values) else None


def evaluate(op: Op, b: Builder, compute: Callable[..., float | None]) -> Value | None:
    """`compute` takes one element of each operand, and gives None or raises where it has no answer."""
    columns = []
    for operand in op.operands:
        if not (known := numbers(operand)):
            return None
        columns.append(known)
    count, type = max(map(len, columns)), op.results[0].type
    try:
        results = [compute(*row) for row in zip(*(list(each) * (count // len(each)) for each in columns))]
    except (ArithmeticError, ValueError):
        return None
    # NaNs are left to the chip, which chooses their sign and payload.
    answers = [result for result in results if result is not None and result == result]
    return b.constant(answers if count > 1 else answers[0], type) if len(answers) == count else None
