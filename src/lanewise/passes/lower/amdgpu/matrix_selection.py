"""Finds the row of the matrix-instruction table that an amdgpu op asks for."""

from __future__ import annotations

from functools import cache

from lanewise.dialects.amdgpu.common import FP8
from lanewise.dialects.amdgpu.matrix import MatrixOp, Mfma, ScaledMfma, ScaledWmma
from lanewise.hardware.chips import Chip, Feature, chips_with, spell_chips
from lanewise.hardware.matrix import INSTRUCTIONS, MatrixInstruction, matching, takes
from lanewise.ir.diagnostics import CompileError, listed
from lanewise.ir.types import Type, i32, i64
from lanewise.passes.lower.amdgpu.features import fp8_name

KINDS = {
    "amdgpu.mfma": "mfma",
    "amdgpu.scaled_mfma": "mfma",
    "amdgpu.sparse_mfma": "smfmac",
    "amdgpu.wmma": "wmma",
    "amdgpu.scaled_wmma": "wmma",
    "amdgpu.sparse_wmma": "swmmac",
}
# MLIR takes an instruction that one chip has to be on all later ones.
_ASSUMED = {Feature.MFMA_CDNA1: Feature.MFMA, Feature.MFMA_XF32: Feature.MFMA_CDNA3}


def _element(fragment: Type) -> str:
    return "i8" if fragment in (i32, i64) else fragment.element.text


def _fits_op(op: MatrixOp, row: MatrixInstruction) -> bool:
    """Whether the op can stand for a row that has its shape and types."""
    if isinstance(op, ScaledWmma):
        return row.scale_block == row.k // op.scale_a.type.count
    if isinstance(op, ScaledMfma):
        return bool(row.scale_block)
    return row.has_op and row.c_type == row.d_type and (row.kind == "mfma" or not row.scale_block)


_matching = cache(matching)


def _candidates(op: MatrixOp) -> list[MatrixInstruction]:
    inputs = [(_element(op.source_a.type), _element(op.source_b.type))]
    blocks = op.blocks if isinstance(op, Mfma) else 1
    if isinstance(op, Mfma) and op.reduce_precision and inputs[0][0] == "f32":
        inputs.append(("xf32", "xf32"))
    problem, sums = (KINDS[op.name], op.m, op.n, op.k), op.dest_c.type.element.text
    return [row for pair in inputs for row in _matching(*problem, *pair, sums, blocks) if _fits_op(op, row)]


def select_instruction(op: MatrixOp, chip: Chip, or_dropped: bool = False) -> MatrixInstruction:
    """With `or_dropped`, also a row that the chip no longer has. MLIR lowers to those, and LLVM refuses them."""
    rows = _candidates(op)
    usable = [row for row in rows if row.needs in chip.has]
    if or_dropped and not usable:
        usable = [row for row in rows if _ASSUMED.get(row.needs, row.needs) in chip.has]
    if not usable:
        raise _no_instruction(op, chip, rows)
    for fragment in op.source_a, op.source_b:
        if fragment.type.element in FP8:
            fp8_name(op, chip, fragment.type.element)
    return usable[0]


def _no_instruction(op: MatrixOp, chip: Chip, rows: list[MatrixInstruction]) -> CompileError:
    a, b, sums = _element(op.source_a.type), _element(op.source_b.type), op.dest_c.type.element
    blocks = f" in {op.blocks} blocks" if isinstance(op, Mfma) and op.blocks > 1 else ""
    owners = [
        other
        for other in chips_with(Feature.NONE)
        if any(row.needs in other.has for row in rows) and (a in other.fp8 or not a.startswith("f8"))
    ]
    return op.error(
        f"{chip} has no {op.shape} {KINDS[op.name]} instruction for {a} * {b} + {sums}{blocks}",
        note=f"available on {spell_chips(owners)}" if owners else "no chip has one",
        help=_alternatives(op, chip, a, b),
    )


def _alternatives(op: MatrixOp, chip: Chip, a: str, b: str) -> str:
    own = [row for row in INSTRUCTIONS if row.needs in chip.has and row.has_op]
    if not own:
        return f"{chip} has no matrix instructions at all"
    if not any(row.kind == KINDS[op.name] for row in own):
        return f"on {chip}, use amdgpu.{own[0].kind}"
    shapes = {
        row.shape
        + (f" with blocks = {row.blocks}" if row.blocks > 1 else "")
        + (" with reducePrecision" if row.a_type == "xf32" else "")
        + (f" into {row.d_type}" if row.d_type != op.dest_c.type.element.text else ""): None
        for row in own
        if row.kind == KINDS[op.name]
        and (row.scale_block or "scaled" not in op.name)
        and takes(row.a_type.removeprefix("x"), a)
        and takes(row.b_type.removeprefix("x"), b)
    }
    return (
        f"on {chip}, try {listed(shapes, 'or')}" if shapes else f"`lanewise layout {chip}` lists what it has"
    )
