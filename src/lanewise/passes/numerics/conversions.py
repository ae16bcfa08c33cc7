"""Conversions to and from small floats, and in the rounding modes that LLVM lacks. Each rounds once."""

from __future__ import annotations

from typing import Protocol, get_args

from lanewise.dialects.arith import Cast, ConvertFloat, ExtendFloat, ScalingTruncate, TruncateFloat
from lanewise.dialects.builtin import bf16, f16, f32, f64
from lanewise.hardware.chips import Chip
from lanewise.hardware.floats import Rounding
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import Rewriter, RuleSet
from lanewise.ir.types import Type, float_format
from lanewise.passes.lower.conversion.types import is_small_float
from lanewise.passes.numerics import blocks, halves, software
from lanewise.passes.numerics.formula import Term
from lanewise.passes.numerics.packed_floats import (
    as_float,
    clamp_finite,
    extend_fp8,
    has_fp8,
    truncate_to_fp8,
)

rules = RuleSet()
NEAREST: Rounding = "to_nearest_even"
_ROUNDINGS: dict[str | None, Rounding] = {name: name for name in get_args(Rounding)}


class Options(Protocol):
    """What these rules read of a `Target`, or of a named pass's options."""

    @property
    def chip(self) -> Chip: ...
    @property
    def saturate_fp8(self) -> bool: ...


def rounding_of(op: Op) -> Rounding:
    return (
        _ROUNDINGS.get(op.roundingmode, NEAREST)
        if isinstance(op, TruncateFloat | ScalingTruncate | ConvertFloat)
        else NEAREST
    )


def saturates(b: Rewriter[Options], element: Type) -> bool:
    return b.context.saturate_fp8 and element.bits == 8 and float_format(element).signed


def widened(b: Rewriter[Options], value: Value) -> Value:
    """A float as f32, unless it is f64."""
    chip = b.context.chip
    if not is_small_float(value.type):
        return value if value.type.element is f64 else as_float(b, value, f32)
    if has_fp8(chip, value.type):
        return extend_fp8(b, value, f32)
    if blocks.has_instruction(chip, value.type, f32):
        return blocks.convert_unscaled(b, value, f32)
    return software.widen(Term(b, value)).value


def rounded(b: Rewriter[Options], wide: Value, element: Type, rounding: Rounding = NEAREST) -> Value:
    """An f32 or f64 in any float type, with no saturation."""
    chip, small = b.context.chip, is_small_float(element)
    if element.bits >= wide.type.element.bits or (rounding == NEAREST and not small):
        return as_float(b, wide, element)
    if wide.type.element is f64 and element is not f32:
        wide = software.round_to_odd(Term(b, wide)).value
    if rounding == NEAREST and has_fp8(chip, element):
        return truncate_to_fp8(b, wide, element)
    if rounding == NEAREST and blocks.has_instruction(chip, wide.type.with_element(element), f32):
        return blocks.convert_unscaled(b, wide, element)
    return software.narrow(Term(b, wide), element, rounding).value


def narrowed(b: Rewriter[Options], wide: Value, element: Type, rounding: Rounding = NEAREST) -> Value:
    """The same, but saturating if the target says so."""
    return rounded(b, clamp_finite(b, wide, element) if saturates(b, element) else wide, element, rounding)


@rules.rule
def convert_float(op: ExtendFloat | TruncateFloat | ConvertFloat, b: Rewriter[Options]) -> Value | None:
    rounding = rounding_of(op)
    if rounding == NEAREST and not is_small_float(op.input.type) and not is_small_float(op.result.type):
        return None
    if op.result.type.element in (f16, bf16) and (
        half := halves.widened(b, b.context.chip, op.input, op.result.type.element)
    ):
        return half
    return narrowed(b, widened(b, op.input), op.result.type.element, rounding)


@rules.named("arith.sitofp", "arith.uitofp")
def convert_integer(op: Cast, b: Rewriter[Options]) -> Value | None:
    integer, element = Term(b, op.input), op.result.type.element
    if not is_small_float(element) and element is not bf16:
        return None
    # f32 holds every integer that does not overflow a type with a short exponent.
    exact_bits = f32.format.mantissa_bits + 1
    bits = integer.element.bits
    if bits <= exact_bits or (
        float_format(element).max_exponent < exact_bits and bits <= f32.format.max_exponent
    ):
        wide = integer.cast(op.name.removeprefix("arith."), f32)
    else:
        wide = software.integer_to_odd(integer, signed=op.name == "arith.sitofp")
    return narrowed(b, wide.value, element)
