"""Converts whole vectors with the chip's instructions, each of which converts a pair of values."""

from __future__ import annotations

from math import inf

from lanewise.dialects.builtin import FLOATS, bf16, f16, f32
from lanewise.hardware.chips import Chip, Feature
from lanewise.ir.builder import Builder
from lanewise.ir.core import Value
from lanewise.ir.types import Type, VectorType, float_format, vector
from lanewise.passes.numerics.vector_pieces import element, flattened, piece, reshaped, with_part

_WORD_BITS = 32
_SCALED_TYPES = tuple(FLOATS[name] for name in ("f8E4M3FN", "f8E5M2", "f4E2M1FN"))


def has_fp8(chip: Chip, type: Type) -> bool:
    return type.element.text in chip.fp8


def has_scaled(chip: Chip, small: Type, wide: Type) -> bool:
    return (
        Feature.CVT_SCALE in chip.has and small.element in _SCALED_TYPES and wide.element in (f32, f16, bf16)
    )


def as_float(b: Builder, value: Value, element: Type) -> Value:
    """Widened or rounded. Two types of one width meet in f32."""
    source = value.type.element
    if source is element:
        return value
    if source.bits == element.bits:
        return as_float(b, as_float(b, value, f32), element)
    name = "arith.extf" if source.bits < element.bits else "arith.truncf"
    return b.op(name, value, type=value.type.with_element(element))


def clamp_finite(b: Builder, value: Value, small: Type, judged_by: Value | None = None) -> Value:
    """Keeps `value` within the range of `small`, except where `judged_by` is infinite or NaN."""
    type, largest, judged = value.type, float_format(small).max_value, judged_by or value
    low, high, infinity, minus_infinity = (b.constant(each, type) for each in (-largest, largest, inf, -inf))
    above = b.arith.cmpf(judged, infinity, predicate="oeq")
    below = b.arith.cmpf(judged, minus_infinity, predicate="oeq")
    is_nan = b.arith.cmpf(judged, judged, predicate="uno")
    not_finite = b.arith.ori(b.arith.ori(above, below), is_nan)
    return b.arith.select(not_finite, value, b.arith.minimumf(b.arith.maximumf(value, low), high))


def extend_fp8(b: Builder, value: Value, wide: Type) -> Value:
    """`wide` is the element type of the result, here and below."""

    def extend(source: Value, index: int, type: Type) -> Value:
        return as_float(b, b.amdgpu.ext_packed_fp8(source, index=index, type=type), wide)

    type = value.type.with_element(wide)
    if not isinstance(type, VectorType):
        return extend(value, 0, f32)
    if not type.rank:
        return with_part(b, b.constant(0, type), extend(element(b, value), 0, f32))
    result, row = b.constant(0, vector(type.count, wide)), flattened(b, value)
    for start in range(0, type.count, 4):
        word = piece(b, row, start, 4)
        for at in range(0, word.type.count, 2):
            alone = at + 1 == word.type.count
            part = extend(word, at, f32) if alone else extend(word, at // 2, vector(2, f32))
            result = with_part(b, result, part, start + at)
    return reshaped(b, result, type)


def truncate_to_fp8(b: Builder, value: Value, small: Type) -> Value:
    type, word_type = value.type.with_element(small), vector(4, small)
    if not isinstance(type, VectorType):
        word = b.amdgpu.packed_trunc_2xfp8(as_float(b, value, f32), None, None, word_index=0, type=word_type)
        return element(b, word, 0)
    if not type.rank:
        return with_part(b, b.constant(0, type), truncate_to_fp8(b, element(b, value), small))
    result, row = b.constant(0, vector(type.count, small)), flattened(b, value)

    def pack(start: int, count: int, at: int, word: Value | None) -> Value:
        first = as_float(b, element(b, row, start + at), f32)
        second = as_float(b, element(b, row, start + at + 1), f32) if at + 1 < count else None
        return b.amdgpu.packed_trunc_2xfp8(first, second, word, word_index=at // 2, type=word_type)

    for start in range(0, type.count, 4):
        count = min(4, type.count - start)
        word = pack(start, count, 0, None)
        word = pack(start, count, 2, word) if count > 2 else word
        result = with_part(b, result, piece(b, word, 0, count), start)
    return reshaped(b, result, type)


def extend_scaled(b: Builder, row: Value, scale: Value, wide: Type) -> Value:
    """A 1-D vector times one f32 scale."""
    per_word = _WORD_BITS // row.type.element.bits
    result = b.constant(0, row.type.with_element(wide))
    for start in range(0, row.type.count, per_word):
        word = piece(b, row, start, per_word)
        for at in range(0, word.type.count, 2):
            pair = b.amdgpu.scaled_ext_packed(word, scale, index=at // 2, type=vector(2, wide))
            result = with_part(b, result, piece(b, pair, 0, word.type.count - at), start + at)
    return result


def truncate_scaled(b: Builder, row: Value, scale: Value, small: Type) -> Value:
    """A 1-D vector over one f32 scale."""
    word_type = vector(_WORD_BITS // small.bits, small)
    result = b.constant(0, row.type.with_element(small))
    for start in range(0, row.type.count, word_type.count):
        count = min(word_type.count, row.type.count - start)
        word = b.constant(0, word_type) if count > 2 else None
        for at in range(0, count, 2):
            pair = piece(b, row, start + at, 2)
            word = b.amdgpu.packed_scaled_trunc(pair, scale, word, index=at // 2, type=word_type)
        assert word
        result = with_part(b, result, piece(b, word, 0, count), start)
    return result
