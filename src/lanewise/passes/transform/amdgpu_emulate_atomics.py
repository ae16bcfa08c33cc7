"""amdgpu-emulate-atomics: a buffer atomic that the chip lacks becomes a compare-and-swap loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.amdgpu.buffers import RawBufferWrite
from lanewise.hardware.chips import Chip, Feature
from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import Rewriter, RuleSet, rewrite
from lanewise.ir.types import IntegerType, vector
from lanewise.target import chipset_option

if TYPE_CHECKING:
    from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

ADD, MAX = "amdgpu.raw_buffer_atomic_fadd", "amdgpu.raw_buffer_atomic_fmax"
_NEEDS = {
    (ADD, "f32"): Feature.BUFFER_FADD_F32,
    (ADD, "f16"): Feature.BUFFER_FADD_PK_F16,
    (ADD, "bf16"): Feature.BUFFER_FADD_PK_BF16,
    (MAX, "f32"): Feature.BUFFER_FMAX_F32,
    (MAX, "f64"): Feature.BUFFER_FMAX_F64,
}

rules, lowering_rules = RuleSet(), RuleSet()


def _lacks_atomic(chip: Chip, op: RawBufferWrite) -> bool:
    return _NEEDS[op.name, op.value.type.element.text] not in chip.has


def _bits(b: Builder, value: Value) -> Value:
    """The loop compares bits, since NaN is equal to nothing and the two zeros are equal."""
    word = IntegerType(value.type.bits)
    if not value.type.shape:
        return b.arith.bitcast(value, type=word)
    return b.vector.extract(b.vector.bitcast(value, type=vector(1, word)), static_position=[0], type=word)


def _swap_until_unchanged(b: Rewriter, op: RawBufferWrite, combine: str, on_nan: str = "") -> list[Value]:
    """`combine` names the op that gives the new contents, and `on_nan` another for when an operand is NaN."""
    place, type = (op.memref, op.indices, op.sgpr_offset), op.value.type
    attempt, done = Block([type]), Block()
    (expected,) = attempt.args

    def swap(name: str) -> None:
        new = b.op(name, op.value, expected)
        found = b.amdgpu.raw_buffer_atomic_cmpswap(new, expected, *place, attrs=op.attrs)
        expected_bits = _bits(b, expected)
        unchanged = b.arith.cmpi(_bits(b, found), expected_bits, predicate="eq")
        b.cf.cond_br(unchanged, [], [found], true_dest=done, false_dest=attempt)

    def loop() -> list[Value]:
        b.cf.br([b.amdgpu.raw_buffer_load(*place, attrs=op.attrs, type=type)], dest=attempt)
        b.start(attempt)
        if on_nan:
            unordered, ordered = Block(), Block()
            is_nan = b.arith.cmpf(op.value, expected, predicate="uno")
            b.cf.cond_br(is_nan, true_dest=unordered, false_dest=ordered)
            b.start(unordered)
            swap(on_nan)
            b.start(ordered)
        swap(combine)
        b.start(done)
        return [expected for _ in op.results]

    return b.with_branches(loop)


@lowering_rules.named(ADD, MAX)
def emulate_while_lowering(op: RawBufferWrite, b: LlvmRewriter) -> list[Value] | None:
    if not _lacks_atomic(b.chip, op):
        return None
    return _swap_until_unchanged(b, op, "arith.addf" if op.name == ADD else "arith.maxnumf")


@rules.named(ADD, MAX)
def emulate(op: RawBufferWrite, b: Rewriter[Chip]) -> list[Value] | None:
    """LLVM's test of this pass wants `maximumf`, in which NaN wins, and no loop for a maximum after gfx9."""
    if not _lacks_atomic(b.context, op) or (op.name == MAX and Feature.WAITCNT_GFX9 not in b.context.has):
        return None
    if op.name == ADD:
        return _swap_until_unchanged(b, op, "arith.addf")
    return _swap_until_unchanged(b, op, "arith.maximumf", on_nan="arith.maxnumf")


def run(op: Op, *, chipset: str = "gfx000") -> None:
    rewrite(op, rules, chipset_option(chipset))
