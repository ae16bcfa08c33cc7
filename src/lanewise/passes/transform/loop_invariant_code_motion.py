"""loop-invariant-code-motion: what a loop computes alike in every round goes before it."""

from __future__ import annotations

from lanewise.dialects.scf import LOOPS
from lanewise.ir.core import Op, Value
from lanewise.ir.types import FloatType
from lanewise.passes.transform.folding.constants import uniform


def run(op: Op) -> None:
    for block in [block for region in op.regions for block in region.blocks]:
        members, block.ops = block.ops, []
        for member in members:
            run(member)
            for each in (*_take_invariants(member), member) if member.name in LOOPS else (member,):
                block.append(each)


def _may_run_early(op: Op) -> bool:
    """The loop may have no rounds, or be what keeps a divisor from being zero."""
    if (
        op.pure
        and ("div" in op.name or "rem" in op.name)
        and not isinstance(op.results[0].type.element, FloatType)
    ):
        return uniform(op.operands[-1]) not in (None, 0, -1)
    return op.pure and not (op.convergent or op.terminator or op.regions)


def _take_invariants(loop: Op) -> list[Op]:
    moved = []
    for block in [region.entry for region in loop.regions]:
        varying: set[Value] = set(block.args)
        members, block.ops = block.ops, []
        for op in members:
            if varying.isdisjoint(op.operands) and _may_run_early(op):
                moved.append(op)
            else:
                varying.update(op.results)
                block.ops.append(op)
    return moved
