"""Mathematical functions, and conversions with a scale or with random rounding."""

from __future__ import annotations

from lanewise.ir.diagnostics import counted
from lanewise.ir.dialect import op_class
from lanewise.language.arithmetic import emit
from lanewise.language.bitcasts import bitcast
from lanewise.language.context import builder, refuse
from lanewise.language.conversion import (
    as_floats,
    common_length,
    convert,
    element_type,
    fitted,
    number,
    promoted,
    to_type,
)
from lanewise.language.dtypes import DType, ValueType, f8e8m0fnu, f32, i32, u8
from lanewise.language.values import (
    Elementwise,
    LaneValue,
    Number,
    describe,
    elementwise,
)
from lanewise.language.vectors import vector


def _math(name: str, integers: bool = False) -> Elementwise[[Number], LaneValue]:
    op = op_class(f"math.{name}")

    def apply(*values: Number) -> LaneValue:
        if len(values) != len(op.declaration.operands):
            raise refuse(
                f"this function takes {counted(len(op.declaration.operands), 'value')}, but has {len(values)}"
            )
        return emit(op.name, *(promoted if integers else as_floats)(*values))

    apply.__doc__ = op.__doc__
    return elementwise(apply)


sqrt, rsqrt, cbrt, erf, erfc = map(_math, ("sqrt", "rsqrt", "cbrt", "erf", "erfc"))
exp, exp2, expm1, log, log2, log10, log1p = map(
    _math, ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")
)
sin, cos, tan, asin, acos, atan, atan2 = map(_math, ("sin", "cos", "tan", "asin", "acos", "atan", "atan2"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_math, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
floor, ceil, trunc, rint, copysign, fma = map(
    _math, ("floor", "ceil", "trunc", "roundeven", "copysign", "fma")
)
isnan, isinf, isfinite = map(_math, ("isnan", "isinf", "isfinite"))
popcount, leading_zeros, trailing_zeros = (_math(name, integers=True) for name in ("ctpop", "ctlz", "cttz"))


@elementwise
def fast_exp2(value: Number) -> LaneValue:
    """`2 ** value` in one instruction, for f32 and f16. An f32 result below 2 ** -126 is zero."""
    (value,) = as_floats(value)
    return (
        vector([fast_exp2(each) for each in value])
        if value.length
        else emit("rocdl.exp2", value, type=value.ir.type)
    )


def _scaled(name: str, value: LaneValue, scale: Number, dtype: DType, **fields: str | None) -> LaneValue:
    scale = number(scale)
    (scale,) = promoted(scale if isinstance(scale, LaneValue) else float(scale), arithmetic=False)
    if scale.dtype is u8:
        scale = bitcast(scale, f8e8m0fnu)
    if not (value.dtype.is_float and scale.dtype.is_float):
        raise refuse(
            f"cannot scale {describe(value)} by {describe(scale)}",
            help="a scale is a float, or u8 holding E8M0",
        )
    length = common_length([value, scale])
    operands = [to_type(each, ValueType(each.dtype, length)).ir for each in (value, scale)]
    return LaneValue(
        builder().op(name, *operands, type=ValueType(element_type(dtype), length).ir, **fields), dtype
    )


@elementwise
def quantize(value: Number, scale: Number, dtype: DType, rounding: str | None = None) -> LaneValue:
    """`value / scale`, rounded once to a small float type. Only the scale's exponent counts."""
    return _scaled("arith.scaling_truncf", as_floats(value)[0], scale, dtype, roundingmode=rounding)


@elementwise
def dequantize(value: Number, scale: Number, dtype: DType = f32) -> LaneValue:
    """A small float times a scale, of which only the exponent counts."""
    return _scaled("arith.scaling_extf", promoted(value, arithmetic=False)[0], scale, dtype)


@elementwise
def round_stochastic(value: Number, random: Number, dtype: DType) -> LaneValue:
    """Rounds to the chip's fp8 or bf8, upward with a chance set by the top bits of a 32-bit random number."""
    value, (random,) = fitted(value, f32, "stochastic rounding"), promoted(random)
    if random.dtype.is_float:
        raise refuse(f"the random bits are a 32-bit integer, not {describe(random)}")
    if length := common_length([value, random]):
        pairs = zip(to_type(value, f32[length]), to_type(random, i32[length]))
        return vector([round_stochastic(*pair, dtype) for pair in pairs])
    ir = builder().amdgpu.packed_stoch_round_fp8(
        value.ir, convert(random, i32).ir, store_index=0, type=element_type(dtype)[4].ir
    )
    return LaneValue(ir, dtype)[0]
