"""What all functions share: their fields, and the text of their signatures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lanewise.ir.attributes import ArrayAttr, Attribute, dictionary, spell_entries
from lanewise.ir.core import Argument, Op, Value
from lanewise.ir.fields import Attr, Body
from lanewise.ir.kinds import DICTIONARY, SYMBOL_NAME, ListOf, TypeOf
from lanewise.ir.types import FunctionType, SignatureType, Type, spell_results, spell_types

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

SIGNATURE_ATTRIBUTES = ("sym_name", "function_type", "arg_attrs", "res_attrs")


class FunctionLike(Op):
    """A declaration has an empty body."""

    isolated = True

    sym_name = Attr(SYMBOL_NAME)
    function_type = Attr(TypeOf[SignatureType]())
    arg_attrs = Attr(ListOf(DICTIONARY), optional=True)
    res_attrs = Attr(ListOf(DICTIONARY), optional=True)
    body = Body(optional=True)

    def verify_signature(self, extra_arguments: bool = False) -> None:
        inputs, results = self.function_type.inputs, self.function_type.results
        for key, types in (("arg_attrs", inputs), ("res_attrs", results)):
            if key in self.attrs and len(self.attrs[key].value) != len(types):
                raise self.error(f"needs {len(types)} dictionaries in '{key}'")
        if self.body.blocks:
            actual = tuple(argument.type for argument in self.body.entry.args)
            if actual[: len(inputs) if extra_arguments else None] != tuple(inputs):
                raise self.error(f"takes ({spell_types(inputs)}), but its body takes ({spell_types(actual)})")


class Signature:
    """`(%a: i32 {attr}, ...) -> results` as read. `arguments` is empty when only types were written."""

    def __init__(self, parser: Parser, allow_variadic: bool = False) -> None:
        self.arguments: list[Argument] = []
        self.inputs: list[Type] = []
        self.results: list[Type] = []
        self.variadic = False
        start = parser.position
        arg_attrs = parser.list_in("()", lambda: self._input(parser, allow_variadic))[: len(self.inputs)]
        if self.arguments and len(self.arguments) != len(self.inputs):
            raise parser.error("either all arguments have names, or none", start)
        res_attrs = []
        if parser.accept("->"):
            if parser.peek() == "(":
                res_attrs = parser.list_in("()", lambda: self._result(parser))
            else:
                self.results.append(parser.type())
        self.attrs: dict[str, Attribute] = {}
        for key, each in (("arg_attrs", arg_attrs), ("res_attrs", res_attrs)):
            if any(each):
                self.attrs[key] = ArrayAttr(tuple(map(dictionary, each)))

    def _input(self, parser: Parser, allow_variadic: bool) -> dict[str, Attribute]:
        if self.variadic:
            raise parser.error("'...' comes last")
        if allow_variadic and parser.accept("..."):
            self.variadic = True
            return {}
        if parser.peek().startswith("%"):
            self.arguments.append(parser.argument())
            self.inputs.append(self.arguments[-1].type)
        else:
            self.inputs.append(parser.type())
        attrs = parser.attr_dict()
        parser.trailing_location()
        return attrs

    def _result(self, parser: Parser) -> dict[str, Attribute]:
        self.results.append(parser.type())
        return parser.attr_dict()

    @property
    def type(self) -> FunctionType:
        return FunctionType(tuple(self.inputs), tuple(self.results))


def show_signature(op: FunctionLike, printer: Printer, variadic: bool = False) -> str:
    type = op.function_type
    if blocks := op.regions[0].blocks:
        inputs = [f"{printer.names[value]}: {each.text}" for value, each in zip(blocks[0].args, type.inputs)]
    else:
        inputs = [each.text for each in type.inputs]
    text = f"({', '.join(with_attributes(inputs, op.arg_attrs) + (['...'] if variadic else []))})"
    if op.res_attrs and any(op.res_attrs):
        return f"{text} -> ({', '.join(with_attributes([each.text for each in type.results], op.res_attrs))})"
    return f"{text} -> {spell_results(type.results)}" if type.results else text


def with_attributes(items: list[str], dictionaries: Sequence[dict[str, Attribute]] | None) -> list[str]:
    if not dictionaries:
        return items
    pairs = zip(items, dictionaries)
    return [f"{item} {spell_entries(attrs.items())}" if attrs else item for item, attrs in pairs]


def check_types(op: Op, what: str, values: Sequence[Value], wanted: Sequence[Type], by: str) -> None:
    """Refuse `values` unless they have the `wanted` types: "returns (f32), but @f declares (i32)"."""
    actual = [value.type for value in values]
    if actual != list(wanted):
        raise op.error(f"{what} ({spell_types(actual)}), but {by} ({spell_types(wanted)})")
