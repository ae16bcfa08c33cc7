"""convert-arith-to-amdgpu: the chip's packed conversions for arith's, in MLIR 22's form wherever that is exact."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from operator import floordiv
from typing import NamedTuple

from lanewise.dialects.arith import ExtendFloat, ScalingCast, TruncateFloat
from lanewise.dialects.builtin import f16, f32, f64
from lanewise.dialects.vector.shapes import Broadcast, ShapeCast
from lanewise.hardware.chips import Chip
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import Rewriter, RuleSet
from lanewise.ir.types import VectorType, vector
from lanewise.passes.numerics import packed_floats
from lanewise.passes.numerics.conversions import NEAREST, narrowed, rounding_of, saturates
from lanewise.passes.numerics.packed_floats import as_float, has_fp8, has_scaled
from lanewise.passes.numerics.scaling import scale_by_instructions, scale_by_multiplying, scale_sources
from lanewise.passes.numerics.vector_pieces import block_of, element, flattened, piece, reshaped, with_part
from lanewise.passes.transform.folding.arith import merge_casts
from lanewise.passes.transform.folding.greedy import rewrite_greedily
from lanewise.target import chipset_option

rules, rules_ahead = RuleSet(), RuleSet()
rules_ahead.named("arith.truncf")(merge_casts)


class Options(NamedTuple):
    chip: Chip
    saturate_fp8: bool
    pack_f16: bool


def run(
    op: Op,
    *,
    chipset: str = "gfx000",
    saturate_fp8_truncf: bool = False,
    allow_packed_f16_round_to_zero: bool = False,
) -> None:
    options = Options(chipset_option(chipset), saturate_fp8_truncf, allow_packed_f16_round_to_zero)
    rewrite_greedily(op, rules, options, ahead=rules_ahead)


@rules.rule
def extend_fp8(op: ExtendFloat, b: Rewriter[Options]) -> Value | None:
    if not has_fp8(b.context.chip, op.input.type):
        return None
    return packed_floats.extend_fp8(b, op.input, op.result.type.element)


@rules.rule
def truncate_to_fp8(op: TruncateFloat, b: Rewriter[Options]) -> Value | None:
    small = op.result.type.element
    if op.roundingmode or not has_fp8(b.context.chip, small):
        return None
    if op.input.type.element.bits > 32:  # MLIR rounds twice, through f32.
        return narrowed(b, op.input, small) if op.input.type.element is f64 else None
    source = packed_floats.clamp_finite(b, op.input, small) if b.context.saturate_fp8 else op.input
    return packed_floats.truncate_to_fp8(b, source, small)


@rules.rule
def truncate_to_f16_pairs(op: TruncateFloat, b: Rewriter[Options]) -> Value | None:
    type, pair_type = op.result.type, vector(2, f16)
    if not b.context.pack_f16 or op.input.type.element is not f32 or type.element is not f16:
        return None
    if op.roundingmode not in (None, "toward_zero"):
        return None
    if not isinstance(type, VectorType):
        return element(b, b.rocdl.cvt_pkrtz(op.input, b.llvm.mlir_poison(type=f32), type=pair_type), 0)
    result, row = b.constant(0, vector(type.count, f16)), flattened(b, op.input)
    for start in range(0, type.count, 2):
        first = element(b, row, start)
        second = element(b, row, start + 1) if start + 1 < type.count else b.llvm.mlir_poison(type=f32)
        pair = b.rocdl.cvt_pkrtz(first, second, type=pair_type)
        result = with_part(b, result, piece(b, pair, 0, type.count - start), start)
    return reshaped(b, result, type)


def _block_shape(scale: Value) -> Sequence[int]:
    """The shape of the blocks that MLIR takes to share a scale.

    It lines up the shape before the broadcast with the leading dimensions, though a broadcast adds those.
    """
    origin = scale
    while isinstance(origin.owner, Broadcast | ShapeCast):
        step, origin = origin.owner.name, origin.owner.source
        if step == "vector.broadcast":
            break
    else:
        return [1] * scale.type.rank
    shape = scale.type.shape
    counts = (*origin.type.shape, *[1] * len(shape))
    if origin.type.rank > len(shape) or any(size % count for size, count in zip(shape, counts)):
        return [1] * len(shape)
    return [size // count for size, count in zip(shape, counts)]


def _shares_scales(scale: Value, sizes: Sequence[int]) -> bool:
    """Whether all elements of each block do have one scale."""
    firsts: dict[tuple[int, ...], int] = {}
    return all(
        firsts.setdefault(tuple(map(floordiv, at, sizes)), source) == source
        for at, source in zip(product(*map(range, scale.type.shape)), scale_sources(scale))
    )


@rules_ahead.rule
def convert_scaled(op: ScalingCast, b: Rewriter[Options]) -> Value | None:
    source, type, widening = op.input, op.result.type, op.name == "arith.scaling_extf"
    small, wide = (source.type, type) if widening else (type, source.type)
    if not has_scaled(b.context.chip, small, wide):
        return None
    sizes = _block_shape(op.scale)
    # MLIR ignores a rounding mode and saturation, and may round an f64 scale up to the next exponent.
    is_plain = (
        rounding_of(op) == NEAREST and not saturates(b, type.element) and op.scale.type.element is not f64
    )
    if not is_plain or not _shares_scales(op.scale, sizes):
        return scale_by_instructions(op, b) or scale_by_multiplying(op, b)
    convert = packed_floats.extend_scaled if widening else packed_floats.truncate_scaled
    scales = as_float(b, op.scale, f32)
    if not type.rank:
        scale = reshaped(b, scales, f32)
        return reshaped(b, convert(b, flattened(b, source), scale, type.element), type)
    result = b.constant(0, type)
    for offsets in product(*(range(0, whole, size) for whole, size in zip(type.shape, sizes))):
        row = flattened(b, block_of(b, source, offsets, sizes))
        converted = convert(b, row, element(b, scales, *offsets), type.element)
        result = with_part(b, result, reshaped(b, converted, vector(sizes, type.element)), *offsets)
    return result
