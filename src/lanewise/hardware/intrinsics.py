"""The AMDGPU intrinsics that have no rocdl op, and that only some chips have.

The lists are what LLVM 22 selects. Names come without `llvm.amdgcn.`; `*` stands for any ending.
"""

from __future__ import annotations

import re
from functools import cache

from lanewise.hardware.chips import CHIPS, Chip

_CDNA = "CDNA1 CDNA2 CDNA3 CDNA4"
_RDNA3 = "RDNA3 RDNA3.5"

_FAMILIES_WITH = {
    "CDNA5": """add.max.* add.min.* pk.add.* sat.pk4.* perm.pk16.* cluster.load.* cluster.workgroup.flat.id
        cvt.f16.bf8 cvt.f16.fp8 cvt.pk.f16.bf8 cvt.pk.f16.fp8 cvt.pk.bf8.f16 cvt.pk.fp8.f16 cvt.sr.bf8.f16
        cvt.sr.fp8.f16 cvt.f32.fp8.e5m3 cvt.pk.fp8.f32.e5m3 cvt.sr.fp8.f32.e5m3 cvt.sr.pk.* permlane.*
        flat.load.monitor.* global.load.monitor.* global.store.async.* s.monitor.sleep s.setprio.inc.wg""",
    "CDNA4 CDNA5": "ashr.pk.* bitop3 prng.b32",
    "CDNA4": "cvt.sr.bf16.f32 cvt.sr.f16.f32 fdot2c.f32.bf16",
    f"CDNA4 {_RDNA3} RDNA4": "fdot2.f32.bf16",
    f"{_CDNA} RDNA2": "sdot2 udot2 s.memtime s.memrealtime struct.ptr.buffer.load.lds raw.buffer.load.lds",
    f"{_CDNA} RDNA2 {_RDNA3}": "ds.gws.*",
    f"{_CDNA} RDNA2 {_RDNA3} RDNA4": "fdot2",
    _CDNA: "s.dcache.inv.vol s.dcache.wb s.dcache.wb.vol",
    "CDNA1 CDNA2": "buffer.wbinvl1 buffer.wbinvl1.vol fmad.ftz",
    f"RDNA2 {_RDNA3} RDNA4 CDNA5": """mov.dpp8 permlane16 fma.legacy s.ttracedata.imm flat.atomic.fmax.num
        flat.atomic.fmin.num global.atomic.fmax.num global.atomic.fmin.num""",
    f"{_RDNA3} RDNA4 CDNA5": "permlane64 sudot4 sudot8 s.sendmsg.rtn",
    f"{_RDNA3} RDNA4": "fdot2.bf16.bf16 fdot2.f16.f16",
    "RDNA4": "dot4.f32.* global.atomic.ordered.add.b64 s.wait.samplecnt s.wait.bvhcnt",
    "RDNA4 CDNA5": """ds.bpermute.fi.b32 permlane16.var permlanex16.var s.buffer.prefetch.data s.prefetch.data
        s.cluster.barrier s.sleep.var s.wait.kmcnt wave.id""",
}


@cache
def chips_with_intrinsic(name: str) -> tuple[Chip, ...] | None:
    """None for an intrinsic that is not listed."""
    for families, names in _FAMILIES_WITH.items():
        if re.fullmatch("|".join(re.escape(word).replace(r"\*", ".+") for word in names.split()), name):
            return tuple(chip for chip in CHIPS.values() if chip.family in families.split())
    return None
