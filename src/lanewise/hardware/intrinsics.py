"""What the AMDGPU intrinsics without a rocdl op need of a chip.

The lists are what LLVM 22 selects. Names come without `llvm.amdgcn.`; `*` stands for any ending.
"""

from __future__ import annotations

from fnmatch import fnmatchcase
from functools import cache

from lanewise.hardware.chips import Feature

_NEEDED_BY = {
    Feature.DOT2C_BF16: "fdot2c.f32.bf16",
    Feature.CVT_FP8_F16: """cvt.f16.bf8 cvt.f16.fp8 cvt.pk.f16.bf8 cvt.pk.f16.fp8 cvt.pk.bf8.f16 cvt.pk.fp8.f16
        cvt.sr.bf8.f16 cvt.sr.fp8.f16""",
    Feature.CVT_E5M3: "cvt.f32.fp8.e5m3 cvt.pk.fp8.f32.e5m3 cvt.sr.fp8.f32.e5m3",
    Feature.CVT_SR_HALF: "cvt.sr.bf16.f32 cvt.sr.f16.f32",
    Feature.CVT_SR_PK_HALF: "cvt.sr.pk.*",
    Feature.BITOP3: "ashr.pk.* bitop3 prng.b32",
    Feature.PACKED_INTEGERS: "add.max.* add.min.* pk.add.* sat.pk4.* perm.pk16.*",
    Feature.MAD_F32: "fmad.ftz",
    Feature.FMA_LEGACY: "fma.legacy",
    Feature.DPP8: "mov.dpp8",
    Feature.PERMLANE16: "permlane16",
    Feature.PERMLANE64: "permlane64",
    Feature.PERMLANE_VAR: "ds.bpermute.fi.b32",
    Feature.PERMLANE_GROUPS: "permlane.*",
    Feature.LOAD_TO_LDS: "struct.ptr.buffer.load.lds struct.buffer.load.lds raw.buffer.load.lds",
    Feature.SCALAR_PREFETCH: "s.buffer.prefetch.data s.prefetch.data",
    Feature.MONITORS: "flat.load.monitor.* global.load.monitor.* s.monitor.sleep",
    Feature.ATOMIC_FMAX_NUM: "flat.atomic.fmax.num flat.atomic.fmin.num global.atomic.fmax.num global.atomic.fmin.num",
    Feature.ORDERED_ADD: "global.atomic.ordered.add.b64",
    Feature.SCALAR_WRITEBACK: "s.dcache.inv.vol s.dcache.wb s.dcache.wb.vol",
    Feature.L1_WRITEBACK: "buffer.wbinvl1 buffer.wbinvl1.vol",
    Feature.SPLIT_COUNTERS: "s.wait.kmcnt",
    Feature.SPLIT_COUNTERS | Feature.EXPORTS: "s.wait.samplecnt s.wait.bvhcnt",
    Feature.SPLIT_BARRIER: "s.cluster.barrier",
    Feature.CLUSTERS: "cluster.load.* cluster.workgroup.flat.id",
    Feature.GLOBAL_WAVE_SYNC: "ds.gws.*",
    Feature.MEMTIME: "s.memtime s.memrealtime",
    Feature.MESSAGE_RETURNS: "s.sendmsg.rtn",
    Feature.TRACE_IMMEDIATE: "s.ttracedata.imm",
    Feature.VARIABLE_SLEEP: "s.sleep.var",
    Feature.WORKGROUP_PRIORITY: "s.setprio.inc.wg",
}


@cache
def needs_of_intrinsic(name: str) -> Feature:
    """Nothing, for an intrinsic that is not listed."""
    for needs, patterns in _NEEDED_BY.items():
        if any(fnmatchcase(name, each) if "*" in each else name == each for each in patterns.split()):
            return needs
    return Feature.NONE
