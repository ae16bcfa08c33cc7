"""Lowers barriers, waits, copies to LDS and transposed loads."""

from __future__ import annotations

from lanewise.dialects.amdgpu.lds import (
    CACHE_SCOPE,
    SCHEDULE_CLASSES,
    TEMPORAL_HINT,
    GatherToLds,
    GlobalLoadAsyncToLds,
    GlobalPrefetch,
    LdsBarrier,
    MemoryCounterWait,
    SchedBarrier,
    TransposeLoad,
)
from lanewise.dialects.llvm.layout import GLOBAL
from lanewise.dialects.llvm.types import PointerType
from lanewise.hardware.chips import Feature
from lanewise.hardware.counters import SPLIT_COUNTER_MAX, encode_waitcnt
from lanewise.hardware.lanes import TRANSPOSED_LOADS
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import i32, vector
from lanewise.passes.lower.amdgpu.features import require
from lanewise.passes.lower.conversion.descriptor import Descriptor
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.gpu.barriers import fence_only, wait_for_workgroup

rules = RuleSet()

_ONLY_LDS = fence_only("workgroup")
_BARE_BARRIER = ";;;WARNING: BREAKS DEBUG WATCHES\ns_barrier"  # tests of MLIR's output match this text


@rules.rule
def lower_lds_barrier(op: LdsBarrier, b: LlvmRewriter) -> Op:
    b.llvm.fence(ordering="release", syncscope="workgroup", attrs=_ONLY_LDS)
    if b.chip.has & (Feature.SPLIT_BARRIER | Feature.BACKOFF_BARRIER):
        wait_for_workgroup(b)
    else:  # Assembly hides the barrier from LLVM, which on these chips would wait for global memory too.
        b.llvm.inline_asm(asm_string=_BARE_BARRIER, constraints="", has_side_effects=True, asm_dialect="att")
    return b.llvm.fence(ordering="acquire", syncscope="workgroup", attrs=_ONLY_LDS)


@rules.rule
def lower_sched_barrier(op: SchedBarrier, b: LlvmRewriter) -> Op:
    return b.rocdl.sched_barrier(mask=SCHEDULE_CLASSES.code(op.opts))


@rules.rule
def lower_counter_wait(op: MemoryCounterWait, b: LlvmRewriter) -> tuple[()]:
    counts = op.counts
    if Feature.SPLIT_COUNTERS in b.chip.has:
        for name in "ds", "load", "store", "exp", "tensor":
            if name in counts:
                b.op(f"rocdl.s.wait.{name}cnt", count=min(counts[name], SPLIT_COUNTER_MAX))
        return ()
    if "tensor" in counts:
        require(op, b.chip, Feature.TENSOR_DMA, "a counter of tensor transfers")
    if "store" in counts and Feature.WAITCNT_GFX9 not in b.chip.has:
        # gfx10 and gfx11 count stores apart, and only a fence makes LLVM wait on that counter.
        b.llvm.fence(ordering="release", syncscope="agent")
    fields = {field: counts[name] for field, name in (("exp", "exp"), ("lgkm", "ds")) if name in counts}
    if shared := [counts[name] for name in ("load", "store") if name in counts]:
        fields["vm"] = min(shared)  # MLIR's bound on the sum bounds neither part.
    b.rocdl.s_waitcnt(bitfield=encode_waitcnt(b.chip, fields))
    return ()


@rules.rule
def lower_gather_to_lds(op: GatherToLds, b: LlvmRewriter) -> Op:
    size = op.transfer_type.bits // 8
    require(op, b.chip, Feature.LOAD_TO_LDS, "loads straight to LDS", "use vector.load and vector.store")
    if size > 4:
        require(op, b.chip, Feature.LOAD_TO_LDS_WIDE, f"{size}-byte loads to LDS", "copy 4 bytes at a time")
    source = Descriptor(b, op.src).element_pointer(op.src_indices)
    destination = Descriptor(b, op.dst).element_pointer(op.dst_indices)
    copy = b.rocdl.load_async_to_lds if op.is_async else b.rocdl.load_to_lds
    return copy(source, destination, size=size, offset=0, aux=0)


@rules.rule
def lower_async_load(op: GlobalLoadAsyncToLds, b: LlvmRewriter) -> tuple[()]:
    require(op, b.chip, Feature.ASYNC_LDS, "asynchronous loads to LDS", "gfx9 has amdgpu.gather_to_lds")
    source = b.in_space(Descriptor(b, op.src).element_pointer(op.src_indices), PointerType(GLOBAL))
    destination = Descriptor(b, op.dst).element_pointer(op.dst_indices)
    if op.mask:  # The chip drops a write that lies outside LDS.
        destination = b.llvm.select(op.mask, destination, b.llvm.inttoptr(b.i32(-1), type=destination.type))
    b.op(f"rocdl.global.load.async.to.lds.b{op.transfer_type.bits}", source, destination, offset=0, aux=0)
    return ()


@rules.rule
def lower_prefetch(op: GlobalPrefetch, b: LlvmRewriter) -> Op:
    require(op, b.chip, Feature.PREFETCH, "prefetches")
    policy = (
        CACHE_SCOPE.code(op.cache_scope) << 3 | TEMPORAL_HINT.code(op.temporal_hint) | (not op.speculative)
    )
    address = Descriptor(b, op.src).element_pointer(op.indices)
    return b.rocdl.global_prefetch(b.in_space(address, PointerType(GLOBAL)), scope=policy)


@rules.rule
def lower_transpose_load(op: TransposeLoad, b: LlvmRewriter) -> Value:
    name = op.instructions[op.result.type.element.bits]
    require(op, b.chip, TRANSPOSED_LOADS[name].needs, f"the instruction {name.replace('.', '_')}")
    if (op.src.type.element.bits or 8) < 8:
        raise op.error(f"cannot address the {op.src.type.element} elements of a memref", help="view it as i8")
    type = b.convert(op.result.type)
    loaded = type if type.element.bits == 16 else vector(type.bits // 32, i32)
    pointer = Descriptor(b, op.src).element_pointer(op.src_indices)
    pointer = b.in_space(pointer, PointerType(GLOBAL)) if op.space == "global" else pointer
    return b.bitcast(b.op(f"rocdl.{name}", pointer, type=loaded), type)
