"""MLIR's builtin attributes. Each has a `value`: what it holds, as a plain Python object."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any

from lanewise.ir.interned import Interned, lazy
from lanewise.ir.types import FloatType, Type, float_format, i1, i64, spell_size

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser

DYNAMIC = -(1 << 63)  # in an op's list of static sizes, stands for the next operand
_HEX_FROM = 101  # MLIR prints constants of this many elements as one hex string
_FLOAT_LETTERS, _WORD_LETTERS = {"f16": "e", "f32": "f", "f64": "d"}, {1: "B", 2: "H", 4: "I", 8: "Q"}
_is_identifier = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII).fullmatch


class Attribute(Interned):
    if TYPE_CHECKING:
        value: Any
        type: Type | None
    else:
        type = None

        @lazy
        def value(self):
            return self

    @classmethod
    def parse(cls, parser: AttributeParser) -> Attribute:
        """Read what follows the name of a dialect's attribute."""
        return cls()


class IntegerAttr(Attribute):
    """Make one with `integer`, which wraps the value into the type's range."""

    value: int
    type: Type

    @property
    def unsigned(self) -> int:
        return self.value & ((1 << self.type.bits) - 1)

    def spell(self) -> str:
        return spell_number(self.value, self.type) + ("" if self.type is i1 else f" : {self.type}")


class FloatAttr(Attribute):
    """Held as its encoding, so that NaN payloads and signed zeros survive."""

    code: int
    type: Type

    @lazy
    def value(self) -> float:
        return float_format(self.type).decode(self.code)

    def spell(self) -> str:
        return f"{spell_number(self.code, self.type)} : {self.type}"


class DenseElementsAttr(Attribute):
    """A vector or tensor constant. `codes` are integers or float encodings; a splat keeps just one."""

    codes: tuple[int, ...]
    type: Type

    @property
    def is_splat(self) -> bool:
        return len(self.codes) == 1

    @property
    def all_codes(self) -> tuple[int, ...]:
        return self.codes * self.type.count if self.is_splat else self.codes

    @lazy
    def value(self) -> tuple[float, ...]:
        """Every element, in row-major order."""
        element = self.type.element
        values = (
            tuple(map(element.format.decode, self.codes)) if isinstance(element, FloatType) else self.codes
        )
        return values * self.type.count if self.is_splat else values

    def at(self, position: int) -> Attribute:
        return from_code(self.codes[0 if self.is_splat else position], self.type.element)

    def spell(self) -> str:
        element = self.type.element
        if len(self.codes) >= _HEX_FROM and element is not i1:
            mask = (1 << element.bits) - 1
            words = self.codes if min(self.codes) >= 0 else [code & mask for code in self.codes]
            data = pack_words(words, storage_bytes(element))
            return f'dense<"0x{data.hex().upper()}"> : {self.type}'
        items = [spell_number(code, element) for code in self.codes]
        for size in reversed(self.type.shape) if len(items) > 1 else ():
            items = [f"[{', '.join(items[start : start + size])}]" for start in range(0, len(items), size)]
        return f"dense<{''.join(items)}> : {self.type}"


class DenseArrayAttr(Attribute):
    """`array<i32: 1, 2>`. Floats are held as their encodings."""

    value: tuple[int, ...]
    element: Type

    def spell(self) -> str:
        items = ", ".join(spell_number(code, self.element) for code in self.value)
        return f"array<{self.element}{': ' if items else ''}{items}>"


class StringAttr(Attribute):
    """Bytes that are not UTF-8 are held as surrogate escapes."""

    value: str

    @staticmethod
    def of_bytes(data: bytes) -> StringAttr:
        return StringAttr(data.decode("utf-8", "surrogateescape"))

    @property
    def data(self) -> bytes:
        return self.value.encode("utf-8", "surrogateescape")

    def spell(self) -> str:
        return quote(self.value)


class UnitAttr(Attribute):
    value = True

    def spell(self) -> str:
        return "unit"


class TypeAttr(Attribute):
    value: Type

    def spell(self) -> str:
        return self.value.text


class SymbolRefAttr(Attribute):
    """`@value`, or `@value::@nested`."""

    value: str
    nested: tuple[str, ...] = ()

    def spell(self) -> str:
        return "::".join(map(spell_symbol, (self.value, *self.nested)))


class ArrayAttr(Attribute):
    value: tuple[Attribute, ...]

    def spell(self) -> str:
        return f"[{', '.join(map(_spell_without_default_type, self.value))}]"


class DictionaryAttr(Attribute):
    """Make one with `dictionary`, which sorts the entries."""

    entries: tuple[tuple[str, Attribute], ...]

    @lazy
    def value(self) -> dict[str, Attribute]:
        return dict(self.entries)

    def spell(self) -> str:
        return spell_entries(self.entries)


class StridedLayout(Attribute):
    strides: tuple[int | None, ...]
    offset: int | None = 0

    def strides_and_offset(self) -> tuple[tuple[int | None, ...], int | None]:
        return self.strides, self.offset

    def spell(self) -> str:
        offset = "" if self.offset == 0 else f", offset: {spell_size(self.offset)}"
        return f"strided<[{', '.join(map(spell_size, self.strides))}]{offset}>"


class OpaqueAttr(Attribute):
    """An attribute that Lanewise carries along without reading it."""

    spelling: str

    def spell(self) -> str:
        return self.spelling


def wrap_integer(value: float, type: Type) -> int:
    """The value as the type holds it: signed, but for i1 and unsigned types."""
    value = int(value) & ((1 << type.bits) - 1)
    negative = value >> (type.bits - 1) if type.bits else 0
    unsigned = type is i1 or getattr(type, "signedness", "") == "u"
    return value - (1 << type.bits) if negative and not unsigned else value


def integer(value: int, type: Type = i64) -> IntegerAttr:
    return IntegerAttr(wrap_integer(value, type), type)


def encode(value: float, type: Type) -> int:
    return type.format.encode(float(value)) if isinstance(type, FloatType) else wrap_integer(value, type)


def encode_floats(values: Sequence[float], type: FloatType) -> Sequence[int]:
    """For finite numbers and infinities. `struct` is far quicker, for the formats that it has."""
    if letter := _FLOAT_LETTERS.get(type.text):
        try:
            return unpack_words(struct.pack(f"<{len(values)}{letter}", *values), type.bits // 8)
        except OverflowError:
            pass
    return list(map(type.format.encode, values))


def pack_words(words: Sequence[int], size: int) -> bytes:
    """Unsigned integers of `size` bytes each, lowest byte first."""
    if size in _WORD_LETTERS:
        return struct.pack(f"<{len(words)}{_WORD_LETTERS[size]}", *words)
    return b"".join([word.to_bytes(size, "little") for word in words])


def unpack_words(data: bytes, size: int) -> Sequence[int]:
    if size in _WORD_LETTERS:
        return struct.unpack(f"<{len(data) // size}{_WORD_LETTERS[size]}", data)
    return [int.from_bytes(data[offset : offset + size], "little") for offset in range(0, len(data), size)]


def from_code(code: int, type: Type) -> Attribute:
    return FloatAttr(code, type) if isinstance(type, FloatType) else IntegerAttr(code, type)


def dense_codes(codes: Iterable[int], type: Type) -> DenseElementsAttr:
    codes = tuple(codes)
    return DenseElementsAttr(codes[:1] if codes and codes.count(codes[0]) == len(codes) else codes, type)


def constant(value: float | Iterable[float], type: Type) -> Attribute:
    """A number of a scalar type; for a vector or tensor type, one number to splat or all the elements."""
    if isinstance(value, Iterable):
        return dense_codes((encode(item, type.element) for item in value), type)
    code = encode(value, type.element)
    return from_code(code, type) if type.element is type else DenseElementsAttr((code,), type)


def dictionary(entries: Mapping[str, Attribute]) -> DictionaryAttr:
    return DictionaryAttr(tuple(sorted(entries.items())))


def storage_bytes(element: Type) -> int:
    """Bytes per element in the hex form of a constant."""
    return -(-element.bits // 8)


UNIT = UnitAttr()
TRUE, FALSE = IntegerAttr(1, i1), IntegerAttr(0, i1)

_ESCAPES = {byte: f"\\{byte:02X}" for byte in (*range(32), ord('"'), *range(127, 256))} | {ord("\\"): "\\\\"}


def quote(text: str) -> str:
    return '"' + text.encode("utf-8", "surrogateescape").decode("latin-1").translate(_ESCAPES) + '"'


def spell_name(name: str) -> str:
    return name if _is_identifier(name) else quote(name)


def spell_symbol(name: str) -> str:
    return "@" + spell_name(name)


def spell_entries(entries: Iterable[tuple[str, Attribute]]) -> str:
    items = (spell_name(name) + ("" if value is UNIT else " = " + value.text) for name, value in entries)
    return "{" + ", ".join(items) + "}"


def spell_number(code: int, type: Type) -> str:
    if isinstance(type, FloatType):
        return _spell_float(code, type)
    return ("true" if code else "false") if type is i1 else str(code)


def _spell_float(code: int, type: FloatType) -> str:
    """As MLIR does: six digits if they read back, else all that the format needs, else the bits."""
    format = type.format
    value = format.decode(code)
    if isfinite(value):
        mantissa, exponent = f"{value:.5e}".split("e")
        if encode_floats([float(short := f"{mantissa}0e{exponent}")], type)[0] == code:
            return short
        digits = 17 if format.bits > 32 else 9
        plain = 1e-3 <= abs(value) < 10.0**digits
        mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
        long = f"{value:.{digits}g}" if plain else f"{mantissa.rstrip('0')}E{int(exponent):+}"
        if "." in long and (format.bits <= 64 or format.encode(value) == code):  # Wider ones lose bits above.
            return long.replace(".E", ".0E")
    return f"0x{code:0{-(-format.bits // 4)}X}"


def _spell_without_default_type(attribute: Attribute) -> str:
    if isinstance(attribute, FloatAttr) and "x" not in attribute.text:
        return attribute.text.removesuffix(" : f64")
    return attribute.text.removesuffix(" : i64") if isinstance(attribute, IntegerAttr) else attribute.text
