"""Small floats to f16 and bf16, two at a time, where every value fits and so nothing rounds."""

from __future__ import annotations

from lanewise.dialects.builtin import FLOATS, bf16, f16, f32
from lanewise.hardware.chips import Chip
from lanewise.ir.builder import Builder
from lanewise.ir.core import Value
from lanewise.ir.types import Type, float_format, i16, i32, vector
from lanewise.passes.numerics import blocks
from lanewise.passes.numerics.formula import Term
from lanewise.passes.numerics.packed_floats import extend_fp8, has_fp8, has_scaled
from lanewise.passes.numerics.vector_pieces import element, with_part

_E5M2, _E4M3, _E4M3_UZ = (FLOATS[f"f8{name}"] for name in ("E5M2", "E4M3FN", "E4M3FNUZ"))
_QUIET_NAN = 0x7E00


def widened(b: Builder, chip: Chip, value: Value, half: Type) -> Value | None:
    """None where the way through f32 is as short."""
    small = value.type.element
    if value.type.rank != 1 or value.type.count % 2:
        return None
    if has_scaled(chip, small, half):
        return blocks.convert_unscaled(b, value, half)
    if has_fp8(chip, small):
        return _cut_short(b, extend_fp8(b, value, f32), half)
    return (
        _by_moving_bits(Term(b, value)).value if half is f16 and small in (_E5M2, _E4M3, _E4M3_UZ) else None
    )


def _cut_short(b: Builder, singles: Value, half: Type) -> Value:
    if half is bf16:
        return (Term(b, singles).code() >> i32.bits - i16.bits).resized(i16).cast("bitcast", bf16).value
    result = b.constant(0, singles.type.with_element(f16))
    for start in range(0, singles.type.count, 2):
        pair = b.rocdl.cvt_pkrtz(
            element(b, singles, start), element(b, singles, start + 1), type=vector(2, f16)
        )
        result = with_part(b, result, pair, start)
    return result


def _by_moving_bits(value: Term) -> Term:
    """With its fields in place, a value lacks only the difference of the biases, subnormals included."""
    small, top = value.element, value.code().resized(i16) << 8
    if small is _E5M2:
        return top.cast("bitcast", f16)
    fields = top.apply("arith.shrsi", 1) & ~0x4000
    scaled = fields.cast("bitcast", f16) * 2.0 ** (float_format(f16).bias - float_format(small).bias)
    is_nan = (top | -0x8000).equals(-0x100) if small is _E4M3 else top.equals(-0x8000)
    return scaled.code().unless(is_nan, _QUIET_NAN).cast("bitcast", f16)
