"""Kinds of attribute that an op can declare: how each is checked, spelt, and seen from Python."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from lanewise.ir import attributes as attrs
from lanewise.ir.affine import AffineMap
from lanewise.ir.attributes import (
    ArrayAttr,
    Attribute,
    DenseArrayAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
)
from lanewise.ir.diagnostics import listed
from lanewise.ir.types import Type, i1, i64

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser


class Kind:
    """An attribute of one class, written in full. Python sees its `value`."""

    def __init__(self, summary: str, holder: type[Attribute], wrap: Callable[[Any], Attribute] | None = None):
        self.summary, self.holder, self._wrap = summary, holder, wrap or holder

    def accepts(self, attribute: Any) -> bool:
        return isinstance(attribute, self.holder)

    def wrap(self, value: Any) -> Attribute:
        return self._wrap(value)

    def unwrap(self, attribute: Any) -> Any:
        return attribute.value

    def parse(self, parser: AttributeParser) -> Attribute:
        return parser.attribute()

    def starts(self, token: str) -> bool:
        """Whether an optional one is present."""
        if self is STRING:
            return token.startswith('"')
        return token not in (")", "]", "}", ">", ",", ":", "{", "") and token[0] not in "%^"

    def show(self, attribute: Any) -> str:
        return attribute.text


class Whole(Kind):
    """Python sees the attribute itself."""

    def unwrap(self, attribute: Any) -> Any:
        return attribute


class Spelt(Whole):
    """An attribute known only by how its text starts, as are those that Lanewise just carries along."""

    def __init__(self, summary: str, start: str) -> None:
        super().__init__(summary, Attribute)
        self._starts = re.compile(start).match

    def accepts(self, attribute: Any) -> bool:
        return bool(self._starts(attribute.text))


class Int(Kind):
    """An integer of a fixed type, written without it. `among` is a range or the values allowed."""

    def __init__(self, type: Type, among: Collection[int] | None = None) -> None:
        self.type, self.among = type, among
        span = (
            f"from {among[0]} to {among[-1]}"
            if isinstance(among, range)
            else f"of {listed(among or (), 'or')}"
        )
        self.summary = "true or false" if type is i1 else f"an {type} {span if among else ''}".rstrip()

    def accepts(self, attribute: Any) -> bool:
        typed = isinstance(attribute, IntegerAttr) and attribute.type is self.type
        return typed and (self.among is None or attribute.value in self.among)

    def wrap(self, value: Any) -> Attribute:
        return attrs.integer(value, self.type)

    def unwrap(self, attribute: Any) -> Any:
        return bool(attribute.value) if self.type is i1 else attribute.value

    def parse(self, parser: AttributeParser) -> Attribute:
        return parser.attribute(self.type)

    def starts(self, token: str) -> bool:
        return token[:1].isdigit() or token in ("-", "true", "false")

    def show(self, attribute: Any) -> str:
        return attrs.spell_number(attribute.value, attribute.type)


class IntArray(Kind):
    """`array<i64: 1, 2>`, written `[1, 2]` in an op's own syntax. Python sees a tuple."""

    def __init__(self, element: Type = i64) -> None:
        self.element, self.summary = element, f"an array<{element}>"

    def accepts(self, attribute: Any) -> bool:
        return isinstance(attribute, DenseArrayAttr) and attribute.element is self.element

    def wrap(self, value: Any) -> Attribute:
        return DenseArrayAttr(tuple(map(int, value)), self.element)

    def parse(self, parser: AttributeParser) -> Attribute:
        if parser.peek() != "[":
            return parser.attribute()
        return self.wrap(parser.list_in("[]", lambda: parser.number(self.element)))

    def starts(self, token: str) -> bool:
        return token == "["

    def show(self, attribute: Any) -> str:
        return f"[{', '.join(attrs.spell_number(item, self.element) for item in attribute.value)}]"


class ListOf(Kind):
    """`[a, b]`, an array of attributes of one kind. Python sees a tuple."""

    def __init__(self, item: Kind) -> None:
        self.item, self.summary = item, f"a list, each item {item.summary}"

    def accepts(self, attribute: Any) -> bool:
        return isinstance(attribute, ArrayAttr) and all(map(self.item.accepts, attribute.value))

    def wrap(self, value: Any) -> Attribute:
        return ArrayAttr(
            tuple(item if isinstance(item, Attribute) else self.item.wrap(item) for item in value)
        )

    def unwrap(self, attribute: Any) -> Any:
        return tuple(map(self.item.unwrap, attribute.value))

    def starts(self, token: str) -> bool:
        return token == "["


class _SymbolName(Kind):
    def parse(self, parser: AttributeParser) -> Attribute:
        return StringAttr(parser.symbol())

    def show(self, attribute: Any) -> str:
        return attrs.spell_symbol(attribute.value)


class EnumAttr(Attribute):
    enum: Enum
    value: Any

    def spell(self) -> str:
        enum = self.enum
        dialect, _, mnemonic = enum.name.partition(".")
        return (
            f"#{enum.name}{enum.show(self)}" if enum.brackets else f"#{dialect}<{mnemonic} {enum.show(self)}>"
        )


class Enum(Kind):
    """One of some keywords, which Python sees as a str.

    With a `name` (see `Dialect.enum`) it is a dialect's attribute: `#gpu<dim x>`, or with `brackets`
    `#gpu.address_space<global>`. Without one it is stored as an integer of `type`.
    """

    def __init__(
        self, cases: str | Mapping[str, int], type: Type = i64, name: str = "", brackets: bool = False
    ) -> None:
        self.cases = self._number(cases.split()) if isinstance(cases, str) else dict(cases)
        self.type, self.name, self.brackets = type, name, brackets
        self.summary = f"one of {listed(self.cases, 'or')}"
        self._keywords = {code: keyword for keyword, code in self.cases.items()}

    def _number(self, keywords: list[str]) -> dict[str, int]:
        return {keyword: code for code, keyword in enumerate(keywords)}

    def code(self, value: Any) -> int:
        return self.cases[value]

    def from_code(self, code: int) -> Any:
        return self._keywords.get(code)

    def accepts(self, attribute: Any) -> bool:
        if self.name:
            return isinstance(attribute, EnumAttr) and attribute.enum is self
        typed = isinstance(attribute, IntegerAttr) and attribute.type is self.type
        return typed and self.from_code(attribute.value) is not None

    def wrap(self, value: Any) -> Attribute:
        code = self.code(value)
        return EnumAttr(self, self.from_code(code)) if self.name else IntegerAttr(code, self.type)

    def unwrap(self, attribute: Any) -> Any:
        return attribute.value if self.name else self.from_code(attribute.value)

    def parse(self, parser: AttributeParser) -> Attribute:
        if parser.peek().startswith("#"):
            return parser.attribute()
        bracketed = parser.accept("<")
        value = self._parse_value(parser)
        if bracketed:
            parser.expect(">")
        return self.wrap(value)

    def _parse_value(self, parser: AttributeParser) -> Any:
        if (keyword := parser.peek().strip('"')) not in self.cases:
            raise parser.expected(self.summary)
        parser.take()
        return keyword

    def starts(self, token: str) -> bool:
        return token == "<" if self.brackets else token.strip('"') in self.cases

    def show(self, attribute: Any) -> str:
        text = self._show_value(self.unwrap(attribute))
        return f"<{text}>" if self.brackets else text

    def _show_value(self, value: Any) -> str:
        return attrs.spell_name(value)


class Flags(Enum):
    """A set of keywords, which Python sees as a frozenset. A case may be zero, or stand for several bits.

    As a string, `cases` starts with the keyword for the empty set.
    """

    def __init__(self, cases: str | Mapping[str, int], separator: str = "|", **options: Any) -> None:
        super().__init__(cases, **options)
        self.separator, self.summary = separator, f"any of {listed(self.cases)}"
        self._bits = {keyword: code for keyword, code in self.cases.items() if code.bit_count() == 1}

    def _number(self, keywords: list[str]) -> dict[str, int]:
        return {keyword: (1 << position) >> 1 for position, keyword in enumerate(keywords)}

    def code(self, value: str | Iterable[str]) -> int:
        code = 0
        for keyword in [value] if isinstance(value, str) else value:
            code |= self.cases[keyword]
        return code

    def from_code(self, code: int) -> Any:
        keywords = frozenset(keyword for keyword, bit in self._bits.items() if code & bit)
        return keywords if self.code(keywords) == code else None

    def _parse_value(self, parser: AttributeParser) -> Any:
        keywords = [super()._parse_value(parser)]
        while parser.accept(self.separator.strip()):
            keywords.append(super()._parse_value(parser))
        return keywords

    def _show_value(self, value: Any) -> str:
        return self._keywords.get(self.code(value)) or self.separator.join(
            k for k in self._bits if k in value
        )


class _Numbers(Whole):
    def accepts(self, attribute: Any) -> bool:
        return attribute.type is not None


NUMBERS = _Numbers("a number or a dense constant", Attribute)
ANY = Whole("any attribute", Attribute)
BOOL = Int(i1)
UNIT = Kind("a unit attribute", attrs.UnitAttr, lambda present: attrs.UNIT)
STRING = Kind("a string", StringAttr)
SYMBOL_NAME = _SymbolName("a string", StringAttr)  # written @name
SYMBOL = Kind("a symbol", SymbolRefAttr)
NESTED_SYMBOL = Whole("a symbol", SymbolRefAttr)
TYPE = Kind("a type", attrs.TypeAttr)
DICTIONARY = Kind("a dictionary", attrs.DictionaryAttr, attrs.dictionary)
AFFINE_MAP = Whole("an affine map", AffineMap)
