"""Takes ops out of `vector.mask`: the mask becomes an operand, or picks between data and a neutral value."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.vector.combining import Contract, MultiReduction, OuterProduct, Reduction, combiner
from lanewise.dialects.vector.masking import Mask
from lanewise.dialects.vector.memory import Gather, Transfer
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.lower.combiners import neutral_element
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.vector.combining import lower_contract, refuse_small_floats

rules = RuleSet()


@rules.rule
def unmask_access(op: Mask, b: LlvmRewriter) -> Op | Value | None:
    inner = op.masked
    if not isinstance(inner, Transfer | Gather):
        return None
    inner.mask = b.arith.andi(inner.mask, op.mask) if inner.mask else op.mask
    b.insert(inner)
    return b.arith.select(op.mask, inner.results[0], op.passthru) if op.passthru else inner


@rules.rule
def unmask_computation(op: Mask, b: LlvmRewriter) -> Value | Sequence[Value]:
    inner = op.masked
    if not inner:
        values = op.body.entry.ops[-1].operands
        return b.arith.select(op.mask, values[0], op.passthru) if op.passthru else values
    if isinstance(inner, Contract):
        refuse_small_floats(inner, b)
        return lower_contract(inner, b, op.mask)
    if isinstance(inner, OuterProduct):
        b.insert(inner)
        return b.arith.select(op.mask, inner.result, inner.acc) if inner.acc else inner.result
    assert isinstance(inner, Reduction | MultiReduction)
    type = inner.source.type
    neutral = neutral_element(combiner(inner.kind, type.element), type.element)
    inner.source = b.arith.select(op.mask, inner.source, b.constant(neutral, type))
    return b.insert(inner).results
