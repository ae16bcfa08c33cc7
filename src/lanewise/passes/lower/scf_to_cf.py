"""Turns structured control flow into blocks and branches."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise.dialects.cf import Switch, Target
from lanewise.dialects.scf import ExecuteRegion, For, Forall, If, IndexSwitch, Parallel, While
from lanewise.ir.attributes import Attribute
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import i64, index
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()
Reduce = Callable[[list[Value], Op], list[Value]]


def run(op: Op, *, allow_pattern_rollback: bool = True) -> None:
    LlvmRewriter(rules).run(op)


def _join_block(op: Op) -> Block:
    return Block(result.type for result in op.results)


def _inline(b: LlvmRewriter, region: Region) -> Sequence[Value]:
    """Go on at the end of a region of one block, and give what it yielded."""
    b.inline(region)
    return b.block.ops.pop().operands


def _loop_hints(op: Op) -> dict[str, Attribute]:
    return {name: attribute for name, attribute in op.attrs.items() if attribute.text.startswith("#llvm.")}


@rules.rule
def lower_for(op: For, b: LlvmRewriter) -> list[Value]:
    body, after = op.body.entry, Block()
    header = Block(argument.type for argument in body.args)
    for old, new in zip(body.args, header.args):
        b.replace(old, new)
    body.args = []
    b.cf.br([op.lower_bound, *op.init_args], dest=header)
    counter, *carried = b.start(header).args
    more = b.arith.cmpi(counter, op.upper_bound, predicate="ult" if op.unsigned_cmp else "slt")
    b.cf.cond_br(more, true_dest=body, false_dest=after)
    yielded = _inline(b, op.body)
    b.cf.br([b.arith.addi(counter, op.step), *yielded], dest=header, attrs=_loop_hints(op))
    b.start(after)
    return carried


@rules.rule
def lower_if(op: If, b: LlvmRewriter) -> list[Value]:
    after = _join_block(op)
    arms = [region for region in op.regions if region.blocks]
    b.cf.cond_br(op.condition, true_dest=arms[0].entry, false_dest=arms[1].entry if arms[1:] else after)
    for arm in arms:
        b.cf.br(_inline(b, arm), dest=after)
    return list(b.start(after).args)


@rules.rule
def lower_while(op: While, b: LlvmRewriter) -> list[Value]:
    header, after = op.before.entry, Block()
    b.cf.br(op.inits, dest=header)
    more, *values = _inline(b, op.before)
    b.cf.cond_br(more, values, true_dest=op.after.entry, false_dest=after)
    b.cf.br(_inline(b, op.after), dest=header, attrs=_loop_hints(op))
    b.start(after)
    return values


@rules.rule
def lower_index_switch(op: IndexSwitch, b: LlvmRewriter) -> list[Value]:
    flag, after = b.arith.index_cast(op.arg, type=i64), _join_block(op)  # MLIR compares only 32 bits.
    targets: list[tuple[int, Target]] = [
        (case, (region.entry, [])) for case, region in zip(op.cases, op.case_regions)
    ]
    b.insert(Switch.of(flag, (op.default_region.entry, []), targets))
    for region in (*op.case_regions, op.default_region):
        b.cf.br(_inline(b, region), dest=after)
    return list(b.start(after).args)


def nest_loops(
    b: LlvmRewriter,
    op: Parallel | Forall,
    bounds: Sequence[Sequence[Value]],
    inits: Sequence[Value],
    reduce: Reduce,
) -> list[Value]:
    """An `scf.for` for each counter of the op's body, from its lower bounds, upper bounds and steps.

    `reduce(carried, last)` builds what a round passes on, from the terminator of the body.
    """
    *work, last = op.body.entry.ops
    types = [value.type for value in inits]
    blocks = [Block([index, *types]) for _ in op.body.entry.args]
    for counter, block in zip(op.body.entry.args, blocks):
        b.replace(counter, block.args[0])
    with b.inside(blocks[-1]):
        for inner in work:
            b.insert(inner)
        b.scf.yield_(reduce(blocks[-1].args[1:], last))
    outermost, *others = zip(*bounds)
    for outer, block, (lower, upper, step) in zip(blocks, blocks[1:], others):
        with b.inside(outer):
            b.scf.yield_(b.scf.for_(lower, upper, step, outer.args[1:], body=block).results)
    lower, upper, step = outermost
    return b.scf.for_(lower, upper, step, inits, body=blocks[0]).results


@rules.rule
def lower_parallel(op: Parallel, b: LlvmRewriter) -> list[Value]:
    def reduce(carried: list[Value], last: Op) -> list[Value]:
        totals = []
        for total, value, region in zip(carried, last.operands, last.regions):
            *work, end = region.entry.ops
            mapping = dict(zip(region.entry.args, (total, value)))
            for inner in work:
                b.insert(inner.clone(mapping))
            totals.append(mapping.get(end.operands[0], end.operands[0]))
        return totals

    return nest_loops(b, op, (op.lower_bounds, op.upper_bounds, op.steps), op.inits, reduce)


@rules.rule
def lower_forall(op: Forall, b: LlvmRewriter) -> list[Value]:
    if op.mapping:  # MLIR drops the mapping, so that every thread does the work of all.
        raise op.error(
            "is to be spread over threads or workgroups, which Lanewise does not do",
            help="write the body with gpu.thread_id or gpu.block_id, or drop the mapping to loop in each thread",
        )
    bounds = [
        [b.constant(item, index) if isinstance(item, int) else item for item in part] for part in op.bounds()
    ]
    return nest_loops(b, op, bounds, [], lambda carried, last: [])


@rules.rule
def lower_execute_region(op: ExecuteRegion, b: LlvmRewriter) -> list[Value]:
    after = _join_block(op)
    b.cf.br(dest=op.body.entry)
    for values in b.inline_with_exits(op.body, "scf.yield"):
        b.cf.br(values, dest=after)
    return list(b.start(after).args)
