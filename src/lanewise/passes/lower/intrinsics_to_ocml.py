"""LLVM's math intrinsics that its AMDGPU back end has no code for, as calls of OCML."""

from __future__ import annotations

from lanewise.dialects.builtin import f64
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()

_IN_ANY_TYPE = [
    f"llvm.intr.{name}" for name in ["acos", "asin", "atan", "atan2", "cosh", "sinh", "tan", "tanh"]
]
_IN_F64 = [f"llvm.intr.{name}" for name in ["cos", "exp", "exp2", "log", "log10", "log2", "pow", "sin"]]


@rules.named(*_IN_ANY_TYPE, *_IN_F64)
def call_ocml(op: Op, b: LlvmRewriter) -> Value | Op | None:
    if op.name in _IN_F64 and op.results[0].type.element is not f64:
        return None
    return b.op(op.name.replace("llvm.intr", "math").replace("pow", "powf"), *b.all_lowered(op.operands))
