"""LLVM's transcendental intrinsics and OCML's functions: each is worked out in f64 and rounded once.

The chip's results differ from these by the few units in the last place that its library allows itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.instructions.elementwise import Formula
from lanewise.simulator.instructions.formats import (
    F64,
    absolute,
    as_bits,
    exponent_of,
    is_finite,
    power_of_two,
)
from lanewise.simulator.instructions.uses import Describe, expect_default_overflow
from lanewise.simulator.meaning import Helper, Meaning, Registers, Use

_LN2 = math.log(2)
_BEYOND_F32 = 400  # 2 to this power, or to its negative, takes any f32 out of range


def host_function(name: str, *operands: Val) -> Val:
    """The host C library's f64 function, element by element."""
    f, count = operands[0].f, operands[0].count
    values = [value.to("double") if value.is_float else value for value in operands]
    arrays = [f.scratch(count * 8) for _ in values]
    for array, value in zip(arrays, values):
        array.store(value)
    with f.loop(count) as index:
        arguments = [(array + index * (v.bits // 8)).load(v.element) for array, v in zip(arrays, values)]
        (arrays[0] + index * 8).store(f.call(name, "double", *arguments))
    return arrays[0].load(values[0].type)


def _vectorised(name: str, formula: Callable[[Val], Val]) -> Callable[[Val], Val]:
    """`formula` has about 40 correct bits, which is plenty for f32 but not for f64."""
    return lambda x: host_function(name, x) if x.element == "double" else formula(x.to("double"))


def _polynomial(x: Val, coefficients: Sequence[float]) -> Val:
    """Lowest power first."""
    highest = x.f.const(x.type, coefficients[-1])
    return reduce(lambda total, c: x.f.math("fmuladd", total, x, c), reversed(coefficients[:-1]), highest)


def _exp2_less(x: Val, less: float = 0.0) -> Val:
    """2^x - `less`, with no cancellation when that is 1."""
    x = x.cmp("ogt", _BEYOND_F32).select(_BEYOND_F32, x)
    x = x.cmp("olt", -_BEYOND_F32).select(-_BEYOND_F32, x)
    anchor = 1.5 * 2.0**F64.mantissa_bits  # adding it leaves the nearest integer in the low bits
    anchored = x + anchor
    scale, rest = power_of_two(as_bits(anchored), "double"), x - (anchored - anchor)
    growth = rest * _polynomial(rest, [_LN2**n / math.factorial(n) for n in range(1, 11)])
    return x.f.math("fmuladd", scale, growth, scale - less)


def _expm1(x: Val) -> Val:
    return x.f.math("copysign", _exp2_less(x * (1 / _LN2), 1.0), x)


def _tanh(x: Val) -> Val:
    growth = _exp2_less(absolute(x) * (2 / _LN2), 1.0)
    return x.f.math("copysign", growth / (growth + 2.0), x)


def _log2(x: Val) -> Val:
    exponent = exponent_of(x * math.sqrt(2)).to("i32")
    near_one = x * power_of_two(-exponent, "double")
    ratio = (near_one - 1.0) / (near_one + 1.0)
    series = _polynomial(ratio * ratio, [2 / _LN2 / n for n in range(1, 16, 2)])  # that of atanh
    value = x.f.math("fmuladd", ratio, series, exponent.to("double", signed=True))
    special = x.cmp("oeq", 0.0).select(-math.inf, x.cmp("olt", 0.0).select(math.nan, x))
    return (x.cmp("ogt", 0.0) & is_finite(x)).select(value, special)


exp2, log2, tanh = _vectorised("exp2", _exp2_less), _vectorised("log2", _log2), _vectorised("tanh", _tanh)


def _exp10(x: Val) -> Val:
    if x.element == "double":
        return host_function("pow", x.f.const(x.type, 10.0), x)  # not every C library has exp10
    return _exp2_less(x.to("double") * math.log2(10))


def rsqrt(x: Val) -> Val:
    return 1.0 / x.f.math("sqrt", x.to("double"))


def ldexp(x: Val, exponent: Val) -> Val:
    limit = 2**14 if x.element == "double" else _BEYOND_F32
    exponent = exponent.to(f"i{max(32, exponent.bits)}", signed=True)
    exponent = x.f.math("smax", x.f.math("smin", exponent, limit), -limit).to("i32")
    if x.element == "double":
        return host_function("ldexp", x, exponent)
    return x.to("double") * power_of_two(exponent, "double")


def frexp(x: Val) -> tuple[Val, Val]:
    """Zeros, infinities and NaNs stay as they are, with exponent 0."""
    x = x.to("double")
    subnormal = absolute(x).cmp("olt", 2.0**F64.min_exponent)
    normal = subnormal.select(x * 2.0**64, x)
    exponent = exponent_of(normal) + 1
    fraction = (as_bits(normal) - (exponent << F64.mantissa_bits)).view("double")
    regular = is_finite(x) & x.cmp("one", 0.0)
    return regular.select(fraction, x), regular.select(exponent - subnormal.to("i64") * 64, 0)


def _integer_power(x: Val, n: Val) -> Val:
    return host_function("pow", x, n.to("double", signed=True))


def _exact(name: str, *operands: Val) -> Val:
    return operands[0].f.math(name, *operands)


_FROM_THE_HOST = "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc lgamma log1p sin sinh tan tgamma"
FORMULAS: dict[str, Formula] = {
    **{name: Formula("f>f", partial(host_function, name)) for name in _FROM_THE_HOST.split()},
    **{name: Formula("ff>f", partial(host_function, name)) for name in ("atan2", "fmod", "hypot", "pow")},
    **{
        name: Formula("f>f", partial(_exact, name))
        for name in ("ceil", "fabs", "floor", "nearbyint", "rint", "round", "sqrt", "trunc")
    },
    "exp": Formula("f>f", _vectorised("exp", lambda x: _exp2_less(x * (1 / _LN2)))),
    "exp2": Formula("f>f", exp2),
    "exp10": Formula("f>f", _exp10),
    "expm1": Formula("f>f", _vectorised("expm1", _expm1)),
    "log": Formula("f>f", _vectorised("log", lambda x: _log2(x) * _LN2)),
    "log2": Formula("f>f", log2),
    "log10": Formula("f>f", _vectorised("log10", lambda x: _log2(x) * math.log10(2))),
    "tanh": Formula("f>f", tanh),
    "rsqrt": Formula("f>f", rsqrt),
    "sincos": Formula("f>ff", lambda x: (host_function("sin", x), host_function("cos", x))),
    "powi": Formula("fi>f", _integer_power),
    "pown": Formula("fi>f", _integer_power),
    "ldexp": Formula("fi>f", ldexp),
    "frexp": Formula("f>fi", frexp),
}


def _describe(name: str, use: Use) -> Meaning:
    FORMULAS[name].check(use)
    expect_default_overflow(use)
    return Meaning(Helper(_evaluate, (name,)))


def _evaluate(f: Function, r: Registers, name: str) -> None:
    FORMULAS[name].write(f, r)


MEANINGS: dict[str, Describe] = {name: partial(_describe, name) for name in FORMULAS}
