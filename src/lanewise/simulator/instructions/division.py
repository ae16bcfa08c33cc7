"""The three instructions around which compilers build an exact division.

The manuals' pseudocode does not undo its own scaling: it scales by 2^64 and has `div_fmas` multiply by 2^32.
Here each case scales the way that keeps the sequence exact, which is what the instructions are for.
"""

from __future__ import annotations

import math

from lanewise.hardware.floats import FloatFormat
from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.formats import absolute, format_held
from lanewise.simulator.instructions.formulas import Formula
from lanewise.simulator.instructions.helper_calls import each_result
from lanewise.simulator.instructions.instruction import Instruction, Outcome
from lanewise.simulator.instructions.registry import meanings
from lanewise.simulator.meaning import Helper, Registers

# By width: the power of two that scales, and the gap in exponents from which a quotient counts as huge.
_POWERS = {32: (64, 96), 64: (128, 768)}


def _exponent(x: Val, format: FloatFormat) -> Val:
    return (absolute(x).view(f"i{x.bits}") >> format.mantissa_bits).to("i32")


def _scale(format: FloatFormat, x: Val, denominator: Val, numerator: Val) -> tuple[Val, Val]:
    """`x` is one of the other two. The flag says that only one of them is scaled, and so is the quotient."""
    (power, gap), smallest = _POWERS[format.bits], 2.0 ** (1 - format.bias)
    up, down, never = x * 2.0**power, x * 2.0**-power, x.cmp("false", x)
    is_denominator, is_numerator = x.cmp("oeq", denominator), x.cmp("oeq", numerator)
    tiny_quotient = absolute(numerator / denominator).cmp("olt", smallest)
    tiny_reciprocal = absolute(denominator).cmp("ogt", 1 / smallest)
    top, bottom = _exponent(numerator, format), _exponent(denominator, format)
    cases = [
        (numerator.cmp("oeq", 0.0) | denominator.cmp("oeq", 0.0), x * math.nan, False),
        ((top - bottom).cmp("sge", gap), is_denominator.select(up, x), True),
        (absolute(denominator).cmp("olt", smallest), up, False),
        (tiny_reciprocal & tiny_quotient, is_denominator.select(down, x), True),
        (tiny_reciprocal, down, False),
        (tiny_quotient, is_numerator.select(up, x), True),
        (top.cmp("ule", format.mantissa_bits + 1), up, False),
    ]
    value, flag = x, never
    for applies, scaled, is_lopsided in reversed(cases):
        value, flag = applies.select(scaled, value), applies.select(int(is_lopsided), flag)
    return value, flag


def _scale_either(format: FloatFormat, numerator: Val, denominator: Val, first: Val) -> tuple[Val, Val]:
    return _scale(format, first.cmp("ne", 0).select(numerator, denominator), denominator, numerator)


def _unscale(format: FloatFormat, a: Val, b: Val, c: Val, flag: Val) -> Val:
    """A huge quotient was scaled down, and a tiny one up. A subnormal result is still rounded only once."""
    f, factor = a.f, 2.0 ** _POWERS[format.bits][0]
    value = f.math("fma", a, b, c)
    error, half_step = (
        f.math("fma", a, b, c - value),
        factor * 2.0 ** (1 - format.bias - format.mantissa_bits) / 2,
    )
    is_tie = absolute(value * (1 / factor) * factor - value).cmp("oeq", half_step) & error.cmp("one", 0.0)
    tiny = is_tie.select(value + f.math("copysign", f.const(a.type, half_step), error), value) * (1 / factor)
    return flag.cmp("ne", 0).select(absolute(c).cmp("oge", 2.0).select(value * factor, tiny), value)


def _fix_up(format: FloatFormat, quotient: Val, denominator: Val, numerator: Val) -> Val:
    """Zeros, infinities and NaNs give what they would in IEEE division, and the sign is always the right one."""
    f, exact = quotient.f, numerator / denominator

    def is_special(x: Val) -> Val:
        return x.cmp("oeq", 0.0) | absolute(x).cmp("ueq", math.inf)

    size = absolute(quotient)
    if format.bits > 16:
        gap = _exponent(numerator, format) - _exponent(denominator, format)
        size = size.cmp("uno", size).select(math.inf, size)
        size = gap.cmp("slt", -format.bias - format.mantissa_bits).select(0.0, size)
    return (is_special(numerator) | is_special(denominator)).select(exact, f.math("copysign", size, exact))


_FORMULAS = {
    "isa.div.scale": Formula("fff>fi", _scale),
    "amdgcn.div.scale": Formula("ffi>fi", _scale_either),
    "amdgcn.div.fmas": Formula("fffi>f", _unscale),
    "amdgcn.div.fixup": Formula("fff>f", _fix_up),
}


@meanings({name: name for name in _FORMULAS})
def division_step(b: Builder, i: Instruction, name: str) -> Outcome:
    """The instruction has the value to scale as an operand, where LLVM's intrinsic says which one it is."""
    value = _FORMULAS[name].run(b, i, Helper(_division_step, (name,)))
    return each_result(b, value) if len(i.results) > 1 else value


def _division_step(f: Function, r: Registers, name: str) -> None:
    _FORMULAS[name].write(f, r, format_held(r.operands[0].shape))
