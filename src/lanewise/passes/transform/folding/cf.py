"""Canonical forms of branches and blocks."""

from __future__ import annotations

from lanewise.dialects.cf import Assert, ConditionalBranch, Switch
from lanewise.ir.builder import Builder
from lanewise.ir.cfg import predecessors, reverse_postorder
from lanewise.ir.core import Op, Region, Value
from lanewise.ir.rewrite import RuleSet, replace_uses
from lanewise.passes.transform.folding.constants import uniform

patterns = RuleSet()


def _take_edge(op: Op, b: Builder, edge: int) -> Op:
    return b.cf.br(op.operands[op.successor_slice(edge)], dest=op.successors[edge])


@patterns.rule
def take_known_edge(op: ConditionalBranch, b: Builder) -> Op | None:
    if (known := uniform(op.condition)) is not None:
        return _take_edge(op, b, 0 if known else 1)
    if op.true_dest is not op.false_dest:
        return None
    pairs = zip(op.true_dest_operands, op.false_dest_operands)
    return b.cf.br([b.arith.select(op.condition, *pair) for pair in pairs], dest=op.true_dest)


@patterns.rule
def take_known_case(op: Switch, b: Builder) -> Op | None:
    if len(op.successors) == 1:
        return _take_edge(op, b, 0)
    if (known := uniform(op.flag)) is None:
        return None
    cases = op.attrs["case_values"].value
    return _take_edge(op, b, cases.index(known) + 1 if known in cases else 0)


@patterns.rule
def drop_true_assertion(op: Assert, b: Builder) -> tuple[()] | None:
    return () if uniform(op.condition) else None


def merge_blocks(root: Op) -> bool:
    """Joins each block to the one before it, if a plain branch from there is the only way in."""
    regions = [region for op in root.walk() for region in op.regions if len(region.blocks) > 1]
    return sum(map(_merge_in, regions)) > 0


def _merge_in(region: Region) -> bool:
    sources, merged = predecessors(region.blocks), set()
    passed: dict[Value, Value] = {}
    for block in reverse_postorder(region):
        while block not in merged and (branch := block.ops[-1]).name in ("cf.br", "llvm.br"):
            (following,) = branch.successors
            if len(sources[following]) > 1 or following is block:
                break
            for argument, value in zip(following.args, block.ops.pop().operands):
                passed[argument] = passed.get(value, value)
            for op in following.ops:
                block.append(op)
            merged.add(following)
    region.blocks = [block for block in region.blocks if block not in merged]
    replace_uses(region, passed)
    return bool(merged)
