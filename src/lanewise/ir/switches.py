"""What all switches between blocks share: their fields, and how their operands go to the cases."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, Self

from lanewise.ir.attributes import DenseArrayAttr, constant
from lanewise.ir.constraints import AnyInteger
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.fields import Attr, Operand, Operands, Successor, Successors
from lanewise.ir.kinds import NUMBERS, IntArray
from lanewise.ir.types import i32, vector

Edge = tuple[Block, Sequence[Value]]
CASE_ATTRIBUTES = ("case_values", "case_operand_segments")


class SwitchLike(Op):
    terminator = True

    flag = Operand(AnyInteger)
    default_operands, case_operands = Operands(), Operands()
    case_values = Attr(NUMBERS, optional=True)
    case_operand_segments = Attr(IntArray(i32))
    default_destination, case_destinations = Successor(default_operands), Successors()

    @classmethod
    def of(cls, flag: Value, default: Edge, cases: Sequence[tuple[int, Edge]], **more: Any) -> Self:
        numbers = [number for number, _ in cases]
        return cls.build(
            flag,
            default[1],
            [operand for _, (_, operands) in cases for operand in operands],
            case_values=constant(numbers, vector(len(cases), flag.type)) if cases else None,
            case_operand_segments=[len(operands) for _, (_, operands) in cases],
            default_destination=default[0],
            case_destinations=[block for _, (block, _) in cases],
            **more,
        )

    @property
    def numbers(self) -> tuple[int, ...]:
        """The value of each case."""
        return self.case_values.value if self.case_values else ()

    @property
    def cases(self) -> list[tuple[int, tuple[Block, list[Value]]]]:
        blocks = enumerate(self.case_destinations, 1)
        return list(
            zip(self.numbers, [(block, self.operands[self.successor_slice(n)]) for n, block in blocks])
        )

    def successor_slice(self, position: int) -> slice:
        ends = _running_totals(self.attrs["case_operand_segments"])
        first_case = len(self.operands) - ends[-1]
        if position == 0:
            return slice(1, first_case)
        return slice(first_case + ends[position - 1], first_case + ends[position])

    def verify(self) -> None:
        count, sizes, values = len(self.case_destinations), self.case_operand_segments, self.case_values
        if (values and values.type) is not (vector(count, self.flag.type) if count else None):
            raise self.error(f"needs one {self.flag.type} value for each of its {count} cases")
        if len(sizes) != count or sum(sizes) != len(self.case_operands) or min(sizes, default=0) < 0:
            raise self.error("needs 'case_operand_segments' to share out its operands among the cases")
        if len(set(self.numbers)) < count:
            raise self.error("has two cases for one value")


@lru_cache(maxsize=16)
def _running_totals(counts: DenseArrayAttr) -> tuple[int, ...]:
    return tuple(accumulate(counts.value, initial=0))
