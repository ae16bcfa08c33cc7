"""What a chip cannot do is refused at its line, and the nearest thing that it can do compiles."""

import re

import pytest
from support import shared
from support.harness import gpu_func, gpu_module
from support.lanes import split
from support.samples import amdgpu as samples
from support.samples.amdgpu import Sample

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from lanewise.hardware.matrix_forms import form_of

FAT, LDS = "#amdgpu.address_space<fat_raw_buffer>", "#gpu.address_space<workgroup>"


def matrix(name, chip, wave=None, **options):
    return samples.matrix_sample(form_of(name, CHIPS[chip], wave or CHIPS[chip].wave), **options)


def fat_buffer(shape):
    text = f"fat_raw_buffer_cast %a : memref<{shape}> to memref<{shape}, {FAT}>"
    return Sample(text, (f"memref<{shape}>",), "memref")


def wmma_nibbles(count):
    inputs = f"vector<{count}xi4>", f"vector<{count}xi4>", "vector<4xi32>"
    return Sample(f"wmma 16x16x16 %a * %b + %c : {', '.join(inputs)}", inputs, inputs[2])


def compile_text(kernels, chip, wave=None):
    return lw.compile(lw.parse(gpu_module(kernels)), chip=chip, wave=wave)


def assert_refused(text, chip, message, wave=None):
    with pytest.raises(lw.CompileError, match=message) as refusal:
        compile_text(text, chip, wave)
    assert "amdgpu." in refusal.value.location.source_line()


@pytest.mark.parametrize(
    ("sample", "good", "bad", "message"),
    [
        (matrix("mfma.i32.16x16x16i8", "gfx90a"), "gfx90a", "gfx942", "try .*16x16x32"),
        (matrix("mfma.f32.16x16x8.xf32", "gfx942"), "gfx942", "gfx950", "available on gfx942"),
        (matrix("mfma.f32.16x16x32.fp8.bf8", "gfx942"), "gfx942", "gfx950", "8-bit floats are f8E4M3FN and"),
        (matrix("mfma.f32.16x16x16f16", "gfx942"), "gfx908", "gfx1100", "use amdgpu.wmma"),
        (matrix("mfma.f32.16x16x16f16", "gfx942", blgp="bcast_first_32"), "gfx90a", "gfx942", "blgp = none"),
        (matrix("mfma.f64.16x16x4f64", "gfx942", attributes="negateC"), "gfx942", "gfx90a", "arith.negf"),
        (matrix("smfmac.f32.16x16x64.f16", "gfx950"), "gfx950", "gfx942", "try .*16x16x32"),
        (matrix("wmma.f32.16x16x16.f16", "gfx1201"), "gfx1201", "gfx1100", "use vector<16xf16>"),
        (samples.ext_fp8("f8E5M2", 0), "gfx1201", "gfx942", "8-bit floats are f8E4M3FNUZ"),
        (samples.stochastic_fp8("f8E5M2FNUZ", 0), "gfx942", "gfx1100", "arith.truncf"),
        (samples.scaled_ext(4, "f8E5M2", 1, "f16"), "gfx950", "gfx1250", "arith.scaling_extf"),
        (
            samples.scaled_ext_matrix("f6E2M3FN", "bf16", 32, 0, 0),
            "gfx1250",
            "gfx950",
            "available on gfx125x",
        ),
        (samples.dpp("wave_ror"), "gfx942", "gfx1201", "gpu.shuffle"),
        (samples.permlane_swap(32), "gfx950", "gfx1250", "available on gfx950"),
        (Sample("memory_counter_wait tensor(0)"), "gfx1250", "gfx1201", "tensor transfers"),
    ],
)
def test_op_needs_the_right_chip(sample, good, bad, message):
    assert compile_text(sample.kernel(), good).hsaco
    assert_refused(sample.kernel(), bad, message)


@pytest.mark.parametrize(
    ("make", "good", "bad", "message"),
    [
        (lambda n: matrix("mfma.f32.4x4x4f16", "gfx950", attributes=f"cbsz = {n} : i32"), 4, 5, "0 to 4"),
        (
            lambda n: matrix("smfmac.f32.16x16x64.f16", "gfx950", attributes=f"abid = {n} : i32"),
            1,
            2,
            "0 to 1",
        ),
        (lambda n: samples.ext_fp8("vector<4xf8E5M2>", n, "vector<2xf32>"), 1, 2, "counts pairs"),
        (lambda n: samples.scaled_ext(4, "f8E5M2", n, "f32"), 1, 2, "0 to 1"),
        (lambda n: samples.scaled_trunc(2, "f32", n, "f4E2M1FN"), 3, 4, "0 to 3"),
        (lambda n: samples.dpp("row_mirror", attributes=f"bank_mask = {n} : i32"), 15, 16, "0 to 15"),
        (lambda n: samples.swizzle(f"{n} 0 0"), 31, 32, "0 to 31"),
        (lambda n: samples.buffer_load(f"memref<{n}xf32>", "f32"), 2**30 - 1, 2**30, "less than 4 GiB"),
        (lambda n: fat_buffer(f"{n}x1024xi8"), 2**22 - 1, 2**22, "less than 4 GiB"),
        (lambda n: samples.buffer_load("memref<8xi8>", f"vector<{n}xi8>"), 4, 3, "96 or 128 bits"),
        (lambda type: samples.buffer_swap(f"memref<8x{type}>", type), "f32", "f16", "32 or 64 bits"),
        (lambda type: samples.buffer_load(f"memref<8x{type}>", f"vector<8x{type}>"), "i8", "i4", "as i8"),
        (lambda n: Sample(f"memory_counter_wait ds({n})"), 0, -1, "takes 0 to"),
    ],
)
def test_field_has_a_range(make, good, bad, message):
    assert compile_text(make(good).kernel(), "gfx950").hsaco
    assert_refused(make(bad).kernel(), "gfx950", message)


def test_fragments_must_fit_the_wave():
    text = matrix("wmma.f32.16x16x16.f16", "gfx1100", 64).kernel()
    assert compile_text(text, "gfx1100", 64).hsaco
    assert_refused(text, "gfx1100", "use vector<8xf32>, or wave=64")
    assert compile_text(wmma_nibbles(8).kernel(), "gfx1201", 64).hsaco
    assert_refused(wmma_nibbles(4).kernel(), "gfx1201", "use vector<8xi4>", 64)


@pytest.mark.parametrize(
    ("chip", "wave"),
    [
        (chip, wave)
        for chip in ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250")
        for wave in CHIPS[chip].waves
    ],
)
def test_every_matrix_form_becomes_its_instruction(chip, wave):
    forms = list(samples.matrix_forms(chip, wave))
    text = "".join(samples.matrix_sample(form).kernel(f"k{n}") for n, form in enumerate(forms))
    found = re.findall(r"^\s*(v_(?:mfma|smfmac|wmma)\w+)", compile_text(text, chip, wave).asm, re.M)
    assert [name.removesuffix("_e64") for name in found] == [form.mnemonic for form in forms]


@pytest.mark.parametrize("chip", ["gfx908", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx1250"])
def test_memory_and_lane_ops_compile_on_every_family(chip):
    atomics = [("fadd", type) for type in ("f32", "vector<2xf16>", "vector<2xbf16>")]
    atomics += [("fmax", "f32"), ("fmax", "f64"), ("smax", "i32")]
    cases = [
        samples.buffer_write(f"atomic_{name}", f"memref<?x{split(type)[1]}>", type) for name, type in atomics
    ]
    for type in "i8", "bf16", "f64", "i96", "i128", "vector<6xf16>", "vector<2xi64>", "vector<1xi8>":
        cases += [
            samples.buffer_load(f"memref<?x{split(type)[1]}>", type),
            samples.swizzle("1 2 3", type),
        ]
    cases += [samples.dpp("row_mirror", type) for type in ("i8", "f64", "i48", "vector<3xbf16>")]
    cases += [Sample("lds_barrier"), Sample("memory_counter_wait load(99) store(1) ds(2)")]
    binary = compile_text("".join(sample.kernel(f"k{n}") for n, sample in enumerate(cases)), chip)
    assert len(binary.kernels) == len(cases)


@pytest.mark.parametrize(
    ("chip", "waits"),
    [
        ("gfx942", [r"vmcnt\(1\)"]),
        ("gfx1100", [r"vmcnt\([0-3]\)", "vscnt null, 0x0"]),
        ("gfx1201", ["storecnt 0x1"]),
    ],
)
def test_wait_bounds_loads_and_stores_each(chip, waits):
    body = """
    %zero = arith.constant 0 : index
    memref.store %x, %a[%zero] : memref<4xf32>
    amdgpu.memory_counter_wait load(3) store(1)"""
    text = gpu_func("%a: memref<4xf32>, %x: f32", body)
    lowered = compile_text(text, chip)
    assert all(re.search(wait, lowered.asm) for wait in waits)


def tensor_copy(tile):
    body = f"""
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : i32
    %base = amdgpu.make_dma_base %a[%zero], %tile[%zero]
        : memref<?xf32>, memref<999xf32, {LDS}> -> !amdgpu.tdm_base<f32>
    %descriptor = amdgpu.make_dma_descriptor %base globalSize [9, 9, 9, 9] globalStride [729, 81, 9, 1] {tile}
        : !amdgpu.tdm_base<f32> -> !amdgpu.tdm_descriptor
    amdgpu.tensor_load_to_lds %descriptor : !amdgpu.tdm_descriptor
    amdgpu.memory_counter_wait tensor(0)
    amdgpu.tensor_store_from_lds %descriptor : !amdgpu.tdm_descriptor"""
    return gpu_func("%a: memref<?xf32>", body, attributions=f"workgroup(%tile: memref<999xf32, {LDS}>)")


def test_tensor_descriptor_holds_every_tile_size():
    binary = compile_text(tensor_copy("sharedSize [5, 4, 3, 2]"), "gfx1250")
    assert "tensor_load_to_lds" in binary.asm and "tensor_store_from_lds" in binary.asm
    assert f"<i32 9, i32 9, i32 729, i32 {5 << 16}>" in binary.llvm_ir
    assert_refused(tensor_copy("sharedSize [5, 4, 3, 65536]"), "gfx1250", "0 to 65535")
    assert_refused(tensor_copy("sharedSize [5, 4, 3, 2] iterate %zero, %one, %zero"), "gfx1250", "1 to 256")
    assert_refused(tensor_copy("sharedSize [5, 4, 3, 2]"), "gfx1201", "available on gfx125x")


def test_known_faults_are_refused_at_their_line():
    files = sorted(shared("faults/refused").glob("*.mlir"))
    assert files
    for path in files:
        with pytest.raises(lw.CompileError) as refusal:
            lw.compile(path, chip=path.stem.rpartition("_")[2])
        assert refusal.value.location.file == str(path)
        assert re.search(r"amdgpu\.|workgroup\(", refusal.value.location.source_line()), path
        assert "internal error" not in str(refusal.value)
