"""Names, types and constants as LLVM IR spells them."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from functools import lru_cache
from math import isfinite

from lanewise.dialects.llvm.types import (
    FLOAT_NAMES,
    ArrayType,
    FuncType,
    PointerType,
    StructType,
    member_type,
)
from lanewise.ir.attributes import (
    ArrayAttr,
    Attribute,
    DenseElementsAttr,
    FloatAttr,
    StringAttr,
    quote,
    wrap_integer,
)
from lanewise.ir.types import FloatType, IntegerType, Type, VectorType, i1

PLACEHOLDERS = {"llvm.mlir.zero": "zeroinitializer", "llvm.mlir.undef": "undef", "llvm.mlir.poison": "poison"}
# The letter after 0x for each float type that is written as its own bits.
HEX_LETTERS = {"f16": "H", "bf16": "R", "f80": "K", "f128": "L"}
_is_plain_name = re.compile(r"[A-Za-z$._-][\w$.-]*", re.ASCII).fullmatch


def spell_global(name: str) -> str:
    return "@" + (name if _is_plain_name(name) else quote(name))


@lru_cache(maxsize=1024)
def spell_type(type: Type) -> str:
    if isinstance(type, VectorType):
        return f"<{type.count} x {spell_type(type.element)}>"
    if isinstance(type, PointerType):
        return f"ptr addrspace({type.space})" if type.space else "ptr"
    if isinstance(type, ArrayType):
        return f"[{type.length} x {spell_type(type.item)}]"
    if isinstance(type, StructType):
        return bracket_members(type, list(map(spell_type, type.members)))
    if isinstance(type, FuncType):
        inputs = [*map(spell_type, type.inputs), *(["..."] if type.variadic else [])]
        return f"{spell_result(type.results)} ({', '.join(inputs)})"
    return type.text if isinstance(type, IntegerType) else FLOAT_NAMES[type.text]


def spell_result(types: Sequence[Type]) -> str:
    return spell_type(types[0]) if types else "void"


def bracket_members(type: Type, members: list[str]) -> str:
    """The members of a vector, an array or a struct, between the brackets of its kind."""
    text = ", ".join(members)
    if isinstance(type, StructType):
        return f"<{{ {text} }}>" if type.packed else f"{{ {text} }}"
    return f"[{text}]" if isinstance(type, ArrayType) else f"<{text}>"


@lru_cache(maxsize=256)
def mangle(type: Type) -> str:
    """A type as it ends the name of an overloaded intrinsic."""
    if isinstance(type, VectorType):
        return f"v{type.count}{mangle(type.element)}"
    if isinstance(type, ArrayType):
        return f"a{type.length}{mangle(type.item)}"
    if isinstance(type, StructType):
        return f"sl_{''.join(map(mangle, type.members))}s"
    return f"p{type.space}" if isinstance(type, PointerType) else type.text


def spell_placeholder(op_name: str, type: Type) -> str:
    if op_name != "llvm.mlir.zero" or isinstance(type, VectorType | ArrayType | StructType):
        return PLACEHOLDERS[op_name]
    return "null" if isinstance(type, PointerType) else _spell_scalar(0, type)


def spell_constant(value: Attribute, type: Type) -> str:
    """An attribute that the verifier has found to fit the type."""
    if isinstance(value, DenseElementsAttr):
        return _spell_dense(value.codes, type) if any(value.codes) else "zeroinitializer"
    if isinstance(value, StringAttr):
        return "c" + quote(value.value)
    if isinstance(value, ArrayAttr):
        items = [(item, member_type(type, position) or type) for position, item in enumerate(value.value)]
        return bracket_members(
            type, [f"{spell_type(part)} {spell_constant(item, part)}" for item, part in items]
        )
    return _spell_scalar(value.code if isinstance(value, FloatAttr) else value.value, type)


def _spell_dense(codes: tuple[int, ...], type: Type) -> str:
    """A single code stands for all the elements."""
    length, item = (type.length, type.item) if isinstance(type, ArrayType) else (type.count, type.element)
    if item is type:
        return _spell_scalar(codes[0], type)
    prefix, step = spell_type(item) + " ", len(codes) // length
    if len(codes) == 1:
        only = prefix + _spell_dense(codes, item)
        return f"splat ({only})" if isinstance(type, VectorType) else bracket_members(type, [only] * length)
    parts = [prefix + _spell_dense(codes[start : start + step], item) for start in range(0, len(codes), step)]
    return bracket_members(type, parts)


def _spell_scalar(code: int, type: Type) -> str:
    if not isinstance(type, FloatType):
        return ("false", "true")[code & 1] if type is i1 else str(wrap_integer(code, type))
    if letter := HEX_LETTERS.get(type.text):
        return f"0x{letter}{swap_halves(code) if letter == 'L' else code:0{type.bits // 4}X}"
    value = type.format.decode(code)
    if isfinite(value) and float(decimal := f"{value:e}") == value:
        return decimal
    if type.bits == 32:  # Written as the double of the same value, which for a NaN keeps the payload.
        special = (code >> 31) << 63 | 0x7FF << 52 | (code & 0x7FFFFF) << 29
        code = int.from_bytes(struct.pack(">d", value)) if isfinite(value) else special
    return f"0x{code:X}"


def swap_halves(code: int) -> int:
    """LLVM writes the low 64 bits of an fp128 first."""
    return (code & (1 << 64) - 1) << 64 | code >> 64
