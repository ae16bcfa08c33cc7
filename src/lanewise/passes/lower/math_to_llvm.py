"""Lowers math ops to LLVM's intrinsics. `rules` has only those that AMD GPUs do without a library."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from lanewise.dialects.arith import FastMath, FloatUnary
from lanewise.dialects.math import Clamp, SinCos
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import Type
from lanewise.passes.lower.arith_to_llvm import fuse_bf16
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import is_small_float

rules, host_rules = RuleSet(), RuleSet()

_SAME_NAME = "acos asin atan atan2 ceil cos cosh exp2 floor log10 log2 sin sinh tan tanh"
_ON_FLOATS = {
    "math.absf": "fabs",
    **{
        f"math.{name}": name
        for name in ["copysign", "exp", "fma", "log", "round", "roundeven", "sqrt", "trunc"]
    },
}
_OTHERS: dict[str, tuple[str, dict[str, int | Iterable[str]]]] = {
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


_IN_A_LIBRARY = {
    **{"math.powf": "pow", "math.fpowi": "powi"},
    **{f"math.{name}": name for name in _SAME_NAME.split()},
}
_WITH_FLAGS = _ON_FLOATS | _IN_A_LIBRARY


def run(op: Op, *, approximate_log1p: bool = True) -> None:
    LlvmRewriter(rules | host_rules, approximate_log1p).run(op)


rules.named("math.fma")(fuse_bf16)


@rules.rule
def clamp(op: Clamp, b: LlvmRewriter) -> Value | None:
    if is_small_float(op.result.type):
        return None

    def build(_: Type, value: Value, low: Value, high: Value) -> Value:
        capped = b.llvm.intr_minimum(value, high, fastmath_flags=op.fastmath)
        return b.llvm.intr_maximum(capped, low, fastmath_flags=op.fastmath)

    return b.map_rows(build, op.result.type, *b.all_lowered(op.operands))


@host_rules.named(*_IN_A_LIBRARY)
@rules.named(*_ON_FLOATS, *_OTHERS)
def use_intrinsic(op: Op, b: LlvmRewriter) -> Value | None:
    if is_small_float(op.operands[0].type):
        return None
    flags = op.fastmath if isinstance(op, FastMath) else ()
    name, fields = _OTHERS.get(op.name) or (_WITH_FLAGS[op.name], {"fastmath_flags": flags})
    if op.name == "math.fpowi":  # Its intrinsic takes one power for all elements.
        return b.map_elements(
            partial(b.llvm.intr_powi, fastmath_flags=flags), op.results[0].type, *b.all_lowered(op.operands)
        )
    return b.map_rows(
        lambda row, *rows: b.op(f"llvm.intr.{name}", *rows, type=row, **fields),
        op.results[0].type,
        *b.all_lowered(op.operands),
    )


@rules.rule
def split_sincos(op: SinCos, b: LlvmRewriter) -> Sequence[Value]:
    return [b.op(name, op.operand, fastmath=op.fastmath) for name in ("math.sin", "math.cos")]


@host_rules.named("math.expm1", "math.log1p", "math.rsqrt")
def compose(op: FloatUnary, b: LlvmRewriter) -> Value | None:
    if is_small_float(op.result.type) or (op.name == "math.log1p" and b.context is False):
        return None

    def build(type: Type, row: Value) -> Value:
        one, flags = b.number(1, type), op.fastmath
        if op.name == "math.expm1":
            return b.llvm.fsub(b.llvm.intr_exp(row, fastmath_flags=flags), one, fastmath_flags=flags)
        if op.name == "math.log1p":
            return b.llvm.intr_log(b.llvm.fadd(one, row, fastmath_flags=flags), fastmath_flags=flags)
        return b.llvm.fdiv(one, b.llvm.intr_sqrt(row, fastmath_flags=flags), fastmath_flags=flags)

    return b.map_rows(build, op.result.type, b.lowered(op.operand))
