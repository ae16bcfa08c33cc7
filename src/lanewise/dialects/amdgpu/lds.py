"""Special ways into and out of LDS, and the barriers and waits that order them."""

from __future__ import annotations

from lanewise.dialects.amdgpu.common import amdgpu, check_access, check_same_element
from lanewise.hardware.lanes import TRANSPOSED_LOADS
from lanewise.ir.constraints import AnyMemRef, AnyVector
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Operand, Operands, OptionalOperand, Result
from lanewise.ir.kinds import TYPE, UNIT
from lanewise.ir.types import i1, i32, i64, index

SCHEDULE_CLASSES = amdgpu.flags(
    "sched_barrier_opt",
    "none non_mem_non_sideffect valu salu mfma_wmma all_vmem vmem_read vmem_write all_ds ds_read ds_write "
    "transcendental",
)
COUNTERS = "load", "store", "ds", "exp", "tensor"
# Elements a lane, by their width.
TEMPORAL_HINT = amdgpu.enum("load_temporal_hint", "RT NT HT LU NT_RT RT_NT NT_HT")
CACHE_SCOPE = amdgpu.enum("cache_scope", "WGP SE DEV SYS")


def _transposed_loads(prefix: str) -> dict[int, str]:
    """The instructions of one family, by the width of their elements."""
    return {load.element_bits: name for name, load in TRANSPOSED_LOADS.items() if name.startswith(prefix)}


@amdgpu.op("lds_barrier", convergent=True)
class LdsBarrier(Op):
    """Waits until the wave's LDS accesses are done and every wave of the workgroup has reached a barrier.

    Unlike `gpu.barrier`, it lets accesses to global memory stay in flight.
    """

    syntax = "attr-dict"


@amdgpu.op("sched_barrier")
class SchedBarrier(Op):
    """Lets LLVM's scheduler move only the listed kinds of instruction across this point. It emits nothing."""

    opts = Attr(SCHEDULE_CLASSES)
    syntax = "`allow` `=` $opts attr-dict"


@amdgpu.op("memory_counter_wait")
class MemoryCounterWait(Op):
    """Waits until at most this many of the wave's accesses of each listed kind are in flight.

    `load` and `store` count global and buffer accesses, `ds` LDS accesses, `exp` exports, and `tensor` the
    tensor transfers of gfx1250. gfx9 has one counter for loads and stores, so there the lesser count applies.
    """

    load = Attr(i32, optional=True)
    store = Attr(i32, optional=True)
    ds = Attr(i32, optional=True)
    exp = Attr(i32, optional=True)
    tensor = Attr(i32, optional=True)
    syntax = f"oilist({' | '.join(f'`{name}` `(` ${name} `)`' for name in COUNTERS)}) attr-dict"

    @property
    def counts(self) -> dict[str, int]:
        return {name: self.attrs[name].value for name in COUNTERS if name in self.attrs}


@amdgpu.op("gather_to_lds", convergent=True)
class GatherToLds(Op):
    """Each lane copies one `transfer_type` from `src[src_indices]` to LDS, without using registers.

    `dst[dst_indices]` must be the same in all lanes. Lane L writes L slots after it, where a slot is 4 bytes
    for transfers of 1, 2 or 4 bytes, and 16 bytes for transfers of 12 or 16, which need gfx950. The copy is
    asynchronous: wait with `amdgpu.memory_counter_wait load(...)` before reading. Needs gfx9 or gfx10.

    With `async`, LLVM adds no wait of its own, and `rocdl.wait.asyncmark` ends the copy. That form simulates,
    but LLVM 22 cannot compile it.
    """

    src = Operand(AnyMemRef)
    src_indices = Operands(index)
    dst = Operand(AnyMemRef)
    dst_indices = Operands(index)
    transfer_type = Attr(TYPE, name="transferType")
    is_async = Attr(UNIT, name="async")
    syntax = (
        "(`async` $is_async^)? $src `[` $src_indices `]` `,` $dst `[` $dst_indices `]` attr-dict "
        "`:` $transfer_type `,` type($src) `,` type($dst)"
    )

    def verify(self) -> None:
        check_access(self, self.src, self.src_indices, "global", "fat_raw_buffer")
        check_access(self, self.dst, self.dst_indices, "workgroup")
        check_same_element(self, self.src, self.dst)
        dst = self.dst.type
        if dst.rank and dst.shape[-1] != 1 and not dst.has_contiguous_rows:
            raise self.error(f"writes neighbouring bytes, so the last stride of {dst} must be 1")
        if self.transfer_type.bits not in (8, 16, 32, 96, 128):
            raise self.error(f"copies 1, 2, 4, 12 or 16 bytes a lane, not a {self.transfer_type}")


@amdgpu.op("transpose_load", only_reads=True, convergent=True)
class TransposeLoad(Op):
    """Each lane loads a vector from LDS, and each 16 lanes then transpose what they loaded. Needs gfx950.

    The result has 4 elements of 16 bits, 8 of 8 bits, or 16 of 4 or 6 bits. With n elements, the vectors of
    the 16 lanes, in lane order, form a matrix of n rows and 16 columns, and lane i gets column i. The
    memref's own elements only scale the indices, and have at least 8 bits.
    """

    src = Operand(AnyMemRef)
    src_indices = Operands(index)
    result = Result(AnyVector)
    syntax = "$src `[` $src_indices `]` attr-dict `:` type($src) `->` type($result)"
    space, instructions = "workgroup", _transposed_loads("ds.read.")

    def verify(self) -> None:
        check_access(self, self.src, self.src_indices, self.space)
        type = self.result.type
        if type.element.bits not in self.instructions:
            raise self.error(f"transposes elements of 4, 6, 8 or 16 bits, not {type.element}")
        if type.shape != (count := TRANSPOSED_LOADS[self.instructions[type.element.bits]].items,):
            raise self.error(f"gives vector<{count}x{type.element}>, not {type}")


@amdgpu.op("global_transpose_load", newer=True)
class GlobalTransposeLoad(TransposeLoad):
    """Each lane loads a vector from global memory, and the wave transposes them into a WMMA operand.

    The result has 8 elements of 8 or 16 bits (gfx12), or 16 of 4 or 6 bits (gfx1250). It needs waves of 32.
    `lanewise layout CHIP global.load.tr.b128` shows which lane gets what.
    """

    space, instructions = "global", _transposed_loads("global.")


@amdgpu.op("global_load_async_to_lds", newer=True)
class GlobalLoadAsyncToLds(Op):
    """Each lane starts to copy one `transfer_type` of 1, 4, 8 or 16 bytes to its own place in LDS. Needs gfx1250.

    A lane whose `mask` is false writes nothing. Wait with `rocdl.s.wait.asynccnt` before reading.
    """

    src, src_indices = Operand(AnyMemRef), Operands(index)
    dst, dst_indices = Operand(AnyMemRef), Operands(index)
    mask = OptionalOperand(i1)
    transfer_type = Attr(TYPE, name="transferType")
    syntax = (
        "$src `[` $src_indices `]` `,` $dst `[` $dst_indices `]` (`,` $mask^)? attr-dict "
        "`:` $transfer_type `,` type($src) `,` type($dst)"
    )

    def verify(self) -> None:
        check_access(self, self.src, self.src_indices, "global")
        check_access(self, self.dst, self.dst_indices, "workgroup")
        check_same_element(self, self.src, self.dst)
        if self.transfer_type.bits not in (8, 32, 64, 128):
            raise self.error(f"copies 1, 4, 8 or 16 bytes a lane, not a {self.transfer_type}")


@amdgpu.op("global_prefetch", newer=True)
class GlobalPrefetch(Op):
    """Brings the line of `src[indices]` into the cache of `cache_scope`. Needs gfx1250.

    A `speculative` prefetch may point anywhere, but cannot go to the `WGP` cache. The hints `RT` and `HT` suit
    both kinds, and `NT_RT`, `RT_NT` and `NT_HT` only speculative ones.
    """

    src, indices = Operand(AnyMemRef), Operands(i64)
    temporal_hint = Attr(TEMPORAL_HINT, name="temporalHint")
    cache_scope = Attr(CACHE_SCOPE, name="cacheScope")
    speculative = Attr(UNIT)
    syntax = (
        "$src `[` $indices `]` $temporal_hint $cache_scope (`speculative` $speculative^)? attr-dict "
        "`:` type($src)"
    )

    def verify(self) -> None:
        check_access(self, self.src, self.indices, "global")
        if self.speculative and self.cache_scope == "WGP":
            raise self.error("cannot be speculative in the scope WGP")
        if self.temporal_hint in ("NT", "LU"):
            raise self.error(f"cannot take the hint {self.temporal_hint}")
        if "_" in self.temporal_hint and not self.speculative:
            raise self.error(f"must be speculative to take the hint {self.temporal_hint}")
