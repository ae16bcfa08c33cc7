"""The matrix ops, from text through the lowering into the simulator, against NumPy's products.

Values are small integers, so that no rounding rule plays a part.
"""

import numpy as np
import pytest
from support.harness import kernel_text, run
from support.matrices import dtype_of, form_on, from_registers, to_registers
from support.samples import amdgpu as samples


def matrices(form, low=-3, high=4):
    random = np.random.default_rng(1)
    if form.rounding.recipe == "rdna3":  # It is not exact on negative products, however small.
        low = 0
    return [random.integers(low, high, layout.shape) for layout in (form.a, form.b, form.c)]


def registers(form, layout, values, element):
    data = values.astype(dtype_of(element))[None]
    return to_registers(layout, data, form.wave, layout.items * layout.width // 8)


def multiply(form, sample, a, b, c, *more):
    types = form.a_type, form.b_type, form.row.c_type
    inputs = [registers(form, *each) for each in zip((form.a, form.b, form.c), (a, b, c), types)]
    result = sample.applied(*inputs, *more, chip=form.chip.name, wave=form.wave)
    return from_registers(form.d, result, form.wave, dtype_of(form.row.d_type))[0].astype(np.float64)


@pytest.mark.parametrize(
    ("chip", "name", "wave"),
    [
        ("gfx908", "mfma.f32.32x32x4bf16", 64),
        ("gfx90a", "mfma.i32.16x16x16i8", 64),
        ("gfx90a", "mfma.f64.4x4x4f64", 64),
        ("gfx942", "mfma.f32.16x16x8.xf32", 64),
        ("gfx942", "mfma.f32.32x32x16.bf8.fp8", 64),
        ("gfx950", "mfma.f32.16x16x32.bf16", 64),
        ("gfx1100", "wmma.bf16.16x16x16.bf16", 32),
        ("gfx1100", "wmma.i32.16x16x16.iu4", 64),
        ("gfx1201", "wmma.f32.16x16x16.fp8_bf8", 64),
        ("gfx1201", "wmma.f16.16x16x16.f16", 32),
        ("gfx1250", "wmma.f16.16x16x64.bf8_fp8", 32),
    ],
)
def test_product(chip, name, wave):
    form = form_on(chip, name, wave)
    a, b, c = matrices(form)
    np.testing.assert_array_equal(multiply(form, samples.matrix_sample(form), a, b, c), a @ b + c)


def test_cbsz_and_abid_share_one_block_of_a():
    form = form_on("gfx942", "mfma.f32.16x16x4f16")
    a, b, c = matrices(form)
    sample = samples.matrix_sample(form, "cbsz = 1 : i32, abid = 1 : i32")
    np.testing.assert_array_equal(multiply(form, sample, a, b, c), a[[1, 1, 3, 3]] @ b + c)


def test_blgp_shares_one_block_of_b():
    form = form_on("gfx942", "mfma.f32.32x32x1f32")
    a, b, c = matrices(form)
    sample = samples.matrix_sample(form, blgp="bcast_second_32")
    np.testing.assert_array_equal(multiply(form, sample, a, b, c), a @ b[[1, 1]] + c)


@pytest.mark.parametrize(
    ("flags", "product", "addend"), [("negateA", -1, 1), ("negateA, negateB, negateC", 1, -1)]
)
def test_negation(flags, product, addend):
    form = form_on("gfx942", "mfma.f64.16x16x4f64")
    a, b, c = matrices(form)
    result = multiply(form, samples.matrix_sample(form, flags), a, b, c)
    np.testing.assert_array_equal(result, product * (a @ b) + addend * c)


@pytest.mark.parametrize(("integers", "flags"), [("i", "unsignedA, unsignedB"), ("ui", "")])
def test_unsigned_bytes_by_flag_or_by_type(integers, flags):
    form = form_on("gfx1201", "wmma.i32.16x16x16.iu8")
    a, b, c = matrices(form, 0, 256)
    sample = samples.matrix_sample(form, flags, integers=integers)
    np.testing.assert_array_equal(multiply(form, sample, a, b, c), a @ b + c)


def test_subword_offset_takes_the_odd_elements():
    form = form_on("gfx1100", "wmma.f16.16x16x16.f16")
    a, b, c = matrices(form)
    sample = samples.matrix_sample(form, "subwordOffset = 1 : i32")
    np.testing.assert_array_equal(multiply(form.with_fields({"opsel": 1}), sample, a, b, c), a @ b + c)


@pytest.mark.parametrize(
    ("chip", "name", "abid"),
    [
        ("gfx942", "smfmac.f32.16x16x32.f16", 2),
        ("gfx950", "smfmac.f32.32x32x16.bf16", 3),
        ("gfx950", "smfmac.i32.16x16x128.i8", 0),
    ],
)
def test_sparse_product(chip, name, abid):
    form = form_on(chip, name)
    a, b, c = matrices(form)
    groups = np.random.default_rng(2).random((1, form.row.m, form.row.k // 4, 4))
    positions = np.sort(groups.argsort()[..., :2])
    dense = np.zeros_like(groups)
    np.put_along_axis(dense, positions, a.reshape(positions.shape), -1)
    indices = to_registers(form.sparse_index(abid), positions.reshape(1, *a.shape).astype(np.uint8), 64, 4)
    result = multiply(form, samples.matrix_sample(form, f"abid = {abid} : i32"), a, b, c, indices)
    np.testing.assert_array_equal(result, dense.reshape(1, form.row.m, -1) @ b + c)


@pytest.mark.parametrize(
    ("chip", "name", "selects"),
    [
        ("gfx950", "mfma.scale.f32.16x16x128.f8f6f4", (1, 3)),
        ("gfx1250", "wmma.scale16.f32.16x16x128.f8f6f4", (0, 1)),
    ],
)
def test_scaled_product(chip, name, selects):
    form = form_on(chip, name).with_formats("f4E2M1FN", "f6E3M2FN")
    a, b, c = matrices(form)
    block, sample = form.row.scale_block, samples.matrix_sample(form)
    exponents = np.random.default_rng(3).integers(-2, 3, (2, 1, 16, form.row.k // block))
    scales = [
        to_registers(
            form.scale(side, select), (each + 127).astype(np.uint8)[None], form.wave, form.row.k // block
        )
        for side, select, each in zip("ab", selects, exponents)
    ]
    scale_a, scale_b = np.repeat(2.0**exponents, block, -1)
    expected = (a * scale_a) @ (b * scale_b.swapaxes(1, 2)) + c
    np.testing.assert_array_equal(multiply(form, sample, a, b, c, *scales), expected)


def test_small_formats_without_scales():
    form = form_on("gfx950", "mfma.scale.f32.32x32x64.f8f6f4").with_formats("f6E2M3FN", "f8E5M2")
    a, b, c = matrices(form)
    np.testing.assert_array_equal(
        multiply(form, samples.matrix_sample(form, scaled=False), a, b, c), a @ b + c
    )


def test_constant_scales_of_code_zero_still_scale():
    body = """
    %lane = gpu.thread_id x
    %zero = arith.constant 0 : index
    %tiny = arith.constant 0x00 : f8E8M0FNU
    %ones = arith.constant dense<1.0> : vector<32xf8E5M2>
    %c = arith.constant dense<5.0> : vector<4xf32>
    %d = amdgpu.scaled_mfma 16x16x128 (%tiny[0] * %ones) * (%tiny[0] * %ones) + %c
        : f8E8M0FNU, vector<32xf8E5M2>, f8E8M0FNU, vector<32xf8E5M2>, vector<4xf32>
    vector.store %d, %out[%lane, %zero] : memref<64x4xf32>, vector<4xf32>"""
    out = np.zeros((64, 4), np.float32)
    run(kernel_text("%out: memref<64x4xf32>", body), out, chip="gfx950")
    assert (out == 5).all()
