"""Float conversions in integer arithmetic, for any row of the table of formats."""

from __future__ import annotations

from math import inf, nan

from lanewise.dialects.builtin import bf16, f32, f64
from lanewise.hardware.floats import FloatFormat, Rounding
from lanewise.ir.builder import Builder
from lanewise.ir.core import Value
from lanewise.ir.types import IntegerType, Type, float_format, i32
from lanewise.passes.numerics.formula import Term

_SINGLE = f32.format
_DOUBLE_BITS = f64.format.mantissa_bits + 1
_ODD_BITS = _SINGLE.mantissa_bits + 3  # Rounding to odd must keep two bits more than the next rounding.


def widen(small: Term) -> Term:
    """A float of at most 8 bits, as f32."""
    format = float_format(small.element)
    code = small.code().resized(i32)
    magnitude = code & format.sign_bit - 1 if format.signed else code
    bits = magnitude << _SINGLE.mantissa_bits - format.mantissa_bits
    if not format.has_zero:
        wide = bits.cast("bitcast", f32).unless(code.equals(0), format.decode(0))
        return wide.unless(code > format.max_code, nan)
    normal = (bits + (_SINGLE.bias - format.bias << _SINGLE.mantissa_bits)).cast("bitcast", f32)
    subnormal = magnitude.cast("uitofp", f32) * format.decode(1)
    wide = normal.unless(magnitude < 1 << format.mantissa_bits, subnormal)
    if format.specials == "negative_zero":
        wide = wide.unless(code.equals(format.sign_bit), nan)
    elif format.nan_code is not None:
        wide = wide.unless(magnitude > format.max_code, nan)
    if format.infinity_code is not None:
        wide = wide.unless(magnitude.equals(format.infinity_code), inf)
    sign = (code & format.sign_bit) << _SINGLE.bits - format.bits
    return (wide.code() | sign).cast("bitcast", f32)


def narrow(wide: Term, element: Type, rounding: Rounding) -> Term:
    """Rounds an f32 or f64 as `FloatFormat.encode` does."""
    source = float_format(wide.element)
    target = float_format(element)
    bits = wide.code()
    negative, magnitude = bits < 0, bits & source.sign_bit - 1
    infinity, too_large = source.encode(inf), target.encode(inf)
    rank = (_rank if target.has_zero else _exponent)(magnitude, negative, source, target, rounding)
    # Ranks run on past the largest number, and the next code, if any, is the one for what is too large.
    code = rank.at_most(too_large)
    if rounding in ("toward_zero", "upward", "downward"):
        inward = magnitude < infinity
        if rounding != "toward_zero":
            inward &= negative if rounding == "upward" else negative ^ 1
        code = code.unless(inward, rank.at_most(target.max_code))
    if target.has_infinity:
        code = code.unless(magnitude > infinity, target.encode(nan))
    if target.signed:
        signed = code | (bits >> source.bits - target.bits) & target.sign_bit
        code = signed if target.has_negative_zero else signed.unless(code.equals(0), 0)
    else:
        code = code.unless(bits < 1, target.encode(nan))
    return code.resized(IntegerType(target.bits)).cast("bitcast", element)


def _rank(
    magnitude: Term, negative: Term, source: FloatFormat, target: FloatFormat, rounding: Rounding
) -> Term:
    """The rounded magnitude's code, as if exponents had no upper limit."""
    field = (magnitude >> source.mantissa_bits).at_least(1)
    # The exponent field, in the source, of the target's smallest normal number.
    lowest = source.bias + target.min_exponent
    # Rebiased, with the leading one of a number that becomes subnormal made explicit.
    rebiased = magnitude - (field.at_most(lowest) - 1 << source.mantissa_bits)
    lost = (field.like(lowest) - field).at_least(0).at_most(target.mantissa_bits + 2)
    return _shift(rebiased, lost + (source.mantissa_bits - target.mantissa_bits), negative, rounding)


def _exponent(
    magnitude: Term, negative: Term, source: FloatFormat, target: FloatFormat, rounding: Rounding
) -> Term:
    """The same for E8M0, whose code 0 is a subnormal of f32, and whose significand is always odd."""
    least = source.encode(target.decode(0))
    spread = magnitude.unless(magnitude < 2 * least, (magnitude - least).at_least(0) << 1)
    ties_up: Rounding = "to_nearest_away" if rounding == "to_nearest_even" else rounding
    return _shift(spread, spread.like(source.mantissa_bits), negative, ties_up)


def _shift(value: Term, dropped: Term, negative: Term, rounding: Rounding) -> Term:
    """Drops low bits of a magnitude."""
    if rounding == "toward_zero":
        return value >> dropped
    unit = value.like(1) << dropped
    if rounding == "to_nearest_even":
        carry = (unit >> 1) - 1 + (value >> dropped & 1)
    elif rounding == "to_nearest_away":
        carry = unit >> 1
    else:
        carry = (unit - 1).unless(negative if rounding == "upward" else negative ^ 1, 0)
    return value + carry >> dropped


def round_to_odd(double: Term) -> Term:
    """An f32 that any narrower type rounds as it would the f64: the last bit records that more followed."""
    nearest = double.cast("truncf", f32)
    back = nearest.cast("extf", f64)
    inward = nearest.code() - (abs(back) > abs(double)).resized(i32)
    return (inward | back.differs(double).resized(i32)).cast("bitcast", f32)


def add_to_odd(left: Term, right: Term) -> Term:
    """The same for a sum, in the type of its terms. What rounding dropped comes from Knuth's two-sum."""
    total = left + right
    share = total - left
    dropped = (left - (total - share)) + (right - share)
    code = total.code()
    inward = code - ((code ^ dropped.code()) < 0).resized(code.element)
    return total.unless(dropped.differs(0), (inward | 1).cast("bitcast", total.element))


def fma_in_bf16(b: Builder, *operands: Value) -> Value:
    """The product is exact in f64, but a far smaller addend, which may break a tie, would vanish in the sum."""
    left, right, addend = (Term(b, operand).cast("extf", f64) for operand in operands)
    return add_to_odd(left * right, addend).cast("truncf", bf16).value


def integer_to_odd(integer: Term, signed: bool) -> Term:
    """The same for an integer of any width."""
    for bits in range(_DOUBLE_BITS, integer.element.bits, _DOUBLE_BITS - _ODD_BITS):
        low = (1 << bits - _ODD_BITS) - 1
        coarse = (integer | (integer & low) + low) & ~low
        large = ((abs(integer) if signed else integer) >> bits).differs(0)
        integer = integer.unless(large, coarse)
    return round_to_odd(integer.cast("sitofp" if signed else "uitofp", f64))
