"""Kernels written in assembly, for the tests of machine code."""

import json
from types import SimpleNamespace

from lanewise.codegen.linker import link
from lanewise.hardware.chips import CHIPS, Feature
from lanewise.machine_code.assembler import assemble
from support import tool


def wait_for_all(chip):
    if Feature.SPLIT_COUNTERS in CHIPS[chip].has:
        return "s_wait_loadcnt 0\ns_wait_dscnt 0\ns_wait_kmcnt 0"
    return "s_waitcnt vmcnt(0) lgkmcnt(0)"


def assembled(body, chip="gfx942", pointers=1, wave=None, lds=0, scratch=0, after="", **directives):
    """A kernel whose pointers are in s[4:5], s[6:7] and so on, with its workgroup in s2 and 4 * thread in v1.

    WAIT stands for a wait for every load. `directives` are the descriptor's, without `.amdhsa_`.
    """
    tool("llvm-mc-22")
    wave, has = wave or CHIPS[chip].wave, CHIPS[chip].has
    fields = {
        "user_sgpr_kernarg_segment_ptr": 1,
        "next_free_vgpr": 64,
        "next_free_sgpr": 64,
        "group_segment_fixed_size": lds,
        "private_segment_fixed_size": scratch,
        "float_denorm_mode_32": 3,
    }
    fields |= {"accum_offset": 32} if CHIPS[chip].registers.accumulators == "shared" else {}
    fields |= {"wavefront_size32": int(wave == 32)} if len(CHIPS[chip].waves) > 1 else {}
    kernel = {
        **{".name": "k", ".symbol": "k.kd", ".wavefront_size": wave, ".max_flat_workgroup_size": 256},
        **{
            ".vgpr_count": 64,
            ".sgpr_count": 64,
            ".kernarg_segment_size": 8 * pointers,
            ".kernarg_segment_align": 8,
        },
        **{".group_segment_fixed_size": lds, ".private_segment_fixed_size": scratch},
        ".args": [{".offset": 8 * n, ".size": 8, ".value_kind": "global_buffer"} for n in range(pointers)],
    }
    lines = [
        ".text\n.globl k\n.p2align 8\n.type k,@function\nk:",
        "s_mov_b32 s2, ttmp9" if Feature.SPLIT_COUNTERS in has else "",
        *(f"s_load_dwordx2 s[{4 + 2 * n}:{5 + 2 * n}], s[0:1], {8 * n}" for n in range(pointers)),
        f"v_lshlrev_b32 v1, 2, v0\nWAIT\n{body}\ns_endpgm\n{after}",
        ".rodata\n.p2align 6\n.amdhsa_kernel k",
        *(f".amdhsa_{name} {value}" for name, value in (fields | directives).items()),
        ".end_amdhsa_kernel\n.amdgpu_metadata",
        json.dumps({"amdhsa.version": [1, 2], "amdhsa.kernels": [kernel]}),
        ".end_amdgpu_metadata\n",
    ]
    text = "\n".join(lines).replace("WAIT", wait_for_all(chip))
    return SimpleNamespace(hsaco=link(assemble(text, chip, f"+wavefrontsize{wave}")))
