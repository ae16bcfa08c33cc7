"""Special ways into and out of LDS, and the barriers and waits that order them."""

from __future__ import annotations

from lanewise.dialects.amdgpu.common import amdgpu, check_access, check_same_element
from lanewise.hardware.chips import Feature
from lanewise.hardware.lanes import TRANSPOSED_LOADS
from lanewise.ir.constraints import AnyMemRef, AnyVector
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Operand, Operands, Result
from lanewise.ir.kinds import TYPE
from lanewise.ir.types import i32, index

SCHEDULE_CLASSES = amdgpu.flags(
    "sched_barrier_opt",
    "none non_mem_non_sideffect valu salu mfma_wmma all_vmem vmem_read vmem_write all_ds ds_read ds_write "
    "transcendental",
)
COUNTERS = "load", "store", "ds", "exp", "tensor"
# Elements a lane, by their width.
_TRANSPOSED_COUNTS = {
    load.element_bits: load.items for load in TRANSPOSED_LOADS.values() if load.needs is Feature.DS_READ_TR
}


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
    """

    src = Operand(AnyMemRef)
    src_indices = Operands(index)
    dst = Operand(AnyMemRef)
    dst_indices = Operands(index)
    transfer_type = Attr(TYPE, name="transferType")
    syntax = (
        "$src `[` $src_indices `]` `,` $dst `[` $dst_indices `]` attr-dict "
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

    def verify(self) -> None:
        check_access(self, self.src, self.src_indices, "workgroup")
        type = self.result.type
        if type.element.bits not in _TRANSPOSED_COUNTS:
            raise self.error(f"transposes elements of 4, 6, 8 or 16 bits, not {type.element}")
        if type.shape != (count := _TRANSPOSED_COUNTS[type.element.bits],):
            raise self.error(f"gives vector<{count}x{type.element}>, not {type}")
