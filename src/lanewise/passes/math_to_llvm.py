"""Lowers to LLVM's intrinsics the math ops that AMD GPUs do without a library."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.conversion.rewriter import LlvmRewriter
from lanewise.passes.conversion.types import is_small_float

rules = RuleSet()

_ON_FLOATS = {
    "math.absf": "fabs",
    **{
        f"math.{name}": name
        for name in ["copysign", "exp", "fma", "log", "round", "roundeven", "sqrt", "trunc"]
    },
}
_OTHERS: dict[str, tuple[str, dict[str, Any]]] = {
    "math.absi": ("abs", {"is_int_min_poison": False}),
    "math.ctlz": ("ctlz", {"is_zero_poison": False}),
    "math.cttz": ("cttz", {"is_zero_poison": False}),
    "math.ctpop": ("ctpop", {}),
    # From bit 0: two kinds of NaN, then -inf, -normal, -subnormal, -0, +0, +subnormal, +normal, +inf.
    "math.isnan": ("is.fpclass", {"bit": 0b0000000011}),
    "math.isinf": ("is.fpclass", {"bit": 0b1000000100}),
    "math.isfinite": ("is.fpclass", {"bit": 0b0111111000}),
    "math.isnormal": ("is.fpclass", {"bit": 0b0100001000}),
}


@rules.rule(*_ON_FLOATS, *_OTHERS)
def use_intrinsic(op: Op, b: LlvmRewriter) -> Value | None:
    if is_small_float(op.operands[0].type):
        return None
    name, fields = _OTHERS.get(op.name) or (_ON_FLOATS[op.name], {"fastmath_flags": op.fastmath})
    return b.map_rows(
        lambda row, *rows: b.op(f"llvm.intr.{name}", *rows, type=row, **fields),
        op.result.type,
        *b.all_lowered(op.operands),
    )


@rules.rule("math.sincos")
def split_sincos(op: Op, b: LlvmRewriter) -> Sequence[Value]:
    return [b.op(name, op.operand, fastmath=op.fastmath) for name in ("math.sin", "math.cos")]
