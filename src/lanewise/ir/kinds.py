"""Kinds of attribute that an op can declare: how each is checked, spelt, and seen from Python."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Any, Generic, TypeVar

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

T = TypeVar("T")
AttributeT = TypeVar("AttributeT", bound=Attribute)


class Kind(Generic[T]):
    """An attribute of one class, written in full. Python sees its `value`, which is a T."""

    def __init__(self, summary: str, holder: type[Attribute], wrap: Callable[[Any], Attribute] | None = None):
        self.summary, self.holder, self._wrap = summary, holder, wrap or holder

    def accepts(self, attribute: Attribute | None) -> bool:
        return isinstance(attribute, self.holder)

    def wrap(self, value: Any) -> Attribute:
        return self._wrap(value)

    def unwrap(self, attribute: Any) -> T:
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


class Whole(Kind[AttributeT]):
    """Python sees the attribute itself."""

    def __init__(self, summary: str, holder: type[AttributeT]) -> None:
        super().__init__(summary, holder)

    def unwrap(self, attribute: AttributeT) -> AttributeT:
        return attribute


class Spelt(Whole[Attribute]):
    """An attribute known only by how its text starts, as are those that Lanewise just carries along."""

    def __init__(self, summary: str, start: str) -> None:
        super().__init__(summary, Attribute)
        self._starts = re.compile(start).match

    def accepts(self, attribute: Attribute | None) -> bool:
        return bool(attribute and self._starts(attribute.text))


class TypeOf(Kind[T]):
    """A type. That it is of the class which mypy is told is for the op's `verify` to check."""

    def __init__(self) -> None:
        super().__init__("a type", attrs.TypeAttr)


class Int(Kind[int]):
    """An integer of a fixed type, written without it. `among` is a range or the values allowed."""

    def __init__(self, type: Type, among: Collection[int] | None = None) -> None:
        self.type, self.among = type, among
        span = (
            f"from {among[0]} to {among[-1]}"
            if isinstance(among, range)
            else f"of {listed(among or (), 'or')}"
        )
        self.summary = "true or false" if type is i1 else f"an {type} {span if among else ''}".rstrip()

    def accepts(self, attribute: Attribute | None) -> bool:
        if not isinstance(attribute, IntegerAttr) or attribute.type is not self.type:
            return False
        return self.among is None or attribute.value in self.among

    def wrap(self, value: int) -> Attribute:
        return attrs.integer(value, self.type)

    def unwrap(self, attribute: Attribute) -> int:
        return bool(attribute.value) if self.type is i1 else attribute.value

    def parse(self, parser: AttributeParser) -> Attribute:
        if parser.at_keyword() and not self.starts(parser.peek()):
            raise parser.expected(self.summary)
        return parser.attribute(self.type)

    def starts(self, token: str) -> bool:
        return token[:1].isdigit() or token in ("-", "true", "false")

    def show(self, attribute: IntegerAttr) -> str:
        return attrs.spell_number(attribute.value, attribute.type)


class Bool(Int):
    def __init__(self) -> None:
        super().__init__(i1)


class IntArray(Kind[tuple[int, ...]]):
    """`array<i64: 1, 2>`, written `[1, 2]` in an op's own syntax. Python sees a tuple."""

    def __init__(self, element: Type = i64) -> None:
        self.element, self.summary = element, f"an array<{element}>"

    def accepts(self, attribute: Attribute | None) -> bool:
        return isinstance(attribute, DenseArrayAttr) and attribute.element is self.element

    def wrap(self, value: Iterable[int]) -> Attribute:
        return DenseArrayAttr(tuple(map(int, value)), self.element)

    def parse(self, parser: AttributeParser) -> Attribute:
        if parser.peek() != "[":
            return parser.attribute()
        return self.wrap(parser.list_in("[]", lambda: parser.number(self.element)))

    def starts(self, token: str) -> bool:
        return token == "["

    def show(self, attribute: DenseArrayAttr) -> str:
        return f"[{', '.join(attrs.spell_number(item, self.element) for item in attribute.value)}]"


class ListOf(Kind[tuple[T, ...]]):
    """`[a, b]`, an array of attributes of one kind. Python sees a tuple."""

    def __init__(self, item: Kind[T]) -> None:
        self.item, self.summary = item, f"a list, each item {item.summary}"

    def accepts(self, attribute: Attribute | None) -> bool:
        return isinstance(attribute, ArrayAttr) and all(map(self.item.accepts, attribute.value))

    def wrap(self, value: Iterable[T | Attribute]) -> Attribute:
        return ArrayAttr(
            tuple(item if isinstance(item, Attribute) else self.item.wrap(item) for item in value)
        )

    def unwrap(self, attribute: ArrayAttr) -> tuple[T, ...]:
        return tuple(map(self.item.unwrap, attribute.value))

    def starts(self, token: str) -> bool:
        return token == "["


class _SymbolName(Kind[str]):
    def parse(self, parser: AttributeParser) -> Attribute:
        return StringAttr(parser.symbol())

    def show(self, attribute: StringAttr) -> str:
        return attrs.spell_symbol(attribute.value)


class EnumAttr(Attribute):
    enum: Keywords
    value: str | frozenset[str]

    def spell(self) -> str:
        enum = self.enum
        dialect, _, mnemonic = enum.name.partition(".")
        return (
            f"#{enum.name}{enum.show(self)}" if enum.brackets else f"#{dialect}<{mnemonic} {enum.show(self)}>"
        )


class Keywords(Kind[T]):
    """An attribute that is spelt in keywords, each of which has a code.

    With a `name` (see `Dialect.enum`) it is a dialect's attribute: `#gpu<dim x>`, or with `brackets`
    `#gpu.address_space<global>`. Without one it is stored as an integer of `type`.
    """

    def __init__(self, cases: Mapping[str, int], type: Type, name: str, brackets: bool) -> None:
        self.cases, self.type, self.name, self.brackets = dict(cases), type, name, brackets
        self._keywords = {code: keyword for keyword, code in self.cases.items()}

    def code(self, keywords: str | Iterable[str]) -> int:
        if isinstance(keywords, str):
            return self.cases[keywords]
        return reduce(or_, map(self.cases.__getitem__, keywords), 0)

    def from_code(self, code: int) -> T | None:
        raise NotImplementedError

    def accepts(self, attribute: Attribute | None) -> bool:
        if self.name:
            return isinstance(attribute, EnumAttr) and attribute.enum is self
        if not isinstance(attribute, IntegerAttr) or attribute.type is not self.type:
            return False
        return self.from_code(attribute.value) is not None

    def wrap(self, value: str | Iterable[str]) -> Attribute:
        code = self.code(value)
        return EnumAttr(self, self.from_code(code)) if self.name else IntegerAttr(code, self.type)

    def unwrap(self, attribute: Attribute) -> T:
        value = attribute.value if self.name else self.from_code(attribute.value)
        assert value is not None
        return value

    def parse(self, parser: AttributeParser) -> Attribute:
        if parser.peek().startswith("#"):
            return parser.attribute()
        bracketed = parser.accept("<")
        value = self._parse_value(parser)
        if bracketed:
            parser.expect(">")
        return self.wrap(value)

    def _parse_value(self, parser: AttributeParser) -> str | list[str]:
        return self._parse_keyword(parser)

    def _parse_keyword(self, parser: AttributeParser) -> str:
        if (keyword := parser.peek().strip('"')) not in self.cases:
            raise parser.expected(self.summary)
        parser.take()
        return keyword

    def starts(self, token: str) -> bool:
        return token == "<" if self.brackets else token.strip('"') in self.cases

    def show(self, attribute: Attribute) -> str:
        text = self._show_value(self.unwrap(attribute))
        return f"<{text}>" if self.brackets else text

    def _show_value(self, value: T) -> str:
        raise NotImplementedError


class Enum(Keywords[str]):
    """One of some keywords."""

    def __init__(
        self, cases: str | Mapping[str, int], type: Type = i64, name: str = "", brackets: bool = False
    ) -> None:
        if isinstance(cases, str):
            cases = {keyword: code for code, keyword in enumerate(cases.split())}
        super().__init__(cases, type, name, brackets)
        self.summary = f"one of {listed(self.cases, 'or')}"

    def from_code(self, code: int) -> str | None:
        return self._keywords.get(code)

    def _show_value(self, value: str) -> str:
        return attrs.spell_name(value)


class Flags(Keywords[frozenset[str]]):
    """A set of keywords. A case may be zero, or stand for several bits.

    As a string, `cases` starts with the keyword for the empty set.
    """

    def __init__(
        self,
        cases: str | Mapping[str, int],
        type: Type = i64,
        name: str = "",
        brackets: bool = False,
        separator: str = "|",
    ) -> None:
        if isinstance(cases, str):
            cases = {keyword: (1 << position) >> 1 for position, keyword in enumerate(cases.split())}
        super().__init__(cases, type, name, brackets)
        self.separator, self.summary = separator, f"any of {listed(self.cases)}"
        self._bits = {keyword: code for keyword, code in self.cases.items() if code.bit_count() == 1}
        self._sets: dict[int, frozenset[str]] = {}

    def from_code(self, code: int) -> frozenset[str] | None:
        if code not in self._sets:
            keywords = frozenset(keyword for keyword, bit in self._bits.items() if code & bit)
            if self.code(keywords) != code:
                return None
            self._sets[code] = keywords
        return self._sets[code]

    def _parse_value(self, parser: AttributeParser) -> list[str]:
        keywords = [self._parse_keyword(parser)]
        while parser.accept(self.separator.strip()):
            keywords.append(self._parse_keyword(parser))
        return keywords

    def _show_value(self, value: frozenset[str]) -> str:
        return self._keywords.get(self.code(value)) or self.separator.join(
            k for k in self._bits if k in value
        )


class _Numbers(Whole[Attribute]):
    def accepts(self, attribute: Attribute | None) -> bool:
        return bool(attribute and attribute.type)


NUMBERS = _Numbers("a number or a dense constant", Attribute)
ANY = Whole("any attribute", Attribute)
BOOL = Bool()
UNIT: Kind[bool] = Kind("a unit attribute", attrs.UnitAttr, lambda present: attrs.UNIT)
STRING: Kind[str] = Kind("a string", StringAttr)
SYMBOL_NAME = _SymbolName("a string", StringAttr)  # written @name
SYMBOL: Kind[str] = Kind("a symbol", SymbolRefAttr)
NESTED_SYMBOL = Whole("a symbol", SymbolRefAttr)
TYPE: TypeOf[Type] = TypeOf()
DICTIONARY: Kind[dict[str, Attribute]] = Kind("a dictionary", attrs.DictionaryAttr, attrs.dictionary)
AFFINE_MAP = Whole("an affine map", AffineMap)
