"""Reads numbers and the data of dense constants."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from lanewise.ir.attributes import (
    DenseArrayAttr,
    DenseElementsAttr,
    dense_codes,
    encode_floats,
    storage_bytes,
    unpack_words,
    wrap_integer,
)
from lanewise.ir.lexer import TokenReader
from lanewise.ir.limits import MAX_CONSTANT_ELEMENTS
from lanewise.ir.types import FloatType, IndexType, IntegerType, TensorType, Type, VectorType, i1

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser

_NUMERIC = (IntegerType, IndexType, FloatType)
_is_integer_row, _is_float_row = (
    re.compile(rf"\[ (?:- )?+{literal}(?: , (?:- )?+{literal})*+", re.ASCII).fullmatch
    for literal in (r"\d{1,20}+", r"\d++\.[\deE+-]*+")
)


def number_code(reader: TokenReader, type: Type) -> int:
    """One literal of a scalar type: the integer, or the float's encoding."""
    start = reader.position
    literal = reader.tokens[start + (reader.tokens[start] == "-")]
    if not isinstance(type, _NUMERIC):
        raise reader.error(f"a number cannot have the type {type}")
    if isinstance(type, FloatType):
        return _float_code(reader, literal, type)
    if literal in ("true", "false") and type is i1:
        return int(reader.take() == "true")
    if "." in literal or literal in ("true", "false"):
        raise reader.error(f"{literal:.40} is not an {type}")
    value = reader.integer()
    if value not in _literal_range(type):
        raise reader.error(f"{str(value):.40} does not fit in {type}", start)
    return wrap_integer(value, type)


@lru_cache(maxsize=64)
def _literal_range(type: Type) -> range:
    signedness, half = getattr(type, "signedness", "s"), 1 << type.bits >> 1
    return range(0 if signedness == "u" else -half, half if signedness == "s" else 1 << type.bits)


def _float_code(reader: TokenReader, literal: str, type: FloatType) -> int:
    start = reader.position
    if literal.startswith("0x"):
        if not 0 <= (code := reader.integer()) < 1 << type.bits:
            raise reader.error(f"these are not the {type.bits} bits of an {type}", start)
        return code
    if literal.isdigit():
        raise reader.error(
            f"{literal:.40} is an integer, but the type is {type}", help=f"write {literal:.40}.0"
        )
    if not literal[:1].isdigit() or "." not in literal:
        raise reader.expected("a number")
    sign = -1.0 if reader.accept("-") else 1.0
    return encode_floats([sign * float(reader.take())], type)[0]


def dense_array(parser: AttributeParser) -> DenseArrayAttr:
    parser.expect("<")
    element = parser.type()
    if not isinstance(element, _NUMERIC) or (element.bits % 8 and element is not i1):
        raise parser.error(
            f"an array holds i1, or numbers of whole bytes, not {element}", parser.position - 1
        )
    codes = parser.separated(lambda: number_code(parser, element)) if parser.accept(":") else []
    parser.expect(">")
    return DenseArrayAttr(tuple(codes), element)


def dense_elements(parser: AttributeParser, type: Type | None) -> DenseElementsAttr:
    """The data comes before its type, so it is passed over first and read second."""
    parser.expect("<")
    start = parser.position
    try:
        parser.position = parser.tokens.index(">", start) + 1
    except ValueError:
        raise parser.error("this constant's '<' is never closed", start - 1) from None
    if type is None:
        parser.expect(":")
        type = parser.type()
    end, parser.position = parser.position, start
    if (
        not isinstance(type, (VectorType, TensorType))
        or not type.is_static
        or not isinstance(type.element, _NUMERIC)
    ):
        raise parser.error(
            f"a dense constant is a vector or tensor of numbers with a fixed shape, not {type}"
        )
    if type.count > MAX_CONSTANT_ELEMENTS:
        raise parser.error(f"this constant has {type.count} elements; the limit is {MAX_CONSTANT_ELEMENTS}")
    codes: list[int] = []
    if parser.peek().startswith('"'):
        codes += _hex_codes(parser, type)
    elif parser.peek() == "[":
        _nested_codes(parser, type, 0, codes)
    elif type.count:
        codes = [number_code(parser, type.element)]
    parser.expect(">")
    parser.position = end
    return dense_codes(codes, type)


def _nested_codes(parser: AttributeParser, type: Type, axis: int, codes: list[int]) -> None:
    start = parser.position
    if axis == type.rank:
        codes.append(number_code(parser, type.element))
        return
    if axis == type.rank - 1 and (literals := _decimal_row(parser, type.element)):
        count = len(literals)
        codes += _decimal_codes(parser, literals, type.element) if count == type.shape[axis] else ()
    else:
        count = len(parser.list_in("[]", lambda: _nested_codes(parser, type, axis + 1, codes)))
    if count != type.shape[axis]:
        raise parser.error(f"this list has {count} items, but {type} needs {type.shape[axis]}", start)


def _decimal_row(parser: AttributeParser, element: Type) -> list[str]:
    """The literals of a list, if all are plain decimals, which can then be read together."""
    tokens, start = parser.tokens, parser.position
    try:
        row = " ".join(tokens[start : tokens.index("]", start)])
    except ValueError:
        return []
    if not (_is_float_row if isinstance(element, FloatType) else _is_integer_row)(row):
        return []
    return row[2:].replace(" ", "").split(",")


def _decimal_codes(parser: AttributeParser, literals: list[str], element: Type) -> Sequence[int]:
    if isinstance(element, FloatType):
        codes = encode_floats(list(map(float, literals)), element)
    else:
        codes = list(map(int, literals))
        if min(codes) not in (allowed := _literal_range(element)) or max(codes) not in allowed:
            return parser.list_in("[]", lambda: number_code(parser, element))  # This finds the one at fault.
        codes = _wrapped(codes, element)
    parser.position = parser.tokens.index("]", parser.position) + 1
    return codes


def _wrapped(values: Sequence[int], element: Type) -> Sequence[int]:
    """Most often the least and the greatest need no wrapping, and then none does."""
    if all(wrap_integer(value, element) == value for value in (min(values), max(values))):
        return values
    return [wrap_integer(value, element) for value in values]


def _hex_codes(parser: AttributeParser, type: Type) -> Sequence[int]:
    start, text, element = parser.position, parser.string(), type.element
    try:
        data = bytes.fromhex(text[2:] if text.startswith("0x") else "?")
    except ValueError:
        raise parser.error('expected pairs of hex digits after "0x"', start) from None
    if element is i1 and len(data) == -(-type.count // 8):
        return [data[position // 8] >> position % 8 & 1 for position in range(type.count)]
    size = max(1, storage_bytes(element))
    if len(data) not in (size, size * type.count):
        raise parser.error(f"these are {len(data)} bytes, but {type} needs {size * type.count}", start)
    words = unpack_words(data, size)
    if isinstance(element, FloatType):
        return words if element.bits == 8 * size else [word & (1 << element.bits) - 1 for word in words]
    return words and _wrapped(words, element)
