"""Gathers and scatters on a buffer go element by element, since the simulator has no vector of fat pointers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from lanewise.dialects.llvm.layout import PRIVATE
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()


def _is_on_one_buffer(op: Op) -> bool:
    step = op.data.owner
    is_spread = (
        step.name == "llvm.getelementptr" and len(step.indices) == 1 and not step.operands[0].type.shape
    )
    return is_spread and op.data.type.element.space > PRIVATE


def _places(op: Op, b: LlvmRewriter) -> Iterator[tuple[int, Value, Value]]:
    """Each element's position, address and flag."""
    step, mask = op.data.owner, b.lowered(op.mask)
    base, offsets = b.all_lowered(step.operands)
    for position in range(mask.type.count):
        yield position, b.gep(base, step.elem_type, b.element(offsets, position)), b.element(mask, position)


@rules.rule("llvm.intr.masked.gather")
def gather_one_by_one(op: Op, b: LlvmRewriter) -> Value | None:
    if not _is_on_one_buffer(op):
        return None
    type = op.res.type
    row = b.lowered(op.pass_thru) if op.pass_thru else b.poison(type)
    for position, address, flag in _places(op, b):
        load = partial(b.llvm.load, address, type=type.element, alignment=op.alignment)
        row = b.with_element(row, b.choose(flag, load, b.element(row, position)), position)
    return row


@rules.rule("llvm.intr.masked.scatter")
def scatter_one_by_one(op: Op, b: LlvmRewriter) -> tuple[()] | None:
    if not _is_on_one_buffer(op):
        return None
    for position, address, flag in _places(op, b):
        with b.when(flag):
            b.llvm.store(b.element(b.lowered(op.value), position), address, alignment=op.alignment)
    return ()
