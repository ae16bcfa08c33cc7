"""What ops do besides giving results, and the removal of those that do nothing."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ir.cfg import definition_order
from lanewise.ir.core import Op, Value


def _body(op: Op) -> list[Op]:
    """A terminator stands for the ops in its own regions, if it has any."""
    ops = [inner for region in op.regions for block in region.blocks for inner in block.ops]
    return [each for inner in ops for each in (_body(inner) if inner.terminator else [inner])]


def is_pure(op: Op) -> bool:
    return op.pure or (op.effects_of_body and all(map(is_pure, _body(op))))


def is_droppable(op: Op) -> bool:
    """Whether the op may go when nothing uses its results."""
    if op.terminator:
        return False
    if op.effects_of_body:
        return all(map(is_droppable, _body(op)))
    return op.pure or op.only_reads or op.allocates


def remove_dead_ops(root: Op, may_go: Callable[[Op], bool] = is_droppable) -> bool:
    """One backward walk. True if any op went."""
    return _sweep(root, set(), may_go)


def _sweep(owner: Op, used: set[Value], may_go: Callable[[Op], bool]) -> bool:
    removed = False
    for region in owner.regions:
        for block in reversed(definition_order(region)):
            kept = []
            for op in reversed(block.ops):
                if used.isdisjoint(op.results) and may_go(op):
                    removed = True
                    continue
                kept.append(op)
                used.update(op.operands)
                if op.regions:
                    removed |= _sweep(op, used, may_go)
            block.ops = kept[::-1]
    return removed
