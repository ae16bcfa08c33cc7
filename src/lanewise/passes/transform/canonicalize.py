"""canonicalize: folds, simpler forms of ops and control flow, one copy of each constant, and no dead code."""

from __future__ import annotations

from lanewise.ir.core import Op
from lanewise.ir.diagnostics import Error, listed
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.transform.folding import cf
from lanewise.passes.transform.folding.greedy import rewrite_greedily

_DIALECTS = ("arith", "vector", "affine", "scf", "cf", "amdgpu")
_PATTERNS = RuleSet.deferred({name: f"passes.transform.folding.{name}" for name in _DIALECTS}, "patterns")
_REGION_MODES = ("disabled", "normal", "aggressive")


def run(
    op: Op,
    *,
    max_iterations: int = 10,
    region_simplify: str = "normal",
    test_convergence: bool = False,
    top_down: bool = True,
) -> None:
    """`region_simplify` and `top_down` are taken for mlir-opt's sake: there is one way to simplify."""
    if region_simplify not in _REGION_MODES:
        raise Error(f"region-simplify is {listed(_REGION_MODES, 'or')}, not '{region_simplify}'")
    rounds = max_iterations if max_iterations > 0 else 1 << 63
    settled = rewrite_greedily(op, _PATTERNS, rounds=rounds, simplify=cf.merge_blocks)
    if test_convergence and not settled:
        raise op.error(
            f"was still changing after {rounds} rounds of canonicalize", help="raise max-iterations"
        )
