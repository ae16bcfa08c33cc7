"""cse: of two ops that must give the same results, keeps the first. Also drops dead ops."""

from __future__ import annotations

from collections.abc import Hashable

from lanewise.ir.cfg import dominator_tree
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.effects import is_droppable, remove_dead_ops
from lanewise.ir.rewrite import replace_uses

Known = dict[Hashable, Op]


def run(op: Op) -> None:
    replaced: dict[Value, Value] = {}
    for region in op.regions:
        _visit_region(region, {}, replaced)
        replace_uses(region, replaced)  # For the blocks that nothing reaches.
    remove_dead_ops(op)


def _visit_region(region: Region, known: Known, replaced: dict[Value, Value]) -> None:
    """`known` holds the ops that dominate the place being visited."""
    if not region.blocks:
        return
    tree = dominator_tree(region)
    pending: list[Block | int] = [region.entry]  # A number says how many ops to keep on leaving a block.
    while pending:
        item = pending.pop()
        if isinstance(item, Block):
            pending += [len(known), *reversed(tree[item])]
            _visit_block(item, known, replaced)
        else:
            while len(known) > item:
                known.popitem()


def _visit_block(block: Block, known: Known, replaced: dict[Value, Value]) -> None:
    # Reads count until the next write. Ops that depend on which lanes run count within the block.
    reads: Known = {}
    convergent: Known = {}
    kept = []
    for op in block.ops:
        if not replaced.keys().isdisjoint(op.operands):
            op.operands = [replaced.get(value, value) for value in op.operands]
        if (op.pure or op.only_reads) and not op.regions and not op.terminator:
            table = reads if not op.pure else convergent if op.convergent else known
            if (twin := table.setdefault(_key(op), op)) is not op:
                replaced.update(zip(op.results, twin.results))
                continue
        elif not is_droppable(op):
            reads.clear()
        for region in op.regions:
            _visit_region(region, {} if op.isolated or not op.registered else known, replaced)
        kept.append(op)
    block.ops = kept


def _key(op: Op) -> Hashable:
    operands = sorted(op.operands, key=id) if op.commutative else op.operands
    return op.name, frozenset(op.attrs.items()), *operands, *[result.type for result in op.results]
