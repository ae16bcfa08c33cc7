"""Single instructions against their definitions in the ISA manuals, worked out in NumPy.

A case's sources are A, B and C, and its result is D. Each is a register, or with a 2 a pair, and S makes it a
scalar one. It runs on each of the chips that assemble it.
"""

# ruff: noqa: E501

import re
import subprocess
from fractions import Fraction
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from numpy import float16 as f16
from numpy import float32 as f32
from numpy import float64 as f64
from numpy import int16 as i16
from numpy import int32 as i32
from numpy import int64 as i64
from numpy import uint16 as u16
from numpy import uint32 as u32
from numpy import uint64 as u64
from support import tool
from support.assembly import assembled
from support.harness import run

from lanewise.hardware.chips import CHIPS

THREADS = 2048
QUICK, OTHERS = (
    ["gfx950", "gfx1201"],
    ["gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1151", "gfx1250"],
)
REGISTERS = {"A": 2, "B": 4, "C": 6, "D": 8}


class Pair:
    """Two registers of each lane, seen as each type. `h` is the high half of the first, and `w` the second."""

    def __init__(self, bits):
        self.U, self.I, self.F = bits, bits.view(i64), bits.view(f64)
        self.u, self.uw = u32(bits), u32(bits >> 32)
        self.i, self.f, self.fw = self.u.view(i32), self.u.view(f32), self.uw.view(f32)
        self.s, self.sh = u16(bits), u16(bits >> 16)
        self.z, self.zh, self.e, self.eh = (
            each.view(type) for type in (i16, f16) for each in (self.s, self.sh)
        )


def packed(low, high):
    bits = {2: u16, 4: u32}[low.itemsize]
    wide = {2: u32, 4: u64}[low.itemsize]
    return wide(low.view(bits)) | wide(high.view(bits)) << 8 * low.itemsize


def each(function, type, *arrays):
    return np.array([function(*map(np.generic.item, values)) for values in zip(*arrays)]).astype(type)


def to_integer(x, type):
    return np.clip(np.nan_to_num(np.trunc(f64(x))), np.iinfo(type).min, np.iinfo(type).max).astype(type)


def clipped(x, type):
    return np.clip(x, np.iinfo(type).min, np.iinfo(type).max).astype(type)


def low_bits(x, count, signed=False):
    field = i64(x) & (1 << i64(count)) - 1
    return field - (field >> np.maximum(i64(count) - 1, 0) << count if signed else 0)


def byte(x, n, signed=False):
    return low_bits(x >> 8 * n, 8, signed)


def leading_zeros(width):
    return lambda x: width - x.bit_length() if x else -1


def trailing_zeros(x):
    return (x & -x).bit_length() - 1


def least(x, y):
    return np.where((x == y) & np.signbit(y), y, np.where(x == y, x, np.fmin(x, y)))


def greatest(x, y):
    return -least(-x, -y)


def fma(x, y, z, type):
    """The product is exact in f64. The sum is rounded to odd there, so that a second rounding is harmless."""
    product, z = f64(x) * y, f64(z)
    total = product + z
    error = product - (total - (total - product)) + (z - (total - product))
    is_even = (abs(error) > 0) & (total.view(u64) & 1 == 0)
    return np.where(is_even, np.nextafter(total, np.copysign(np.inf, error)), total).astype(type)


def directed(exact, direction):
    """An f64 as f32, toward +inf, -inf or (for 0) zero."""
    nearest = f32(exact)
    goal = np.where(direction == 0, 0, np.copysign(np.inf, direction))
    overshot = np.where(direction == 0, abs(nearest) > abs(exact), (f64(nearest) - exact) * direction < 0)
    return np.where(overshot, np.nextafter(nearest, f32(goal)), nearest)


def flushed(x):
    return np.where(abs(x) < np.finfo(x.dtype).tiny, np.copysign(x.dtype.type(0), x), x)


def in_rows(x, sources):
    rows = x.reshape(-1, 16)
    return rows[:, sources].ravel()


def in_mode(field, value, text):
    default = 0 if field == "0, 4" else 15
    return f"s_setreg_imm32_b32 hwreg(1, {field}), {value}; {text}; s_setreg_imm32_b32 hwreg(1, {field}), {default}"


def division(type, two):
    a, b, d = (f"{name}{two}" for name in "ABD")
    x, r, e, n = (f"v[{n}:{n + 1}]" if two else f"v{n}" for n in (12, 14, 16, 18))
    refine = f"v_fma_{type} {e}, -{x}, {r}, 1.0; v_fma_{type} {r}, {e}, {r}, {r}; "
    return (
        f"v_div_scale_{type} {x}, VCC, {b}, {b}, {a}; v_rcp_{type} {r}, {x}; {refine * (2 if two else 1)}"
        f"v_div_scale_{type} {n}, VCC, {a}, {b}, {a}; v_mul_{type} {d}, {n}, {r}; "
        + (f"v_fma_f32 {e}, -{x}, {d}, {n}; v_fma_f32 {d}, {e}, {r}, {d}; " if not two else "")
        + f"v_fma_{type} {e}, -{x}, {d}, {n}; v_div_fmas_{type} {d}, {e}, {r}, {d}; v_div_fixup_{type} {d}, {d}, {b}, {a}"
    )


LANE = np.arange(THREADS)
# A tuple also gives the flag: SCC, or each lane's bit of VCC.
# fmt: off
INTEGERS = {
    "s_add_u32 SD, SA, SB": lambda a, b, c, d: (a.u + b.u, u64(a.u) + b.u >> 32),
    "s_sub_u32 SD, SA, SB": lambda a, b, c, d: (a.u - b.u, a.u < b.u),
    "s_add_i32 SD, SA, SB": lambda a, b, c, d: (a.i + b.i, i64(a.i) + b.i != a.i + b.i),
    "s_sub_i32 SD, SA, SB": lambda a, b, c, d: (a.i - b.i, i64(a.i) - b.i != a.i - b.i),
    "s_add_u32 s28, s22, s24; s_addc_u32 s29, s23, s25": lambda a, b, c, d: (a.U + b.U, a.U + b.U < a.U),
    "s_sub_u32 s28, s22, s24; s_subb_u32 s29, s23, s25": lambda a, b, c, d: (a.U - b.U, a.U < b.U),
    "s_bitcmp1_b32 SC, 0; s_addc_u32 SD, SA, SB": lambda a, b, c, d: (a.u + b.u + (c.u & 1), u64(a.u) + b.u + (c.u & 1) >> 32),
    "s_bitcmp0_b32 SC, 3; s_subb_u32 SD, SA, SB": lambda a, b, c, d: (a.u - b.u - (~c.u >> 3 & 1), a.u < u64(b.u) + (~c.u >> 3 & 1)),
    "s_addk_i32 SD, 0xfff0": lambda a, b, c, d: (d.i - 16, d.i - 16 > d.i),
    "s_mulk_i32 SD, 0x8001": lambda a, b, c, d: d.i * -32767,
    "s_movk_i32 SD, 0x8001": lambda a, b, c, d: d.i * 0 - 32767,
    "s_cmpk_lt_u32 SD, 0x8001": lambda a, b, c, d: (d.u, d.u < 0x8001),
    "s_cmpk_gt_i32 SD, 0x8001": lambda a, b, c, d: (d.u, d.i > -32767),
    "s_cmp_lg_u64 SA2, SB2; s_cselect_b64 SD2, SA2, SC2": lambda a, b, c, d: np.where(a.U != b.U, a.U, c.U),
    "s_cmp_le_i32 SA, SB; s_cmov_b32 SD, SC": lambda a, b, c, d: np.where(a.i <= b.i, c.u, d.u),
    "s_cmp_gt_u32 SA, SB; s_cmovk_i32 SD, 0xfffe": lambda a, b, c, d: np.where(a.u > b.u, -2, d.i),
    "s_min_i32 SD, SA, SB": lambda a, b, c, d: (np.minimum(a.i, b.i), a.i < b.i),
    "s_max_u32 SD, SA, SB": lambda a, b, c, d: np.maximum(a.u, b.u),
    "s_abs_i32 SD, SA": lambda a, b, c, d: (abs(a.i), a.i != 0),
    "s_absdiff_i32 SD, SA, SB": lambda a, b, c, d: (abs(a.i - b.i), a.i != b.i),
    "s_mul_hi_i32 SD, SA, SB": lambda a, b, c, d: i32(i64(a.i) * b.i >> 32),
    "s_mul_u64 SD2, SA2, SB2": lambda a, b, c, d: a.U * b.U,
    "s_lshl3_add_u32 SD, SA, SB": lambda a, b, c, d: (a.u * 8 + b.u, u64(a.u) * 8 + b.u >= 2**32),
    "s_orn2_b64 SD2, SA2, SB2": lambda a, b, c, d: (a.U | ~b.U, a.U | ~b.U != 0),
    "s_nand_b32 SD, SA, SB": lambda a, b, c, d: (~(a.u & b.u), ~(a.u & b.u) != 0),
    "s_xnor_b32 SD, SA, SB": lambda a, b, c, d: ~(a.u ^ b.u),
    "s_ashr_i64 SD2, SA2, SB": lambda a, b, c, d: (a.I >> (b.i & 63), a.I >> (b.i & 63) != 0),
    "s_lshl_b32 SD, SA, SB": lambda a, b, c, d: (a.u << (b.u & 31), a.u << (b.u & 31) != 0),
    "s_and_b64 SD2, SA2, 0x80000001": lambda a, b, c, d: a.U & 0x80000001,
    "s_mov_b64 SD2, -16": lambda a, b, c, d: d.I * 0 - 16,
    "s_bfe_i32 SD, SA, 0xb0005": lambda a, b, c, d: i32(low_bits(a.i >> 5, 11, True)),
    "s_bfe_u32 SD, SA, 0x200004": lambda a, b, c, d: (a.u >> 4, a.u >> 4 != 0),
    "s_bfe_i64 SD2, SA2, 0x280003": lambda a, b, c, d: low_bits(a.I >> 3, 40, True),
    "s_bfm_b64 SD2, SA, SB": lambda a, b, c, d: (1 << u64(a.u & 63)) - 1 << (b.u & 63),
    "s_bitset0_b64 SD2, SA": lambda a, b, c, d: d.U & ~(1 << u64(a.u & 63)),
    "s_bcnt0_i32_b64 SD, SA2": lambda a, b, c, d: u32(np.bitwise_count(~a.U)),
    "s_ff1_i32_b64 SD, SA2": lambda a, b, c, d: each(trailing_zeros, i32, a.U),
    "s_ff0_i32_b32 SD, SA": lambda a, b, c, d: each(trailing_zeros, i32, ~a.u),
    "s_flbit_i32_b64 SD, SA2": lambda a, b, c, d: each(leading_zeros(64), i32, a.U),
    "s_flbit_i32_i64 SD, SA2": lambda a, b, c, d: each(leading_zeros(64), i32, a.I ^ a.I >> 63),
    "s_brev_b32 SD, SA": lambda a, b, c, d: each(lambda x: int(f"{x:032b}"[::-1], 2), u32, a.u),
    "s_sext_i32_i8 SD, SA": lambda a, b, c, d: i32(byte(a.u, 0, True)),
    "s_pack_lh_b32_b16 SD, SA, SB": lambda a, b, c, d: packed(a.s, b.sh),
    "s_wqm_b32 SD, SA": lambda a, b, c, d: sum(u32(a.u >> n & 15 > 0) * 15 << n for n in range(0, 32, 4)),
    "s_quadmask_b64 SD2, SA2": lambda a, b, c, d: sum(u64(a.U >> 4 * n & 15 > 0) << n for n in range(16)),
    "s_bitreplicate_b64_b32 SD2, SA": lambda a, b, c, d: sum(u64(a.u >> n & 1) * 3 << 2 * n for n in range(32)),
    "s_and_b32 m0, SC, 3; s_nop 0; s_movrels_b32 SD, s22": lambda a, b, c, d: np.choose(c.u & 3, [a.u, a.uw, b.u, b.uw]),
    "v_add_co_u32 D, VCC, A, B": lambda a, b, c, d: (a.u + b.u, u64(a.u) + b.u >> 32),
    "v_subrev_co_u32 D, VCC, A, B": lambda a, b, c, d: (b.u - a.u, b.u < a.u),
    "v_sub_co_u32 v8, VCC, v2, v4; v_subb_co_u32 v9, VCC, v3, v5, VCC": lambda a, b, c, d: (a.U - b.U, a.U < b.U),
    "v_add_co_u32 v8, VCC, v2, v4; v_add_co_ci_u32 v9, VCC, v5, v3, VCC": lambda a, b, c, d: (a.U + b.U, a.U + b.U < a.U),
    "v_cmp_lt_i32 VCC, C, A; v_subrev_co_ci_u32 D, VCC, A, B, VCC": lambda a, b, c, d: b.u - a.u - (c.i < a.i),
    "v_sub_u32_e64 D, A, B clamp": lambda a, b, c, d: clipped(i64(a.u) - b.u, u32),
    "v_add_nc_i32 D, A, B clamp": lambda a, b, c, d: clipped(i64(a.i) + b.i, i32),
    "v_mad_i32_i24 D, A, B, C": lambda a, b, c, d: i32(low_bits(a.u, 24, True) * low_bits(b.u, 24, True) + c.i),
    "v_mad_u32_u24 D, A, B, C clamp": lambda a, b, c, d: clipped(low_bits(a.u, 24) * low_bits(b.u, 24) + c.u, u32),
    "v_mul_hi_i32_i24 D, A, B": lambda a, b, c, d: i32(low_bits(a.u, 24, True) * low_bits(b.u, 24, True) >> 32),
    "v_mul_hi_u32 D, A, B": lambda a, b, c, d: u32(u64(a.u) * b.u >> 32),
    "v_mad_u64_u32 D2, VCC, A, B, C2": lambda a, b, c, d: (u64(a.u) * b.u + c.U, u64(a.u) * b.u + c.U < c.U),
    "v_mad_i64_i32 D2, VCC, A, B, C2": lambda a, b, c, d: i64(a.i) * b.i + c.I,
    "v_mad_i32_i16 D, A, B, C op_sel:[1,0,0,0]": lambda a, b, c, d: i32(a.zh) * b.z + c.i,
    "v_lshl_add_u64 D2, A2, 3, B2": lambda a, b, c, d: a.U * 8 + b.U,
    "v_add_lshl_u32 D, A, B, C": lambda a, b, c, d: a.u + b.u << (c.u & 31),
    "v_xad_u32 D, A, B, C": lambda a, b, c, d: (a.u ^ b.u) + c.u,
    "v_sad_u32 D, A, B, C": lambda a, b, c, d: u32(abs(i64(a.u) - b.u)) + c.u,
    "v_med3_i32 D, A, B, C": lambda a, b, c, d: np.sort([a.i, b.i, c.i], 0)[1],
    "v_maxmin_u32 D, A, B, C": lambda a, b, c, d: np.minimum(np.maximum(a.u, b.u), c.u),
    "v_add_min_i32 D, A, B, C": lambda a, b, c, d: np.minimum(clipped(i64(a.i) + b.i, i32), c.i),
    "v_ashrrev_i64 D2, A, B2": lambda a, b, c, d: b.I >> (a.i & 63),
    "v_lshrrev_b16 D, A, B": lambda a, b, c, d: b.s >> (a.s & 15),
    "v_alignbit_b32 D, A, B, C": lambda a, b, c, d: u32(packed(b.u, a.u) >> (c.u & 31)),
    "v_alignbyte_b32 D, A, B, C": lambda a, b, c, d: u32(packed(b.u, a.u) >> 8 * (c.u & 3)),
    "v_bfe_i32 D, A, B, C": lambda a, b, c, d: i32(low_bits(a.i >> (b.i & 31), c.u & 31, True)),
    "v_bfe_i32 D, A, 28, 9": lambda a, b, c, d: a.i >> 28,
    "v_bfi_b32 D, A, B, C": lambda a, b, c, d: a.u & b.u | ~a.u & c.u,
    "v_bfm_b32 D, A, B": lambda a, b, c, d: (1 << (a.u & 31)) - 1 << (b.u & 31),
    "v_bcnt_u32_b32 D, A, B": lambda a, b, c, d: np.bitwise_count(a.u) + b.u,
    "v_ffbh_i32 D, A": lambda a, b, c, d: each(leading_zeros(32), i32, a.i ^ a.i >> 31),
    "v_ffbl_b32 D, A": lambda a, b, c, d: each(trailing_zeros, i32, a.u),
    "v_bitop3_b32 D, A, B, C bitop3:0xd8": lambda a, b, c, d: c.u & b.u | ~c.u & a.u,
    "v_cmp_ge_u64 VCC, A2, B2": lambda a, b, c, d: (d.u, a.U >= b.U),
    "v_cmp_lt_i16_e64 VCC, v2.h, v4.l": lambda a, b, c, d: (d.u, a.zh < b.z),
    "v_cmp_gt_i32 VCC, A, B; v_cndmask_b32_e64 D, -A, |C|, VCC": lambda a, b, c, d: np.where(a.i > b.i, c.u & 2**31 - 1, a.u ^ 2**31),
    "v_cvt_f32_ubyte2 D, A": lambda a, b, c, d: f32(byte(a.u, 2)),
    "v_cvt_off_f32_i4 D, A": lambda a, b, c, d: f32(low_bits(a.u, 4, True) / 16),
    "v_cvt_f16_i16 D, A": lambda a, b, c, d: f16(a.z),
    "v_cvt_f64_u32 D2, A": lambda a, b, c, d: f64(a.u),
    "v_sat_pk_u8_i16 D, A": lambda a, b, c, d: u16(np.clip(a.z, 0, 255) | np.clip(a.zh, 0, 255) << 8),
    "v_dot4_i32_iu8 D, A, B, C neg_lo:[1,0,0]": lambda a, b, c, d: i32(sum(byte(a.u, n, True) * byte(b.u, n) for n in range(4)) + c.i),
    "v_dot4c_i32_i8 D, A, B": lambda a, b, c, d: i32(sum(byte(a.u, n, True) * byte(b.u, n, True) for n in range(4)) + d.i),
    "v_pk_sub_i16 D, A, B op_sel:[1,0] op_sel_hi:[0,1] clamp": lambda a, b, c, d: packed(clipped(i32(a.zh) - b.z, i16), clipped(i32(a.z) - b.zh, i16)),
    "v_pk_mad_u16 D, A, 3, C op_sel_hi:[1,0,1]": lambda a, b, c, d: packed(a.s * 3 + c.s, a.sh * 3 + c.sh),
    "v_pk_ashrrev_i16 D, A, B": lambda a, b, c, d: packed(b.z >> (a.z & 15), b.zh >> (a.zh & 15)),
    "v_pk_mov_b32 D2, A2, B2 op_sel:[1,0]": lambda a, b, c, d: packed(a.uw, b.u),
    "v_mad_u16 D, A, B, C op_sel:[0,1,0,1]": lambda a, b, c, d: packed(d.s, a.s * b.sh + c.s),
    "v_add_u16_e32 D, A, B": lambda a, b, c, d: u32(a.s + b.s),
    "v_add_nc_u16 v8.h, v2.h, v4.l": lambda a, b, c, d: packed(d.s, a.sh + b.s),
    "v_mov_b16_e32 v8.l, v2.h": lambda a, b, c, d: packed(a.sh, d.sh),
    "v_swap_b32 D, A": lambda a, b, c, d: a.u,
    "v_or_b32_sdwa D, sext(A), B dst_sel:DWORD src0_sel:BYTE_1 src1_sel:WORD_1": lambda a, b, c, d: u32(byte(a.u, 1, True)) | b.sh,
    "v_xor_b32_sdwa D, A, B dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE": lambda a, b, c, d: d.u & 0xFF00FFFF | u32(byte(a.u ^ b.u, 0)) << 16,
    "v_mov_b32_sdwa D, A dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:BYTE_3": lambda a, b, c, d: i32(byte(a.u, 3, True) << 8),
    "v_cmp_eq_u32_sdwa VCC, A, B src0_sel:BYTE_3 src1_sel:BYTE_3": lambda a, b, c, d: (d.u, a.u >> 24 == b.u >> 24),
    "v_xor_b32_dpp D, A, B row_shr:2 bank_mask:0xb": lambda a, b, c, d: np.where((LANE % 16 >= 2) & (LANE % 16 // 4 != 2), np.roll(a.u, 2) ^ b.u, d.u),
    "v_or_b32_dpp D, A, B row_shl:1 bound_ctrl:1": lambda a, b, c, d: np.roll(a.u, -1) * (LANE % 16 < 15) | b.u,
    "v_and_b32_dpp D, A, B dpp8:[7,7,0,1,2,3,4,5]": lambda a, b, c, d: a.u.reshape(-1, 8)[:, [7, 7, 0, 1, 2, 3, 4, 5]].ravel() & b.u,
    "v_add3_u32_e64_dpp D, A, B, C row_mirror": lambda a, b, c, d: in_rows(a.u, np.arange(16)[::-1]) + b.u + c.u,
    "v_permlane_up_b32 D, A, 3, 8": lambda a, b, c, d: a.u[LANE - 3 * (LANE % 8 >= 3)],
    "v_permlane_down_b32 D, A, 3, 8": lambda a, b, c, d: a.u[LANE + 3 * (LANE % 8 < 5)],
    "v_permlane_xor_b32 D, A, 5, 16": lambda a, b, c, d: a.u[LANE ^ 5],
    "v_permlane_bcast_b32 D, A, 6, 4": lambda a, b, c, d: a.u[LANE // 4 * 4 + 2],
    "v_dual_mov_b32 v8, v9 :: v_dual_add_nc_u32 v9, v8, v2": lambda a, b, c, d: packed(d.uw, d.u + a.u),
    "v_accvgpr_write_b32 a3, A; v_accvgpr_read_b32 D, a3": lambda a, b, c, d: a.u,
    "s_and_b32 m0, s2, 3; v_movrels_b32 D, A": lambda a, b, c, d: np.choose(LANE // 32 & 3, [a.u, a.uw, b.u, b.uw]),
    "s_and_b32 s30, s2, 1; s_set_gpr_idx_on s30, gpr_idx(SRC0,DST); v_not_b32 D, A; s_set_gpr_idx_off": lambda a, b, c, d: np.where(LANE // 64 & 1, packed(d.u, ~a.uw), packed(~a.u, d.uw)),
    "s_set_vgpr_msb 0x40; v_not_b32 v2, v2; s_set_vgpr_msb 1; v_add_nc_u32 D, v2, v2; s_set_vgpr_msb 0": lambda a, b, c, d: ~a.u + a.u,
}
SINGLES = {
    "v_subrev_f32_e64 D, |A|, -B": lambda a, b, c, d: -b.f - abs(a.f),
    "v_add_f32_e64 D, A, B clamp": lambda a, b, c, d: f32(np.clip(np.nan_to_num(a.f + b.f), 0, 1)) + f32(0),
    "v_fmac_f32 D, A, B": lambda a, b, c, d: fma(a.f, b.f, d.f, f32),
    "v_fmamk_f32 D, A, 0x40490fdb, B": lambda a, b, c, d: fma(a.f, f32(np.pi), b.f, f32),
    "v_fmaak_f32 D, A, B, 0x40490fdb": lambda a, b, c, d: fma(a.f, b.f, f32(np.pi), f32),
    "v_mac_f32 D, A, B": lambda a, b, c, d: flushed(flushed(flushed(a.f) * flushed(b.f)) + flushed(d.f)),
    "v_mul_legacy_f32 D, A, B": lambda a, b, c, d: np.where((a.f == 0) | (b.f == 0), 0, a.f * b.f),
    "v_mul_f32 D, 0.15915494, A": lambda a, b, c, d: f32(1 / (2 * np.pi)) * a.f,
    "v_min3_f32 D, A, B, C": lambda a, b, c, d: least(least(a.f, b.f), c.f),
    "v_maximum3_f32 D, A, B, C": lambda a, b, c, d: np.where(np.isnan([a.f, b.f, c.f]).any(0), np.nan, greatest(greatest(a.f, b.f), c.f)),
    "v_minmax_f32 D, A, B, C": lambda a, b, c, d: greatest(least(a.f, b.f), c.f),
    "v_rndne_f32 D, A": lambda a, b, c, d: np.rint(a.f),
    "v_ceil_f32_e64 D, -A": lambda a, b, c, d: np.ceil(-a.f),
    "v_ldexp_f32 D, A, -7": lambda a, b, c, d: np.ldexp(a.f, -7),
    "v_frexp_exp_i32_f32 D, A": lambda a, b, c, d: np.frexp(a.f)[1],
    "v_rcp_iflag_f32 D, A": lambda a, b, c, d: flushed(1 / flushed(a.f)),
    "v_s_sqrt_f32 SD, SA": lambda a, b, c, d: np.sqrt(flushed(a.f)),
    "s_fmac_f32 SD, SA, SB": lambda a, b, c, d: fma(a.f, b.f, d.f, f32),
    "s_cmp_nlg_f32 SA, SB": lambda a, b, c, d: (d.u, ~((a.f < b.f) | (a.f > b.f))),
    "s_cvt_f16_f32 SD, SA": lambda a, b, c, d: f16(a.f),
    "v_cmp_nge_f32 VCC, A, B": lambda a, b, c, d: (d.u, ~(a.f >= b.f)),
    "v_cmp_class_f32_e64 VCC, -A, 20": lambda a, b, c, d: (d.u, (a.f == np.inf) | ((a.f > 0) & (a.f < 2.0**-126))),
    "v_cvt_i32_f32 D, A": lambda a, b, c, d: to_integer(a.f, i32),
    "v_cvt_u32_f32 D, A": lambda a, b, c, d: to_integer(a.f, u32),
    "v_cvt_flr_i32_f32 D, A": lambda a, b, c, d: to_integer(np.floor(a.f), i32),
    "v_cvt_rpi_i32_f32 D, A": lambda a, b, c, d: to_integer(np.floor(a.f + f32(0.5)), i32),
    "v_cvt_pk_u8_f32 D, A, 1, C": lambda a, b, c, d: c.u & 0xFFFF00FF | u32(to_integer(np.rint(a.f), np.uint8)) << 8,
    "v_cvt_pknorm_u16_f32 D, A, B": lambda a, b, c, d: packed(*(to_integer(np.rint(f64(x) * 65535), u16) for x in (a.f, b.f))),
    "v_cvt_pk_bf16_f32 D, A, B; v_and_b32 D, 0xffff0000, D": lambda a, b, c, d: f32(b.f.astype(ml_dtypes.bfloat16)),
    "v_pk_fma_f32 D2, A2, B2, C2 op_sel:[1,0,0] op_sel_hi:[0,1,1] neg_hi:[0,0,1]; v_mov_b32 D, v9": lambda a, b, c, d: fma(a.f, b.fw, -c.fw, f32),
    "v_dual_fmaak_f32 v8, v2, v4, 0x40490fdb :: v_dual_mul_f32 v9, v3, v5": lambda a, b, c, d: fma(a.f, b.f, f32(np.pi), f32),
    division("f32", ""): lambda a, b, c, d: a.f / b.f,
    in_mode("4, 4", 12, "v_mul_f32 D, A, B"): lambda a, b, c, d: flushed(flushed(a.f) * flushed(b.f)),
    in_mode("4, 4", 13, "v_add_f32 D, A, B"): lambda a, b, c, d: flushed(a.f + b.f),
    in_mode("4, 4", 14, "v_add_f32 D, A, B"): lambda a, b, c, d: flushed(a.f) + flushed(b.f),
    in_mode("0, 4", 1, "v_mul_f32 D, A, B"): lambda a, b, c, d: directed(f64(a.f) * b.f, 1),
    in_mode("0, 4", 2, "v_mul_f32 D, A, B"): lambda a, b, c, d: directed(f64(a.f) * b.f, -1),
    in_mode("0, 4", 3, "v_cvt_f32_i32 D, A"): lambda a, b, c, d: directed(f64(a.i), 0),
    in_mode("0, 4", 3, "v_add_f32_e64 D, |A|, |B|"): lambda a, b, c, d: each(sum_toward_zero, f32, abs(a.f), abs(b.f)),
}
HALVES = {
    "v_sub_f16 D, 2.0, B": lambda a, b, c, d: f16(2) - b.e,
    "v_fma_f16 D, A, B, C op_sel:[1,0,1,0]": lambda a, b, c, d: fma(a.eh, b.e, c.eh, f16),
    "v_fmac_f16_e32 v8.l, v2.h, v4.h": lambda a, b, c, d: fma(a.eh, b.eh, d.e, f16),
    "v_mul_f16_sdwa D, -A, |B| dst_sel:WORD_0 src0_sel:WORD_1 src1_sel:WORD_0": lambda a, b, c, d: -a.eh * abs(b.e),
    "v_pk_mul_f16 D, A, 4.0 op_sel_hi:[1,0] neg_hi:[1,0]; v_lshrrev_b32 D, 16, D": lambda a, b, c, d: -a.eh * f16(4),
    "v_pk_fmac_f16 D, A, B; v_lshrrev_b32 D, 16, D": lambda a, b, c, d: fma(a.eh, b.eh, d.eh, f16),
    "v_pack_b32_f16 D, A, -B op_sel:[1,0,0]": lambda a, b, c, d: packed(a.sh, b.s ^ 0x8000),
    "v_fma_mix_f32 D, -A, |B|, 1.0 op_sel:[1,0,0] op_sel_hi:[1,1,0]": lambda a, b, c, d: fma(-a.eh, abs(b.e), 1, f32),
    "v_fma_mixhi_f16 D, A, B, C op_sel_hi:[1,1,1]; v_lshrrev_b32 D, 16, D": lambda a, b, c, d: f16(fma(a.e, b.e, c.e, f32)),
    "v_cvt_i16_f16 D, A": lambda a, b, c, d: to_integer(a.e, i16),
    "v_cvt_f32_f16_e32 D, v2.h": lambda a, b, c, d: f32(a.eh),
    "v_ldexp_f16 D, A, -3": lambda a, b, c, d: np.ldexp(a.e, -3),
    "v_cmp_lg_f16 VCC, A, B": lambda a, b, c, d: (d.u, (a.e < b.e) | (a.e > b.e)),
    "s_cvt_hi_f32_f16 SD, SA": lambda a, b, c, d: f32(a.eh),
}
DOUBLES = {
    "v_add_f64 D2, -A2, 0.5": lambda a, b, c, d: 0.5 - a.F,
    "v_cmp_lt_f64_e32 VCC, 0x40590000, A2": lambda a, b, c, d: (d.u, a.F > 100),
    "v_cvt_i32_f64 D, A2": lambda a, b, c, d: to_integer(a.F, i32),
    "v_cvt_f32_f64 D, A2": lambda a, b, c, d: f32(a.F),
    "v_frexp_mant_f64 D2, A2": lambda a, b, c, d: np.frexp(a.F)[0],
    "v_max_f64 D2, A2, B2": lambda a, b, c, d: greatest(a.F, b.F),
    division("f64", "2"): lambda a, b, c, d: a.F / b.F,
}
# fmt: on
KINDS = {u32: INTEGERS, f32: SINGLES, f16: HALVES, f64: DOUBLES}
CASES = {text: (type, expected) for type, cases in KINDS.items() for text, expected in cases.items()}


def sum_toward_zero(x, y):
    if not np.isfinite(x + y):
        return x + y
    nearest = min(f32(x + y), np.finfo(f32).max)
    return np.nextafter(nearest, f32(0)) if Fraction(float(nearest)) > Fraction(x) + Fraction(y) else nearest


@cache
def inputs(type):
    """Random bits, small numbers and edge values in equal parts. No NaN is a signalling one."""
    rng, shape = np.random.default_rng(0), (4, THREADS * 8 // np.dtype(type).itemsize)
    bits = np.frombuffer(rng.bytes(4 * THREADS * 8), type).reshape(shape)
    if type is u32:
        small, edges = (
            u32(rng.integers(-70, 70, shape)),
            u32([0, 1, 2**31, 2**31 - 1, 2**32 - 1, 0x8000, 0xFFFF]),
        )
    else:
        facts, small = np.finfo(type), type(rng.standard_normal(shape) * rng.choice([1, 100], shape))
        edges = type(
            [0, 1, 2.5, np.inf, np.nan, facts.max, facts.tiny, facts.tiny / 4, facts.smallest_subnormal]
        )
        edges, bits = np.concatenate([edges, -edges]), np.where(np.isnan(bits), type(np.nan), bits)
    return np.choose(rng.integers(0, 3, shape), [bits, small, rng.choice(edges, shape)]).view(u64)


def spelt(text, wave):
    def register(match):
        file, first = ("s", 20 + REGISTERS[match[2]]) if match[1] else ("v", REGISTERS[match[2]])
        return f"{file}[{first}:{first + 1}]" if match[3] else f"{file}{first}"

    return re.sub(r"\b(S?)([ABCD])(2?)\b", register, text).replace("VCC", "vcc" if wave == 64 else "vcc_lo")


def encoded(chip):
    """The bytes of each case that the chip has. Registers are written with and without halves."""
    wave, found = CHIPS[chip].wave, {}
    text = "".join(f"case{n}:\n{spelt(case, wave)}\n".replace("; ", "\n") for n, case in enumerate(CASES))
    for halves in "-+":
        flags = "-triple=amdgcn", f"-mcpu={chip}", f"-mattr={halves}real-true16", "-show-encoding"
        listing = subprocess.run(
            [tool("llvm-mc-22"), *flags], input=text, text=True, capture_output=True
        ).stdout
        for case, part in zip(CASES, re.split(r"case\d+:", listing)[1:]):
            if len(lines := re.findall(r"encoding: \[(.*)\]", part)) == case.count(";") + 1:
                found.setdefault(case, ",".join(lines))
        if CHIPS[chip].version < (11,):
            break
    return found


def is_scalar(case):
    return bool(re.search(r"\bS[ABCD]|s28", case))


@cache
def outcomes(chip):
    """One kernel runs all cases, and stores each one's D and flag."""
    wave, cases = CHIPS[chip].wave, encoded(chip)
    vcc = "vcc" if wave == 64 else "vcc_lo"
    lines = [f"v_lshl_add_u32 v1, s2, {wave.bit_length() - 1}, v0", "v_lshlrev_b32 v1, 3, v1"]
    for position, (case, data) in enumerate(cases.items()):
        for operand, register in enumerate(REGISTERS.values()):
            row = 4 * list(KINDS).index(CASES[case][0]) + operand
            lines += [f"s_mov_b32 s30, {8 * THREADS * row}", "v_add3_u32 v11, v1, 0, s30"]
            lines.append(f"global_load_dwordx2 v[{register}:{register + 1}], v11, s[4:5]")
        lines += ["WAIT", *(f"v_readfirstlane_b32 s{20 + n}, v{n}" for n in range(2, 10) if is_scalar(case))]
        lines.append(f".byte {data}")
        if is_scalar(case):
            lines += [
                "v_mov_b32 v8, s28",
                "v_mov_b32 v9, s29",
                "s_cselect_b32 s30, 1, 0",
                "v_mov_b32 v10, s30",
            ]
        else:
            lines.append(f"v_cndmask_b32 v10, 0, 1, {vcc}")
        lines += [f"s_mov_b32 s30, {16 * THREADS * position}", "v_add3_u32 v11, v1, v1, s30"]
        lines.append("global_store_dwordx3 v11, v[8:10], s[6:7]")
    results = np.zeros((len(cases), THREADS, 2), u64)
    given = np.stack([inputs(type) for type in KINDS])
    run(
        assembled("\n".join(lines), chip, 2),
        given,
        results,
        chip=chip,
        grid=THREADS // wave,
        block=wave,
        fast=True,
    )
    return dict(zip(cases, results))


def mismatch(chip, case, got):
    (type, expected), wave = CASES[case], CHIPS[chip].wave
    operands = np.repeat(inputs(type)[:, ::wave], wave, 1) if is_scalar(case) else inputs(type)
    with np.errstate(all="ignore"):
        want = expected(*map(Pair, operands))
    want, flag = want if isinstance(want, tuple) else (want, None)
    bits = got[:, 0].astype(f"u{want.itemsize}")
    is_wrong = bits != want.view(bits.dtype)
    if want.dtype.kind == "f":
        is_wrong &= ~(np.isnan(want) & np.isnan(bits.view(want.dtype)))
    if flag is not None:
        is_wrong |= got[:, 1] != flag
    if is_wrong.any():
        lane = is_wrong.argmax()
        return f"{case}: {list(map(hex, operands[:, lane]))} gave {list(map(hex, got[lane]))}, not {want[lane]!r}"


@pytest.mark.parametrize("chip", [*QUICK, *(pytest.param(chip, marks=pytest.mark.slow) for chip in OTHERS)])
def test_values_follow_the_manuals(chip):
    assert len(outcomes(chip)) > 100
    wrong = [problem for case, got in outcomes(chip).items() if (problem := mismatch(chip, case, got))]
    assert not wrong, "\n".join(wrong)


@pytest.mark.slow
def test_every_case_has_a_chip():
    assert set(CASES).difference(*map(encoded, QUICK + OTHERS)) == set()
