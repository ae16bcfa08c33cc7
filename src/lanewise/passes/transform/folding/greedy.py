"""MLIR's greedy rewriting: rules, folds, one copy of each constant and no dead code, until nothing changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from lanewise.ir.cfg import reverse_postorder
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.effects import remove_dead_ops
from lanewise.ir.rewrite import RuleSet, replace_uses
from lanewise.passes.transform import reconcile_unrealized_casts
from lanewise.passes.transform.folding.constants import Folder

_FOLDING = ("arith", "math", "vector", "memref", "affine", "llvm")
FOLDS = (
    RuleSet.deferred({name: f"passes.transform.folding.{name}" for name in _FOLDING}, "folds")
    | RuleSet.deferred(dict.fromkeys(("affine", "vector"), "passes.transform.folding.memref"), "folds")
    | reconcile_unrealized_casts.rules
)
_PLACEHOLDERS = frozenset({"ub.poison", "llvm.mlir.poison", "llvm.mlir.undef", "llvm.mlir.zero"})


def rewrite_greedily(
    root: Op,
    rules: RuleSet,
    context: object = None,
    *,
    ahead: RuleSet | None = None,
    rounds: int = 10,
    simplify: Callable[[Op], bool] = lambda root: False,
) -> bool:
    """True if the IR settled. Operands are rewritten before their users, so a round does nearly everything.

    MLIR's conversions visit users first. The rules in `ahead`, which must see operands as written, run before all.
    """
    rules = FOLDS | rules
    _remove_unreachable_blocks(root)
    for _ in range(rounds):
        for region in root.regions:
            _hoist_constants(region)
        changed = bool(ahead and Folder(ahead, context).run(root))
        changed |= Folder(rules, context).run(root)
        ahead = None
        changed |= _remove_unreachable_blocks(root)
        changed |= remove_dead_ops(root)
        changed |= simplify(root)
        if not changed:
            return True
    return False


def _remove_unreachable_blocks(root: Op) -> bool:
    removed = False
    for region in [region for op in root.walk() for region in op.regions if len(region.blocks) > 1]:
        reached = set(reverse_postorder(region))
        removed |= len(reached) < len(region.blocks)
        region.blocks = [block for block in region.blocks if block in reached]
    return removed


def _hoist_constants(region: Region) -> None:
    """As in MLIR, the constants that the region opens with stay, and each later one goes to the very front."""
    first: dict[Hashable, Op] = {}
    copies: dict[Value, Value] = {}
    moved: list[Op] = []

    def visit(block: Block, leading: bool) -> None:
        kept: list[Op] = []
        for op in block.ops:
            if op.is_constant or op.name in _PLACEHOLDERS:
                twin = first.setdefault((op.name, op.attrs.get("value"), op.results[0].type), op)
                if twin is not op:
                    copies[op.results[0]] = twin.results[0]
                else:
                    (kept if leading else moved).append(op)
                continue
            leading = False
            kept.append(op)
            for inner in op.regions:
                if op.isolated or not op.registered:
                    _hoist_constants(inner)
                else:
                    for nested in inner.blocks:
                        visit(nested, leading=False)
        block.ops = kept

    for block in region.blocks:
        visit(block, leading=block is region.entry)
    for op in moved:
        op.parent = region.entry
    if moved:
        region.entry.ops[:0] = reversed(moved)
    if copies:
        replace_uses(region, copies)
