"""Folds and canonical forms of affine ops."""

from __future__ import annotations

from lanewise.dialects.affine import Evaluate
from lanewise.ir.affine import AffineExpr, AffineMap, dim, number, symbol
from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import index
from lanewise.passes.transform.folding.affine_sums import as_sum
from lanewise.passes.transform.folding.constants import Folder, uniform_integer, uniform_integers

folds, patterns = RuleSet(), RuleSet()

_DEEPEST_COMPOSED = 8  # An expression can double in size with each map that goes into it.


@folds.rule
def evaluate_map(op: Evaluate, b: Builder) -> Value | None:
    map, (first, *others) = op.map, op.map.results
    if not others and first.kind in ("d", "s"):
        return op.operands[first.left + (map.dims if first.kind == "s" else 0)]
    known = uniform_integers(op.operands)
    results = [] if known is None else [result for result in map.evaluate(known) if result is not None]
    if len(results) < len(map.results):
        return None
    return b.constant(min(results) if op.name == "affine.min" else max(results), index)


def _is_symbol(value: Value, reach: int = 4) -> bool:
    """Whether no loop around its use can change it."""
    owner = value.owner
    block = owner if isinstance(owner, Block) else owner.parent
    if owner.is_constant or (
        block and (holder := block.parent_op) and (holder.isolated or holder.name == "gpu.launch")
    ):
        return True
    return (
        isinstance(owner, Op)
        and owner.pure
        and reach > 0
        and all(_is_symbol(operand, reach - 1) for operand in owner.operands)
    )


@patterns.rule
def compose_maps(op: Evaluate, b: Folder) -> Value | None:
    """Takes in constants and the maps of other applications, and drops repeated and unused operands."""
    map = op.map
    dims: dict[Value, AffineExpr] = {}
    symbols: dict[Value, AffineExpr] = {}

    def leaf(value: Value, is_dim: bool) -> AffineExpr:
        if (known := uniform_integer(value)) is not None:
            return number(known)
        return (
            dims.setdefault(value, dim(len(dims)))
            if is_dim
            else symbols.setdefault(value, symbol(len(symbols)))
        )

    def applied(inner: Evaluate, is_dim: bool) -> list[AffineExpr]:
        map, inputs = inner.map, []
        used = frozenset().union(*(result.leaves for result in map.results))
        for position in (*range(map.dims, map.inputs), *range(map.dims)):
            value = inner.operands[position]
            own = dim(position) if position < map.dims else symbol(position - map.dims)
            as_dim, maker = is_dim and own.kind == "d" and not _is_symbol(value), value.owner
            if own not in used:
                inputs.append(number(0))
            elif (
                inner is op
                and isinstance(maker, Evaluate)
                and maker.name == "affine.apply"
                and maker.map.results[0].depth < _DEEPEST_COMPOSED
            ):
                inputs += applied(maker, as_dim)
            else:
                inputs.append(leaf(value, as_dim))
        return [result.substitute(inputs[map.symbols :], inputs[: map.symbols]) for result in map.results]

    results = tuple(dict.fromkeys(as_sum(result) for result in applied(op, is_dim=True)))
    composed, operands = AffineMap(len(dims), len(symbols), results), [*dims, *symbols]
    name = op.name if len(results) > 1 else "affine.apply"
    if (name, composed, operands) == (op.name, map, op.operands):
        return None
    value = b.op(name, operands, map=composed)
    if any(result.right for result in results):  # Any further change waits for the next round.
        b.keep(value.owner)
    return value
