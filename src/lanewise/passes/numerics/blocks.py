"""The chip's scaled conversions, on a run of values that share a scale."""

from __future__ import annotations

from lanewise.dialects.builtin import f32
from lanewise.hardware.chips import Chip, Feature
from lanewise.ir.builder import Builder
from lanewise.ir.core import Value
from lanewise.ir.types import Type, i32, vector
from lanewise.passes.numerics.packed_floats import extend_scaled, has_scaled, truncate_scaled
from lanewise.passes.numerics.vector_pieces import flattened, piece, reshaped, with_part

_SIX_BIT_NAMES = {"f6E2M3FN": "fp6", "f6E3M2FN": "bf6"}
_SIX_BIT_COUNT = 32  # Their instructions convert this many at once.
_SIX_BIT_WORDS = vector(6, i32)


def has_instruction(chip: Chip, small: Type, wide: Type) -> bool:
    """`small` is the type of the whole run."""
    if small.element.text in _SIX_BIT_NAMES:
        return Feature.CVT_SCALE in chip.has and wide.element is f32 and small.count % _SIX_BIT_COUNT == 0
    return has_scaled(chip, small, wide)


def convert_run(b: Builder, row: Value, scale: Value, element: Type) -> Value:
    widening = element.bits > row.type.element.bits
    if (row.type.element if widening else element).text not in _SIX_BIT_NAMES:
        return (extend_scaled if widening else truncate_scaled)(b, row, scale, element)
    result = b.constant(0, row.type.with_element(element))
    for start in range(0, row.type.count, _SIX_BIT_COUNT):
        part = piece(b, row, start, _SIX_BIT_COUNT)
        converted = _extend_six(b, part, scale) if widening else _truncate_to_six(b, part, scale, element)
        result = with_part(b, result, converted, start)
    return result


def convert_unscaled(b: Builder, value: Value, element: Type) -> Value:
    row = convert_run(b, flattened(b, value), b.constant(1, f32), element)
    return reshaped(b, row, value.type.with_element(element))


def _extend_six(b: Builder, part: Value, scale: Value) -> Value:
    name = f"rocdl.cvt.scalef32.pk32.f32.{_SIX_BIT_NAMES[part.type.element.text]}"
    return b.op(name, b.vector.bitcast(part, type=_SIX_BIT_WORDS), scale, type=part.type.with_element(f32))


def _truncate_to_six(b: Builder, part: Value, scale: Value, element: Type) -> Value:
    name = f"rocdl.cvt.scalef32.2xpk16.{_SIX_BIT_NAMES[element.text]}.f32"
    words = b.op(name, *b.vector.deinterleave(part).results, scale, type=_SIX_BIT_WORDS)
    return b.vector.bitcast(words, type=part.type.with_element(element))
