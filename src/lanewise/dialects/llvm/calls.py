"""Calls of functions, of intrinsics by name, and of inline assembly."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.llvm.arithmetic import FastMath
from lanewise.dialects.llvm.attributes import CALLING_CONVENTION, TAIL_CALL, accept_keyword
from lanewise.dialects.llvm.dialect import llvm
from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import FuncType, LLVMValue, PointerType, void
from lanewise.ir.attributes import ArrayAttr, Attribute, dictionary, quote, spell_symbol
from lanewise.ir.core import Op, Value
from lanewise.ir.fields import Attr, Operands, OptionalResult
from lanewise.ir.functions import check_types, with_attributes
from lanewise.ir.kinds import ANY, DICTIONARY, STRING, SYMBOL, TYPE, UNIT, Enum, IntArray, ListOf
from lanewise.ir.symbols import Symbols
from lanewise.ir.types import Type, i32

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

_PARAMETER_ATTRIBUTES = ("arg_attrs", "res_attrs")


class WithParameterAttributes(Op):
    arg_attrs = Attr(ListOf(DICTIONARY), optional=True)
    res_attrs = Attr(ListOf(DICTIONARY), optional=True)


class CallLike(FastMath, WithParameterAttributes):
    op_bundle_operands: Operands
    op_bundle_sizes = Attr(IntArray(i32), default=())
    result = OptionalResult(LLVMValue)

    @staticmethod
    def parse_signature(parser: Parser, arguments: list[Value], attrs: dict[str, Attribute]) -> list[Type]:
        """`(i32 {attr}) -> (f32 {attr})`. Gives the result types, and adds the attributes to `attrs`."""

        def parameter() -> tuple[Type, Attribute]:
            return parser.type(), dictionary(parser.attr_dict())

        inputs = parser.list_in("()", parameter)
        parser.typed(arguments, [type for type, _ in inputs])
        parser.expect("->")
        results = (
            parser.list_in("()", parameter) if parser.peek() == "(" else [(parser.type(), dictionary({}))]
        )
        for key, parameters in zip(_PARAMETER_ATTRIBUTES, (inputs, results)):
            if any(extra.value for _, extra in parameters):
                attrs[key] = ArrayAttr(tuple(extra for _, extra in parameters))
        return [type for type, _ in results if type is not void]

    def show_signature(self, arguments: list[Value]) -> str:
        inputs = with_attributes([value.type.text for value in arguments], self.arg_attrs)
        results = with_attributes([value.type.text for value in self.results], self.res_attrs)
        bare = results and not any(self.res_attrs or ())
        return f"({', '.join(inputs)}) -> {results[0] if bare else '(' + ''.join(results) + ')'}"

    def check_call(self, arguments: list[Value]) -> None:
        if self.op_bundle_operands or self.op_bundle_sizes:
            raise self.error("has operand bundles, which no AMD GPU call uses")
        for key, values in zip(_PARAMETER_ATTRIBUTES, (arguments, self.results)):
            if key in self.attrs and len(self.attrs[key].value) != len(values):
                raise self.error(f"needs {len(values)} dictionaries in '{key}'")


@llvm.op("call")
class Call(CallLike):
    """Calls `callee`, or without one the function that the first operand points to."""

    callee = Attr(SYMBOL, optional=True)
    callee_operands, op_bundle_operands = Operands(LLVMValue), Operands()
    var_callee_type = Attr(TYPE, optional=True)
    c_conv = Attr(CALLING_CONVENTION, default="ccc", name="CConv")
    tail_call_kind = Attr(TAIL_CALL, default="none", name="TailCallKind")

    @property
    def arguments(self) -> list[Value]:
        return self.operands if "callee" in self.attrs else self.operands[1:]

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        fields: dict[str, str | Type | None] = {"c_conv": accept_keyword(parser, CALLING_CONVENTION)}
        fields["tail_call_kind"] = accept_keyword(parser, TAIL_CALL)
        pointer = [parser.operand()] if parser.peek().startswith("%") else []
        fields["callee"] = None if pointer else parser.symbol()
        arguments = parser.list_in("()", parser.operand)
        if parser.accept("vararg"):
            parser.expect("(")
            fields["var_callee_type"] = parser.type()
            parser.expect(")")
        attrs = parser.attr_dict()
        parser.expect(":")
        if pointer:
            parser.typed(pointer, [parser.type()])
            parser.expect(",")
        types = cls.parse_signature(parser, arguments, attrs)
        return cls.build(pointer + arguments, types=types, attrs=attrs, **fields)

    def show(self, printer: Printer) -> str:
        keywords = ("CConv", "TailCallKind")
        words = [self.attrs[key].value for key in keywords if key in self.attrs]
        direct = "callee" in self.attrs
        words.append(
            spell_symbol(self.callee) if self.callee is not None else printer.names[self.operands[0]]
        )
        vararg = f" vararg({self.var_callee_type})" if self.var_callee_type else ""
        attrs = printer.attr_dict(self, [*keywords, *_PARAMETER_ATTRIBUTES, "callee", "var_callee_type"])
        types = ("" if direct else f"{self.operands[0].type}, ") + self.show_signature(self.arguments)
        return f" {' '.join(words)}({printer.values(self.arguments)}){vararg}{attrs} : {types}"

    def verify(self) -> None:
        self.check_call(self.arguments)
        if self.callee is None and not (self.operands and isinstance(self.operands[0].type, PointerType)):
            raise self.error("needs a 'callee', or a pointer as its first operand")
        if (type := self.var_callee_type) and not (isinstance(type, FuncType) and type.variadic):
            raise self.error(f"needs a function type with '...' after 'vararg', not {type}")

    def verify_symbols(self, symbols: Symbols) -> None:
        if self.callee is None:
            return
        callee = symbols.lookup(self, self.callee)
        if not isinstance(callee, Func):
            raise self.error(f"calls @{self.callee}, which is no llvm.func of this module")
        type = callee.function_type
        if self.var_callee_type is not (type if type.variadic else None):
            raise self.error(
                f"needs vararg({type})" if type.variadic else f"has 'vararg', but calls a {type}"
            )
        fixed = self.operands[: len(type.inputs)] if type.variadic else self.operands
        check_types(self, "passes", fixed, type.inputs, f"@{self.callee} takes")
        check_types(self, "expects", self.results, type.results, f"@{self.callee} returns")


@llvm.op("call_intrinsic", convergent=True)
class CallIntrinsic(CallLike):
    """Calls any of LLVM's intrinsics. The types that end an overloaded one's name may be left out."""

    intrin = Attr(STRING)
    args, op_bundle_operands = Operands(LLVMValue), Operands()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        name, arguments, attrs = parser.string(), parser.list_in("()", parser.operand), parser.attr_dict()
        parser.expect(":")
        return cls.build(
            arguments, intrin=name, types=cls.parse_signature(parser, arguments, attrs), attrs=attrs
        )

    def show(self, printer: Printer) -> str:
        attrs = printer.attr_dict(self, ["intrin", *_PARAMETER_ATTRIBUTES])
        signature = self.show_signature(self.operands)
        return f" {quote(self.intrin)}({printer.values(self.operands)}){attrs} : {signature}"

    def verify(self) -> None:
        self.check_call(self.operands)
        if not self.intrin.startswith("llvm."):
            raise self.error(f"names {quote(self.intrin)}, but an intrinsic's name starts with 'llvm.'")


@llvm.op("inline_asm", convergent=True)
class InlineAsm(Op):
    """Assembly text. If it is empty, or only waits, barriers and nops, `compile` needs no `llvm-mc` for it."""

    arguments = Operands(LLVMValue)
    asm_string, constraints = Attr(STRING), Attr(STRING)
    has_side_effects, is_align_stack = Attr(UNIT), Attr(UNIT)
    tail_call_kind = Attr(TAIL_CALL, default="none")
    asm_dialect = Attr(Enum("att intel"), optional=True)
    operand_attrs = Attr(ANY, optional=True)
    res = OptionalResult(LLVMValue)
    always_restated = True
    syntax = (
        "(`has_side_effects` $has_side_effects^)? (`is_align_stack` $is_align_stack^)? "
        "(`tail_call_kind` `=` $tail_call_kind^)? (`asm_dialect` `=` $asm_dialect^)? "
        "(`operand_attrs` `=` $operand_attrs^)? attr-dict $asm_string `,` $constraints $arguments "
        "`:` functional-type($arguments, results)"
    )
