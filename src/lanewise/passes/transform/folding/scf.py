"""Canonical forms of structured control flow."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.scf import ExecuteRegion, For, If, IndexSwitch
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.transform.folding.arith import negated, unsigned
from lanewise.passes.transform.folding.constants import Folder, uniform, uniform_integer, uniform_integers

patterns = RuleSet()


def _spliced(b: Folder, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
    """Moves a block's ops to where the rule builds, and gives what it yields."""
    for argument, value in zip(block.args, arguments):
        b.replace(argument, value)
    for op in block.ops[:-1]:
        b.insert(op)
    return block.ops[-1].operands


def _without_results(op: Op, b: Folder, known: dict[int, Value]) -> list[Value]:
    """Rebuilds an `if` or `for` without the results at these positions, and gives all the values."""
    kept = [position for position in range(len(op.results)) if position not in known]
    fixed = len(op.operands) - len(op.results) * (op.name == "scf.for")
    operands = op.operands[:fixed] + [value for n, value in enumerate(op.operands[fixed:]) if n not in known]
    for block in [block for region in op.regions for block in region.blocks]:
        block.ops[-1].operands = [block.ops[-1].operands[position] for position in kept]
        block.args[1:] = [argument for n, argument in enumerate(block.args[1:]) if n not in known]
    types = [op.results[position].type for position in kept]
    values = known | dict(zip(kept, b.insert(type(op)(operands, types, op.attrs, op.regions)).results))
    return [values[position] for position in range(len(op.results))]


@patterns.rule
def take_known_branch(op: If, b: Folder) -> list[Value] | None:
    if (known := uniform(op.condition)) is None:
        return None
    region = op.regions[0 if known else 1]
    return _spliced(b, region.entry) if region.blocks else []


@patterns.rule
def tidy_branches(op: If, b: Folder) -> Op | None:
    otherwise = op.else_region
    if otherwise.blocks and not op.results and len(otherwise.entry.ops) == 1:
        otherwise.blocks = []
        return op
    if otherwise.blocks and (condition := negated(op.condition)):
        op.operands, op.regions = [condition], op.regions[::-1]
        return op
    return None


@patterns.rule
def select_outer_values(op: If, b: Folder) -> list[Value] | None:
    """Drops unused results, and selects those that neither branch computes."""
    if not op.results:
        return None
    blocks, known = [region.entry for region in op.regions], {}
    for position, (result, *choices) in enumerate(
        zip(op.results, *(block.ops[-1].operands for block in blocks))
    ):
        if result not in b.used:
            known[position] = result
        elif not any(choice.owner.parent is block for choice, block in zip(choices, blocks)):
            known[position] = b.arith.select(op.condition, *choices)
    return _without_results(op, b, known) if known else None


@patterns.rule
def take_known_case(op: IndexSwitch, b: Folder) -> list[Value] | None:
    if (known := uniform_integer(op.arg)) is None:
        return None
    return _spliced(b, dict(zip(op.cases, op.case_regions)).get(known, op.default_region).entry)


@patterns.rule
def open_region(op: ExecuteRegion, b: Folder) -> list[Value] | None:
    blocks = op.body.blocks
    is_plain = len(blocks) == 1 and blocks[0].ops[-1].name == "scf.yield" and not op.no_inline
    return _spliced(b, blocks[0]) if is_plain else None


@patterns.rule
def unroll_short_loop(op: For, b: Folder) -> list[Value] | None:
    if op.lower_bound is op.upper_bound:
        return op.init_args
    bounds = uniform_integers(op.operands[:3])
    if bounds is None:
        return None
    lower, upper, step = (
        unsigned(bound, op.step.type.bits) if op.unsigned_cmp else bound for bound in bounds
    )
    if upper <= lower:
        return op.init_args
    return _spliced(b, op.body.entry, [op.lower_bound, *op.init_args]) if lower + step >= upper else None


@patterns.rule
def drop_idle_arguments(op: For, b: Folder) -> list[Value] | None:
    """Those that never change, and those that nothing reads."""
    body, known = op.body.entry, {}
    carried = zip(op.init_args, body.args[1:], body.ops[-1].operands, op.results)
    for position, (start, argument, following, result) in enumerate(carried):
        if following in (argument, start) or not (argument in b.used or result in b.used):
            known[position] = start
            b.replace(argument, start)
    return _without_results(op, b, known) if known else None
