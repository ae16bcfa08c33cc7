"""`arith.scaling_extf` and `scaling_truncf`. Only the scale's exponent counts, and the result is rounded once."""

from __future__ import annotations

from itertools import groupby, product
from operator import mul

from lanewise.dialects.arith import ScalingCast
from lanewise.dialects.builtin import FLOATS, f32, f64
from lanewise.dialects.vector.shapes import Broadcast, ShapeCast
from lanewise.ir.core import Value
from lanewise.ir.rewrite import Rewriter, RuleSet
from lanewise.ir.types import VectorType, i8, i32, row_major_strides, vector
from lanewise.passes.lower.conversion.types import is_small_float
from lanewise.passes.numerics import blocks, software
from lanewise.passes.numerics.conversions import NEAREST, Options, rounded, rounding_of, saturates, widened
from lanewise.passes.numerics.formula import Term
from lanewise.passes.numerics.packed_floats import as_float, clamp_finite
from lanewise.passes.numerics.vector_pieces import element, flattened, piece, reshaped, with_part

rules = RuleSet()

_E8M0 = FLOATS["f8E8M0FNU"]
_BEYOND_ANY_SCALE = 2.0**500  # An f64 this far from 1 rounds alike, whether it is scaled or not.


def _origin(scale: Value) -> tuple[Value, list[Broadcast | ShapeCast]]:
    """The value that broadcasts and reshapes made this one from, and those ops, the last first."""
    steps = []
    while isinstance(scale.owner, Broadcast | ShapeCast):
        steps.append(scale.owner)
        scale = scale.owner.source
    return scale, steps


def scale_sources(scale: Value) -> list[int]:
    """For each element, the position in `_origin` that it comes from."""
    origin, steps = _origin(scale)
    if origin.constant is not None and getattr(origin.constant, "is_splat", False):
        return [0] * scale.type.count
    positions = list(range(origin.type.count))
    for step in reversed(steps):
        if step.name == "vector.broadcast":
            shape, wanted = step.source.type.shape, step.result.type.shape
            shape = (1,) * (len(wanted) - len(shape)) + shape
            strides = [stride if size > 1 else 0 for size, stride in zip(shape, row_major_strides(shape))]
            positions = [positions[sum(map(mul, at, strides))] for at in product(*map(range, wanted))]
    return positions


def _exponent(b: Rewriter[Options], scale: Value) -> Term:
    """The scale's code as E8M0."""
    if scale.type.element is _E8M0:
        return Term(b, scale).code()
    wide = Term(b, widened(b, scale))
    single = software.round_to_odd(wide) if wide.element is f64 else wide
    return (single.code() >> f32.format.mantissa_bits).resized(i8)


@rules.rule
def scale_by_instructions(op: ScalingCast, b: Rewriter[Options]) -> Value | None:
    type = op.result.type
    if rounding_of(op) != NEAREST or saturates(b, type.element):
        return None
    small, wide = (op.input.type, type) if op.name == "arith.scaling_extf" else (type, op.input.type)
    runs = [(source, len(list(run))) for source, run in groupby(scale_sources(op.scale))]
    if not all(blocks.has_instruction(b.context.chip, vector(n, small.element), wide) for _, n in runs):
        return None
    exponents = _exponent(b, _origin(op.scale)[0])
    scales = (exponents.resized(i32) << f32.format.mantissa_bits).cast("bitcast", f32).value
    scales = flattened(b, scales) if isinstance(scales.type, VectorType) else scales
    row, result, start = flattened(b, op.input), b.constant(0, vector(type.count, type.element)), 0
    for source, count in runs:
        scale = scales if scales.type is f32 else element(b, scales, source)
        converted = blocks.convert_run(b, piece(b, row, start, count), scale, type.element)
        result = with_part(b, result, converted, start)
        start += count
    return reshaped(b, result, type)


@rules.rule
def scale_by_multiplying(op: ScalingCast, b: Rewriter[Options]) -> Value:
    target, rounding = op.result.type.element, rounding_of(op)
    source = widened(b, op.input)
    # A product beyond f32's range only matters to directed rounding, and to types with as wide a range.
    fits_f32 = rounding == NEAREST and target is not f64 and target is not _E8M0
    fits_f32 &= target.bits != 16 or is_small_float(op.input.type)
    value = Term(b, source if fits_f32 else as_float(b, source, f64))
    factor = Term(b, _factor(b, op, value))
    if op.input.type.element is f64:
        extreme = (abs(value) > _BEYOND_ANY_SCALE) | (abs(value) < 1 / _BEYOND_ANY_SCALE)
        factor = factor.unless(extreme & (factor > 0), 1)
    scaled = (value * factor).value
    if saturates(b, target):
        scaled = clamp_finite(b, scaled, target, judged_by=value.value)
    return rounded(b, scaled, target, rounding)


def _factor(b: Rewriter[Options], op: ScalingCast, value: Term) -> Value:
    """The power of two to multiply by, worked out before the scale is spread over the block."""
    origin, steps = _origin(op.scale)
    exponent = _exponent(b, origin)
    if op.name == "arith.scaling_truncf":
        exponent = exponent.like(2 * _E8M0.format.bias) - exponent  # NaN wraps round to itself.
    factor = as_float(b, software.widen(exponent.cast("bitcast", _E8M0)).value, value.element)
    for step in reversed(steps):
        factor = b.op(step.name, factor, type=step.result.type.with_element(value.element))
    return factor
