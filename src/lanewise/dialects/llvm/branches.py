"""The ops that end a block."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.llvm.attributes import RecordOf
from lanewise.dialects.llvm.dialect import llvm
from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import LLVMValue
from lanewise.ir.constraints import Signless
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Operand, Operands, OptionalOperand, Successor
from lanewise.ir.functions import check_types
from lanewise.ir.kinds import IntArray
from lanewise.ir.switches import CASE_ATTRIBUTES, Edge, SwitchLike
from lanewise.ir.types import i1, i32

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer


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


@llvm.op("switch")
class Switch(SwitchLike, _Weighted):
    """Goes to the block of the case that equals the flag, or to the default."""

    flag = Operand(Signless)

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
        default, cases, attrs = parser.successor_and_operands(), parser.list_in("[]", case), {}
        if parser.accept("weights"):  # as MLIR 24 writes them
            parser.expect("(")
            attrs["branch_weights"] = IntArray(i32).parse(parser)
            parser.expect(")")
        return cls.of(value, default, cases, attrs=attrs | parser.attr_dict())

    def show(self, printer: Printer) -> str:
        default = printer.successor(self.default_destination, self.default_operands)
        cases = ",".join(
            f"\n{printer.indent}  {number}: {printer.successor(*edge)}" for number, edge in self.cases
        )
        attrs = printer.attr_dict(self, CASE_ATTRIBUTES)
        return f" {printer.typed_values([self.flag])}, {default} [{cases}\n{printer.indent}]{attrs}"

    def verify(self) -> None:
        SwitchLike.verify(self)
        _Weighted.verify(self)


@llvm.op("return", terminator=True, pure=True)
class Return(Op):
    """Leaves a function, or ends the initializer of a global."""

    arg = OptionalOperand(LLVMValue)
    syntax = "attr-dict ($arg^ `:` type($arg))?"

    def verify(self) -> None:
        if isinstance(function := self.parent_op, Func):
            wanted = function.function_type.results
            check_types(self, "returns", self.operands, wanted, f"@{function.sym_name} declares")


@llvm.op("unreachable", terminator=True)
class Unreachable(Op):
    """A place that no lane may reach."""

    syntax = "attr-dict"
