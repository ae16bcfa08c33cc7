"""Lowers the index dialect, by way of the arith ops that mean the same."""

from __future__ import annotations

from lanewise.dialects.index import ARITH_TWINS, Compare, SizeOf
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.lower.arith_to_llvm import build_lowered
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()
_TWINS = {**ARITH_TWINS, "casts": "index_cast", "castu": "index_castui", "cmp": "cmpi"}
_TWINS |= {"constant": "constant", "bool.constant": "constant"}


def run(op: Op, *, index_bitwidth: int = 0) -> None:
    LlvmRewriter(rules, index_bits=index_bitwidth).run(op)


@rules.named(*(f"index.{name}" for name in _TWINS))
def lower_as_arith(op: Op, b: LlvmRewriter) -> Value:
    name = f"arith.{_TWINS[op.name.removeprefix('index.')]}"
    if isinstance(op, Compare):
        return build_lowered(b, name, *op.operands, predicate=op.pred)
    return build_lowered(b, name, *op.operands, type=op.results[0].type, attrs=op.attrs)


@rules.rule
def lower_size(op: SizeOf, b: LlvmRewriter) -> Value:
    return b.number(b.index_type.bits, b.index_type)
