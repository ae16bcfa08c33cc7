"""Lowers the barrier objects in LDS, whose state is one 64-bit word."""

from __future__ import annotations

from lanewise.dialects.amdgpu.lds_barriers import (
    BarrierArrive,
    BarrierArriveLater,
    BarrierInit,
    BarrierPoll,
    OnBarrier,
    StateField,
)
from lanewise.hardware.chips import Feature
from lanewise.hardware.counters import BARRIER_FIELDS
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import i64
from lanewise.passes.lower.amdgpu.features import require
from lanewise.passes.lower.conversion.descriptor import Descriptor
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()


def _address(op: OnBarrier, b: LlvmRewriter) -> Value:
    require(op, b.chip, Feature.ASYNC_LDS, "barriers in LDS", "gpu.barrier works on any chip")
    return Descriptor(b, op.base).element_pointer(op.indices)


@rules.rule
def lower_init(op: BarrierInit, b: LlvmRewriter) -> Op:
    address, (_, width), (place, _) = (
        _address(op, b),
        BARRIER_FIELDS["pending_count"],
        BARRIER_FIELDS["init_count"],
    )
    count = b.resize(b.llvm.and_(b.llvm.sub(op.participants, b.i32(1)), b.i32((1 << width) - 1)), i64)
    state = b.llvm.or_(b.llvm.shl(count, b.i64(place)), count)
    return b.llvm.store(state, address, ordering="release", syncscope="workgroup", alignment=8)


@rules.rule
def lower_poll(op: BarrierPoll, b: LlvmRewriter) -> Value:
    return b.llvm.load(_address(op, b), ordering="acquire", syncscope="workgroup", alignment=8, type=i64)


@rules.rule
def lower_arrival(op: BarrierArrive, b: LlvmRewriter) -> Value:
    return b.rocdl.ds_atomic_barrier_arrive_rtn_b64(_address(op, b), op.count)


@rules.rule
def lower_later_arrival(op: BarrierArriveLater, b: LlvmRewriter) -> Op:
    return b.rocdl.ds_atomic_async_barrier_arrive_b64(_address(op, b))


@rules.rule
def lower_state_field(op: StateField, b: LlvmRewriter) -> Value:
    place, width = BARRIER_FIELDS[op.name.removeprefix("amdgpu.ds_barrier_state_")]
    field = b.llvm.and_(b.llvm.lshr(b.lowered(op.state), b.i64(place)), b.i64((1 << width) - 1))
    return b.resize(field, op.result.type)
