"""Takes ops out of `vector.mask`: the mask becomes an operand, or picks between data and a neutral value."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, nan
from typing import Any

from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import FloatType, Type
from lanewise.passes.conversion.rewriter import LlvmRewriter
from lanewise.passes.vector_lowering.combining import lower_contract, refuse_small_floats

rules = RuleSet()


def _neutral(kind: str, element: Type) -> Any:
    if isinstance(element, FloatType):
        format = element.format
        if kind.endswith("numf") and format.nan_code is not None:
            return nan
        top = format.max_value if format.infinity_code is None else inf
        return {"add": -0.0, "mul": 1.0}.get(kind, top if kind.startswith("min") else -top)
    lowest = 1 << (element.bits - 1)
    return {"mul": 1, "and": -1, "minui": -1, "minsi": lowest - 1, "maxsi": lowest}.get(kind, 0)


@rules.rule("vector.mask")
def unmask_access(op: Op, b: LlvmRewriter) -> Op | None:
    inner: Any = op.masked
    if not inner or "mask" not in inner.declaration.fields:
        return None
    inner.mask = b.arith.andi(inner.mask, op.mask) if inner.mask else op.mask
    b.insert(inner)
    return b.arith.select(op.mask, inner.result, op.passthru).owner if op.passthru else inner


@rules.rule("vector.mask")
def unmask_computation(op: Op, b: LlvmRewriter) -> Value | Sequence[Value]:
    inner: Any = op.masked
    if not inner:
        values = op.body.entry.ops[-1].operands
        return b.arith.select(op.mask, values[0], op.passthru) if op.passthru else values
    if inner.name == "vector.contract":
        refuse_small_floats(inner, b)
        return lower_contract(inner, b, op.mask)
    if inner.name == "vector.outerproduct":
        b.insert(inner)
        return b.arith.select(op.mask, inner.result, inner.acc) if inner.acc else inner.result
    type = inner.source.type
    inner.source = b.arith.select(op.mask, inner.source, b.constant(_neutral(inner.kind, type.element), type))
    return b.insert(inner).results
