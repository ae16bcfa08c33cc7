"""Reads types and attributes."""

from __future__ import annotations

import re
from collections.abc import Callable
from math import prod
from typing import Any, TypeVar

from lanewise.ir import attributes as attrs
from lanewise.ir import limits, types
from lanewise.ir.affine import AffineMap
from lanewise.ir.affine_parser import affine_map, affine_set
from lanewise.ir.attributes import Attribute
from lanewise.ir.constant_parser import dense_array, dense_elements, number_code
from lanewise.ir.diagnostics import suggestion
from lanewise.ir.dialect import find_dialect
from lanewise.ir.lexer import Source, TokenReader
from lanewise.ir.types import Type

_INTEGER_TYPE = re.compile(r"([su]?)i(\d{1,9})", re.ASCII).fullmatch
_LONGEST_RUN = 100
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}
_SCALARS = (types.IntegerType, types.IndexType, types.FloatType)
T = TypeVar("T")


class AttributeParser(TokenReader):
    def __init__(self, source: Source, allow_unregistered: bool = False) -> None:
        super().__init__(source)
        self.allow_unregistered = allow_unregistered
        # Tokens that are a whole type or attribute: aliases, and all that have been read once.
        self.known_types: dict[str, Type] = {}
        self.known_attributes: dict[str, Attribute] = {}
        self._known_runs: dict[tuple[str, ...], Any] = {}  # the same for runs of tokens
        self._builtin_types = find_dialect("builtin").type_readers  # type: ignore[union-attr]

    # Types.

    def type(self) -> Type:
        found = self.known_types.get(self.tokens[self.position])
        if found is None:
            return self._read_once(self._new_type, self.known_types)
        self.position += 1
        return found

    def _read_once(self, read: Callable[[], T], known: dict[str, T]) -> T:
        start, token = self.position, self.tokens[self.position]
        self.deeper()
        found = self.inside_token(read)
        self.depth -= 1
        # A dialect's attribute that stands bare here may have parameters next time.
        if self.position == start + 1 and (token[0] != "#" or token[-1] == ">"):
            known[token] = found
        return found

    def _read_run_once(self, read: Callable[[], T], closer: str, beyond: int = 0) -> T:
        """What runs to `beyond` tokens past the next `closer` is one lookup when the same text comes again."""
        tokens, start = self.tokens, self.position
        try:
            end = tokens.index(closer, start, start + _LONGEST_RUN) + 1 + beyond
        except ValueError:
            return read()
        run = tuple(tokens[start:end])
        if (found := self._known_runs.get(run)) is not None:
            self.position = end
            return found
        found = read()
        if self.position == end:
            self._known_runs[run] = found
        return found

    def type_list(self) -> list[Type]:
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        """What follows an arrow: one type, or any number in parentheses."""
        return self.list_in("()", self.type) if self.peek() == "(" else [self.type()]

    def arrow_types(self) -> list[Type]:
        return self.result_types() if self.accept("->") else []

    def colon_type(self) -> Type:
        self.expect(":")
        return self.type()

    def function_type(self) -> types.FunctionType:
        start = self.position
        found = self._read_run_once(self.type, "->", 1) if self.tokens[start] == "(" else self.type()
        if not isinstance(found, types.FunctionType):
            raise self.error(f"expected a function type such as (i32) -> f32, but found {found}", start)
        return found

    def _new_type(self) -> Type:
        token = self.peek()
        if token == "(":
            inputs = self.list_in("()", self.type)
            self.expect("->")
            return types.FunctionType(tuple(inputs), tuple(self.result_types()))
        if token.startswith("!"):
            return self._dialect_item(types.OpaqueType)
        if match := _INTEGER_TYPE(token):
            if not 0 < int(match[2]) <= limits.MAX_INTEGER_BITS:
                raise self.error(
                    f"an integer cannot have {match[2]} bits; the limits are 1 and {limits.MAX_INTEGER_BITS}"
                )
            self.position += 1
            return types.IntegerType(int(match[2]), match[1])
        read = _TYPE_READERS.get(token) or self._builtin_types.get(token)
        if read is None:
            error = self.expected("a type")
            error.help = suggestion(token, [*_TYPE_READERS, *self._builtin_types])
            raise error
        self.position += 1
        return read(self)

    def _shape_and_element(self) -> tuple[tuple[int | None, ...] | None, Type]:
        self.expect("<")
        shape = None if self.accept("*x") else tuple(self.dimensions())
        return shape, self.type()

    def _scalable_vector(self) -> Type:
        """AMD GPUs have none. It is read all the same, so that the error points at the op that uses it."""
        for token in "<[":
            self.expect(token)
        length = self.integer()
        self.expect("]")
        if self.peek()[:1] != "x":
            raise self.expected("'x'")
        self.tokens[self.position] = self.peek()[1:]
        element = self.type()
        self.expect(">")
        return types.OpaqueType(f"vector<[{length}]x{element}>")

    def _vector(self) -> Type:
        start = self.position - 1
        if self.peek(1) == "[":
            return self._scalable_vector()
        shape, element = self._shape_and_element()
        self.expect(">")
        if shape is None or not all(shape):
            raise self.error("each size of a vector is a fixed number above zero", start)
        if not isinstance(element, _SCALARS) and not element.text.startswith("!llvm.ptr"):
            raise self.error(f"a vector holds integers, floats or pointers, not {element}", start)
        if (count := prod(filter(None, shape))) > limits.MAX_VECTOR_ELEMENTS:
            raise self.error(
                f"this vector has {count} elements; the limit is {limits.MAX_VECTOR_ELEMENTS}", start
            )
        return types.VectorType(shape, element)

    def _tensor(self) -> Type:
        shape, element = self._shape_and_element()
        self.expect(">")
        return types.OpaqueType(f"tensor<*x{element}>") if shape is None else types.TensorType(shape, element)

    def _memref(self) -> Type:
        start = self.position - 1
        shape, element = self._shape_and_element()
        extras = self.separated(self.attribute) if self.accept(",") else []
        self.expect(">")
        layout = extras[0] if extras and isinstance(extras[0], (attrs.StridedLayout, AffineMap)) else None
        rest = extras[1:] if layout else extras
        space = rest[0] if rest else None
        if len(rest) > 1 or isinstance(space, (attrs.StridedLayout, AffineMap)) or (layout and shape is None):
            raise self.error(
                "after its element type a memref takes a layout, if ranked, then a memory space", start
            )
        builtin = (*_SCALARS, types.VectorType, types.ComplexType, types.MemRefType)
        if not isinstance(element, builtin) and not element.bits:
            raise self.error(f"a memref holds integers, floats or vectors, not {element}", start)
        if isinstance(space, attrs.IntegerAttr) and space.value == 0:
            space = None
        if shape is None:
            return types.UnrankedMemRefType(element, space)
        if layout and (layout.dims if isinstance(layout, AffineMap) else len(layout.strides)) != len(shape):
            raise self.error(f"the layout {layout} does not fit a memref of rank {len(shape)}", start)
        if isinstance(layout, AffineMap) and layout is AffineMap.identity(len(shape)):
            layout = None
        return types.MemRefType(shape, element, layout, space)

    def _complex(self) -> Type:
        self.expect("<")
        part = self.type()
        self.expect(">")
        return types.ComplexType(part)

    # Attributes.

    def number(self, type: Type) -> int:
        return number_code(self, type)

    def attribute(self, type: Type | None = None) -> Attribute:
        """With `type`, a number or dense constant is written without its own."""
        token = self.tokens[self.position]
        if found := self.known_attributes.get(token):
            self.position += 1
            return found
        if token[:1].isdigit() or token == "-":
            return self._number_attribute(type)
        if token[:1] == "@":
            return self._symbol_reference()
        if token == "affine_map":
            return self._read_run_once(self._affine_map, ">")
        return self._read_once(lambda: self._new_attribute(type), self.known_attributes)

    def _affine_map(self) -> AffineMap:
        self.position += 1
        return affine_map(self)

    def _number_attribute(self, type: Type | None) -> Attribute:
        start = self.position
        end = self.position = start + 1 + (self.tokens[start] == "-")
        if type is None and self.tokens[end] == ":":
            self.position += 1
            type, end = self.type(), self.position
        elif type is None:
            type = self._builtin_types["f64"](self) if "." in self.tokens[end - 1] else types.i64
        self.position = start
        code = number_code(self, type)
        self.position = end
        return attrs.from_code(code, type)

    def _new_attribute(self, type: Type | None) -> Attribute:
        token = self.peek()
        if token.startswith('"'):
            return attrs.StringAttr(self.string())
        if token.startswith("#"):
            return self._dialect_item(attrs.OpaqueAttr)
        if token == "[":
            return attrs.ArrayAttr(tuple(self.list_in("[]", self.attribute)))
        if token == "{":
            return attrs.dictionary(self.attr_dict())
        if self.accept("dense"):
            return dense_elements(self, type)
        if read := _ATTRIBUTE_READERS.get(token):
            self.position += 1
            return read(self)
        if (
            token[:1] in ("(", "!")
            or token in _TYPE_READERS
            or token in self._builtin_types
            or _INTEGER_TYPE(token)
        ):
            return attrs.TypeAttr(self.type())
        raise self.expected("an attribute")

    def _symbol_reference(self) -> Attribute:
        root, nested = self.symbol(), []
        while self.peek() == self.peek(1) == ":":
            self.position += 2
            nested.append(self.symbol())
        return attrs.SymbolRefAttr(root, tuple(nested))

    def _strided(self) -> Attribute:
        def amount() -> int | None:
            if self.accept("?"):
                return None
            if (value := self.number(types.index)) == attrs.DYNAMIC:
                raise self.error(f"a stride or offset is above {value}", self.position - 1)
            return value

        self.expect("<")
        strides, offset = self.list_in("[]", amount), 0
        if self.accept(","):
            self.expect("offset", ":")
            offset = amount()  # type: ignore[assignment]
        self.expect(">")
        return attrs.StridedLayout(tuple(strides), offset)

    def attr_dict(self) -> dict[str, Attribute]:
        """`{name = value, flag}` if it comes next."""
        return self._read_run_once(self._entries, "}").copy() if self.tokens[self.position] == "{" else {}

    def _entries(self) -> dict[str, Attribute]:
        entries: dict[str, Attribute] = {}
        self.list_in("{}", lambda: self._entry(entries))
        return entries

    def keyword_attr_dict(self) -> dict[str, Attribute]:
        if not self.accept("attributes"):
            return {}
        if self.peek() != "{":
            raise self.expected("'{'")
        return self.attr_dict()

    def _entry(self, entries: dict[str, Attribute]) -> None:
        start = self.position
        name = self.string() if self.peek().startswith('"') else self.keyword()
        if name in entries or not name:
            raise self.error(
                f"the attribute '{name}' is given twice" if name else "an attribute needs a name", start
            )
        entries[name] = self.attribute() if self.accept("=") else attrs.UNIT

    # Those of dialects.

    def _dialect_item(self, opaque: Callable[[str], T]) -> T:
        """`#dialect.mnemonic...` or `#dialect<mnemonic ...>`, and the same with `!` for a type."""
        start, token = self.position, self.take()
        prefix, dot, mnemonic = token[1:].partition(".")
        if not dot and self.peek() != "<":
            raise self.error(f"the alias {token} is not defined", start)
        if not dot:
            mnemonic = self.peek(1).partition("<")[0]
        is_type, dialect = token[0] == "!", find_dialect(prefix)
        readers: dict[str, Any] = (
            {} if not dialect else dialect.type_readers if is_type else dialect.attribute_readers
        )
        if mnemonic not in readers:
            wraps = dialect and dialect.unwrap
            if dialect and not wraps and (is_type or not dialect.keeps_unknown_attributes):
                kind = "type" if is_type else "attribute"
                raise self.error(
                    f"{prefix} has no {kind} '{mnemonic}'", start, suggestion(mnemonic, list(readers))
                )
            if is_type and not wraps and not self.allow_unregistered:
                raise self.error(f"the type {token} is of a dialect that Lanewise does not have", start)
            text = token + (self.bracketed_text() if self.peek() == "<" else "")
            typed = wraps and not is_type and self.peek() == ":" and self.peek(1).startswith("!")
            return opaque(f"{text} : {self.colon_type()}" if typed else text)
        if dot:
            return readers[mnemonic](self)
        self.expect("<", mnemonic)
        item = readers[mnemonic](self)
        self.expect(">")
        return item

    def bracketed_tokens(self) -> list[str]:
        """From an opening bracket to its partner."""
        start, opener = self.position, self.take()
        closers = [_CLOSERS[opener]]
        while closers:
            token = self.peek()
            if not token or (token in _CLOSERS.values() and token != closers.pop()):
                raise self.error(f"this '{opener}' is never closed", start)
            if token in _CLOSERS:
                closers.append(_CLOSERS[token])
            self.position += 1
        return self.tokens[start : self.position]

    def bracketed_text(self) -> str:
        """The same respelt, with aliases written out."""
        opener, *rest = self.bracketed_tokens()
        parts = [opener]
        for token in rest:
            glued = token in ("<", ",", *_CLOSERS.values()) or parts[-1] in ("-", "distinct", *_CLOSERS)
            shape = parts[-1][0].isdigit() and parts[-1][-1] == "x" or parts[-1] == token == ":"
            alias = token[0] in "#!" and (self.known_attributes.get(token) or self.known_types.get(token))
            if not glued and not shape:
                parts.append(" ")
            parts.append(alias.text if alias else token)
        return "".join(parts)

    def _distinct(self) -> Attribute:
        if self.peek() != "[" or self.peek(3) != "<":
            raise self.expected("'[', a number, ']' and '<'")
        return attrs.OpaqueAttr(f"distinct{self.bracketed_text()}{self.bracketed_text()}")

    def _location_attribute(self) -> Attribute:
        if self.peek() != "(":
            raise self.expected("'('")
        return attrs.OpaqueAttr(f"loc{self.bracketed_text()}")


_TYPE_READERS: dict[str, Callable[[AttributeParser], Type]] = {
    "index": lambda parser: types.index,
    "none": lambda parser: types.NoneType(),
    "vector": AttributeParser._vector,
    "memref": AttributeParser._memref,
    "tensor": AttributeParser._tensor,
    "complex": AttributeParser._complex,
    "tuple": lambda parser: types.TupleType(tuple(parser.list_in("<>", parser.type))),
}
_ATTRIBUTE_READERS: dict[str, Callable[[AttributeParser], Attribute]] = {
    "true": lambda parser: attrs.TRUE,
    "false": lambda parser: attrs.FALSE,
    "unit": lambda parser: attrs.UNIT,
    "array": dense_array,
    "affine_set": affine_set,
    "strided": AttributeParser._strided,
    "distinct": AttributeParser._distinct,
    "loc": AttributeParser._location_attribute,
}
