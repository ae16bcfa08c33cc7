"""Lowers math ops to calls of OCML, AMD's device math library."""

from __future__ import annotations

from math import nan

from lanewise.dialects.arith import FastMath
from lanewise.dialects.builtin import bf16, f16, f32, f64
from lanewise.dialects.math import Clamp
from lanewise.hardware.chips import Feature
from lanewise.ir.core import Op, Value
from lanewise.ir.functions import FunctionLike
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import Type
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.target import chipset_option

rules, median_rules = RuleSet(), RuleSet()

_SAME_NAME = """acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor
    log log10 log1p log2 rsqrt sin sinh tan tanh"""
OCML_FUNCTIONS = {
    **{f"math.{name}": name for name in _SAME_NAME.split()},
    **{"math.powf": "pow", "math.fpowi": "pown", "arith.remf": "fmod"},
}
_INTRINSIC_IN_F32 = ("math.exp", "math.log")


def run(op: Op, *, chipset: str = "") -> None:
    LlvmRewriter(rules | median_rules, chip=chipset_option(chipset or "gfx000")).run(op)


@rules.named(*OCML_FUNCTIONS)
def call_ocml(op: FastMath, b: LlvmRewriter) -> Value | None:
    type = op.results[0].type
    called = f32 if type.element is bf16 else type.element
    if called not in (f16, f32, f64) or (called is f32 and op.name in _INTRINSIC_IN_F32):
        return None
    if not op.enclosing(FunctionLike):
        return None
    name = f"__ocml_{OCML_FUNCTIONS[op.name]}_{called}"

    def call(*scalars: Value) -> Value:
        arguments = [b.llvm.fpext(each, type=f32) if each.type is bf16 else each for each in scalars]
        result = b.call_for(name, called, *arguments)
        return b.llvm.fptrunc(result, type=bf16) if type.element is bf16 else result

    return b.map_elements(call, type, *b.all_lowered(op.operands))


@median_rules.rule
def clamp_by_median(op: Clamp, b: LlvmRewriter) -> Value | None:
    type = op.result.type
    if type.element not in (f16, f32) or Feature.MEDIAN not in b.chip.has:
        return None

    def build(row_type: Type, value: Value, low: Value, high: Value) -> Value:
        median = b.rocdl.fmed3(value, low, high, type=row_type)
        if "nnan" in op.fastmath:
            return median
        # The instruction would drop a NaN.
        tests = b.llvm.fcmp(value, value, predicate="uno"), b.llvm.fcmp(low, high, predicate="uno")
        return b.llvm.select(b.llvm.or_(*tests), b.number(nan, row_type), median)

    return b.map_rows(build, type, *b.all_lowered(op.operands))
