"""Each guard gives NumPy's value, and without it LLVM is still wrong. When it no longer is, delete the guard."""

import re
from fractions import Fraction
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from support import hunting
from support.harness import llvm, run
from support.lanes import assert_same_bits

import lanewise as lw
from lanewise.codegen.guards.flow import tangled_branches
from lanewise.codegen.guards.listing import Listing
from lanewise.codegen.guards.patterns import operands, results
from lanewise.codegen.guards.table import GUARDS
from lanewise.codegen.job import Job
from lanewise.hardware.chips import CHIPS

BF16, NAN, LANE = ml_dtypes.bfloat16, np.nan, np.arange(128)
TYPES = {"f2": "half", "f4": "float", "V2": "bfloat", "i2": "i16", "i4": "i32", "i8": "i64"}


class Case(NamedTuple):
    """`body` makes %r of %a and %b, which start with the given values and go on with random ones."""

    chip: str
    dtype: object
    a: list
    b: list
    body: str
    want: object
    shows_as: str = ""
    """In the assembly, where only a real chip would give the wrong value."""
    wave: int | None = None


def bytes_product(a, b):
    return (a & 255) * (b & 255)


def clamped_byte(x):
    return np.clip(x >> 7, 0, 255)


@np.vectorize
def eight_digits(x):
    unit = 1 << max(int(x).bit_length() - 8, 0)
    return round(Fraction(int(x), unit)) * unit


def from_left(a):
    return np.where(LANE % 16, np.roll(a, 1), 0)


def tangled(a, b):
    value = int(a) & 255
    for round in range(3):
        value += 3 * (round == 0 and b & 1)
        while value & 4 and (round or b & 1):
            value += 3
        value *= 5
    return value


def two_loops(a, b):
    """The flag is set anew in any round but the first."""
    return np.where((b < 0) & ((a < 0) | (b & 1 == 1) | (b & 31 > 20)), 7, 9)


BYTES = "%x = and i32 %a, 255 ; %y = and i32 %b, 255 ; %p = mul i32 %x, %y ; %h = lshr i32 %p, 8"
CLAMP = "%{0}1 = ashr i32 %{0}, 7 ; %{0}2 = call i32 @llvm.smax.i32(i32 %{0}1, i32 0) ; "
CLAMP += "%{0}3 = call i32 @llvm.smin.i32(i32 %{0}2, i32 255)"
DPP = "%m = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %a, i32 273, i32 15, i32 15, i1 true)"
HALVES = " ; ".join(
    f"%{v}{n} = extractelement <2 x half> %{v}v, i32 {n} ; %{v}{n}w = fpext half %{v}{n} to float"
    for v in "ab"
    for n in (0, 1)
)
CASES = {
    "narrow-division": [
        Case(
            "gfx942",
            "i4",
            [13644410],
            [2],
            "%x = and i32 %a, 16777215 ; %z = and i32 %b, 255 ; %y = or i32 %z, 1 ; %r = urem i32 %x, %y",
            lambda a, b: (a & 0xFFFFFF) % (b & 255 | 1),
        ),
        Case(
            "gfx1201",
            "i8",
            [-(2**31)],
            [-1],
            "%n = trunc i64 %a to i32 ; %m = trunc i64 %b to i32 ; "
            "%x = sext i32 %n to i64 ; %y = sext i32 %m to i64 ; %r = sdiv i64 %x, %y",
            lambda a, b: np.trunc(a.astype("i4") / b.astype("i4")),
        ),
    ],
    "dot4": [
        Case(
            "gfx942",
            "i4",
            [200],
            [100],
            f"{BYTES} ; %r = add i32 %p, %h",
            lambda a, b: bytes_product(a, b) * 257 >> 8,
        ),
        Case(
            "gfx1100",
            "i4",
            [200],
            [100],
            f"{BYTES} ; %s = add i32 %p, %h ; %r = call i32 @llvm.amdgcn.udot4(i32 %x, i32 %y, i32 %s, i1 false)",
            lambda a, b: bytes_product(a, b) * 513 >> 8,
        ),
    ],
    "dot2": [
        Case(
            "gfx90a",
            "i4",
            [0x00020001] * 128,
            [0x64006400] * 128,
            f"%av = bitcast i32 %a to <2 x half> ; %bv = bitcast i32 %b to <2 x half> ; {HALVES} ; "
            "%s = call contract float @llvm.fma.f32(float %a0w, float %b0w, float 1.0) ; "
            "%u = call contract float @llvm.fma.f32(float %a1w, float %b1w, float %s) ; %r = bitcast float %u to i32",
            lambda a, b: np.full(128, 1 + 3 / 2**14, "f4").view("i4"),
            "v_dot2",
        )
    ],
    "bitop3": [
        Case(
            "gfx950",
            "i4",
            [0x2BCDEF00],
            [],
            "%o = and i32 %a, 1 ; %d = sub i32 1001, %o ; %x = xor i32 %o, 1 ; %s = or i32 %d, %x ; "
            "%k = call i32 @llvm.amdgcn.bitop3.i32(i32 %a, i32 %b, i32 %t, i32 202) ; %r = add i32 %s, %k",
            lambda a, b: (1001 - (a & 1) | a & 1 ^ 1) + (a & b | ~a & LANE),
        )
    ],
    "shift-and-pack": [
        Case(
            "gfx950",
            "i4",
            [-5, 900],
            [700, -1],
            f"{CLAMP.format('a')} ; {CLAMP.format('b')} ; %h = shl i32 %b3, 8 ; %r = or i32 %h, %a3",
            lambda a, b: clamped_byte(b) << 8 | clamped_byte(a),
        )
    ],
    "sign-bytes": [
        Case(
            "gfx1100",
            "i4",
            [-0x12345678],
            [0],
            "%s = ashr i32 %a, 16 ; %x = and i32 %b, 16776960 ; %y = and i32 %s, -16777216 ; %u = lshr i32 %s, 16 ; "
            "%z = and i32 %u, 255 ; %w = or i32 %x, %y ; %r = or i32 %w, %z",
            lambda a, b: np.where(a < 0, b | ~0xFFFF00, b & 0xFFFF00),
        )
    ],
    "sdwa": [
        Case(
            "gfx942",
            "i4",
            [0x8000],
            [],
            "%n = trunc i32 %a to i16 ; %s = ashr i16 %n, 8 ; %w = zext i16 %s to i32 ; %r = sub i32 %a, %w",
            lambda a, b: a - (a.astype("i2") >> 8).astype("u2"),
        )
    ],
    "masked-thread-id": [
        Case(
            "gfx942",
            "i4",
            list(LANE),
            [],
            "%m = shl i32 %a, 6 ; %i = and i32 %t, %m ; %at = getelementptr i32, ptr addrspace(1) %bs, i32 %i ; "
            "%r = load i32, ptr addrspace(1) %at",
            lambda a, b: b[LANE & a << 6],
        )
    ],
    "wave-sum": [
        Case(
            "gfx942",
            "i4",
            [],
            [],
            "%s = call i32 @llvm.amdgcn.wave.reduce.add.i32(i32 3, i32 0) ; %r = add i32 %a, %s",
            lambda a, b: a + 192,
        )
    ],
    "narrowed-product": [
        Case(
            "gfx942",
            "f4",
            [-1, 0],
            [0, -3],
            "%p = fmul float %a, %b ; %r = fptrunc float %p to half",
            lambda a, b: (a * b).astype("f2"),
        ),
        Case(
            "gfx1151",
            "f4",
            [-1, -0.0],
            [],
            "%p = fdiv float %a, 0x7FF0000000000000 ; %r = fptrunc float %p to half",
            lambda a, b: a / np.inf,
        ),
        Case(
            "gfx942",
            "f4",
            [-0.0],
            [],
            "%p = call float @llvm.powi.f32.i32(float %a, i32 3) ; %r = fptrunc float %p to half",
            lambda a, b: a * a * a,
        ),
    ],
    "half-beside-bf16": [
        Case(
            "gfx1250",
            "f2",
            [],
            [],
            "%x = fpext half %a to float ; %p = call float @llvm.fma.f32(float %x, float 3.0, float 1.0) ; "
            "%r = fptrunc float %p to bfloat",
            lambda a, b: a.astype("f4") * 3 + 1,
        )
    ],
    "bf16-product": [
        Case("gfx1250", BF16, [-1, 0], [0, -3], "%r = fmul bfloat %a, %b", np.multiply),
        Case("gfx1250", BF16, [-1, -0.0], [], "%r = fdiv bfloat %a, 0xR7F80", lambda a, b: a * BF16(0)),
        Case(
            "gfx1250",
            BF16,
            [-1, 0],
            [0, -3],
            "%v = insertelement <2 x bfloat> <bfloat 2.0, bfloat 2.0>, bfloat %b, i32 1 ; "
            "%r = call bfloat @llvm.vector.reduce.fmul.v2bf16(bfloat %a, <2 x bfloat> %v)",
            lambda a, b: a * BF16(2) * b,
        ),
    ],
    "unsigned-distance": [
        Case(
            "gfx1151",
            "i8",
            [1],
            [],
            "%u = insertelement <2 x i64> poison, i64 %a, i32 0 ; %v = insertelement <2 x i64> %u, i64 %b, i32 1 ; "
            + distance.replace("K", "<i64 -1, i64 7>")
            + " ; %r = call i64 @llvm.vector.reduce.xor.v2i64(<2 x i64> %d)",
            lambda a, b: ~a ^ np.where(b.view("u8") > 7, b - 7, 7 - b),
        )
        for distance in (
            "%c = icmp ugt <2 x i64> %v, K ; %x = sub <2 x i64> %v, K ; %y = sub <2 x i64> K, %v ; "
            "%d = select <2 x i1> %c, <2 x i64> %x, <2 x i64> %y",
            "%x = call <2 x i64> @llvm.umax(<2 x i64> %v, <2 x i64> K) ; "
            "%y = call <2 x i64> @llvm.umin(<2 x i64> %v, <2 x i64> K) ; %d = sub <2 x i64> %x, %y",
        )
    ],
    "chosen-zero": [
        Case(
            "gfx950",
            "f4",
            [-0.0, NAN],
            [],
            "%c = fcmp olt float %a, 0.0 ; %r = select i1 %c, float %a, float 0.0",
            lambda a, b: np.where(a < 0, a, 0),
        )
    ],
    "maximum-with-itself": [
        Case(
            "gfx1201",
            "f4",
            [-0.25],
            [1],
            "%p = fmul float %a, %b ; %n = call float @llvm.fabs.f32(float %p) ; "
            "%m = call float @llvm.maxnum.f32(float %n, float %p) ; "
            "%r = call float @llvm.amdgcn.fmed3.f32(float %m, float 0.0, float 1.0)",
            lambda a, b: np.minimum(abs(a * b), 1),
        )
    ],
    "clamped-dot": [
        Case(
            "gfx1201",
            "f4",
            [2],
            [0],
            "%z = call float @llvm.amdgcn.fmed3.f32(float %a, float -4.0, float 4.0) ; "
            "%w = call float @llvm.rint.f32(float %z) ; "
            "%d = call float @llvm.amdgcn.fdot2(<2 x half> zeroinitializer, <2 x half> splat (half 1.0), "
            "float %w, i1 false) ; %r = call float @llvm.amdgcn.fmed3.f32(float %d, float 0.0, float 1.0)",
            lambda a, b: np.clip(np.rint(a), 0, 1) + 0.0,
        ),
        Case(
            "gfx1201",
            "i4",
            list(0x3C003800 + 8 * LANE),
            [0x34003C00] * 128,
            f"%av = bitcast i32 %a to <2 x half> ; %bv = bitcast i32 %b to <2 x half> ; {HALVES} ; "
            "%p = fmul contract float %a0w, %b0w ; %s = fadd contract float %p, 0.0 ; "
            "%q = fmul contract float %a1w, %b1w ; %u = fadd contract float %s, %q ; "
            "%c = call float @llvm.amdgcn.fmed3.f32(float %u, float 0.0, float 1.0) ; %r = bitcast float %c to i32",
            lambda a, b: np.minimum(a.view("f2")[::2].astype("f4") + 0.25, 1).view("i4"),
        ),
    ],
    "product-of-24-bits": [
        Case(
            "gfx906",
            "i8",
            [-1],
            [77],
            "%x = and i64 %a, 16777215 ; %y = and i64 %b, 65535 ; %p = mul i64 %x, %y ; %r = add i64 %p, -17",
            lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFF) - 17,
        ),
        Case(
            "gfx942",
            "i8",
            [-1],
            [77],
            "%v = load i96, ptr addrspace(1) %as ; %w = zext i64 %b to i96 ; %k = xor i96 %v, %w ; "
            "%x = and i96 %k, 16777215 ; %y = and i96 %w, 65535 ; %p = mul i96 %x, %y ; %h = lshr i96 %p, 3 ; "
            "%l = trunc i96 %p to i64 ; %n = trunc i96 %h to i64 ; %s = add i64 %l, %a ; %r = xor i64 %s, %n",
            lambda a, b: (p := ((a[0] ^ b) & 0xFFFFFF) * (b & 0xFFFF)) + a ^ p >> 3,
        ),
    ],
    "stochastic-fp4": [
        Case(
            "gfx950",
            "i4",
            [],
            [],
            "%r = call i32 @llvm.amdgcn.cvt.scalef32.sr.pk.fp4.f32(i32 %a, <2 x float> <float 1.0, float 2.0>, "
            "i32 %b, float 1.0, i32 1)",
            lambda a, b: a & ~0xFF00 | 0x4200,
        )
    ],
    "difference-from-zero": [
        Case(
            "gfx1100",
            "f4",
            [0],
            [2],
            "%d = fsub float 0.0, %a ; %r = fmul float %d, %b",
            lambda a, b: (0 - a) * b,
        ),
        Case(
            "gfx1030",
            "f4",
            [0],
            [0],
            "%u = insertelement <2 x float> poison, float %a, i32 0 ; "
            "%v = insertelement <2 x float> %u, float %b, i32 1 ; "
            "%n = fneg <2 x float> %v ; %r = call float @llvm.vector.reduce.fadd.v2f32(float 0.0, <2 x float> %n)",
            lambda a, b: 0 - a - b,
        ),
    ],
    "late-constant": [
        Case(
            "gfx950",
            BF16,
            [0],
            [],
            f"%z = call bfloat @llvm.{function}.bf16(bfloat {constant}) ; %r = fsub bfloat %z, %a",
            lambda a, b: BF16(0) - a,
        )
        for function, constant in (("fabs", "-0.0"), ("floor", "0.5"))
    ],
    "bf16-as-half": [
        Case(
            "gfx942",
            BF16,
            [2.0**20, 2.0**17],
            [-(2.0**20), 2.0**-30],
            f"%x = fpext bfloat %a to {wide} ; %y = fpext bfloat %b to {wide} ; "
            f"%z = {opcode} {wide} %x, %y ; %r = fptrunc {wide} %z to half",
            np.errstate(over="ignore")(lambda a, b, f=f: f(a.astype("f8"), b.astype("f8")).astype("f2")),
        )
        for wide, opcode, f in (("float", "fmul", np.multiply), ("double", "fadd", np.add))
    ],
    "negated-median": [
        Case(
            "gfx942",
            "f4",
            [NAN],
            [1],
            "%m = call float @llvm.amdgcn.fmed3.f32(float %a, float %b, float 2.0) ; %r = fneg float %m",
            lambda a, b: -np.where(np.isnan(a), np.minimum(b, 2), np.sort([a, b, 0 * b + 2], axis=0)[1]),
        )
    ],
    "ordered-inequality": [
        Case(
            "gfx942",
            "f4",
            [NAN, 10],
            [],
            "%c = fcmp one float %a, 10.0 ; %r = select i1 %c, float %b, float 10.0",
            lambda a, b: np.where((a < 10) | (a > 10), b, 10),
        )
    ],
    "ballot-of-inequality": [
        Case(
            "gfx1100",
            "f4",
            [NAN] * 128,
            [],
            "%c = fcmp one float %a, %b ; %m = call i32 @llvm.amdgcn.ballot.i32(i1 %c) ; %r = uitofp i32 %m to float",
            lambda a, b: np.zeros(128),
        )
    ],
    "packed-negative-zero": [
        Case(
            "gfx908",
            "i4",
            [],
            [],
            "%v = bitcast i32 %a to <2 x half> ; %z = insertelement <2 x half> %v, half -0.0, i32 1 ; "
            "%s = fmul <2 x half> %z, splat (half 1.0) ; store <2 x half> %s, ptr addrspace(1) %b.at ; "
            "%r = load volatile i32, ptr addrspace(1) %b.at",
            lambda a, b: a & 0xFFFF | -(2**31),
        ),
        Case(
            "gfx1030",
            "i4",
            [],
            [],
            "%n = bitcast i32 %a to <2 x i16> ; %x = sitofp <2 x i16> %n to <2 x float> ; "
            "%v = fmul <2 x float> %x, splat (float 1.5) ; %c = fcmp olt <2 x float> %v, <float -0.0, float 2.0> ; "
            "%f = select <2 x i1> %c, <2 x float> <float -0.0, float 2.0>, <2 x float> <float -0.0, float 4.0> ; "
            "%h = fptrunc <2 x float> %f to <2 x bfloat> ; %r = bitcast <2 x bfloat> %h to i32",
            lambda a, b: np.where(a >> 16 < 2, 0x40008000, 0x40808000),
        ),
        Case(
            "gfx1201",
            "i4",
            [0x3800],
            [],
            "%own = alloca [8 x half], align 16, addrspace(5) ; "
            "store [8 x half] zeroinitializer, ptr addrspace(5) %own ; "
            "%h = load half, ptr addrspace(1) %as ; %c = fcmp uno half %h, %h ; %z = select i1 %c, half 1.0, half %h ; "
            "%low = getelementptr half, ptr addrspace(5) %own, i32 2 ; store half %z, ptr addrspace(5) %low ; "
            "%high = getelementptr half, ptr addrspace(5) %own, i32 3 ; store half -0.0, ptr addrspace(5) %high ; "
            "%i = and i32 %b, 3 ; %at = getelementptr i32, ptr addrspace(5) %own, i32 %i ; "
            "%r = load i32, ptr addrspace(5) %at",
            lambda a, b: np.where(b & 3 == 1, 0x3800 - 2**31, 0),
        ),
    ],
    "wide-comparison": [
        Case(
            "gfx1100",
            "i8",
            [],
            [],
            "%x = zext i64 %a to i128 ; %y = zext i64 %b to i128 ; %w = mul i128 %x, %y ; "
            f"%c = icmp ne i128 %w, {2**110 - 1} ; %s = select i1 %c, i128 %y, i128 {2**110 - 1} ; "
            "%u = mul i128 %s, 2 ; %h = lshr i128 %u, 64 ; %r = trunc i128 %h to i64",
            lambda a, b: b < 0,
        )
    ],
    "bf16-constant": [
        Case(
            "gfx1250",
            "i4",
            [0x40004080] * 128,
            [],
            "%v = bitcast i32 %a to <2 x bfloat> ; %s = fadd <2 x bfloat> %v, splat (bfloat 1.0) ; "
            "%r = bitcast <2 x bfloat> %s to i32",
            lambda a, b: (a.view(BF16) + BF16(1)).view("i4"),
            r"v_pk_\w+_bf16 .* 1\.0",
        )
    ],
    "dpp-operand": [
        Case(
            "gfx942",
            "i4",
            [],
            [],
            f"{DPP} ; %r = sub i32 %a, %m",
            lambda a, b: a - from_left(a),
            r"subrev\w+dpp",
        )
    ],
    "sum-before-carry": [
        Case(
            "gfx942",
            "i4",
            [-1],
            [1],
            "%q = call {i32, i1} @llvm.uadd.with.overflow.i32(i32 %t, i32 %b) ; %c = extractvalue {i32, i1} %q, 1 ; "
            "%l = extractvalue {i32, i1} %q, 0 ; %s = add i32 %a, %b ; %w = zext i1 %c to i32 ; "
            "%p = call {i32, i1} @llvm.uadd.with.overflow.i32(i32 %s, i32 %w) ; %o = extractvalue {i32, i1} %p, 1 ; "
            "%v = extractvalue {i32, i1} %p, 0 ; %r = select i1 %o, i32 %l, i32 %v",
            lambda a, b: a + b + ((b < 0) & (b + LANE >= 0)),
        )
    ],
    "bit-in-both-senses": [
        Case(
            "gfx908",
            "i8",
            [],
            [],
            "%u = load i32, ptr addrspace(1) %bs ; %i = and i32 %u, 1 ; %j = and i32 %t, 1 ; "
            "%v = insertelement <2 x i64> zeroinitializer, i64 12345, i32 %i ; "
            "%r = extractelement <2 x i64> %v, i32 %j",
            lambda a, b: np.where((LANE ^ b[0]) & 1, 0, 12345),
        )
    ],
    "overlapping-accesses": [
        Case(
            "gfx1200",
            "i8",
            [],
            [],
            "%one = getelementptr i8, ptr addrspace(1) %a.at, i32 1 ; %x = load i16, ptr addrspace(1) %one, align 1 ; "
            "%four = getelementptr i8, ptr addrspace(1) %a.at, i32 4 ; %y = load i16, ptr addrspace(1) %four ; "
            "%v = load <2 x i16>, ptr addrspace(1) %a.at, align 8 ; "
            "%z = call i16 @llvm.vector.reduce.xor.v2i16(<2 x i16> %v) ; "
            "%s = xor i16 %x, %y ; %u = xor i16 %s, %z ; %r = zext i16 %u to i64",
            lambda a, b: (a ^ a >> 8 ^ a >> 16 ^ a >> 32) & 0xFFFF,
        )
    ],
    "element-index": [
        Case(
            "gfx950",
            "i8",
            [],
            [],
            "%v = load <2 x i32>, ptr addrspace(1) %a.at ; br label %loop ; loop: ; "
            "%n = phi i64 [0, %entry], [%m, %loop] ; %m = add i64 %n, 1 ; %most = and i64 %b, 7 ; "
            "%more = icmp ult i64 %n, %most ; br i1 %more, label %loop, label %end ; end: ; "
            "%k = load i32, ptr addrspace(1) %a.at ; %i = urem i32 %k, 2 ; %r = extractelement <2 x i32> %v, i32 %i",
            lambda a, b: (a >> 32 * (a & 1)).astype("i4"),
        )
    ],
    "overflowing-half": [
        Case(
            "gfx1200",
            "i4",
            [],
            [],
            "%m = and i32 %a, 2130706432 ; %h = sitofp i32 %m to half ; %w = fpext half %h to float ; "
            "%r = bitcast float %w to i32",
            lambda a, b: np.where(a & 0x7F000000, 0x7F800000, 0),
        )
    ],
    "huge-bf16-bound": [
        Case(
            "gfx906",
            "f4",
            [3.39e38, 3e38, 1.8e38],
            [],
            f"%h = fptrunc float %a to bfloat ; {test} ; %r = select i1 %c, float 1.0, float %b",
            lambda a, b, bound=bound: np.where(a.astype(BF16).astype("f4") >= bound, 1, b),
        )
        for test, bound in [
            ("%c = fcmp oge bfloat %h, 0xR7F7F", 255 * 2.0**120),
            ("%w = fpext bfloat %h to float ; %c = fcmp oge float %w, 0x47E8000000000000", 1.5 * 2.0**127),
        ]
    ],
    "tangled-branches": [
        Case(
            "gfx942",
            "i4",
            [],
            [],
            "%s = and i32 %a, 255 ; %odd = trunc i32 %b to i1 ; br i1 %odd, label %x, label %y ; "
            "x: ; %xv = phi i32 [%s, %entry], [%v, %m] ; %xn = phi i32 [0, %entry], [%n, %m] ; "
            "%xw = add i32 %xv, 3 ; store volatile i32 %xw, ptr addrspace(1) %b.at ; br label %m ; "
            "m: ; %v = phi i32 [%xw, %x], [%r, %y] ; %n = phi i32 [%xn, %x], [%more, %y] ; "
            "%bit = and i32 %v, 4 ; %set = icmp ne i32 %bit, 0 ; br i1 %set, label %x, label %y ; "
            "y: ; %yv = phi i32 [%s, %entry], [%v, %m] ; %yn = phi i32 [0, %entry], [%n, %m] ; "
            "%r = mul i32 %yv, 5 ; %more = add i32 %yn, 1 ; %again = icmp ult i32 %more, 3 ; "
            "br i1 %again, label %m, label %end ; end:",
            np.vectorize(tangled),
        ),
    ],
    "flag-of-two-loops": [
        Case(
            "gfx906",
            "i4",
            [],
            [],
            "%first = icmp slt i32 %a, 0 ; %k = and i32 %b, 31 ; %set = icmp slt i32 %b, 0 ; br label %inner ; "
            "inner: ; %n = phi i32 [%k, %entry], [%half, %inner], [%less, %outer] ; "
            "%f = phi i1 [%first, %entry], [%set, %inner], [%both, %outer] ; "
            "%half = lshr i32 %n, 1 ; %odd = trunc i32 %n to i1 ; br i1 %odd, label %inner, label %outer ; "
            "outer: ; %both = and i1 %set, %f ; %less = sub i32 %n, 3 ; %again = icmp ugt i32 %n, 20 ; "
            "br i1 %again, label %inner, label %end ; end: ; %r = select i1 %both, i32 7, i32 9",
            two_loops,
        )
    ],
    "hoisted-move": [
        Case(
            "gfx1200",
            "i4",
            [1, 2, 3, 0],
            [],
            "%k = load i8, ptr addrspace(1) %a.at ; "
            "switch i8 %k, label %other [i8 2, label %two i8 1, label %one] ; "
            "two: ; %x = load i32, ptr addrspace(1) %a.at ; br label %end ; "
            "one: ; %y = load i32, ptr addrspace(1) %b.at ; br label %end ; "
            "other: ; %z = zext i8 %k to i32 ; br label %end ; "
            "end: ; %r = phi i32 [%z, %other], [%y, %one], [%x, %two]",
            lambda a, b: np.select([a & 255 == 1, a & 255 == 2], [b, a], a & 255),
        )
    ],
    "reduction-over-comparison": [
        Case(
            "gfx1250",
            "i4",
            [2],
            [],
            "%u = load i32, ptr addrspace(1) %as ; %c = icmp eq i32 %u, 2 ; "
            "%m = call i32 @llvm.amdgcn.wave.reduce.min.i32(i32 %a, i32 0) ; "
            "%k = select i1 %c, i32 2503, i32 0 ; %r = xor i32 %m, %k",
            lambda a, b: a.reshape(-1, 32).min(axis=1).repeat(32) ^ 2503,
        )
    ],
    "product-of-signs": [
        Case(
            "gfx1030",
            "i4",
            [7],
            [],
            "%v = bitcast i32 %a to <4 x i8> ; "
            "%w = shufflevector <4 x i8> %v, <4 x i8> poison, <3 x i32> <i32 0, i32 1, i32 2> ; "
            "%c = icmp sgt <3 x i8> %w, splat (i8 -1) ; %s = sext <3 x i1> %c to <3 x i32> ; "
            "%r = call i32 @llvm.vector.reduce.mul.v3i32(<3 x i32> %s)",
            lambda a, b: np.where(a & 0x808080, 0, -1),
        )
    ],
    "last-trap": [
        Case(
            "gfx1100",
            "i4",
            [],
            [],
            "%one = icmp ult i32 %g, 5 ; br i1 %one, label %on, label %stop ; on: ; "
            "store volatile i32 %b, ptr addrspace(1) %b.at ; "
            "%two = icmp ne i32 %g, 3 ; br i1 %two, label %end, label %halt ; stop: ; call void @llvm.trap() ; "
            "unreachable ; halt: ; call void @llvm.trap() ; unreachable ; end: ; %r = add i32 %a, 1",
            lambda a, b: a + 1,
        )
    ],
    "half-registers": [
        Case(
            chip,
            "i2",
            [],
            [],
            "%x = load half, ptr addrspace(1) %as ; %y = load half, ptr addrspace(1) %bs ; "
            "%nan = fcmp uno half %y, %y ; %sign = select i1 %nan, half 0xH7E00, half %y ; br label %loop ; loop: ; "
            "%v = phi half [%x, %entry], [%w, %loop] ; %n = phi i32 [0, %entry], [%m, %loop] ; "
            "%w = call half @llvm.copysign.f16(half %v, half %sign) ; %m = add i32 %n, 1 ; "
            f"%more = icmp ult i32 %n, %g ; br i1 %more, label %loop, label %end ; end: ; {assembly}"
            "%r = bitcast half %w to i16",
            lambda a, b: np.full(128, np.copysign(a.view("f2")[0], b.view("f2")[0])).view("i2"),
        )
        for chip, assembly in (
            ("gfx1100", ""),
            ("gfx1151", ""),
            ("gfx1100", 'call void asm sideeffect "v_mov_b16 v9.h, v9.l", "~{v9}"() ; '),
        )
    ],
    "permute-within-halves": [
        Case(
            "gfx1030",
            "i4",
            [],
            [],
            "%r = call i32 @llvm.amdgcn.ds.bpermute(i32 20, i32 %a)",
            lambda a, b: a[LANE & ~31 | 5],
            wave=64,
        )
    ],
    "upper-fp8-pair": [
        Case(
            "gfx1201",
            "i4",
            [],
            [],
            "%v = call <2 x float> @llvm.amdgcn.cvt.pk.f32.bf8(i32 1111638594, i1 true) ; "
            "%x = extractelement <2 x float> %v, i32 1 ; %n = fptosi float %x to i32 ; %r = add i32 %a, %n",
            lambda a, b: a + int(np.uint8(0x42).view(ml_dtypes.float8_e5m2)),
        )
    ],
    "clamp-to-negative-zero": [
        Case(
            "gfx906",
            "i8",
            [],
            [],
            "%v = bitcast i64 %a to <2 x i32> ; %x = sitofp <2 x i32> %v to <2 x float> ; "
            "%y = call <2 x float> @llvm.maximum.v2f32(<2 x float> %x, <2 x float> zeroinitializer) ; "
            "%z = call <2 x float> @llvm.minimum.v2f32(<2 x float> %y, <2 x float> splat (float -0.0)) ; "
            "%r = bitcast <2 x float> %z to i64",
            lambda a, b: np.full(256, -0.0, "f4").view("i8"),
        )
    ],
    "chosen-nan": [
        Case(
            "gfx1201",
            "i2",
            [],
            [],
            "%x = bitcast i16 %a to half ; %root = call half @llvm.sqrt.f16(half %x) ; %c = fcmp ult half %x, 0.0 ; "
            "%s = select i1 %c, half 0xH7E01, half %root ; %r = bitcast half %s to i16",
            lambda a, b: np.where(a.view("f2") >= 0, np.sqrt(abs(a.view("f2"))).view("i2"), 0x7E01),
        )
    ],
    "lane-of-masked-thread-id": [
        Case(
            "gfx908",
            "i4",
            list(LANE),
            [],
            "%m = shl i32 %a, 6 ; %i = and i32 %t, %m ; %r = call i32 @llvm.amdgcn.readlane.i32(i32 %i, i32 11)",
            lambda a, b: LANE & 64,
        )
    ],
    "integer-to-bf16": [
        Case(
            "gfx942",
            dtype,
            [0x40400001, -0x40BFFFFF, 0x40400000, -(2**31), 0, -1],
            [],
            f"%h = sitofp {TYPES[dtype]} %a to bfloat ; %r = fptosi bfloat %h to i64",
            lambda a, b: eight_digits(a),
        )
        for dtype in ("i4", "i8")
    ],
    "negated-clamp": [
        Case(
            "gfx942",
            "f4",
            [NAN],
            [],
            "%s = fadd float %a, 1.0 ; %m = call float @llvm.maxnum.f32(float %s, float -4.0) ; "
            "%n = call float @llvm.minnum.f32(float %m, float 0.0) ; %r = fneg float %n",
            lambda a, b: -np.fmin(np.fmax(a + 1, -4), 0),
        )
    ],
    "narrow-leading-zeros": [
        Case(
            "gfx942",
            "i2",
            [0, 1],
            [],
            "%n = call i16 @llvm.ctlz.i16(i16 %a, i1 true) ; %c = icmp eq i16 %a, 0 ; "
            "%r = select i1 %c, i16 -1, i16 %n",
            lambda a, b: [16 - int(x).bit_length() if x else -1 for x in a.view("u2")],
        )
    ],
    "merged-elements": [
        Case(
            "gfx1201",
            "i8",
            [],
            [],
            "%v = load <2 x i32>, ptr addrspace(1) %a.at ; "
            "%x = shufflevector <2 x i32> %v, <2 x i32> zeroinitializer, <2 x i32> <i32 1, i32 2> ; "
            "%y = shufflevector <2 x i32> %v, <2 x i32> zeroinitializer, <2 x i32> <i32 2, i32 0> ; "
            "%w = or <2 x i32> %x, %y ; %r = bitcast <2 x i32> %w to i64",
            lambda a, b: a << 32 | a >> 32 & 0xFFFFFFFF,
        )
    ],
    "flipped-choice": [
        Case(
            "gfx950",
            "i8",
            [],
            [],
            "%x = bitcast i64 %a to <2 x i32> ; %y = bitcast i64 %b to <2 x i32> ; "
            "%c = icmp slt <2 x i32> %x, zeroinitializer ; %s = select <2 x i1> %c, <2 x i32> %x, <2 x i32> %y ; "
            "%f = xor <2 x i32> %s, splat (i32 -2147483648) ; %r = bitcast <2 x i32> %f to i64",
            lambda a, b: (np.where(a.view("i4") < 0, a.view("i4"), b.view("i4")) ^ -(2**31)).view("i8"),
        ),
        Case(
            "gfx1250",
            "i8",
            [],
            [],
            "%x = load i64, ptr addrspace(1) %as ; %y = load i64, ptr addrspace(1) %bs ; %c = icmp eq i32 %g, 0 ; "
            f"%s = select i1 %c, i64 %x, i64 %y ; %r = xor i64 %s, {-(2**63)}",
            lambda a, b: np.full(128, a[0] ^ -(2**63)),
        ),
    ],
    "infinite-median": [
        Case(
            "gfx942",
            "f4",
            [NAN],
            [],
            "%r = call float @llvm.amdgcn.fmed3.f32(float %a, float %b, float 0xFFF0000000000000)",
            lambda a, b: np.where(np.isnan(a), -np.inf, np.minimum(a, b)),
        )
    ],
    "negated-bits": [
        Case(
            "gfx942",
            "i8",
            [],
            [],
            "%x = bitcast i64 %a to <2 x i32> ; %y = bitcast i64 %b to <2 x i32> ; "
            "%c = icmp slt <2 x i32> %x, zeroinitializer ; %s = select <2 x i1> %c, <2 x i32> %x, <2 x i32> %y ; "
            "%f = bitcast <2 x i32> %s to <4 x half> ; %n = fneg <4 x half> %f ; %r = bitcast <4 x half> %n to i64",
            lambda a, b: (-np.where(a.view("i4") < 0, a.view("i4"), b.view("i4")).view("f2")).view("i8"),
        )
    ],
    "fraction": [
        Case(
            "gfx942",
            "f4",
            [np.inf],
            [],
            "%w = call float @llvm.floor.f32(float %a) ; %d = fsub float %a, %w ; "
            "%m = call float @llvm.minnum.f32(float %d, float 0x3FEFFFFFE0000000) ; "
            "%c = fcmp uno float %a, 0.0 ; %r = select i1 %c, float %a, float %m",
            lambda a, b: np.where(np.isinf(a), 1 - 2**-24, np.nan_to_num(a) % 1),
        )
    ],
    "word-of-ones": [
        Case(
            "gfx950",
            "i8",
            [],
            [],
            "%x = bitcast i64 %a to <2 x i32> ; %y = or <2 x i32> %x, <i32 -1, i32 5> ; "
            "%r = bitcast <2 x i32> %y to i64",
            lambda a, b: a | 0x5FFFFFFFF,
        ),
        Case(
            "gfx950",
            "i8",
            [],
            [],
            "%l = and i64 %b, 4294967295 ; %n = xor i64 %l, -2 ; %r = or i64 %a, %n",
            lambda a, b: a | (b & 0xFFFFFFFF ^ -2),
        ),
    ],
    "regrouped-shuffle": [
        Case(
            "gfx1250",
            "i8",
            [],
            [],
            "%n = trunc i64 %a to i48 ; %v = bitcast i48 %n to <3 x i16> ; "
            "%s = shufflevector <3 x i16> %v, <3 x i16> poison, <3 x i32> <i32 0, i32 1, i32 0> ; "
            "%w = bitcast <3 x i16> %s to i48 ; %l = trunc i48 %w to i24 ; %r = zext i24 %l to i64",
            lambda a, b: a & 0xFFFFFF,
        )
    ],
    "wide-carry": [
        Case(
            "gfx942",
            "i8",
            [],
            [],
            f"%m = mul i64 %a, %b ; %z = and i64 %b, 255 ; {guarded_sum}",
            lambda a, b: a * b + (b & 255),
        )
        for guarded_sum in (
            "%r = call i64 @llvm.uadd.sat.i64(i64 %m, i64 %z)",
            "%s = add i64 %m, %z ; %c = icmp ult i64 %s, %z ; %r = select i1 %c, i64 %a, i64 %s",
        )
    ],
    "varying-carry": [
        Case(
            "gfx950",
            "i8",
            [-1],
            [],
            "%u = load i64, ptr addrspace(1) %as ; %l = zext i64 %u to i128 ; %v = zext i64 %b to i128 ; "
            "%h = shl i128 %v, 64 ; %x = or i128 %h, %l ; %y = add i128 %x, 18446744073709551616 ; "
            "%k = sext i64 %u to i128 ; %s = add i128 %k, %y ; "
            "%w = lshr i128 %s, 64 ; %r = trunc i128 %w to i64",
            lambda a, b: b + 1,
        )
    ],
    "zero-after-square": [
        Case(
            "gfx1151",
            "f2",
            [7 / 2**15],
            [-(2**-24)],
            "%s = call half @llvm.fma.f16(half %a, half %a, half %b) ; %r = fadd half %s, 0.0",
            lambda a, b: (a.astype("f8") ** 2 + b).astype("f2") + 0,
        )
    ],
    "narrowed-bytes": [
        Case(
            "gfx1030",
            "i4",
            [],
            [],
            "%v = load <4 x i8>, ptr addrspace(1) %a.at ; %s = shl <4 x i8> %v, splat (i8 7) ; "
            "%f = call <4 x i8> @llvm.fshl.v4i8(<4 x i8> %s, <4 x i8> %s, <4 x i8> splat (i8 7)) ; "
            "%r = bitcast <4 x i8> %f to i32",
            lambda a, b: (a & 0x01010101) << 6,
        )
    ],
    "widened-odd-vector": [
        Case(
            "gfx1030",
            "i4",
            [1, 2, 3],
            [],
            "%v = load <3 x i32>, ptr addrspace(1) %as ; %s = shl <3 x i32> %v, splat (i32 31) ; "
            "%f = call <3 x i32> @llvm.fshl.v3i32(<3 x i32> %s, <3 x i32> %s, <3 x i32> splat (i32 24)) ; "
            "%sum = call i32 @llvm.vector.reduce.add.v3i32(<3 x i32> %f) ; %r = add i32 %b, %sum",
            lambda a, b: b + (2 << 23),
        )
    ],
    "compared-as-other-type": [
        Case(
            "gfx1151",
            BF16,
            [0, -0.0],
            [],
            "%h = bitcast bfloat %a to half ; %c = fcmp oeq half %h, 0.0 ; "
            "%r = select i1 %c, bfloat %b, bfloat %a",
            lambda a, b: np.where(a == 0, b, a),
        )
    ],
}
_RESULT_TYPES = {
    "narrowed-product": "f2",
    "bf16-as-half": "f2",
    "half-beside-bf16": BF16,
    "element-index": "i4",
    "integer-to-bf16": "i8",
}


def values(first, dtype, seed):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    limits = np.iinfo(dtype) if dtype.kind == "i" else None
    array = (
        rng.integers(limits.min, limits.max, 128, dtype) if limits else rng.normal(0, 9, 128).astype(dtype)
    )
    array[: len(first)] = first
    return array


def kernel_of(case, result):
    given, made = (TYPES[np.dtype(each).str[1:]] for each in (case.dtype, result))
    lines = [f"%{v}.at = getelementptr {given}, ptr addrspace(1) %{v}s, i32 %t" for v in "ab"]
    lines += [f"%{v} = load {given}, ptr addrspace(1) %{v}.at" for v in "ab"] + case.body.split(" ; ")
    lines += [
        f"%r.at = getelementptr {made}, ptr addrspace(1) %rs, i32 %t",
        f"store {made} %r, ptr addrspace(1) %r.at",
    ]
    parameters = ", ".join(f"ptr addrspace(1) noalias %{v}s" for v in "abr")
    shape = "!0 = !{i32 128, i32 1, i32 1}"
    return llvm(parameters, "\n".join(lines), shape, attributes="!reqd_work_group_size !0")


def test_every_guard_has_a_case():
    """Those of the waits take whole workgroups, and are in test_guarded_waits.py."""
    assert sorted([*CASES, "loop-carried-wait", "counted-load-to-lds"]) == sorted(
        guard.name for guard in GUARDS
    )


@pytest.mark.parametrize(
    ("name", "case"), [pytest.param(n, c, id=n) for n, cases in CASES.items() for c in cases]
)
def test_the_guard_is_needed_and_enough(name, case, tmp_path):
    a, b, result = (
        values(case.a, case.dtype, 0),
        values(case.b, case.dtype, 1),
        _RESULT_TYPES.get(name, case.dtype),
    )
    want, binary = (
        np.asarray(case.want(a, b)).astype(result),
        lw.compile(kernel_of(case, result), chip=case.chip, wave=case.wave),
    )

    def check(code, asm):
        run(code, a, b.copy(), found := np.zeros_like(want), chip=case.chip, block=128, fast=True, timeout=2)
        assert_same_bits(found, want)
        assert not case.shows_as or not re.search(case.shows_as, asm)

    check(binary, case.shows_as and binary.asm)
    unguarded = Job(*binary._job)._replace(unguarded=(name,))
    with pytest.raises((AssertionError, lw.Error)):
        (tmp_path / "k.hsaco").write_bytes(unguarded.run("hsaco").output)
        check(tmp_path / "k.hsaco", case.shows_as and unguarded.run("asm").output)


@pytest.mark.parametrize("switch", [False, True])
def test_each_way_into_a_tangle_is_guarded(switch):
    fork = "br i1 %c, label %x, label %y"
    if switch:
        fork = "switch i32 %k, label %x [\n    i32 1, label %y\n    i32 2, label %y\n  ]"
    text = f"""define i32 @f(i32 %k, i1 %c) {{
entry:
  {fork}
x:
  br label %y
y:
  %v = phi i32 {"[ %k, %entry ], " * (1 + switch)}[ 7, %x ]
  br i1 %c, label %x, label %end
end:
  ret i32 %v
}}"""
    tangled_branches(listing := Listing(text, text, CHIPS["gfx942"]))
    edited = listing.edited()
    blocks = Listing(edited, edited, CHIPS["gfx942"]).blocks
    new = set(blocks["entry"].targets) - {"x"}
    assert "y" not in new and all(len(blocks[name].targets) == 2 for name in new), "LLVM could hoist from it"
    assert Job(edited, "gfx942").run("asm").output


def test_a_value_that_two_guards_hide_stays_hidden():
    text = "define i32 @f(i32 %a) {\n  %b = mul i32 %a, 3\n  %c = add i32 %b, 1\n  ret i32 %c\n}"
    listing = Listing(text, text, CHIPS["gfx942"])
    operands("= add ")(listing)
    results("= mul ")(listing)
    assert " = xor " in Job(listing.edited(), "gfx942").run("llvm").output


def test_new_names_differ_from_those_that_the_text_has():
    def guarded(text):
        listing = Listing(text, text, CHIPS["gfx942"])
        results("= mul ")(listing)
        return listing.edited()

    text = "define i32 @f(i32 %a) {\n  %b = mul i32 %a, 3 ; " + "." * 500 + "\n  ret i32 %b\n}"
    once = guarded(text.replace(" ; ", "\n; "))
    as_long = once.replace("." * (len(once) - len(text)), "", 1)
    names = re.findall(r"(%\S+) = ", guarded(as_long))
    assert len(as_long) == len(text) and len(names) == len(set(names)) > once.count(" = ")


@pytest.mark.parametrize(
    "number", [n if n in (0, 7) else pytest.param(n, marks=pytest.mark.slow) for n in range(44)]
)
def test_random_programs_give_the_same_as_machine_code(number):
    assert hunting.difference(hunting.batch(number)) is None
