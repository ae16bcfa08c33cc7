"""Lowers DPP, swizzles and permlane swaps, which move one register at a time."""

from __future__ import annotations

from lanewise.dialects.amdgpu.cross_lane import Dpp, PermlaneSwap, PermlaneVar, SwizzleBitmode
from lanewise.dialects.llvm.types import StructType
from lanewise.hardware.chips import Feature
from lanewise.hardware.lanes import swizzle_bitmode
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import IntegerType, Type, i32, vector
from lanewise.passes.lower.amdgpu.features import require
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.words import join_words, map_words, split_words

rules = RuleSet()


def _in_low_bits(b: LlvmRewriter, value: Value) -> Value:
    """A narrow scalar as a register whose other bits are undefined, which costs no instruction."""
    bits = b.bitcast(value, IntegerType(value.type.bits))
    return b.bitcast(b.with_element(b.undef(vector(32 // bits.type.bits, bits.type)), bits, 0), i32)


@rules.rule
def lower_dpp(op: Dpp, b: LlvmRewriter) -> Value:
    def move(old: Value, src: Value) -> Value:
        return b.rocdl.update_dpp(
            old,
            src,
            dpp_ctrl=op.control,
            row_mask=op.row_mask,
            bank_mask=op.bank_mask,
            bound_ctrl=op.bound_ctrl,
        )

    def move_row(type: Type, old: Value, src: Value) -> Value:
        if type.shape or 64 % type.bits:
            return join_words(b, list(map(move, split_words(b, old), split_words(b, src))), type)
        if type.bits >= 32:
            return move(old, src)
        src, old = _in_low_bits(b, src), _in_low_bits(b, old)
        return join_words(b, [move(old, src)], type)

    return b.map_rows(move_row, op.result.type, b.lowered(op.old), b.lowered(op.src))


@rules.rule
def lower_swizzle(op: SwizzleBitmode, b: LlvmRewriter) -> Value:
    src = b.lowered(op.src)
    words = split_words(b, src)
    pattern = b.i32(swizzle_bitmode(op.and_mask, op.or_mask, op.xor_mask))
    return join_words(b, [b.rocdl.ds_swizzle(word, pattern) for word in words], src.type)


@rules.rule
def lower_permlane_swap(op: PermlaneSwap, b: LlvmRewriter) -> Value:
    # MLIR takes any chip that came after gfx950. Those are the ones with permlane16.
    if Feature.PERMLANE16 not in b.chip.has:
        require(op, b.chip, Feature.PERMLANE16_SWAP, "permlane swaps", "gpu.shuffle xor works on any chip")

    def swap(word: Value) -> Value:
        name, flags = f"rocdl.permlane{op.row_length}.swap", (op.fetch_inactive, op.bound_ctrl)
        pair = b.op(name, word, word, fi=flags[0], bound_control=flags[1], type=StructType((i32, i32)))
        # One of the two is this lane's own word, and the other its partner's.
        first, second = b.member(pair, 0), b.member(pair, 1)
        return b.llvm.select(b.llvm.icmp(first, word, predicate="eq"), second, first)

    return map_words(b, swap, b.lowered(op.src))


@rules.rule
def lower_permlane_var(op: PermlaneVar, b: LlvmRewriter) -> Value:
    require(
        op,
        b.chip,
        Feature.PERMLANE_VAR,
        "permlanes with a selector in each lane",
        "gpu.shuffle idx works on any chip",
    )
    move = b.rocdl.permlanex16_var if op.cross else b.rocdl.permlane16_var
    return map_words(
        b,
        lambda word: move(word, word, op.selector, fi=op.fetch_inactive, bound_control=op.bound_ctrl),
        b.lowered(op.src),
    )
