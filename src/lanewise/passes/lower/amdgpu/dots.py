"""Lowers `amdgpu.dot` to the instruction for its types and signs."""

from __future__ import annotations

from lanewise.dialects.amdgpu.common import OCP_FP8
from lanewise.dialects.amdgpu.matrix import Dot
from lanewise.dialects.builtin import f16, f32
from lanewise.dialects.rocdl.ops import signature_of
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import i32
from lanewise.passes.lower.amdgpu.features import fp8_name, require
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()


def _instruction(op: Dot, b: LlvmRewriter) -> str:
    element, sum = op.source_a.type.element, op.dest_c.type
    if sum is i32:
        signs = "su" if op.unsigned_a != op.unsigned_b else "u" if op.unsigned_a else "s"
        return f"{signs}dot{op.source_a.type.count}"
    if element in OCP_FP8:
        return f"dot4.f32.{fp8_name(op, b.chip, element)}.{fp8_name(op, b.chip, op.source_b.type.element)}"
    return "fdot2" if (sum, element) == (f32, f16) else f"fdot2.{sum}.{element}"


@rules.rule
def lower_dot(op: Dot, b: LlvmRewriter) -> Value:
    name = _instruction(op, b)
    require(op, b.chip, signature_of(name).needs, f"the instruction {name}")
    factors = b.all_lowered([op.source_a, op.source_b])
    if op.source_a.type.element.bits < 16:
        factors = [b.bitcast(factor, i32) for factor in factors]
    fields = {"clamp": True} if op.clamp else {}
    if op.unsigned_a != op.unsigned_b:
        fields |= {"sign_a": not op.unsigned_a, "sign_b": not op.unsigned_b}
    return b.op(f"rocdl.{name}", *factors, op.dest_c, **fields, type=op.result.type)
