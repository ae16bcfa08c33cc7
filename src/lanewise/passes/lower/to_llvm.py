"""convert-to-llvm: the rules of each dialect's own pass, in one walk."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from importlib import import_module
from operator import or_

from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError, listed
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.lower import cf_to_llvm, math_to_llvm
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

# Each dialect's pass, imported only when it is asked for.
DIALECTS = {
    "arith": "arith_to_llvm",
    "cf": "cf_to_llvm",
    "func": "func_to_llvm",
    "index": "index_to_llvm",
    "math": "math_to_llvm",
    "memref": "memref.to_llvm",
    "ub": "ub_to_llvm",
    "vector": "vector.to_llvm",
}


def rules_of(dialects: Sequence[str]) -> RuleSet:
    """Naming no dialect means all of them."""
    if unknown := [name for name in dialects if name not in DIALECTS]:
        raise CompileError(
            f"no lowering to LLVM for {listed(unknown)}", help=f"choose among {listed(DIALECTS)}"
        )
    return reduce(
        or_, (import_module(f"lanewise.passes.lower.{DIALECTS[name]}").rules for name in dialects or DIALECTS)
    )


def run(op: Op, *, filter_dialects: tuple[str, ...] = (), allow_pattern_rollback: bool = True) -> None:
    rules = rules_of(filter_dialects)
    for name, more in ("cf", cf_to_llvm.host_rules), ("math", math_to_llvm.host_rules()):
        if name in (filter_dialects or DIALECTS):
            rules |= more
    LlvmRewriter(rules).run(op)
