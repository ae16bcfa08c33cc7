"""Lowers conversions of small floats, which rocdl takes and gives as whole registers."""

from __future__ import annotations

from lanewise.dialects.amdgpu.conversions import (
    ExtPackedFp8,
    PackedScaledTrunc,
    PackedStochRoundFp8,
    PackedTrunc2xFp8,
    Packing,
    ScaledExtPacked,
    ScaledExtPackedMatrix,
)
from lanewise.dialects.builtin import f32
from lanewise.hardware.chips import Feature
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import Type, i16, i32, vector
from lanewise.passes.lower.amdgpu.features import fp8_name, require
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()

_OCP_NAMES = {"f8E4M3FN": "fp8", "f8E5M2": "bf8", "f6E2M3FN": "fp6", "f6E3M2FN": "bf6", "f4E2M1FN": "fp4"}


def _padded(b: LlvmRewriter, value: Value, count: int, filler: str) -> Value:
    """A scalar or a short vector as `count` elements. `filler` is "undef" or "zero"."""
    if value.type.count == count:
        return value
    whole = b.op(f"llvm.mlir.{filler}", type=vector(count, value.type.element))
    for position in range(value.type.count):
        at = b.i32(position)
        element = b.llvm.extractelement(value, at) if value.type.shape else value
        whole = b.llvm.insertelement(whole, element, at)
    return whole


def _as_register(b: LlvmRewriter, packed: Value, filler: str) -> Value:
    return b.bitcast(_padded(b, b.lowered(packed), 32 // packed.type.element.bits, filler), i32)


def _existing(b: LlvmRewriter, op: Packing, type: Type, filler: str) -> Value:
    return b.bitcast(b.lowered(op.existing), type) if op.existing else b.op(f"llvm.mlir.{filler}", type=type)


def _pair_selector(side: str, small: Type, index: int) -> dict[str, int]:
    """A pair of 4-bit floats is one of four bytes, and a pair of 8-bit ones is the low or the high half."""
    return {f"{side}_sel_index": index} if small.bits == 4 else {f"{side}_lo_hi_sel": index != 0}


@rules.rule
def lower_ext_packed_fp8(op: ExtPackedFp8, b: LlvmRewriter) -> Value:
    small = fp8_name(op, b.chip, op.source.type.element)
    register = _as_register(b, op.source, "undef")
    if op.result.type is f32:
        return b.op(f"rocdl.cvt.f32.{small}", register, byte_sel=op.index, type=f32)
    return b.op(f"rocdl.cvt.pk.f32.{small}", register, word_sel=op.index != 0, type=op.result.type)


@rules.rule
def lower_packed_trunc(op: PackedTrunc2xFp8, b: LlvmRewriter) -> Value:
    name = f"rocdl.cvt.pk.{fp8_name(op, b.chip, op.result.type.element)}.f32"
    pair = b.lowered(op.source_a), b.lowered(op.source_b) if op.source_b else b.undef(f32)
    register = b.op(name, *pair, _existing(b, op, i32, "undef"), word_sel=op.word_index, type=i32)
    return b.bitcast(register, b.convert(op.result.type))


@rules.rule
def lower_stochastic_round(op: PackedStochRoundFp8, b: LlvmRewriter) -> Value:
    name = f"rocdl.cvt.sr.{fp8_name(op, b.chip, op.result.type.element)}.f32"
    inputs = b.lowered(op.source), b.lowered(op.random), _existing(b, op, i32, "undef")
    return b.bitcast(b.op(name, *inputs, byte_sel=op.store_index, type=i32), b.convert(op.result.type))


@rules.rule
def lower_scaled_ext(op: ScaledExtPacked, b: LlvmRewriter) -> Value:
    require(
        op, b.chip, Feature.CVT_SCALE, "scaled conversions of pairs", "arith.scaling_extf works on any chip"
    )
    small = op.source.type.element
    return b.op(
        f"rocdl.cvt.scalef32.pk.{op.result.type.element}.{_OCP_NAMES[small.text]}",
        _as_register(b, op.source, "zero"),
        b.lowered(op.scale),
        **_pair_selector("src", small, op.index),
    )


@rules.rule
def lower_scaled_trunc(op: PackedScaledTrunc, b: LlvmRewriter) -> Value:
    require(
        op, b.chip, Feature.CVT_SCALE, "scaled conversions of pairs", "arith.scaling_truncf works on any chip"
    )
    small, wide = op.result.type.element, op.source.type.element
    existing = _existing(b, op, i32 if small.bits == 4 else vector(2, i16), "zero")
    pair = b.lowered(op.source)
    if pair.type.count == 1:
        first = b.i32(0)
        value = b.llvm.extractelement(pair, first)
        pair = b.llvm.insertelement(b.llvm.mlir_zero(type=vector(2, wide)), value, first)
    values = [b.llvm.extractelement(pair, at) for at in (b.i32(0), b.i32(1))] if wide is f32 else [pair]
    register = b.op(
        f"rocdl.cvt.scalef32.pk.{_OCP_NAMES[small.text]}.{wide}",
        existing,
        *values,
        b.lowered(op.scale),
        **_pair_selector("dst", small, op.index),
    )
    return b.bitcast(register, b.convert(op.result.type))


def _scale_selector(op: ScaledExtPackedMatrix) -> int:
    """As in tables 36 and 37 of the CDNA5 manual. MLIR puts the bits in another order."""
    short_blocks, upper_half = op.block_size == 16, op.first_scale_lane == 16
    if op.source.type.element.bits == 8:
        return upper_half | op.first_scale_byte & 2 | (op.first_scale_byte & 1) << 2 | short_blocks << 3
    return upper_half | (op.first_scale_byte > 0) << 1 | short_blocks << 2


@rules.rule
def lower_scaled_ext_matrix(op: ScaledExtPackedMatrix, b: LlvmRewriter) -> Value:
    require(op, b.chip, Feature.CVT_SCALE_PK8, "scaled conversions of whole fragments")
    source, words = op.source.type, op.source.type.bits // 32
    packed, scale = b.all_lowered(op.operands)
    scale = b.bitcast(scale, i32)
    packed = b.bitcast(packed, i32 if words == 1 else vector(words, i32))
    name = f"rocdl.cvt.scale.pk{source.count}.{op.result.type.element}.{_OCP_NAMES[source.element.text]}"
    return b.op(name, packed, scale, scale_sel=_scale_selector(op))
