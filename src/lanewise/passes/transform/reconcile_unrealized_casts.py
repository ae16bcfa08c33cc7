"""Removes chains of conversion casts that lead back to the types that they began with."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.builtin import UnrealizedConversionCast
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, Value
from lanewise.ir.effects import remove_dead_ops
from lanewise.ir.rewrite import CAST, RuleSet, rewrite

rules = RuleSet()


@rules.rule
def skip_round_trip(op: UnrealizedConversionCast, b: Builder) -> Sequence[Value] | None:
    wanted, values = [result.type for result in op.results], op.operands
    while values:
        if [value.type for value in values] == wanted:
            return values
        maker = values[0].owner
        values = (
            maker.operands if isinstance(maker, UnrealizedConversionCast) and maker.results == values else []
        )
    return None


def run(op: Op) -> None:
    rewrite(op, rules)
    remove_dead_ops(op, lambda each: each.name == CAST)
