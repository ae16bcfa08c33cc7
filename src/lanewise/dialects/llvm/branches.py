"""The ops that end a block."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from lanewise.dialects.llvm.attributes import RecordOf
from lanewise.dialects.llvm.dialect import llvm
from lanewise.dialects.llvm.types import LLVMValue
from lanewise.ir.attributes import DenseArrayAttr, DenseElementsAttr, constant
from lanewise.ir.constraints import Signless
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.fields import Attr, Operand, Operands, OptionalOperand, Successor, Successors
from lanewise.ir.functions import check_types
from lanewise.ir.kinds import IntArray, Whole
from lanewise.ir.types import i1, i32, vector

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

Edge = tuple[Block, Sequence[Value]]


def _edge_syntax(name: str) -> str:
    return f"${name} (`(` ${name}_operands^ `:` type(${name}_operands) `)`)?"


@llvm.op("br", terminator=True)
class Br(Op):
    """Goes to a block."""

    dest_operands = Operands(LLVMValue)
    dest = Successor(dest_operands)
    loop_annotation = Attr(RecordOf("loop_annotation"), optional=True)
    syntax = f"{_edge_syntax('dest')} attr-dict"


class _Weighted(Op):
    branch_weights = Attr(IntArray(i32), optional=True)

    def verify(self) -> None:
        if self.branch_weights is not None and len(self.branch_weights) != len(self.successors):
            raise self.error(f"needs a weight for each of its {len(self.successors)} successors")


@llvm.op("cond_br", terminator=True)
class CondBr(_Weighted):
    """Goes to one of two blocks."""

    condition = Operand(i1)
    true_dest_operands, false_dest_operands = Operands(LLVMValue), Operands(LLVMValue)
    true_dest, false_dest = Successor(true_dest_operands), Successor(false_dest_operands)
    loop_annotation = Attr(RecordOf("loop_annotation"), optional=True)
    syntax = (
        "$condition (`weights` `(` $branch_weights^ `)`)? "
        f"`,` {_edge_syntax('true_dest')} `,` {_edge_syntax('false_dest')} attr-dict"
    )


@llvm.op("switch", terminator=True)
class Switch(_Weighted):
    """Goes to the block of the case that equals `value`, or else to the default."""

    value = Operand(Signless)
    default_operands, case_operands = Operands(LLVMValue), Operands(LLVMValue)
    case_values = Attr(Whole("a dense constant", DenseElementsAttr), optional=True)
    case_operand_segments = Attr(IntArray(i32))
    default_destination, case_destinations = Successor(default_operands), Successors()

    @classmethod
    def of(cls, value: Value, default: Edge, cases: Sequence[tuple[int, Edge]], **fields: Any) -> Switch:
        numbers = [number for number, _ in cases]
        return cls.build(
            value,
            default[1],
            [operand for _, (_, operands) in cases for operand in operands],
            default_destination=default[0],
            case_destinations=[block for _, (block, _) in cases],
            case_values=constant(numbers, vector(len(cases), value.type)) if cases else None,
            case_operand_segments=[len(operands) for _, (_, operands) in cases],
            **fields,
        )

    @property
    def numbers(self) -> tuple[int, ...]:
        """The value of each case."""
        return self.case_values.value if self.case_values else ()

    def successor_slice(self, position: int) -> slice:
        first_case = len(self.operands) - (ends := _running_totals(self.attrs["case_operand_segments"]))[-1]
        if position == 0:
            return slice(1, first_case)
        return slice(first_case + ends[position - 1], first_case + ends[position])

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        def case() -> tuple[int, Edge]:
            number = parser.integer()
            parser.expect(":")
            return number, parser.successor_and_operands()

        value = parser.operand()
        parser.typed([value], [parser.colon_type()])
        if not Signless.accepts(value.type):
            raise parser.error(f"a switch is on an integer, not on {value.type}", parser.position - 1)
        parser.expect(",")
        return cls.of(
            value, parser.successor_and_operands(), parser.list_in("[]", case), attrs=parser.attr_dict()
        )

    def show(self, printer: Printer) -> str:
        default, *edges = (
            printer.successor(block, self.operands[self.successor_slice(position)])
            for position, block in enumerate(self.successors)
        )
        cases = ",".join(f"\n{printer.indent}  {number}: {edge}" for number, edge in zip(self.numbers, edges))
        attrs = printer.attr_dict(self, ["case_values", "case_operand_segments"])
        return f" {printer.typed_values([self.value])}, {default} [{cases}\n{printer.indent}]{attrs}"

    def verify(self) -> None:
        super().verify()
        segments, cases = self.case_operand_segments, len(self.successors) - 1
        if len(segments) != cases or sum(segments) != len(self.case_operands) or min(segments, default=0) < 0:
            raise self.error("needs 'case_operand_segments' to share its case operands among its cases")
        values = self.case_values
        if (values and values.type) is not (vector(cases, self.value.type) if cases else None):
            raise self.error(f"needs one {self.value.type} in 'case_values' for each of its {cases} cases")
        if len(set(self.numbers)) != cases:
            raise self.error("has two cases for one value")


@lru_cache(maxsize=16)
def _running_totals(counts: DenseArrayAttr) -> tuple[int, ...]:
    return tuple(accumulate(counts.value, initial=0))


@llvm.op("return", terminator=True, pure=True)
class Return(Op):
    """Leaves a function, or ends the initializer of a global."""

    arg = OptionalOperand(LLVMValue)
    syntax = "attr-dict ($arg^ `:` type($arg))?"

    def verify(self) -> None:
        if (function := self.parent_op) and function.name == "llvm.func":
            wanted = function.function_type.results
            check_types(self, "returns", self.operands, wanted, f"@{function.sym_name} declares")


@llvm.op("unreachable", terminator=True)
class Unreachable(Op):
    """A place that no lane may reach."""

    syntax = "attr-dict"
