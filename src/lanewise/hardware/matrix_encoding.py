"""How matrix instructions are encoded and issued: the facts that only descriptions of them need."""

from __future__ import annotations

from lanewise.hardware.chips import Feature
from lanewise.hardware.matrix_forms import MatrixForm

# VOP3P opcodes in hexadecimal, by mnemonic. A scaled instruction has a prefix, and then this opcode.
_OPCODES = """
    mfma_f32_16x16x16_bf16=61 mfma_f32_16x16x16_f16=4d mfma_f32_16x16x16bf16_1k=67 mfma_f32_16x16x16f16=4d
    mfma_f32_16x16x1_4b_f32=41 mfma_f32_16x16x1f32=41 mfma_f32_16x16x2bf16=69 mfma_f32_16x16x32_bf16=35
    mfma_f32_16x16x32_bf8_bf8=70 mfma_f32_16x16x32_bf8_fp8=71 mfma_f32_16x16x32_f16=54
    mfma_f32_16x16x32_fp8_bf8=72 mfma_f32_16x16x32_fp8_fp8=73 mfma_f32_16x16x4_4b_bf16=5e
    mfma_f32_16x16x4_4b_f16=49 mfma_f32_16x16x4_f32=45 mfma_f32_16x16x4bf16_1k=64 mfma_f32_16x16x4f16=49
    mfma_f32_16x16x4f32=45 mfma_f32_16x16x8_xf32=3e mfma_f32_16x16x8bf16=6d mfma_f32_32x32x16_bf16=37
    mfma_f32_32x32x16_bf8_bf8=74 mfma_f32_32x32x16_bf8_fp8=75 mfma_f32_32x32x16_f16=55
    mfma_f32_32x32x16_fp8_bf8=76 mfma_f32_32x32x16_fp8_fp8=77 mfma_f32_32x32x1_2b_f32=40
    mfma_f32_32x32x1f32=40 mfma_f32_32x32x2_f32=44 mfma_f32_32x32x2bf16=68 mfma_f32_32x32x2f32=44
    mfma_f32_32x32x4_2b_bf16=5d mfma_f32_32x32x4_2b_f16=48 mfma_f32_32x32x4_xf32=3f
    mfma_f32_32x32x4bf16=6c mfma_f32_32x32x4bf16_1k=63 mfma_f32_32x32x4f16=48 mfma_f32_32x32x8_bf16=60
    mfma_f32_32x32x8_f16=4c mfma_f32_32x32x8bf16_1k=66 mfma_f32_32x32x8f16=4c mfma_f32_4x4x1_16b_f32=42
    mfma_f32_4x4x1f32=42 mfma_f32_4x4x2bf16=6b mfma_f32_4x4x4_16b_bf16=5f mfma_f32_4x4x4_16b_f16=4a
    mfma_f32_4x4x4bf16_1k=65 mfma_f32_4x4x4f16=4a mfma_f64_16x16x4_f64=6e mfma_f64_16x16x4f64=6e
    mfma_f64_4x4x4_4b_f64=6f mfma_f64_4x4x4f64=6f mfma_i32_16x16x16i8=55 mfma_i32_16x16x32_i8=57
    mfma_i32_16x16x4_4b_i8=51 mfma_i32_16x16x4i8=51 mfma_i32_16x16x64_i8=36 mfma_i32_32x32x16_i8=56
    mfma_i32_32x32x32_i8=38 mfma_i32_32x32x4_2b_i8=50 mfma_i32_32x32x4i8=50 mfma_i32_32x32x8i8=54
    mfma_i32_4x4x4_16b_i8=52 mfma_i32_4x4x4i8=52 mfma_scale_f32_16x16x128_f8f6f4=2d
    mfma_scale_f32_32x32x64_f8f6f4=2e smfmac_f32_16x16x128_bf8_bf8=3b smfmac_f32_16x16x128_bf8_fp8=3c
    smfmac_f32_16x16x128_fp8_bf8=3d smfmac_f32_16x16x128_fp8_fp8=43 smfmac_f32_16x16x32_bf16=66
    smfmac_f32_16x16x32_f16=62 smfmac_f32_16x16x64_bf16=39 smfmac_f32_16x16x64_bf8_bf8=78
    smfmac_f32_16x16x64_bf8_fp8=79 smfmac_f32_16x16x64_f16=5a smfmac_f32_16x16x64_fp8_bf8=7a
    smfmac_f32_16x16x64_fp8_fp8=7b smfmac_f32_32x32x16_bf16=68 smfmac_f32_32x32x16_f16=64
    smfmac_f32_32x32x32_bf16=46 smfmac_f32_32x32x32_bf8_bf8=7c smfmac_f32_32x32x32_bf8_fp8=7d
    smfmac_f32_32x32x32_f16=5b smfmac_f32_32x32x32_fp8_bf8=7e smfmac_f32_32x32x32_fp8_fp8=7f
    smfmac_f32_32x32x64_bf8_bf8=4b smfmac_f32_32x32x64_bf8_fp8=4e smfmac_f32_32x32x64_fp8_bf8=4f
    smfmac_f32_32x32x64_fp8_fp8=53 smfmac_i32_16x16x128_i8=3a smfmac_i32_16x16x64_i8=6a
    smfmac_i32_32x32x32_i8=6c smfmac_i32_32x32x64_i8=47 swmmac_bf16_16x16x32_bf16=53
    swmmac_bf16_16x16x64_bf16=68 swmmac_bf16f32_16x16x64_bf16=69 swmmac_f16_16x16x128_bf8_bf8=7a
    swmmac_f16_16x16x128_bf8_fp8=79 swmmac_f16_16x16x128_fp8_bf8=78 swmmac_f16_16x16x128_fp8_fp8=77
    swmmac_f16_16x16x32_f16=52 swmmac_f16_16x16x64_f16=67 swmmac_f32_16x16x128_bf8_bf8=76
    swmmac_f32_16x16x128_bf8_fp8=75 swmmac_f32_16x16x128_fp8_bf8=74 swmmac_f32_16x16x128_fp8_fp8=73
    swmmac_f32_16x16x32_bf16=51 swmmac_f32_16x16x32_bf8_bf8=5a swmmac_f32_16x16x32_bf8_fp8=59
    swmmac_f32_16x16x32_f16=50 swmmac_f32_16x16x32_fp8_bf8=58 swmmac_f32_16x16x32_fp8_fp8=57
    swmmac_f32_16x16x64_bf16=66 swmmac_f32_16x16x64_f16=65 swmmac_i32_16x16x128_iu8=7b
    swmmac_i32_16x16x32_iu4=55 swmmac_i32_16x16x32_iu8=54 swmmac_i32_16x16x64_iu4=56
    wmma_bf16_16x16x16_bf16=43 wmma_bf16_16x16x32_bf16=63 wmma_bf16f32_16x16x32_bf16=64
    wmma_f16_16x16x128_bf8_bf8=87 wmma_f16_16x16x128_bf8_fp8=86 wmma_f16_16x16x128_fp8_bf8=85
    wmma_f16_16x16x128_fp8_fp8=84 wmma_f16_16x16x16_f16=42 wmma_f16_16x16x32_f16=61
    wmma_f16_16x16x64_bf8_bf8=71 wmma_f16_16x16x64_bf8_fp8=70 wmma_f16_16x16x64_fp8_bf8=6f
    wmma_f16_16x16x64_fp8_fp8=6e wmma_f32_16x16x128_bf8_bf8=83 wmma_f32_16x16x128_bf8_fp8=82
    wmma_f32_16x16x128_f8f6f4=33 wmma_f32_16x16x128_fp8_bf8=81 wmma_f32_16x16x128_fp8_fp8=80
    wmma_f32_16x16x16_bf16=41 wmma_f32_16x16x16_bf8_bf8=49 wmma_f32_16x16x16_bf8_fp8=48
    wmma_f32_16x16x16_f16=40 wmma_f32_16x16x16_fp8_bf8=47 wmma_f32_16x16x16_fp8_fp8=46
    wmma_f32_16x16x32_bf16=62 wmma_f32_16x16x32_f16=60 wmma_f32_16x16x4_f32=5d
    wmma_f32_16x16x64_bf8_bf8=6d wmma_f32_16x16x64_bf8_fp8=6c wmma_f32_16x16x64_fp8_bf8=6b
    wmma_f32_16x16x64_fp8_fp8=6a wmma_f32_32x16x128_f4=88 wmma_i32_16x16x16_iu4=45
    wmma_i32_16x16x16_iu8=44 wmma_i32_16x16x32_iu4=4a wmma_i32_16x16x64_iu8=72
    wmma_scale16_f32_16x16x128_f8f6f4=33 wmma_scale16_f32_32x16x128_f4=88
    wmma_scale_f32_16x16x128_f8f6f4=33 wmma_scale_f32_32x16x128_f4=88
"""
_OPCODE_OF = dict(entry.split("=") for entry in _OPCODES.split())


def opcode(form: MatrixForm) -> int:
    return int(_OPCODE_OF[form.mnemonic.removeprefix("v_")], 16)


def overlap_cycles(form: MatrixForm) -> int | None:
    """The cycles in which other vector instructions can run beside this one, where a source says."""
    row, has = form.row, form.chip.has
    if form.cycles is None or (row.sparse and row.needs is Feature.MFMA_WIDE_K):
        return None
    if Feature.WMMA in has or row.a_type == "f64" or (row.a_type == "f32" and Feature.MFMA_CDNA3 in has):
        return 0
    if row.scale_block:
        return form.cycles - (12 if max(form.a.width, form.b.width) == 8 else 8)
    slow_to_issue = (
        row.sparse or row.needs is Feature.MFMA_WIDE_K or form.chip.registers.accumulators == "separate"
    )
    return form.cycles - (8 if slow_to_issue else 4)


def register_alignment(form: MatrixForm) -> int:
    """Operands of several registers start at a multiple of this many."""
    return 2 if Feature.MFMA_F64 in form.chip.has or form.row.needs is Feature.WMMA_WIDE_K else 1


def register_files(form: MatrixForm, operand: str) -> str:
    """Whether an operand can be in ordinary registers, accumulation registers, or either."""
    accumulators = form.chip.registers.accumulators
    if accumulators == "none" or operand not in "ABCD":
        return "VGPRs"
    return "AGPRs" if accumulators == "separate" and operand in "CD" else "VGPRs or AGPRs"


def negation_bits(form: MatrixForm) -> tuple[int, int]:
    """The bits that WMMA's `neg` and `neg_hi` fields can have set. Bits 0, 1 and 2 stand for A, B and C.

    For integers, `neg` says that A or B is signed. For 16-bit floats on RDNA, `neg` negates the low half of
    each register of A or B, and `neg_hi` the high half. For C, `neg_hi` takes the absolute value first.
    """
    row = form.row
    if row.needs is Feature.WMMA_WIDE_K or row.d_type == "i32":
        return 3 * ("signA" in row.operands) | 4 * ("modC" in row.operands), 4 * ("modC" in row.operands)
    bits = (3 if row.sparse else 7) if "wmma" in row.kind and form.a.width == 16 else 0
    return bits, bits
