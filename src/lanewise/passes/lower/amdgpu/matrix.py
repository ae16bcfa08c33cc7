"""Lowers the matrix ops: picks the instruction, and packs each fragment as its intrinsic takes it."""

from __future__ import annotations

from collections.abc import Mapping

from lanewise.dialects.amdgpu.matrix import (
    B_PERMUTATION,
    MatrixOp,
    Mfma,
    ScaledMfma,
    ScaledWmma,
    SparseMfma,
    SparseWmma,
    Wmma,
)
from lanewise.dialects.builtin import bf16
from lanewise.hardware.chips import Feature
from lanewise.hardware.matrix import FORMAT_CODES, SCALE_FORMAT_CODES, MatrixInstruction
from lanewise.ir.attributes import FALSE, Attribute, DenseElementsAttr, FloatAttr
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import IntegerType, i16, i32, i64, vector
from lanewise.passes.lower.amdgpu.features import require
from lanewise.passes.lower.amdgpu.matrix_selection import select_instruction
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()

_TAKE_BF16 = Feature.MFMA_WIDE_K, Feature.WMMA_WIDE_K  # older intrinsics take it as i16
_SCALE_FORMATS = {element: code for code, element in SCALE_FORMAT_CODES.items()}


def _select(op: MatrixOp, b: LlvmRewriter) -> MatrixInstruction:
    return b.remembered((_select, op.signature()), lambda: select_instruction(op, b.chip, or_dropped=True))


def _fragment(b: LlvmRewriter, row: MatrixInstruction, fragment: Value) -> Value:
    value = b.lowered(fragment)
    type = value.type
    if type.element is bf16 and row.needs not in _TAKE_BF16:
        return b.bitcast(value, type.with_element(i16))
    if type.element.bits > 8:
        return value
    if type.bits <= 32:
        return _as_integer(b, value)
    return b.bitcast(value, i64 if type.bits == 64 and row.kind == "mfma" else vector(type.bits // 32, i32))


def _as_integer(b: LlvmRewriter, value: Value) -> Value:
    """The bits of a value as an i32, or as an i64 where there are that many."""
    bits = value.type.bits
    return b.resize(b.bitcast(value, IntegerType(bits)), IntegerType(max(bits, 32)))


def _format(fragment: Value) -> int:
    return FORMAT_CODES.index(fragment.type.element.text)


def _inputs(b: LlvmRewriter, row: MatrixInstruction, op: MatrixOp) -> list[Value]:
    return [_fragment(b, row, op.source_a), _fragment(b, row, op.source_b), _fragment(b, row, op.dest_c)]


@rules.rule
def lower_mfma(op: Mfma, b: LlvmRewriter) -> Value:
    row = _select(op, b)
    if op.negations:
        require(op, b.chip, Feature.MFMA_CDNA3, "negation in f64 MFMA", "negate with arith.negf")
    operands = _inputs(b, row, op)
    if not row.scale_block:
        operands += map(b.i32, (op.cbsz, op.abid, op.negations or B_PERMUTATION.code(op.blgp)))
    elif op.cbsz or op.blgp != "none":
        raise op.error(
            f"{op.shape} cannot move A or B between lanes, since those fields hold the element types",
            help="use cbsz = 0, abid = 0 and blgp = none",
        )
    else:  # LLVM takes two scales of constant zero to mean the instruction without scales.
        zero = b.i32(0)
        operands += b.i32(_format(op.source_a)), b.i32(_format(op.source_b)), zero, zero, zero, zero
    return b.op(f"rocdl.{row.name}", operands, type=op.result.type)


def _is_smallest_scale(scales: Value) -> bool:
    known = scales.constant
    return (
        known.code == 0
        if isinstance(known, FloatAttr)
        else isinstance(known, DenseElementsAttr) and not any(known.codes)
    )


@rules.rule
def lower_scaled_mfma(op: ScaledMfma, b: LlvmRewriter) -> Value:
    row = _select(op, b)
    inputs = _inputs(b, row, op)
    byte_a, byte_b = b.i32(op.scales_idx_a), b.i32(op.scales_idx_b)
    formats = b.i32(_format(op.source_a)), b.i32(_format(op.source_b))
    scale_a, scale_b = (_as_integer(b, b.lowered(scales)) for scales in (op.scales_a, op.scales_b))
    if _is_smallest_scale(op.scales_a) and _is_smallest_scale(op.scales_b):
        scale_a = b.i32(1 << 8 * (op.scales_idx_a ^ 1))  # An unread byte keeps LLVM from dropping the scales.
    return b.op(
        f"rocdl.{row.name}", [*inputs, *formats, byte_a, scale_a, byte_b, scale_b], type=op.result.type
    )


@rules.rule
def lower_sparse_mfma(op: SparseMfma, b: LlvmRewriter) -> Value:
    row = _select(op, b)
    # On gfx950 MLIR leaves bf16 as it is even for the older intrinsics, which LLVM then rejects.
    operands = [
        *_inputs(b, row, op),
        _as_integer(b, b.lowered(op.sparse_idx)),
        b.i32(op.cbsz),
        b.i32(op.abid),
    ]
    return b.op(f"rocdl.{row.name}", operands, type=op.result.type)


def _is_signed(fragment: Value, flagged_unsigned: bool) -> bool:
    """MLIR looks at the flag alone, and so multiplies ui8 as signed."""
    stated = element.signedness if isinstance(element := fragment.type.element, IntegerType) else ""
    return stated == "s" if stated else not flagged_unsigned


@rules.rule
def lower_wmma(op: Wmma, b: LlvmRewriter) -> Value:
    row = _select(op, b)
    fields: Mapping[str, int | dict[str, Attribute]] = {}
    if op.subword_offset:
        require(op, b.chip, Feature.WMMA_REPEATED, "results in half registers", "leave out subwordOffset")
    if "opsel" in row.operands:
        fields = {"opsel": op.subword_offset}
    elif op.result.type.element.bits == 16 and not b.optimizes:
        fields = {"attrs": {"opsel": FALSE}}  # MLIR prints it even where the instruction has no such field.
    elif row.d_type == "i32":
        fields = {
            "sign_a": _is_signed(op.source_a, op.unsigned_a),
            "sign_b": _is_signed(op.source_b, op.unsigned_b),
            "clamp": op.clamp,
        }
    inputs = _inputs(b, row, op)
    return b.bitcast(b.op(f"rocdl.{row.name}", *inputs, **fields, type=inputs[2].type), op.result.type)


@rules.rule
def lower_sparse_wmma(op: SparseWmma, b: LlvmRewriter) -> Value:
    row, fields = _select(op, b), {}
    if row.d_type == "i32":
        fields = {"sign_a": not op.unsigned_a, "sign_b": not op.unsigned_b, "clamp": op.clamp}
    if "reuseA" in row.operands:
        fields |= {"reuse_a": op.reuse_a, "reuse_b": op.reuse_b}
    inputs, positions = _inputs(b, row, op), _as_integer(b, b.lowered(op.sparse_idx))
    product = b.op(f"rocdl.{row.name}", *inputs, positions, **fields, type=inputs[2].type)
    return b.bitcast(product, op.result.type)


@rules.rule
def lower_scaled_wmma(op: ScaledWmma, b: LlvmRewriter) -> Value:
    row = _select(op, b)
    formats = {"fmt_a": _format(op.source_a), "fmt_b": _format(op.source_b)} if "fmtA" in row.operands else {}
    return b.op(
        f"rocdl.{row.name}",
        *_inputs(b, row, op),
        _as_integer(b, b.lowered(op.scale_a)),
        _as_integer(b, b.lowered(op.scale_b)),
        **formats,
        scale_a_type=op.a_first_scale_lane // 16,
        scale_b_type=op.b_first_scale_lane // 16,
        fmt_scale_a=_SCALE_FORMATS[op.scale_a.type.element.text],
        fmt_scale_b=_SCALE_FORMATS[op.scale_b.type.element.text],
        type=op.result.type,
    )
