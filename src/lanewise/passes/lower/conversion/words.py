"""Values as 32-bit words, which is all that cross-lane instructions move."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise.ir.core import Value
from lanewise.ir.types import IntegerType, Type, i8, i32, vector
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter


def _moved_as(type: Type) -> Type:
    """LLVM aborts on a bitcast of a vector such as three i4, so its elements get a byte each."""
    awkward = type.shape and type.element.bits < 8 and type.bits % 32
    return type.with_element(i8) if awkward else type


def split_words(b: LlvmRewriter, value: Value) -> list[Value]:
    """The last word is filled up with zeros."""
    value = b.resize(value, _moved_as(value.type))
    bits = value.type.bits
    count = -(-bits // 32)
    if bits % 32:
        value = b.resize(b.bitcast(value, IntegerType(bits)), IntegerType(count * 32))
    if count == 1:
        return [b.bitcast(value, i32)]
    words = b.bitcast(value, vector(count, i32))
    return [b.element(words, position) for position in range(count)]


def join_words(b: LlvmRewriter, words: Sequence[Value], type: Type) -> Value:
    whole = words[0] if len(words) == 1 else b.vector_of(words)
    moved = _moved_as(type)
    if moved.bits % 32:
        whole = b.resize(b.bitcast(whole, IntegerType(len(words) * 32)), IntegerType(moved.bits))
    return b.resize(b.bitcast(whole, moved), type)


def map_words(b: LlvmRewriter, build: Callable[[Value], Value], value: Value) -> Value:
    return join_words(b, [build(word) for word in split_words(b, value)], value.type)
