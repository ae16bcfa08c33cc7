"""Avoids the few vector lengths for which LLVM's AMDGPU back end aborts on an op."""

from __future__ import annotations

from lanewise.dialects.builtin import f16
from lanewise.dialects.llvm.intrinsics import FloatBinary
from lanewise.dialects.llvm.memory import LoadOrStore
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import vector
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.vector.elements import Elements

rules = RuleSet()
_FIRST_PART = 4


@rules.named("llvm.intr.copysign")
def copy_lone_sign(op: FloatBinary, b: LlvmRewriter) -> Value | None:
    type = op.results[0].type
    return (
        b.map_elements(b.llvm.intr_copysign, type, *b.all_lowered(op.operands))
        if type.shape == (1,)
        else None
    )


@rules.rule
def split_halves(op: LoadOrStore, b: LlvmRewriter) -> Value | tuple[()] | None:
    """LLVM would merge a conversion into the access, and then have no instruction for five to seven."""
    type = (op.results or op.operands)[0].type
    if type.element is not f16 or not _FIRST_PART < type.count < 2 * _FIRST_PART:
        return None
    address = b.lowered(op.operands[-1])
    places = [
        (address, range(_FIRST_PART)),
        (b.gep(address, f16, _FIRST_PART), range(_FIRST_PART, type.count)),
    ]
    alignment = min(op.alignment or 8, 8)
    if op.results:
        parts = [
            b.llvm.load(start, type=vector(len(picks), f16), attrs=op.attrs, alignment=alignment)
            for start, picks in places
        ]
        return Elements(b, *parts).gather(range(type.count), type)
    row = b.lowered(op.operands[0])
    for start, picks in places:
        b.llvm.store(b.shuffle(row, row, picks), start, attrs=op.attrs, alignment=alignment)
    return ()
