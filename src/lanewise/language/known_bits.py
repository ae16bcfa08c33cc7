"""Which bits of a run-time integer are known while compiling."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lanewise.ir.core import Op, Value
from lanewise.language.context import current
from lanewise.language.values import Integer, LaneValue

_DEEPEST = 10
_MOST_ALIGNED = 256


class Bits(NamedTuple):
    ones: int
    unknown: int  # the others are zero

    @property
    def possible(self) -> int:
        return self.ones | self.unknown

    @property
    def alignment(self) -> int:
        possible = self.possible | _MOST_ALIGNED
        return possible & -possible


def _add(a: Bits, b: Bits) -> Bits:
    least = a.ones + b.ones
    return Bits(least, (least + a.unknown + b.unknown) ^ least | a.unknown | b.unknown)


def _multiply(a: Bits, b: Bits) -> Bits:
    for value, factor in ((a, b), (b, a)):
        if not factor.unknown and factor.ones > 0 and factor.ones.bit_count() == 1:
            return Bits(value.ones * factor.ones, value.unknown * factor.ones)
    return Bits(0, -a.alignment * b.alignment)


def _shift_right(a: Bits, b: Bits) -> Bits:
    return Bits(0, -1) if b.unknown else Bits(a.ones >> b.ones, a.unknown >> b.ones)


_RULES: dict[str, Callable[..., Bits]] = {
    "arith.addi": _add,
    "arith.subi": lambda a, b: Bits(0, -min(a.alignment, b.alignment)),
    "arith.muli": _multiply,
    "arith.andi": lambda a, b: Bits(a.ones & b.ones, a.possible & b.possible & ~(a.ones & b.ones)),
    "arith.shli": lambda a, b: _multiply(a, Bits(0, -1) if b.unknown else Bits(1 << b.ones, 0)),
    **dict.fromkeys(["arith.shrui", "arith.shrsi"], _shift_right),
    "arith.extsi": lambda a: a,
    "arith.extui": lambda a: a,
}


def known_bits(number: Integer) -> Bits:
    return _of(number.ir, _DEEPEST) if isinstance(number, LaneValue) else Bits(number, 0)


def _of(value: Value, depth: int) -> Bits:
    known = current().known_bits
    if (found := known.get((value, depth))) is None:
        known[value, depth] = found = _worked_out(value, depth)
    return found


def _worked_out(value: Value, depth: int) -> Bits:
    op = value.owner
    if value.constant:
        found = Bits(value.constant.value, 0)
        if found.ones >= 0:
            return found
    elif depth and isinstance(op, Op) and op.name in _RULES:
        found = _RULES[op.name](*(_of(operand, depth - 1) for operand in op.operands))
    else:
        found = Bits(0, -current().alignments.get(value, 1))
    # IR has no sign, so what lies from the top bit up depends on who reads it.
    unknown = found.unknown | -1 << value.type.bits - 1
    return Bits(found.ones & ~unknown, unknown)


def alignment(number: Integer) -> int:
    """A power of two that an integer is sure to be a multiple of."""
    return known_bits(number).alignment
