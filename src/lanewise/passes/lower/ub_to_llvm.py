"""Lowers the ub dialect to the llvm dialect."""

from __future__ import annotations

from lanewise.dialects.llvm.types import is_llvm_type
from lanewise.dialects.ub import Poison, Unreachable
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()


def run(op: Op, *, index_bitwidth: int = 0) -> None:
    LlvmRewriter(rules, index_bits=index_bitwidth).run(op)


@rules.rule
def lower_poison(op: Poison, b: LlvmRewriter) -> Value | None:
    type = b.types[op.result.type]
    return b.poison(type) if is_llvm_type(type) else None


@rules.rule
def lower_unreachable(op: Unreachable, b: LlvmRewriter) -> Op:
    return b.llvm.unreachable()
