"""LLVM IR text as tokens, with its names and types."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

from lanewise.dialects.builtin import FLOATS
from lanewise.dialects.llvm.layout import WORKGROUP
from lanewise.dialects.llvm.types import (
    FLOAT_NAMES,
    MAX_ADDRESS_SPACE,
    ArrayType,
    PointerType,
    StructType,
    Vector,
    ptr,
)
from lanewise.ir import limits
from lanewise.ir.attributes import Attribute
from lanewise.ir.core import Block
from lanewise.ir.lexer import TokenReader
from lanewise.ir.types import IntegerType, Type, VectorType
from lanewise.llvmir.reading.outline import LLVMSource, Outline

Fields = dict[str, Attribute | Type | Block | str | int | list[str] | None]  # of an op, as `build` takes them

_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_NAMED_BARRIERS = 15  # LLVM 24 gives them an address space of their own.
_MAX_ALIGNMENT = 1 << 32
_MAX_TYPE_TEXT = 1 << 18  # Named types can double in length with each definition.
# LLVM 23's byte types hold the same bits as integers, and only promise less to the optimiser.
_match_integer_type = re.compile(r"[ib](\d{1,9})", re.ASCII).fullmatch
_match_integer = re.compile(r"[-+]?\d+", re.ASCII).fullmatch


class NotInOutline(Exception):
    """A name that starts no line. It is undefined, unless the text is laid out as LLVM would never print it."""


class Cursor(TokenReader):
    """Only the parts of the text that are asked for become tokens."""

    source: LLVMSource

    def __init__(self, source: LLVMSource, outline: Outline) -> None:
        super().__init__(source)
        self.outline, self.is_whole = outline, False
        self.symbols_named: list[str] = []  # as they are spelt
        # Where each metadata node, attribute group and named type starts: they may be used before that.
        self._definitions: dict[str, int] = {}
        self.attribute_groups: dict[str, dict[str, str | None]] = {}  # those read so far
        self._types: dict[str, Type] = {word: FLOATS[name] for name, word in FLOAT_NAMES.items()}
        self._nesting: dict[Type, int] = {}
        self._spelt_out = 0

    def load_all(self) -> int:
        self.is_whole = True
        return self.load(range(len(self.outline.bounds) - 1))

    def load(self, parts: Iterable[int]) -> int:
        """Add the tokens of some parts of the outline and then an end, and give the position of the first."""
        tokens, bounds, first = self.tokens, self.outline.bounds, len(self.tokens)
        for part in parts:
            tokens += self.source.cut(bounds[part], bounds[part + 1], len(tokens))
        if tokens[-1].startswith("/*"):
            raise self.error("this comment is never closed", len(tokens) - 1)
        tokens += ["", ""]
        self._definitions |= {
            tokens[n - 1]: n + 1 + (tokens[n + 1] == "type")
            for n in range(first, len(tokens))
            if tokens[n] == "=" and (tokens[n - 1][:1] in ("!", "#") or tokens[n + 1] == "type")
        }
        return first

    @contextmanager
    def at(self, position: int) -> Iterator[None]:
        """Read elsewhere for a while."""
        resume, self.position = self.position, position
        yield
        self.position = resume

    def find(self, name: str) -> int | None:
        """Where the definition of a metadata node, an attribute group or a type starts."""
        if name not in self._definitions and name in self.outline.parts and name[0] != "@":
            self.load([self.outline.parts[name]])
        return self._definitions.get(name)

    def check_defined(self, position: int) -> None:
        name = self.tokens[position]
        if name not in self._definitions and name not in self.outline.parts:
            raise self.error(f"{name:.60} is not defined", position) if self.is_whole else NotInOutline

    def definition(self, position: int) -> int:
        self.check_defined(position)
        return self.find(self.tokens[position]) or position

    def words(self, allowed: Container[str]) -> list[str]:
        """Take tokens for as long as they are among those allowed."""
        start = self.position
        while self.tokens[self.position] in allowed:
            self.position += 1
        return self.tokens[start : self.position]

    def one_of(self, allowed: Container[str], what: str) -> str:
        if self.peek() not in allowed:
            raise self.expected(what)
        return self.take()

    def skip(self) -> None:
        """Pass over one token, or from an opening bracket to its partner."""
        start, closers = self.position, list[str]()
        while True:
            token = self.tokens[self.position]
            if token in _CLOSERS:
                closers.append(_CLOSERS[token])
            elif not token or (token in ")]}>" and closers[-1:] != [token]):
                raise (
                    self.error(f"this '{self.tokens[start]}' is never closed", start)
                    if closers
                    else self.expected("more")
                )
            elif closers[-1:] == [token]:
                closers.pop()
            self.position += 1
            if not closers:
                return

    def spell_out(self, count: int, at: int) -> None:
        """Count the elements that a short form stands for, which could otherwise fill the memory."""
        self._spelt_out += count
        if self._spelt_out > (most := limits.MAX_TOKENS + len(self.source.text)):
            problem = f"the masks and constants up to here spell out more than {most} elements"
            raise self.error(f"{problem}, which is the limit", at)

    def integer(self) -> int:
        token = self.peek()
        if not _match_integer(token):
            raise self.expected("an integer")
        if len(token) > limits.MAX_NUMBER_DIGITS:
            raise self.error(
                f"this number has more than {limits.MAX_NUMBER_DIGITS} digits, which is the limit"
            )
        return int(self.take())

    def bounded(self, most: int, what: str, least: int = 0) -> int:
        if not least <= (number := self.integer()) <= most:
            raise self.error(f"{what} is from {least} to {most}", self.position - 1)
        return number

    def alignment(self) -> int:
        """After the keyword."""
        if (alignment := self.bounded(_MAX_ALIGNMENT, "an alignment", least=1)).bit_count() != 1:
            raise self.error("an alignment is a power of two", self.position - 1)
        return alignment

    def name(self, sigil: str) -> str:
        """A name or a string after its sigil, without that or quotes."""
        token = self.peek()
        if not token.startswith(sigil) or token == sigil or token[-1] == ":":
            raise self.expected(f"a name that starts with '{sigil}'")
        if sigil == "@":
            self.symbols_named.append(token)
        return self._unquote(token[1:]) if token[1] == '"' else self.take()[1:]

    def label(self) -> str:
        return self._unquote(self.peek()[:-1]) if self.peek()[0] == '"' else self.take()[:-1]

    def address_space(self) -> int:
        if not self.accept("addrspace"):
            return 0
        self.expect("(")
        space = self.bounded(MAX_ADDRESS_SPACE, "an address space")
        self.expect(")")
        return WORKGROUP if space == _NAMED_BARRIERS else space

    def result_types(self) -> tuple[Type, ...]:
        return () if self.accept("void") else (self.type(),)

    def type(self) -> Type:
        token = self.tokens[self.position]
        if found := self._types.get(token):
            self.position += 1
        elif self.accept("ptr"):
            found = PointerType(self.address_space()) if self.peek() == "addrspace" else ptr
        else:
            self.deeper()
            found = self._new_type(token)
            self.depth -= 1
        if self.tokens[self.position] == "*":
            raise self.error("typed pointers ended with LLVM 16", help="write 'ptr'")
        return found

    def _new_type(self, token: str) -> Type:
        start = self.position
        if match := _match_integer_type(token):
            if not 0 < int(match[1]) <= limits.MAX_INTEGER_BITS:
                raise self.error(f"an integer has 1 to {limits.MAX_INTEGER_BITS} bits, not {match[1]}")
            return self._types.setdefault(self.take(), IntegerType(int(match[1])))
        if token.startswith("%"):
            with self.at(self.definition(start)):
                named = self.type()
            return self._types.setdefault(self.take(), named)
        if token == "{" or (token == "<" and self.peek(1) == "{"):
            packed = self.accept("<")
            members = self.list_in("{}", self.type)
            if packed:
                self.expect(">")
            return self._within_limits(StructType(tuple(members), packed), members, start)
        if self.accept("["):
            length, item = self._length_and_item((1 << 59) - 1, 0, "]")
            return self._within_limits(ArrayType(length, item), [item], start)
        if not self.accept("<"):
            raise self.expected("a type")
        length, item = self._length_and_item(limits.MAX_VECTOR_ELEMENTS, 1, ">")
        if not Vector.accepts(vector := VectorType((length,), item)):
            raise self.error("a vector holds integers, floats or pointers", start)
        return vector

    def _length_and_item(self, most: int, least: int, closer: str) -> tuple[int, Type]:
        length = self.bounded(most, "the length", least)
        self.expect("x")
        item = self.type()
        self.expect(closer)
        return length, item

    def _within_limits(self, aggregate: Type, members: list[Type], start: int) -> Type:
        self._nesting[aggregate] = 1 + max((self._nesting.get(member, 0) for member in members), default=0)
        if self._nesting[aggregate] > limits.MAX_NESTING:
            raise self.error(
                f"this type nests more than {limits.MAX_NESTING} levels deep, which is the limit", start
            )
        if sum(len(member.text) for member in members) > _MAX_TYPE_TEXT:
            raise self.error(
                f"this type spells out more than {_MAX_TYPE_TEXT >> 10} KiB, which is the limit", start
            )
        return aggregate
