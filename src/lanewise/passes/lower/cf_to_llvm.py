"""Lowers branches and assertions to the llvm dialect."""

from __future__ import annotations

from lanewise.dialects.cf import Assert, Branch, ConditionalBranch
from lanewise.dialects.cf import Switch as CfSwitch
from lanewise.dialects.llvm.branches import Switch
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()
host_rules = RuleSet()


def run(op: Op, *, index_bitwidth: int = 0) -> None:
    LlvmRewriter(rules | host_rules, index_bits=index_bitwidth).run(op)


def _edge(op: Op, b: LlvmRewriter, position: int) -> tuple[Block, list[Value]]:
    b.convert_arguments(op.successors[position])
    return op.successors[position], b.all_lowered(op.operands[op.successor_slice(position)])


@rules.rule
def lower_branch(op: Branch, b: LlvmRewriter) -> Op:
    target, values = _edge(op, b, 0)
    return b.llvm.br(values, dest=target, attrs=op.attrs)


@rules.rule
def lower_conditional_branch(op: ConditionalBranch, b: LlvmRewriter) -> Op:
    (then, then_values), (otherwise, other_values) = _edge(op, b, 0), _edge(op, b, 1)
    return b.llvm.cond_br(
        op.condition, then_values, other_values, true_dest=then, false_dest=otherwise, attrs=op.attrs
    )


@rules.rule
def lower_switch(op: CfSwitch, b: LlvmRewriter) -> Op:
    numbers = op.case_values.value if op.case_values else ()
    cases = [(number, _edge(op, b, position)) for position, number in enumerate(numbers, 1)]
    return b.insert(Switch.of(b.lowered(op.flag), _edge(op, b, 0), cases))


@host_rules.rule
def lower_assert_to_abort(op: Assert, b: LlvmRewriter) -> tuple[()]:
    with b.ending_unless(op.condition):
        b.call("puts", None, b.string_constant("assert_msg_", op.msg))
        b.call("abort", None)
    return ()
