"""The cf dialect: branches between blocks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.ir.core import Block, Op, Value
from lanewise.ir.dialect import Dialect
from lanewise.ir.fields import Attr, Operand, Operands, Successor
from lanewise.ir.kinds import STRING, IntArray
from lanewise.ir.switches import CASE_ATTRIBUTES, SwitchLike
from lanewise.ir.types import i1, i32

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

cf = Dialect("cf")
ONLY_SIMULATED = (
    "lanewise.only_simulated"  # an assert, or the printf of its message, that `compile` leaves out
)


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

    def verify(self) -> None:
        if (weights := self.branch_weights) is not None and not (len(weights) == 2 and any(weights)):
            raise self.error("needs two weights, not both zero")


Target = tuple[Block, list[Value]]


@cf.op("switch", pure=True)
class Switch(SwitchLike):
    """Goes to the block of the case that equals the flag, or to the default."""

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
        attrs = printer.attr_dict(self, CASE_ATTRIBUTES)
        return f" {printer.typed_values([self.flag])}, [{lines}\n{printer.indent}]{attrs}"
