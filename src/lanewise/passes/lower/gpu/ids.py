"""Where a thread is: its ids, and the sizes of the launch."""

from __future__ import annotations

from math import prod

from lanewise.dialects.gpu.threads import Coordinate, Index
from lanewise.dialects.llvm.attributes import ConstantRange
from lanewise.ir.attributes import UNIT
from lanewise.ir.core import Op, Value
from lanewise.ir.functions import FunctionLike
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import i32
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()

_AXES = "xyz"
_LARGEST_I32 = (1 << 31) - 1
# For each op: its rocdl twin, the function's attribute that bounds it, and whether it is that size itself.
_COORDINATES = {
    "gpu.thread_id": ("workitem.id", "block", False),
    "gpu.block_id": ("workgroup.id", "grid", False),
    "gpu.block_dim": ("workgroup.dim", "block", True),
    "gpu.grid_dim": ("grid.dim", "grid", True),
}


def known_sizes(op: Op, kind: str) -> tuple[int, ...] | None:
    """The "block" or "grid" size that the function around `op` promises, or None."""
    function = op.enclosing(FunctionLike)
    sizes = function.attrs.get(f"gpu.known_{kind}_size") if function else None
    return sizes.value if sizes and isinstance(sizes.value, tuple) and len(sizes.value) == 3 else None


def _coordinate(b: LlvmRewriter, user: Op, name: str, axis: str, bound: int | None = None) -> Value:
    register, kind, is_size = _COORDINATES[name]
    known = sizes[_AXES.index(axis)] if (sizes := known_sizes(user, kind)) else None
    if b.optimizes and known and (is_size or known == 1):
        return b.i32(known if is_size else 0)
    bound = min(filter(None, (bound, known)), default=None) if b.optimizes else bound or known
    if b.optimizes and not bound and name == "gpu.block_id":
        bound = _LARGEST_I32
    limits = None
    if bound and 0 < bound <= _LARGEST_I32:
        limits = ConstantRange(32, int(is_size), min(bound + is_size, _LARGEST_I32))
    return b.op(f"rocdl.{register}.{axis}", type=i32, range=limits)


def _as_index(b: LlvmRewriter, value: Value) -> Value:
    if value.constant:
        return b.index_constant(value.constant.value)
    return b.resize(value, b.index_type, signed=True)


@rules.named(*_COORDINATES)
def lower_coordinate(op: Coordinate, b: LlvmRewriter) -> Value:
    return _as_index(b, _coordinate(b, op, op.name, op.dimension, op.upper_bound))


@rules.named("gpu.global_id")
def lower_global_id(op: Coordinate, b: LlvmRewriter) -> Value:
    def read(name: str) -> Value:
        return _as_index(b, _coordinate(b, op, name, op.dimension))

    first = b.llvm.mul(read("gpu.block_id"), read("gpu.block_dim"))
    return b.llvm.add(read("gpu.thread_id"), first)


def lane_id(b: LlvmRewriter) -> Value:
    """As an i32: the number of lanes below this one."""
    count, every_lane = b.i32(0), b.i32(-1)
    for half, lanes in (("lo", 32), ("hi", 64)):
        if lanes <= b.wave:
            promises = {"llvm.noundef": UNIT, "llvm.range": ConstantRange(32, 0, lanes)}
            count = b.op(f"rocdl.mbcnt.{half}", every_lane, count, type=i32, res_attrs=[promises])
    return count


@rules.named("gpu.lane_id")
def lower_lane_id(op: Index, b: LlvmRewriter) -> Value:
    return _as_index(b, lane_id(b))


@rules.named("gpu.subgroup_size")
def lower_subgroup_size(op: Index, b: LlvmRewriter) -> Value:
    if b.optimizes:
        return b.index_constant(b.wave)
    bound = op.upper_bound and min(op.upper_bound + 1, _LARGEST_I32)
    limits = ConstantRange(32, min(b.chip.waves), bound) if bound else None
    return _as_index(b, b.rocdl.wavefrontsize(type=i32, range=limits))


def thread_number(b: LlvmRewriter, user: Op) -> Value:
    """As an i32: the thread's place in its workgroup, x first. Waves are runs of these numbers."""
    number = _coordinate(b, user, "gpu.thread_id", "z")
    for axis in "yx":
        scaled = b.llvm.mul(number, _coordinate(b, user, "gpu.block_dim", axis))
        number = b.llvm.add(scaled, _coordinate(b, user, "gpu.thread_id", axis))
    return number


def thread_count(b: LlvmRewriter, user: Op) -> Value:
    if known := known_sizes(user, "block"):
        return b.i32(prod(known))
    x, y, z = (_coordinate(b, user, "gpu.block_dim", axis) for axis in _AXES)
    return b.llvm.mul(b.llvm.mul(x, y), z)


def groups_of(b: LlvmRewriter, count: Value, size: Value) -> Value:
    return b.llvm.udiv(b.llvm.add(count, b.llvm.sub(size, b.i32(1))), size)


@rules.named("gpu.subgroup_id")
def lower_subgroup_id(op: Index, b: LlvmRewriter) -> Value:
    return _as_index(b, b.llvm.udiv(thread_number(b, op), b.wave_size()))


@rules.named("gpu.num_subgroups")
def lower_subgroup_count(op: Index, b: LlvmRewriter) -> Value:
    return _as_index(b, groups_of(b, thread_count(b, op), b.wave_size()))
