"""The cf dialect: branches between blocks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lanewise.ir.attributes import constant
from lanewise.ir.constraints import AnyInteger
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.dialect import Dialect
from lanewise.ir.fields import Attr, Operand, Operands, Successor, Successors
from lanewise.ir.kinds import NUMBERS, STRING, IntArray
from lanewise.ir.types import i1, i32, vector

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

cf = Dialect("cf")


@cf.op("assert")
class Assert(Op):
    """Stops the kernel with a message unless the condition holds."""

    condition = Operand(i1)
    msg = Attr(STRING)
    syntax = "$condition `,` $msg attr-dict"


@cf.op("br", terminator=True, pure=True)
class Branch(Op):
    """Goes to a block."""

    dest_operands = Operands()
    dest = Successor(dest_operands)
    syntax = "$dest (`(` $dest_operands^ `:` type($dest_operands) `)`)? attr-dict"


@cf.op("cond_br", terminator=True, pure=True)
class ConditionalBranch(Op):
    """Goes to the first block if the condition holds, else to the second."""

    condition = Operand(i1)
    true_dest_operands, false_dest_operands = Operands(), Operands()
    branch_weights = Attr(IntArray(i32), optional=True)
    true_dest, false_dest = Successor(true_dest_operands), Successor(false_dest_operands)
    syntax = """$condition (`weights` `(` $branch_weights^ `)`)? `,`
        $true_dest (`(` $true_dest_operands^ `:` type($true_dest_operands) `)`)? `,`
        $false_dest (`(` $false_dest_operands^ `:` type($false_dest_operands) `)`)? attr-dict"""


Target = tuple[Block, list[Value]]


@cf.op("switch", terminator=True, pure=True)
class Switch(Op):
    """Goes to the block of the case that equals the flag, or to the default."""

    flag = Operand(AnyInteger)
    default_operands, case_operands = Operands(), Operands()
    case_values = Attr(NUMBERS, optional=True)
    case_operand_segments = Attr(IntArray(i32))
    default_destination, case_destinations = Successor(default_operands), Successors()

    @classmethod
    def of(cls, flag: Value, default: Target, cases: list[tuple[int, Target]], **more: Any) -> Op:
        values = [value for value, _ in cases]
        return cls.build(
            flag,
            default[1],
            [operand for _, (_, operands) in cases for operand in operands],
            case_values=constant(values, vector(len(values), flag.type)) if cases else None,
            case_operand_segments=[len(operands) for _, (_, operands) in cases],
            default_destination=default[0],
            case_destinations=[block for _, (block, _) in cases],
            **more,
        )

    @property
    def cases(self) -> list[tuple[int, Target]]:
        values = self.case_values.value if self.case_values else ()
        targets = enumerate(self.case_destinations, 1)
        return list(zip(values, [(block, self.operands[self.successor_slice(n)]) for n, block in targets]))

    def successor_slice(self, position: int) -> slice:
        sizes = (len(self.default_operands), *self.case_operand_segments)
        start = 1 + sum(sizes[:position])
        return slice(start, start + sizes[position])

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        flag = parser.typed([parser.operand()], [parser.colon_type()])[0]
        parser.expect(",", "[", "default", ":")
        default, cases = parser.successor_and_operands(), []
        while parser.accept(","):
            value = parser.number(flag.type)
            parser.expect(":")
            cases.append((value, parser.successor_and_operands()))
        parser.expect("]")
        return cls.of(flag, default, cases, attrs=parser.attr_dict())

    def show(self, printer: Printer) -> str:
        targets = [("default", (self.default_destination, self.default_operands)), *self.cases]
        lines = ",".join(
            f"\n{printer.indent}  {label}: {printer.successor(*target)}" for label, target in targets
        )
        attrs = printer.attr_dict(self, ("case_values", "case_operand_segments"))
        return f" {printer.typed_values([self.flag])}, [{lines}\n{printer.indent}]{attrs}"

    def verify(self) -> None:
        count, sizes = len(self.case_destinations), self.case_operand_segments
        if (self.case_values and self.case_values.type) is not (
            vector(count, self.flag.type) if count else None
        ):
            raise self.error(f"needs one {self.flag.type} value for each of its {count} cases")
        if len(sizes) != count or sum(sizes) != len(self.case_operands) or min(sizes, default=0) < 0:
            raise self.error("needs 'case_operand_segments' to share out its operands among the cases")
        if count and len(set(self.case_values.value)) < count:
            raise self.error("has two cases for one value")
