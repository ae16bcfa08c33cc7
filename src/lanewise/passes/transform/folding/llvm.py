"""Folds of llvm ops. As in MLIR they are few: LLVM itself does the rest."""

from __future__ import annotations

from lanewise.dialects.llvm.aggregates import ExtractValue, InsertValue
from lanewise.dialects.llvm.arithmetic import Bitcast, Cast, ICmp, IntegerBinary
from lanewise.dialects.llvm.memory import GetElementPtr
from lanewise.ir.attributes import IntegerAttr, integer
from lanewise.ir.builder import Builder
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import IntegerType, i1
from lanewise.passes.transform.folding.arith import unsigned
from lanewise.passes.transform.folding.constants import LONGEST_CHAIN

folds = RuleSet()


@folds.named("llvm.bitcast", "llvm.addrspacecast")
def merge_casts(op: Bitcast | Cast, b: Builder) -> Value | None:
    (source,), type = op.operands, op.results[0].type
    if source.type is type:
        return source
    if not isinstance(source.owner, Cast) or source.owner.name != op.name:
        return None
    (origin,) = source.owner.operands
    return origin if origin.type is type else b.op(op.name, origin, type=type)


@folds.rule
def extract_at_origin(op: ExtractValue, b: Builder) -> Value | None:
    container, position = op.container, tuple(op.position)
    if isinstance(container.owner, ExtractValue):
        return b.llvm.extractvalue(container.owner.container, position=(*container.owner.position, *position))
    for _ in range(LONGEST_CHAIN):
        maker = container.owner
        if (
            not isinstance(maker, InsertValue)
            or (at := tuple(maker.position))[: len(position)] == position != at
        ):
            return None if container is op.container else b.llvm.extractvalue(container, position=position)
        if position[: len(at)] == at:
            rest = position[len(at) :]
            return b.llvm.extractvalue(maker.value, position=rest) if rest else maker.value
        container = maker.container
    return None


@folds.rule
def skip_zero_offset(op: GetElementPtr, b: Builder) -> Value | None:
    if not op.indices:
        return None
    base, (first, *others) = op.base, op.indices
    known = first.constant if isinstance(first, Value) else None
    is_zero = first == 0 or (isinstance(known, IntegerAttr) and known.value == 0)
    return base if is_zero and not others and base.type is op.results[0].type else None


@folds.named("llvm.or", "llvm.shl")
def compute_bits(op: IntegerBinary, b: Builder) -> Value | None:
    known, type = (
        [each for operand in op.operands if isinstance(each := operand.constant, IntegerAttr)],
        op.results[0].type,
    )
    if not isinstance(type, IntegerType) or len(known) != 2:
        return None
    x, y = (unsigned(each.value, type.bits) for each in known)
    if op.name == "llvm.shl" and y >= type.bits:
        return None
    return b.llvm.mlir_constant(value=integer(x | y if op.name == "llvm.or" else x << y, type), type=type)


@folds.rule
def compare_with_itself(op: ICmp, b: Builder) -> Value | None:
    if (
        op.operands[0] is not op.operands[1]
        or op.results[0].type is not i1
        or op.predicate not in ("eq", "ne")
    ):
        return None
    return b.llvm.mlir_constant(value=integer(op.predicate == "eq", i1), type=i1)
