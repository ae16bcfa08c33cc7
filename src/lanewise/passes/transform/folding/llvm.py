"""Folds of llvm ops. As in MLIR they are few: LLVM itself does the rest."""

from __future__ import annotations

from lanewise.ir.attributes import IntegerAttr, integer
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import IntegerType, i1
from lanewise.passes.transform.folding.arith import unsigned
from lanewise.passes.transform.folding.constants import LONGEST_CHAIN

folds = RuleSet()


@folds.rule("llvm.bitcast", "llvm.addrspacecast")
def merge_casts(op: Op, b: Builder) -> Value | None:
    (source,), type = op.operands, op.results[0].type
    if source.type is type:
        return source
    if source.owner.name != op.name:
        return None
    (origin,) = source.owner.operands
    return origin if origin.type is type else b.op(op.name, origin, type=type)


@folds.rule("llvm.extractvalue")
def extract_at_origin(op: Op, b: Builder) -> Value | None:
    container, position = op.container, tuple(op.position)
    if container.owner.name == op.name:
        return b.llvm.extractvalue(container.owner.container, position=(*container.owner.position, *position))
    for _ in range(LONGEST_CHAIN):
        maker = container.owner
        if (
            maker.name != "llvm.insertvalue"
            or (at := tuple(maker.position))[: len(position)] == position != at
        ):
            return None if container is op.container else b.llvm.extractvalue(container, position=position)
        if position[: len(at)] == at:
            rest = position[len(at) :]
            return b.llvm.extractvalue(maker.value, position=rest) if rest else maker.value
        container = maker.container
    return None


@folds.rule("llvm.getelementptr")
def skip_zero_offset(op: Op, b: Builder) -> Value | None:
    base, (first, *others) = op.operands[0], op.indices or [None]
    known = first.constant if isinstance(first, Value) else None
    is_zero = first == 0 or (isinstance(known, IntegerAttr) and known.value == 0)
    return base if is_zero and not others and base.type is op.results[0].type else None


@folds.rule("llvm.or", "llvm.shl")
def compute_bits(op: Op, b: Builder) -> Value | None:
    known, type = [operand.constant for operand in op.operands], op.results[0].type
    if not isinstance(type, IntegerType) or not all(isinstance(each, IntegerAttr) for each in known):
        return None
    x, y = (unsigned(each.value, type.bits) for each in known)
    if op.name == "llvm.shl" and y >= type.bits:
        return None
    return b.llvm.mlir_constant(value=integer(x | y if op.name == "llvm.or" else x << y, type), type=type)


@folds.rule("llvm.icmp")
def compare_with_itself(op: Op, b: Builder) -> Value | None:
    if (
        op.operands[0] is not op.operands[1]
        or op.results[0].type is not i1
        or op.predicate not in ("eq", "ne")
    ):
        return None
    return b.llvm.mlir_constant(value=integer(op.predicate == "eq", i1), type=i1)
