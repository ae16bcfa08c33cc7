"""Ops by which one lane reads another: shuffles, rotations, broadcasts and ballots."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from lanewise.dialects.gpu.threads import Ballot, Rotate, Shuffle, SubgroupBroadcast
from lanewise.dialects.llvm.layout import bits_of
from lanewise.dialects.llvm.types import PointerType
from lanewise.hardware.chips import Feature
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import IntegerType, Type, i1, i32
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.words import map_words
from lanewise.passes.lower.gpu.ids import lane_id

rules = RuleSet()

HALF_WAVE = 32  # the reach of ds_swizzle, and of ds_bpermute on some chips
_SWAPS = {16: Feature.PERMLANE16_SWAP, 32: Feature.PERMLANE32_SWAP}


def _known(value: Value) -> int | None:
    return value.constant.value if value.constant else None


def _on_words(b: LlvmRewriter, build: Callable[[Value], Value], value: Value, type: Type) -> Value:
    return b.map_rows(lambda _, row: map_words(b, build, row), type, value)


def _word_reader(b: LlvmRewriter, source: Value, stays_in_half: bool) -> Callable[[Value], Value]:
    """A function that fetches a word from the lane `source`."""
    if stays_in_half or b.wave == HALF_WAVE or Feature.WAVE_WIDE_PERMUTE in b.chip.has:
        address = b.llvm.shl(source, b.i32(2))
        return lambda word: b.rocdl.ds_bpermute(address, word, type=i32)
    if Feature.PERMLANE64 in b.chip.has:
        return lambda word: b.llvm.call_intrinsic(
            [word, source], intrin="llvm.amdgcn.wave.shuffle", types=[i32]
        ).results[0]

    def visit_every_lane(word: Value) -> Value:
        found = word
        for lane in map(b.i32, range(b.wave)):
            wanted = b.llvm.icmp(source, lane, predicate="eq")
            found = b.llvm.select(wanted, b.rocdl.readlane(word, lane, type=i32), found)
        return found

    return visit_every_lane


def need_lanes(op: Op, b: LlvmRewriter, count: int | Value) -> None:
    """The instructions would wrap round the wave, and give a kernel for 64 lanes wrong values in 32."""
    known = count if isinstance(count, int) else _known(count)
    if known is not None and not 0 < known <= b.wave:
        help = f"pass wave={known}" if known in b.chip.waves else f"stay within {b.wave} lanes"
        raise op.error(f"needs {known} lanes, but a wave has {b.wave}", help=help)
    if (known is None or known > min(b.waves)) and b.is_first_in_block((need_lanes, known or count)):
        fits = b.llvm.icmp(b.i32(count) if isinstance(count, int) else count, b.wave_size(), predicate="ule")
        b.trap_unless(fits, f"'{op.name}' needs more lanes than a wave has")


@rules.rule
def lower_butterfly(op: Shuffle, b: LlvmRewriter) -> list[Value] | None:
    """A constant xor within a power of two needs no address. MLIR sees that only for 64 lanes."""
    offset, width = _known(op.offset), _known(op.width) or 0
    is_whole = width.bit_count() == 1 if b.optimizes else width == 64
    if op.mode != "xor" or not is_whole or offset is None or not 0 <= offset < width:
        return None
    if offset in _SWAPS and _SWAPS[offset] in b.chip.has:
        move = partial(b.amdgpu.permlane_swap, row_length=offset)
    elif offset < HALF_WAVE:
        move = partial(b.amdgpu.swizzle_bitmode, and_mask=HALF_WAVE - 1, or_mask=0, xor_mask=offset)
    else:
        return None
    need_lanes(op, b, width)
    return [b.map_rows(lambda _, row: move(row), op.value.type, b.lowered(op.value)), b.number(1, i1)]


def _end_of_group(b: LlvmRewriter, lane: Value, width: Value) -> Value:
    """The first lane past those `width` lanes that this one is among."""
    if (_known(width) or 0).bit_count() != 1:  # MLIR's mask is right only for a power of two.
        return b.llvm.add(b.llvm.sub(lane, b.llvm.urem(lane, width)), width)
    mask = b.llvm.sub(b.i32(0), width)
    return b.llvm.and_(b.llvm.add(lane, width), mask)


@rules.rule
def lower_shuffle(op: Shuffle, b: LlvmRewriter) -> list[Value]:
    need_lanes(op, b, op.width)
    lane, offset = lane_id(b), op.offset
    end = _end_of_group(b, lane, op.width)
    steps = {"xor": b.llvm.xor, "down": b.llvm.add, "up": b.llvm.sub}
    wanted = steps[op.mode](lane, offset) if op.mode in steps else offset
    # MLIR's signed test would let a source below lane 0 pass as valid.
    may_be_negative = op.mode == "up" or _known(offset) not in range(b.wave)
    valid = b.llvm.icmp(wanted, end, predicate="ult" if may_be_negative else "slt")
    stays_in_half = op.mode == "xor" and _known(offset) in range(HALF_WAVE)
    # Only the first `width` lanes take part. Those of a wave that is known to be longer are served too.
    stays_in_half |= len(b.waves) > 1 and _known(op.width) in range(HALF_WAVE + 1)
    read = _word_reader(b, b.llvm.select(valid, wanted, lane), stays_in_half)
    return [_on_words(b, read, b.lowered(op.value), op.value.type), valid]


@rules.rule
def lower_rotate(op: Rotate, b: LlvmRewriter) -> list[Value]:
    need_lanes(op, b, op.width)
    lane, width = lane_id(b), op.width
    place = b.llvm.and_(b.llvm.add(lane, b.i32(op.offset)), b.i32(width - 1))
    source = b.llvm.or_(b.llvm.and_(lane, b.i32(-width)), place)
    moved = _on_words(b, _word_reader(b, source, width <= HALF_WAVE), b.lowered(op.value), op.value.type)
    return [moved, b.llvm.icmp(lane, b.i32(width), predicate="ult")]


def broadcast(b: LlvmRewriter, value: Value, lane: Value | None) -> Value:
    """A scalar, a pointer or a 1-D vector of one lane, or of the first active lane."""

    def read(part: Value) -> Value:
        if lane:
            return b.rocdl.readlane(part, lane, type=part.type)
        return b.rocdl.readfirstlane(part, type=part.type)

    type = value.type
    if isinstance(type, PointerType):
        bits = read(b.llvm.ptrtoint(value, type=IntegerType(bits_of(type))))
        return b.llvm.inttoptr(bits, type=type)
    whole = type.bits in (16, 32, 64) and not type.shape
    return read(value) if whole else map_words(b, read, value)


@rules.rule
def lower_broadcast(op: SubgroupBroadcast, b: LlvmRewriter) -> Value | None:
    type, lane = op.src.type, _known(op.lane) if op.lane else None
    if lane is not None:
        need_lanes(op, b, lane + 1)
    if not type.bits and not isinstance(type, PointerType):
        return None
    return b.map_rows(lambda _, row: broadcast(b, row, op.lane), type, b.lowered(op.src))


@rules.rule
def lower_ballot(op: Ballot, b: LlvmRewriter) -> Value:
    type = op.result.type
    fitting = [wave for wave in b.waves if wave <= type.bits]
    if not fitting:
        raise op.error(f"gives {type}, which has no room for {b.wave} lanes", help=f"use i{b.wave}")
    if type.bits < b.wave:
        fits = b.llvm.icmp(b.wave_size(), b.i32(type.bits), predicate="ule")
        b.trap_unless(fits, f"'{op.name}' gives {type}, which has no room for the wave")
    return b.resize(b.rocdl.ballot(op.predicate, type=IntegerType(max(fitting))), type)
