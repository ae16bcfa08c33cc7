"""Lowers the vector dialect to the llvm dialect. Like MLIR's pass, it leaves some arith ops behind."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir.core import Op
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.vector import combining, masking, memory, shapes
from lanewise.passes.lower.vector import to_scf as vector_to_scf

rules = shapes.rules | memory.rules | combining.rules | masking.rules | vector_to_scf.rules


class Options(NamedTuple):
    reassociates: bool
    aligns_vectors: bool


def run(
    op: Op,
    *,
    reassociate_fp_reductions: bool = False,
    use_vector_alignment: bool = False,
    # These choose among forms of one meaning, and there is one form here.
    force_32bit_vector_indices: bool = True,
    vector_contract_lowering: str = "dot",
    vector_transpose_lowering: str = "eltwise",
) -> None:
    from lanewise.passes.transform.folding.greedy import rewrite_greedily

    rewrite_greedily(op, RuleSet(), rounds=1)  # MLIR's pass begins by folding all that it is given.
    LlvmRewriter(rules, Options(reassociate_fp_reductions, use_vector_alignment)).run(op)
