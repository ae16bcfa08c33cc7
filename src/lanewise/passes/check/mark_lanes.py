"""Marks, for the simulator, what the gpu dialect asks of a wave's lanes and its lowering no longer shows."""

from __future__ import annotations

from lanewise.dialects.gpu.threads import Rotate, Shuffle, SubgroupReduce
from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import FuncType
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import Rewriter, RuleSet, rewrite
from lanewise.ir.types import Type, i1, i32

READS_LANE = "__lanewise_reads_lane"  # Gives false, which is undefined if that lane is off or absent.
ALL_ACTIVE = "__lanewise_all_active"

rules = RuleSet()


def mark_lanes(module: Op) -> None:
    rewrite(module, rules)


def _call(b: Rewriter[None], name: str, operands: list[Value], results: tuple[Type, ...]) -> Op:
    type = FuncType(tuple(value.type for value in operands), results)
    b.declare(name, lambda: Func.build(sym_name=name, function_type=type))
    return b.llvm.call(operands, callee=name, types=list(results))


@rules.rule
def mark_reduction(op: SubgroupReduce, b: Rewriter[None]) -> Op | None:
    if not op.uniform:
        return None
    _call(b, ALL_ACTIVE, [], ())
    return op


def _lane(b: Rewriter[None]) -> Value:
    return b.arith.index_cast(b.gpu.lane_id(), type=i32)


def _from_lane(op: Shuffle | Rotate, moved: Op, source: Value, b: Rewriter[None]) -> list[Value]:
    doubt = _call(b, READS_LANE, [source], (i1,)).results[0]
    return [b.arith.select(doubt, op.value, moved.results[0]), moved.results[1]]


@rules.rule
def mark_shuffle(op: Shuffle, b: Rewriter[None]) -> list[Value]:
    """Going up or down, a lane that has no source keeps its value, as kernels expect."""
    moved, lane = b.keep(b.gpu.shuffle(op.value, op.offset, op.width, mode=op.mode)), _lane(b)
    if op.mode in ("up", "down"):
        step = b.arith.subi if op.mode == "up" else b.arith.addi
        return _from_lane(op, moved, b.arith.select(moved.results[1], step(lane, op.offset), lane), b)
    return _from_lane(op, moved, b.arith.xori(lane, op.offset) if op.mode == "xor" else op.offset, b)


@rules.rule
def mark_rotation(op: Rotate, b: Rewriter[None]) -> list[Value]:
    moved, lane = b.keep(b.gpu.rotate(op.value, offset=op.offset, width=op.width)), _lane(b)
    place = b.arith.andi(b.arith.addi(lane, b.constant(op.offset, i32)), b.constant(op.width - 1, i32))
    return _from_lane(op, moved, b.arith.ori(b.arith.andi(lane, b.constant(-op.width, i32)), place), b)
