"""LLVM's transcendental intrinsics and OCML's functions: each is worked out in f64 and rounded once.

The chip's results differ from these by the few units in the last place that its library allows itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.graph.nodes import I32, Node
from lanewise.simulator.instructions import elementwise
from lanewise.simulator.instructions import special_functions as special
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.float_modes import expect_default_overflow, flushed
from lanewise.simulator.instructions.formats import (
    F64,
    absolute,
    as_bits,
    exponent_of,
    is_finite,
    power_of_two,
)
from lanewise.simulator.instructions.formulas import Formula
from lanewise.simulator.instructions.helper_calls import each_result
from lanewise.simulator.instructions.instruction import (
    Instruction,
)
from lanewise.simulator.instructions.pointers import pointer
from lanewise.simulator.instructions.registry import meanings
from lanewise.simulator.instructions.special_functions import host_function, polynomial
from lanewise.simulator.meaning import Helper, Registers

_LN2 = math.log(2)
_BEYOND_F32 = 400  # 2 to this power, or to its negative, takes any f32 out of range


def _vectorised(name: str, formula: Callable[[Val], Val]) -> Callable[[Val], Val]:
    """`formula` has about 40 correct bits, which is plenty for f32 but not for f64."""
    return lambda x: host_function(name, x) if x.element == "double" else formula(x.to("double"))


def _exp2_less(x: Val, less: float = 0.0) -> Val:
    """2^x - `less`, with no cancellation when that is 1."""
    x = x.cmp("ogt", _BEYOND_F32).select(_BEYOND_F32, x)
    x = x.cmp("olt", -_BEYOND_F32).select(-_BEYOND_F32, x)
    anchor = 1.5 * 2.0**F64.mantissa_bits  # adding it leaves the nearest integer in the low bits
    anchored = x + anchor
    scale, rest = power_of_two(as_bits(anchored), "double"), x - (anchored - anchor)
    growth = rest * polynomial(rest, [_LN2**n / math.factorial(n) for n in range(1, 11)])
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
    series = polynomial(ratio * ratio, [2 / _LN2 / n for n in range(1, 16, 2)])  # that of atanh
    value = x.f.math("fmuladd", ratio, series, exponent.to("double", signed=True))
    extreme = x.cmp("oeq", 0.0).select(-math.inf, x.cmp("olt", 0.0).select(math.nan, x))
    return (x.cmp("ogt", 0.0) & is_finite(x)).select(value, extreme)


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


def _in_f64(compute: Callable[..., Val], operands: int = 1) -> Formula:
    return Formula("f" * operands + ">f", lambda *values: compute(*(value.to("double") for value in values)))


def _in_half_turns(name: str, *operands: Val) -> Val:
    return host_function(name, *operands) / math.pi


def _ilogb(x: Val) -> Val:
    extreme = x.cmp("oeq", 0.0).select(x.f.const("i64", -(2**31)), 2**31 - 1)
    return (is_finite(x) & x.cmp("one", 0.0)).select(frexp(x)[1] - 1, extreme)


def _modf(x: Val) -> tuple[Val, Val]:
    whole = x.f.math("trunc", x)
    return x.f.math("copysign", absolute(x).cmp("oeq", math.inf).select(0.0, x - whole), x), whole


_FROM_THE_HOST = """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc j0 j1 lgamma log1p logb sin sinh tan
tgamma y0 y1"""
_OF_TWO_FROM_THE_HOST = "atan2 fdim fmod hypot pow remainder"
FORMULAS: dict[str, Formula] = {
    **{name: Formula("f>f", partial(host_function, name)) for name in _FROM_THE_HOST.split()},
    **{name: Formula("ff>f", partial(host_function, name)) for name in _OF_TWO_FROM_THE_HOST.split()},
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
    "sincospi": Formula("f>ff", lambda x: (special.sinpi(x.to("double")), special.cospi(x.to("double")))),
    "powi": Formula("fi>f", _integer_power),
    "pown": Formula("fi>f", _integer_power),
    "ldexp": Formula("fi>f", ldexp),
    "scalbn": Formula("fi>f", ldexp),
    "frexp": Formula("f>fi", frexp),
    "modf": Formula("f>ff", _modf),
    "ilogb": Formula("f>w", _ilogb),
    "isnan": Formula("f>w", lambda x: x.cmp("uno", x)),
    "isinf": Formula("f>w", lambda x: absolute(x).cmp("oeq", math.inf)),
    "isfinite": Formula("f>w", is_finite),
    "signbit": Formula("b>w", lambda bits: bits.cmp("slt", 0)),
    "copysign": Formula("ff>f", partial(_exact, "copysign")),
    "fmax": Formula("ff>f", elementwise.RULES["maxnum"]),
    "fmin": Formula("ff>f", elementwise.RULES["minnum"]),
    "rcbrt": _in_f64(lambda x: 1.0 / host_function("cbrt", x)),
    "rhypot": _in_f64(lambda x, y: 1.0 / host_function("hypot", x, y), 2),
    "sinpi": _in_f64(special.sinpi),
    "cospi": _in_f64(special.cospi),
    "tanpi": _in_f64(lambda x: special.sinpi(x) / special.cospi(x)),
    **{f"{name}pi": _in_f64(partial(_in_half_turns, name)) for name in ("acos", "asin", "atan")},
    "atan2pi": _in_f64(partial(_in_half_turns, "atan2"), 2),
    "erfcx": _in_f64(special.erfcx),
    "erfinv": _in_f64(special.erfinv),
    "erfcinv": _in_f64(special.erfcinv),
    "ncdf": _in_f64(lambda x: host_function("erfc", x * -math.sqrt(0.5)) * 0.5),
    "ncdfinv": _in_f64(lambda x: special.erfcinv(x * 2.0) * -math.sqrt(2)),
    "i0": _in_f64(partial(special.modified_bessel, 0)),
    "i1": _in_f64(partial(special.modified_bessel, 1)),
}
_ITERATIVE = ("erfinv", "erfcinv", "ncdfinv", "i0", "i1")
FORMULAS |= {name: FORMULAS[name]._replace(weight=5000) for name in _ITERATIVE}
_NATIVE = "cos exp exp2 exp10 log log2 log10 rsqrt sin sqrt"
FORMULAS |= {f"native_{name}": FORMULAS[name] for name in _NATIVE.split()}


_ROUNDINGS = {"rtz": 0, "rte": 1, "rtp": 2, "rtn": 3}  # as llvm.set.rounding takes them


def _rounded(mode: int, operation: str, *operands: Val) -> Val:
    """In the host's own rounding mode. Volatile accesses keep the operation between the two changes."""
    f = operands[0].f

    def pinned(value: Val) -> Val:
        f.line(f"store volatile {value}, {(place := f.scratch(8 * value.count))}, align 1")
        return f.emit(value.type, f"load volatile {value.type}, {place}, align 1")

    f.call("llvm.set.rounding", "void", f.const("i32", mode))
    result = pinned(elementwise.RULES[operation](*map(pinned, operands)))
    f.call("llvm.set.rounding", "void", f.const("i32", _ROUNDINGS["rte"]))
    return result


_BASIC = {
    "add": ("fadd", 2),
    "sub": ("fsub", 2),
    "mul": ("fmul", 2),
    "div": ("fdiv", 2),
    "fma": ("fma", 3),
    "sqrt": ("sqrt", 1),
}
_DIRECTED = {
    f"{name}_{rounding}": Formula("f" * count + ">f", partial(_rounded, mode, operation))
    for name, (operation, count) in _BASIC.items()
    for rounding, mode in _ROUNDINGS.items()
}
FORMULAS |= _DIRECTED

_INTRINSICS = """acos asin atan atan2 cos cosh exp exp10 exp2 frexp ldexp log log10 log2 modf pow powi sin sincos sinh
tan tanh"""
_PAIRS = {name for name, row in FORMULAS.items() if row.signature[-2] != ">"}
_ON_HALVES = FORMULAS.keys() - _PAIRS - _DIRECTED.keys()


@meanings(
    {name: name for name in _INTRINSICS.split()}
    | {f"@__ocml_{name}_{type}": name for name in FORMULAS.keys() - _PAIRS for type in ("f32", "f64")}
    | {
        f"@__ocml_{name}_{type}": name
        for name in _ON_HALVES
        for type in ("f16", "2f16")
        if type == "f16" or "w" not in FORMULAS[name].signature
    }
)
def function(b: Builder, i: Instruction, name: str) -> Node | tuple[Node, ...]:
    """Unlike the chip's own instructions, these follow the kernel's mode for subnormals."""
    expect_default_overflow(b, i)
    operands = [flushed(b, value, i.shape(position)) for position, value in enumerate(i.args)]
    value = FORMULAS[name].run(b, i._replace(operands=operands), Helper(_evaluate, (name,)))
    return flushed(b, value, i.result) if len(i.results) == 1 else each_result(b, value)


@meanings({f"@__ocml_{name}_f{bits}": name for name in _PAIRS for bits in (16, 32, 64)})
def function_with_pointer(b: Builder, i: Instruction, name: str) -> Node:
    """OCML stores a second result through a pointer."""
    shapes = [i.result, I32 if name == "frexp" else i.result]
    pair = i._replace(operands=[flushed(b, i.arg(0), i.result)], shapes=i.shapes[:1], results=shapes)
    first, second = each_result(b, FORMULAS[name].run(b, pair, Helper(_evaluate, (name,))))
    pointer(b, i, 1).store(second, shapes[1])
    return first


def _evaluate(f: Function, r: Registers, name: str) -> None:
    FORMULAS[name].write(f, r)
