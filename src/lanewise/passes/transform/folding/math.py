"""Folds of math ops on constants."""

from __future__ import annotations

import math
from collections.abc import Callable

from lanewise.dialects.arith import FastMath, FloatBinary, FloatUnary
from lanewise.dialects.math import IntegerUnary
from lanewise.ir.builder import Builder
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.transform.folding.arith import signed, unsigned
from lanewise.passes.transform.folding.constants import evaluate

folds = RuleSet()


def _whole(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounding(x), x)


_EXACT: dict[str, Callable[..., float]] = {
    "math.absf": abs,
    "math.copysign": math.copysign,
    "math.ceil": _whole(math.ceil),
    "math.floor": _whole(math.floor),
    "math.trunc": _whole(math.trunc),
    "math.roundeven": _whole(round),
    "math.round": _whole(lambda x: (int(2 * abs(x)) + 1) // 2),
    "math.isnan": math.isnan,
    "math.isinf": math.isinf,
    "math.isfinite": math.isfinite,
}
_LIBRARY = """acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp exp2 expm1 log log10 log1p log2 sin sinh
    sqrt tan tanh"""
_ROUNDED = {"math.powf": math.pow} | {f"math.{name}": getattr(math, name) for name in _LIBRARY.split()}
_ON_BITS: dict[str, Callable[[int, int], int]] = {
    "math.absi": lambda x, bits: abs(signed(x, bits)),
    "math.ctlz": lambda x, bits: bits - x.bit_length(),
    "math.cttz": lambda x, bits: (x & -x).bit_length() - 1 if x else bits,
    "math.ctpop": lambda x, bits: x.bit_count(),
}


@folds.named(*_EXACT)
def compute_exactly(op: FastMath, b: Builder) -> Value | None:
    return evaluate(op, b, _EXACT[op.name])


@folds.named(*_ROUNDED)
def compute_by_library(op: FloatBinary | FloatUnary, b: Builder) -> Value | None:
    """As in MLIR, only in the two types that the host's library has."""
    return evaluate(op, b, _ROUNDED[op.name]) if op.result.type.element.bits in (32, 64) else None


@folds.rule
def count_bits(op: IntegerUnary, b: Builder) -> Value | None:
    bits = op.result.type.element.bits
    return evaluate(op, b, lambda x: _ON_BITS[op.name](unsigned(x, bits), bits)) if bits else None
