"""convert-to-llvm: the rules of each dialect's own pass, in one walk."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError, listed
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.memref.device_memory import mark_carried_allocations

DIALECTS = {
    "arith": "passes.lower.arith_to_llvm",
    "cf": "passes.lower.cf_to_llvm",
    "func": "passes.lower.func_to_llvm",
    "index": "passes.lower.index_to_llvm",
    "math": "passes.lower.math_to_llvm",
    "memref": "passes.lower.memref.to_llvm",
    "ub": "passes.lower.ub_to_llvm",
    "vector": "passes.lower.vector.to_llvm",
}


def rules_of(dialects: Sequence[str]) -> RuleSet:
    """Naming no dialect means all of them."""
    if unknown := [name for name in dialects if name not in DIALECTS]:
        raise CompileError(
            f"no lowering to LLVM for {listed(unknown)}", help=f"choose among {listed(DIALECTS)}"
        )
    return RuleSet.deferred({name: DIALECTS[name] for name in dialects or DIALECTS})


def host_rules(op: Op, dialects: Sequence[str] = ()) -> RuleSet:
    """The rules for host code, with `op` made ready for them."""
    on_host = {name: DIALECTS[name] for name in ("cf", "math") if name in (dialects or DIALECTS)}
    mark_carried_allocations(list(op.walk()))
    return rules_of(dialects) | RuleSet.deferred(on_host, "host_rules")


def run(op: Op, *, filter_dialects: tuple[str, ...] = (), allow_pattern_rollback: bool = True) -> None:
    LlvmRewriter(host_rules(op, filter_dialects)).run(op)
