"""Turns structured control flow into blocks and branches."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.cf import Switch, Target
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import i32, i64
from lanewise.passes.conversion.rewriter import LlvmRewriter

rules = RuleSet()


def run(op: Op, *, allow_pattern_rollback: bool = True) -> None:
    LlvmRewriter(rules).run(op)


def _join_block(op: Op) -> Block:
    return Block(result.type for result in op.results)


def _inline(b: LlvmRewriter, region: Region) -> Sequence[Value]:
    """Go on at the end of a region of one block, and give what it yielded."""
    b.inline(region)
    return b.block.ops.pop().operands


def _loop_hints(op: Op) -> dict:
    return {name: attribute for name, attribute in op.attrs.items() if attribute.text.startswith("#llvm.")}


@rules.rule("scf.for")
def lower_for(op: Op, b: LlvmRewriter) -> list[Value]:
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


@rules.rule("scf.if")
def lower_if(op: Op, b: LlvmRewriter) -> list[Value]:
    after = _join_block(op)
    arms = [region for region in op.regions if region.blocks]
    b.cf.cond_br(op.condition, true_dest=arms[0].entry, false_dest=arms[1].entry if arms[1:] else after)
    for arm in arms:
        b.cf.br(_inline(b, arm), dest=after)
    return list(b.start(after).args)


@rules.rule("scf.while")
def lower_while(op: Op, b: LlvmRewriter) -> list[Value]:
    header, after = op.before.entry, Block()
    b.cf.br(op.inits, dest=header)
    more, *values = _inline(b, op.before)
    b.cf.cond_br(more, values, true_dest=op.after.entry, false_dest=after)
    b.cf.br(_inline(b, op.after), dest=header, attrs=_loop_hints(op))
    b.start(after)
    return values


@rules.rule("scf.index_switch")
def lower_index_switch(op: Op, b: LlvmRewriter) -> list[Value]:
    # MLIR compares only the low 32 bits.
    narrow = not b.exact and all(abs(case) < 1 << 31 for case in op.cases)
    flag, after = b.arith.index_cast(op.arg, type=i32 if narrow else i64), _join_block(op)
    targets: list[tuple[int, Target]] = [
        (case, (region.entry, [])) for case, region in zip(op.cases, op.case_regions)
    ]
    b.insert(Switch.of(flag, (op.default_region.entry, []), targets))
    for region in (*op.case_regions, op.default_region):
        b.cf.br(_inline(b, region), dest=after)
    return list(b.start(after).args)


@rules.rule("scf.execute_region")
def lower_execute_region(op: Op, b: LlvmRewriter) -> list[Value]:
    after = _join_block(op)
    b.cf.br(dest=op.body.entry)
    for values in b.inline_with_exits(op.body, "scf.yield"):
        b.cf.br(values, dest=after)
    return list(b.start(after).args)
