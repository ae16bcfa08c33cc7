"""The functions of OCML that the host's C library lacks, on vectors of f64."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

from lanewise.simulator.emitter import Val
from lanewise.simulator.instructions.formats import absolute, is_finite

_HALF_ROOT_PI = math.sqrt(math.pi) / 2
_NEWTON_STEPS = 7
_BESSEL_TERMS = 520  # enough for any argument whose result is finite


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


def polynomial(x: Val, coefficients: Sequence[float]) -> Val:
    """Lowest power first."""
    highest = x.f.const(x.type, coefficients[-1])
    return reduce(lambda total, c: x.f.math("fmuladd", total, x, c), reversed(coefficients[:-1]), highest)


def sinpi(x: Val) -> Val:
    """The reduction to a quarter turn is exact."""
    rest = host_function("remainder", x, x.f.const(x.type, 2.0))
    size = x.f.math("minimum", absolute(rest), 1.0 - absolute(rest))
    return x.f.math("copysign", host_function("sin", size * math.pi), size.cmp("oeq", 0.0).select(x, rest))


def cospi(x: Val) -> Val:
    rest = host_function("remainder", x, x.f.const(x.type, 2.0))
    return host_function("sin", (0.5 - absolute(rest)) * math.pi)


def erfcx(x: Val) -> Val:
    square = x * x
    growth = host_function("exp", square) * (
        1.0 + is_finite(square).select(x.f.math("fma", x, x, -square), 0.0)
    )
    series = polynomial(-0.5 / square, [math.prod(range(1, 2 * n, 2)) for n in range(9)])
    return x.cmp("ogt", 25.0).select(series / x * (0.5 / _HALF_ROOT_PI), growth * host_function("erfc", x))


def _solved(start: Val, step: Callable[[Val], Val]) -> Val:
    root = start.f.variable(start)
    with start.f.loop(_NEWTON_STEPS):
        root.set(root.get() + step(root.get()) * _HALF_ROOT_PI)
    return root.get()


def _inverse(x: Val, tail: Val) -> Val:
    """Where erf is x, given also 1 - |x|. Each of the two is used where it has more correct digits."""

    def central(root: Val) -> Val:
        return (absolute(x) - host_function("erf", root)) * host_function("exp", root * root)

    def outer(root: Val) -> Val:
        scaled = erfcx(root)
        return (host_function("log", scaled) - root * root - logarithm) * scaled

    logarithm = host_function("log", tail)
    near, far = _solved(absolute(x) * _HALF_ROOT_PI, central), _solved(x.f.math("sqrt", -logarithm), outer)
    size = tail.cmp("oeq", 0.0).select(math.inf, tail.cmp("ogt", 0.5).select(near, far))
    return x.f.math("copysign", size, x)


def erfinv(x: Val) -> Val:
    return _inverse(x, 1.0 - absolute(x))


def erfcinv(y: Val) -> Val:
    return _inverse(1.0 - y, y.f.math("minimum", y, 2.0 - y))


def modified_bessel(order: int, x: Val) -> Val:
    """Its series has terms of one sign only."""
    first = x * 0.5 if order else x.f.const(x.type, 1.0)
    term, total = x.f.variable(first), x.f.variable(first)
    with x.f.loop(_BESSEL_TERMS) as index:
        k = (index + 1).to("double")
        term.set(term.get() * (x * x / (4.0 * k * (k + float(order)))))
        total.set(total.get() + term.get())
    return total.get()
