"""Every op of the amdgpu dialect can be written in a kernel, and becomes its instruction."""

import re
import subprocess

import pytest
from support import tool

import lanewise as lw
from lanewise.ir.dialect import find_dialect, op_class

ops = lw.amdgpu


@lw.kernel(waves=1)
def buffers(x: lw.Array[lw.f32], n: lw.Array[lw.i32]):
    i = lw.lane_id()
    value = ops.raw_buffer_load(x, (i,), type=lw.f32) + ops.fat_raw_buffer_cast(x)[i + 1]
    ops.raw_buffer_store(value, x, (i,), sgpr_offset=4)
    ops.raw_buffer_atomic_fadd(value, x, (i,))
    ops.raw_buffer_atomic_fmax(1.5, x, (i,))
    ops.raw_buffer_atomic_smax(ops.raw_buffer_atomic_cmpswap(i, 0, n, (i,)), n, (i,))
    ops.raw_buffer_atomic_umin(i, n, i)


@lw.kernel(waves=1)
def cdna4(x: lw.Array[lw.f32, 2], h: lw.Array[lw.f16, 2], q: lw.Array[lw.f8e4m3fn, 2]):
    i, tile = lw.lane_id(), lw.lds((64, 8), lw.f16)
    ops.gather_to_lds(h, (i, 0), tile, (0, 0), transfer_type=lw.f16[8])
    ops.memory_counter_wait(load=0)
    ops.lds_barrier()
    a, scale = ops.transpose_load(tile, (i, 0), type=lw.f16[4]), lw.f8e8m0fnu(x[i, 9])
    acc = ops.mfma(a, a, x[i, 0:4], m=16, n=16, k=16)
    ops.sched_barrier(opts="none")
    acc = ops.sparse_mfma(a, h[i, 0:8], acc, lw.bitcast(i, lw.i8), m=16, n=16, k=32)
    wide = q[i, 0:32]
    acc = ops.scaled_mfma(wide, wide, acc, scale, scale, m=16, n=16, k=128, scales_idx_a=0, scales_idx_b=0)
    value = ops.dpp(acc[0], acc[1], kind="row_shr", perm_argument=1)
    value = ops.dpp(value, value, kind="quad_perm", perm_argument=(1, 0, 3, 2))
    value = ops.permlane_swap(ops.swizzle_bitmode(value, and_mask=7, or_mask=8, xor_mask=1), row_length=16)
    four = lw.f8e4m3fn[4]
    packed = ops.packed_trunc_2xfp8(value, acc[2], word_index=0, type=four)
    packed = ops.packed_stoch_round_fp8(acc[3], i, packed, store_index=2, type=four)
    packed = ops.packed_scaled_trunc(x[i, 4:6], 2.0, packed, index=1, type=four)
    x[i, 0:2] = ops.scaled_ext_packed(packed, 4.0, index=1, type=lw.f32[2])
    x[i, 2] = ops.ext_packed_fp8(packed, index=0, type=lw.f32)


@lw.kernel(waves=1)
def cdna5(x: lw.Array[lw.f32, 2], h: lw.Array[lw.f16, 2], q: lw.Array[lw.f8e4m3fn, 2]):
    i, tile = lw.lane_id(), lw.lds((8, 8), lw.f32)
    sizes = {"global_static_sizes": (8, 8), "global_static_strides": (8, 1), "shared_static_sizes": (8, 8)}
    base = ops.make_dma_base(x, (0, 0), tile, (0, 0), type="!amdgpu.tdm_base<f32>")
    ops.tensor_load_to_lds(ops.make_dma_descriptor(base, **sizes))
    lw.wait(tensor=0)
    base = ops.make_gather_dma_base(x, (0, 0), tile, (0, 0), type="!amdgpu.tdm_gather_base<f32, i32>")
    ops.tensor_store_from_lds(ops.make_gather_dma_descriptor(base, lw.arange(8), **sizes))
    scales, wide = lw.f8e8m0fnu(x[i, 8:12]), q[i, 0:64]
    acc = ops.scaled_ext_packed_matrix(
        q[i, 0:8], scales, block_size=32, first_scale_lane=0, first_scale_byte=0, type=lw.f32[8]
    )
    acc = ops.wmma(h[i, 0:16], h[i, 16:32], acc, m=16, n=16, k=32)
    lanes = {"a_first_scale_lane": 0, "b_first_scale_lane": 0}
    x[i, 0:8] = ops.scaled_wmma(wide, wide, acc, scales, scales, m=16, n=16, k=128, **lanes)


CASES = [
    (buffers, "gfx942", "buffer_load buffer_store atomic_add_f32 atomic_smax atomic_umin atomic_cmpswap"),
    (cdna4, "gfx950", "load_lds read_b64_tr smfmac mfma_scale row_shr quad_perm permlane16_swap cvt_sr_fp8"),
    (cdna5, "gfx1250", "tensor_load_to_lds tensor_store_from_lds cvt_scale_pk8 wmma_f32 wmma_scale"),
]


@pytest.mark.parametrize("kernel, chip, instructions", CASES, ids=[chip for _, chip, _ in CASES])
def test_ops_become_their_instructions(kernel, chip, instructions):
    asm = lw.compile(kernel, chip=chip).asm
    assert [name for name in instructions.split() if name not in asm] == []
    done = subprocess.run([tool("mlir-opt-22")], input=kernel.mlir(chip), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_no_op_is_left_out():
    text = "".join(kernel.mlir(chip) for kernel, chip, _ in CASES)
    in_mlir_22 = {name for name in find_dialect("amdgpu").op_makers if not op_class(f"amdgpu.{name}").newer}
    assert in_mlir_22 - set(re.findall(r"amdgpu\.(\w+)", text)) == set()
