"""Where the chip does what no IR says: the values come from AMD's manuals, or from running LLVM's machine code."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.harness import llvm, run
from support.lanes import run_intrinsic

import lanewise as lw

MAKE = "@llvm.amdgcn.make.buffer.rsrc.p8.p1"
BUFFERS = f"""
    declare ptr addrspace(8) {MAKE}(ptr addrspace(1), i16, i64, i32)
    declare i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8), i32, i32, i32)
    declare i32 @llvm.amdgcn.struct.ptr.buffer.load.i32(ptr addrspace(8), i32, i32, i32, i32)
    declare float @llvm.amdgcn.raw.ptr.buffer.atomic.fadd.f32(float, ptr addrspace(8), i32, i32, i32)"""
ARRAYS = "ptr addrspace(1) %x, ptr addrspace(1) %y"
LANE = np.arange(32, dtype=np.int32)


def loaded(load, stride, size, flags, chip):
    body = f"""
        %buffer = call ptr addrspace(8) {MAKE}(ptr addrspace(1) %x, i16 {stride}, i64 {size}, i32 %flags)
        %offset = mul i32 %t, 4
        %value = call i32 @llvm.amdgcn.{load}, i32 0, i32 0)
        %at = getelementptr i32, ptr addrspace(1) %y, i32 %t
        store i32 %value, ptr addrspace(1) %at"""
    x, y = np.arange(1, 1000, dtype=np.int32), np.full(32, -1, np.int32)
    run(llvm(f"{ARRAYS}, i32 %flags", body, BUFFERS), x, y, flags, chip=chip, block=32)
    return y


@pytest.mark.parametrize("chip, others, format", [("gfx942", 0x7000, 0x20000), ("gfx1100", 3 << 28, 0x4000)])
def test_a_buffer_without_a_data_format_is_unbound(chip, others, format):
    load = "raw.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 %offset"
    assert_array_equal(loaded(load, 0, 128, others | format, chip), LANE + 1)
    assert not loaded(load, 0, 128, others, chip).any()


@pytest.mark.parametrize("stride, words", [(12, 3), (3 | 1 << 14, 3), (1 | 2 << 14, 2), (1 | 3 << 14, 8)])
def test_gfx1250_counts_a_structured_buffer_in_bytes(stride, words):
    load = "struct.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 %t, i32 4"
    word = words * LANE + 1
    assert_array_equal(loaded(load, stride, 160, 0, "gfx1250"), np.where(word < 40, word + 1, 0))


def test_gfx1250_can_keep_an_offset_within_its_record():
    load = "struct.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 2, i32 %offset"
    assert_array_equal(loaded(load, 12, 999, 0, "gfx1250"), LANE + 7)
    assert_array_equal(loaded(load, 12, 999, 2, "gfx1250"), np.where(LANE < 3, LANE + 7, 0))


BUFFER_ADD = f"""
    %buffer = call ptr addrspace(8) {MAKE}(ptr addrspace(1) %x, i16 0, i64 4, i32 159744)
    call float @llvm.amdgcn.raw.ptr.buffer.atomic.fadd.f32(float %v, ptr addrspace(8) %buffer, i32 0, i32 0, i32 0)"""
ADD = 'atomicrmw fadd ptr addrspace(1) %x, float %v syncscope("agent") monotonic, !amdgpu.no.fine.grained.memory !0'


@pytest.mark.parametrize(
    "chip, add, flushes",
    [
        ("gfx90a", BUFFER_ADD, True),
        ("gfx942", BUFFER_ADD, False),
        ("gfx90a", ADD, False),
        ("gfx90a", f"{ADD}, !amdgpu.ignore.denormal.mode !0", True),
    ],
    ids=["buffer", "later chip", "compare-and-swap", "native"],
)
def test_early_cdna_adds_subnormals_to_memory_as_zero(chip, add, flushes):
    kernel = llvm("ptr addrspace(1) %x, float %v", add, f"{BUFFERS}\n!0 = !{{}}")
    run(kernel, x := np.float32([2.0**-126]), 2.0**-127, chip=chip, block=1)
    assert x[0] == 2.0**-126 * (1 if flushes else 1.5)


@pytest.mark.parametrize("source, dtype", [("half", "f2"), ("float", "f4"), ("double", "f8")])
def test_floats_out_of_an_integers_range_convert_as_in_machine_code(source, dtype, tmp_path):
    sizes = np.array([0.5, 1, 3.75, 127, 129, 200, 257, 4e4, 6e4, 7e4, 3e9, 5e9, 1e15, 1e19, 1e30, np.inf])
    with np.errstate(over="ignore"):
        x = np.concatenate([sizes, -sizes]).astype(dtype)
    body = (
        f"%at = getelementptr {source}, ptr addrspace(1) %x, i32 %t\n%v = load {source}, ptr addrspace(1) %at"
    )
    casts = [(sign, bits) for bits in (8, 16, 32, 64) for sign in "su"]
    for n, (sign, bits) in enumerate(casts):
        body += f"""
            %r{n} = fpto{sign}i {source} %v to i{bits}
            %at{n} = getelementptr [32 x i64], ptr addrspace(1) %y, i32 {n}, i32 %t
            store i{bits} %r{n}, ptr addrspace(1) %at{n}"""
    kernel, (found, expected) = llvm(ARRAYS, body), np.zeros((2, len(casts), 32), np.uint64)
    (code := tmp_path / "k.hsaco").write_bytes(lw.compile(kernel, chip="gfx942").hsaco)
    run(kernel, x, found, block=32)
    run(code, x, expected, block=32)
    assert_array_equal(found, expected)
    assert found[casts.index(("u", 8)), 17] == 0xFF


def test_gfx1250_gives_each_half_of_a_seed_to_one_value():
    seeds = np.random.default_rng(0).integers(0, 2**32, 32, np.uint32)
    arguments = [
        ("vector<8xf32>", np.full((32, 8), 1.0625, np.float32)),
        ("i32", seeds),
        ("f32", np.ones(32, "f4")),
    ]
    codes = run_intrinsic("cvt.scalef32.sr.pk8.fp8.f32", arguments, "vector<2xi32>", np.uint8, chip="gfx1250")
    for pair in codes.reshape(32, 4, 2).swapaxes(0, 1):  # 1.0625 is halfway from the code 0x38 to the next.
        assert_array_equal(pair, 0x38 + (seeds.view(np.uint16).reshape(32, 2) >> 15))
        seeds = seeds << 1 ^ (seeds >> 31) * 197


def test_e5m3_widens_and_narrows_every_code():
    codes = np.arange(256, dtype=np.int32)
    exponents, fractions = codes >> 3, codes % 8 / 8
    values = np.where(exponents, (1 + fractions) * 2.0 ** (exponents - 15), fractions * 2.0**-14).astype("f4")
    values[255] = np.nan
    widened = run_intrinsic("cvt.f32.fp8.e5m3", [("i32", codes << 8), "$1:i32"], "f32", "f4", chip="gfx1250")
    assert_array_equal(widened, values)
    pair = [("f32", values), ("f32", values[::-1] * np.float32(1.01)), "$0:i32", "$0:i1"]
    narrowed = run_intrinsic("cvt.pk.fp8.f32.e5m3", pair, "i32", "i4", chip="gfx1250")
    assert_array_equal(narrowed, codes | codes[::-1] << 8)
