"""Reads the attributes that an op's syntax gives no place of their own.

MLIR 22 writes them in braces. Later releases write `<name = 4>`, `name = 4`, `name(4)` or `fastmath<fast>`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from lanewise.ir import attributes, kinds
from lanewise.ir.attributes import Attribute
from lanewise.ir.fields import Attr

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser


class Clauses:
    def __init__(self, fields: Iterable[Attr]) -> None:
        self.fields: dict[str, Attr] = {}  # by each keyword that may lead one
        for field in fields:
            self.fields[field.name] = field
            if isinstance(field.kind, kinds.Keywords) and field.kind.brackets:
                self.fields[field.kind.name.partition(".")[2] or field.name] = field

    def read(self, parser: AttributeParser, attrs: dict[str, Attribute]) -> None:
        while (token := parser.peek()) != "{":
            if token in self.fields or (token == "," and parser.peek(1) in self.fields):
                parser.accept(",")
                self._clause(parser, attrs)
            elif token == "<" and parser.peek(1) == "{":
                parser.take()
                attrs.update(parser.attr_dict())
                parser.expect(">")
            elif token == "<" and (parser.peek(1) in self.fields or parser.peek(2) == "="):
                parser.list_in("<>", lambda: self._clause(parser, attrs))
            else:
                return
        attrs.update(parser.attr_dict())

    def _clause(self, parser: AttributeParser, attrs: dict[str, Attribute]) -> None:
        start, keyword = parser.position, parser.keyword()
        field = self.fields.get(keyword)
        name = field.name if field else keyword
        if name in attrs:
            raise parser.error(f"'{keyword}' is given twice", start)
        if field is None or field.kind is kinds.UNIT:
            attrs[name] = parser.attribute() if parser.accept("=") else attributes.UNIT
        elif parser.accept("("):
            attrs[name] = field.kind.parse(parser)
            parser.expect(")")
        else:
            parser.accept("=")
            attrs[name] = field.kind.parse(parser)
