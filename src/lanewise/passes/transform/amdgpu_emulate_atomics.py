"""amdgpu-emulate-atomics: a buffer atomic that the chip lacks becomes a compare-and-swap loop."""

from __future__ import annotations

from lanewise.dialects.amdgpu.buffers import RawBufferWrite
from lanewise.hardware.chips import Chip, Feature
from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.rewrite import Rewriter, RuleSet, rewrite
from lanewise.ir.types import IntegerType, vector
from lanewise.target import chipset_option

ADD, MAX = "amdgpu.raw_buffer_atomic_fadd", "amdgpu.raw_buffer_atomic_fmax"
_NEEDS = {
    (ADD, "f32"): Feature.BUFFER_FADD_F32,
    (ADD, "f16"): Feature.BUFFER_FADD_PK_F16,
    (ADD, "bf16"): Feature.BUFFER_FADD_PK_BF16,
    (MAX, "f32"): Feature.BUFFER_FMAX_F32,
    (MAX, "f64"): Feature.BUFFER_FMAX_F64,
}

rules = RuleSet()


def lacks_atomic(chip: Chip, op: RawBufferWrite) -> bool:
    return _NEEDS[op.name, op.value.type.element.text] not in chip.has


def _bits(b: Builder, value: Value) -> Value:
    """The loop compares bits, since NaN is equal to nothing and the two zeros are equal."""
    word = IntegerType(value.type.bits)
    if not value.type.shape:
        return b.arith.bitcast(value, type=word)
    return b.vector.extract(b.vector.bitcast(value, type=vector(1, word)), static_position=[0], type=word)


def swap_until_unchanged(b: Builder, op: RawBufferWrite, combine: str) -> list[Value]:
    """Gives the atomic's results. `combine` names the op that makes the new contents from its value and the old."""
    place, type = (op.memref, op.indices, op.sgpr_offset), op.value.type
    attempt, done = Block([type]), Block()
    b.cf.br([b.amdgpu.raw_buffer_load(*place, attrs=op.attrs, type=type)], dest=attempt)
    expected = b.start(attempt).args[0]
    found = b.amdgpu.raw_buffer_atomic_cmpswap(
        b.op(combine, op.value, expected), expected, *place, attrs=op.attrs
    )
    expected_bits = _bits(b, expected)
    unchanged = b.arith.cmpi(_bits(b, found), expected_bits, predicate="eq")
    b.cf.cond_br(unchanged, [], [found], true_dest=done, false_dest=attempt)
    b.start(done)
    return [found for _ in op.results]


@rules.named(ADD, MAX)
def emulate(op: RawBufferWrite, b: Rewriter[Chip]) -> list[Value] | None:
    # MLIR takes every chip but those of gfx9 to have both maxima.
    if not lacks_atomic(b.context, op) or (op.name == MAX and Feature.WAITCNT_GFX9 not in b.context.has):
        return None
    combine = "arith.addf" if op.name == ADD else "arith.maximumf"
    if not any(body.single_block for body in b.owner.declaration.regions):
        return swap_until_unchanged(b, op, combine)
    loop = Region([Block()])
    with b.inside(loop.entry):
        b.scf.yield_(swap_until_unchanged(b, op, combine))
    return b.scf.execute_region(body=loop, types=[result.type for result in op.results]).results


def run(op: Op, *, chipset: str = "gfx000") -> None:
    rewrite(op, rules, chipset_option(chipset))
