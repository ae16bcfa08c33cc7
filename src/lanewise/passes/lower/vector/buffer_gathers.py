"""Gathers and scatters on a buffer go element by element, since the simulator has no vector of fat pointers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from lanewise.dialects.llvm.intrinsics import Gather, Scatter
from lanewise.dialects.llvm.layout import PRIVATE
from lanewise.dialects.llvm.memory import GetElementPtr
from lanewise.dialects.llvm.types import PointerType
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()


def _step_on_buffer(op: Gather | Scatter) -> GetElementPtr | None:
    """The op that spreads one buffer pointer into the addresses, if that is how they came about."""
    step, pointer = op.data.owner, op.data.type.element
    if not isinstance(step, GetElementPtr) or len(step.indices) != 1 or step.base.type.shape:
        return None
    return step if isinstance(pointer, PointerType) and pointer.space > PRIVATE else None


def _places(op: Gather | Scatter, step: GetElementPtr, b: LlvmRewriter) -> Iterator[tuple[int, Value, Value]]:
    """Each element's position, address and flag."""
    mask = b.lowered(op.mask)
    base, offsets = b.all_lowered(step.operands)
    for position in range(mask.type.count):
        yield position, b.gep(base, step.elem_type, b.element(offsets, position)), b.element(mask, position)


@rules.rule
def gather_one_by_one(op: Gather, b: LlvmRewriter) -> Value | None:
    if not (step := _step_on_buffer(op)):
        return None
    type = op.res.type
    row = b.lowered(op.pass_thru) if op.pass_thru else b.poison(type)
    for position, address, flag in _places(op, step, b):
        load = partial(b.llvm.load, address, type=type.element, alignment=op.alignment)
        row = b.with_element(row, b.choose(flag, load, b.element(row, position)), position)
    return row


@rules.rule
def scatter_one_by_one(op: Scatter, b: LlvmRewriter) -> tuple[()] | None:
    if not (step := _step_on_buffer(op)):
        return None
    for position, address, flag in _places(op, step, b):
        with b.when(flag):
            b.llvm.store(b.element(b.lowered(op.value), position), address, alignment=op.alignment)
    return ()
