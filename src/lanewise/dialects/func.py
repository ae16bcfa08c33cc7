"""The func dialect: functions and calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lanewise.ir.attributes import spell_symbol
from lanewise.ir.core import Op, Region
from lanewise.ir.dialect import Dialect
from lanewise.ir.fields import Attr, Operand, Operands, Result, Results
from lanewise.ir.functions import SIGNATURE_ATTRIBUTES, FunctionLike, Signature, check_types, show_signature
from lanewise.ir.kinds import STRING, SYMBOL, UNIT
from lanewise.ir.symbols import Symbols
from lanewise.ir.types import FunctionType

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

func = Dialect("func")


@func.op("func", default_dialect="func")
class Func(FunctionLike):
    """A function, or without a body the declaration of one."""

    sym_visibility = Attr(STRING, optional=True)
    no_inline = Attr(UNIT)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        named = {"sym_visibility": parser.take()} if parser.peek() in ("private", "public", "nested") else {}
        name, signature = parser.symbol(), Signature(parser)
        attrs = signature.attrs | parser.keyword_attr_dict()
        body = parser.region(signature.arguments, needs_block=True) if parser.peek() == "{" else Region()
        return cls.build(sym_name=name, function_type=signature.type, attrs=attrs, body=body, **named)

    def show(self, printer: Printer) -> str:
        visibility = f" {self.sym_visibility}" if self.sym_visibility else ""
        attrs = printer.attr_dict(self, [*SIGNATURE_ATTRIBUTES, "sym_visibility"], keyword=True)
        body = f" {printer.region(self.body, entry_label=False)}" if self.body.blocks else ""
        return f"{visibility} {spell_symbol(self.sym_name)}{show_signature(self, printer)}{attrs}{body}"

    def verify(self) -> None:
        if not isinstance(self.function_type, FunctionType):
            raise self.error(f"needs a function type, not {self.function_type}")
        if self.sym_visibility not in (None, "private", "public", "nested"):
            raise self.error("needs 'sym_visibility' to be private, public or nested")
        if not self.body.blocks and self.sym_visibility in (None, "public"):
            raise self.error("has no body, so it cannot be public", help="write 'func.func private'")
        self.verify_signature()


class ReturnLike(Op):
    """An op that ends a block and hands values to the op around it."""

    terminator = pure = True
    values = Operands()
    syntax = "attr-dict ($values^ `:` type($values))?"


class FunctionReturn(ReturnLike):
    def verify(self) -> None:
        if isinstance(function := self.parent_op, FunctionLike):
            wanted = function.function_type.results
            check_types(self, "returns", self.operands, wanted, f"@{function.sym_name} declares")


@func.op("return", parents=("func.func",))
class Return(FunctionReturn):
    """Leaves the function, with its results."""


@func.op("call")
class Call(Op):
    """Calls a function of the same module."""

    callee = Attr(SYMBOL)
    no_inline = Attr(UNIT)
    arguments = Operands()
    outputs = Results()
    syntax = "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, results)"

    def verify_symbols(self, symbols: Symbols) -> None:
        callee = symbols.lookup(self, self.callee)
        if not isinstance(callee, Func):
            raise self.error(f"calls @{self.callee}, which is no func.func of this module")
        check_types(self, "passes", self.operands, callee.function_type.inputs, f"@{self.callee} takes")
        check_types(self, "expects", self.results, callee.function_type.results, f"@{self.callee} returns")


@func.op("constant", pure=True)
class Constant(Op):
    """A function of the same module, as a value."""

    value = Attr(SYMBOL)
    result = Result()
    syntax = "attr-dict $value `:` type($result)"

    def result_names(self) -> Sequence[str]:
        return ("f",)

    def verify_symbols(self, symbols: Symbols) -> None:
        found = symbols.lookup(self, self.value)
        if not isinstance(found, Func) or found.function_type is not self.result.type:
            raise self.error(f"names @{self.value}, which is no func.func of the type {self.result.type}")


@func.op("call_indirect")
class CallIndirect(Op):
    """Calls a function that is given as a value."""

    callee, arguments = Operand(), Operands()
    outputs = Results()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        callee, arguments, attrs = parser.operand(), parser.list_in("()", parser.operand), parser.attr_dict()
        parser.expect(":")
        type = parser.function_type()
        parser.typed([callee, *arguments], [type, *type.inputs])
        return cls.build(callee, arguments, types=type.results, attrs=attrs)

    def show(self, printer: Printer) -> str:
        call = f"{printer.names[self.callee]}({printer.values(self.arguments)})"
        return f" {call}{printer.attr_dict(self)} : {self.callee.type}"

    def verify(self) -> None:
        if not isinstance(type := self.callee.type, FunctionType):
            raise self.error(f"needs a function to call, not {type}")
        check_types(self, "passes", self.arguments, type.inputs, "the function takes")
        check_types(self, "expects", self.results, type.results, "the function returns")
