import ml_dtypes
import numpy as np
import pytest
from support.library import (
    assert_wide_loads,
    cases,
    compiled_without_spills,
    in_turn,
    main_loop,
    seeded,
    wide,
)

import lanewise as lw
from lanewise import kernels
from lanewise.kernels import dequantize_mxfp4, matmul_mxfp4, quantize_mxfp4

QUICK = [("gfx950", 64, lw.f32), ("gfx942", 64, lw.f16), ("gfx1100", 32, lw.bf16), ("gfx1250", 32, lw.f32)]
EVERY = list(dict.fromkeys(QUICK + in_turn((lw.f32, lw.f16, lw.bf16))))


def expected_quantized(x):
    """The rule of the OCP microscaling formats, for finite values."""
    rows, columns = x.shape
    groups = np.pad(wide(x), [(0, 0), (0, -columns % 32)]).reshape(rows, -1, 32)
    with np.errstate(divide="ignore"):
        exponents = np.maximum(np.floor(np.log2(abs(groups).max(-1))) - 2, -127)
    values = (groups / 2 ** exponents[..., None]).clip(-6, 6).astype(ml_dtypes.float4_e2m1fn)
    codes = values.view(np.uint8).reshape(rows, -1)
    return (codes[:, ::2] | codes[:, 1::2] << 4)[:, : (columns + 1) // 2], (exponents + 127).astype(np.uint8)


def expected_values(packed, scales):
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(len(packed), -1)
    factors = wide(scales.view(ml_dtypes.float8_e8m0fnu)).repeat(32, -1)
    return wide(codes.view(ml_dtypes.float4_e2m1fn)) * factors[:, : codes.shape[1]]


def random(rng, rows, columns, spread):
    sizes = 2.0 ** rng.integers(-spread, spread, (rows, columns // 32 + 1))
    return rng.normal(size=(rows, columns)) * sizes.repeat(32, -1)[:, :columns]


def check_both_ways(x, **options):
    packed, scales = quantize_mxfp4(x, **options)
    for got, expected in zip((packed, scales), expected_quantized(x)):
        np.testing.assert_array_equal(got, expected, strict=True)
    again = dequantize_mxfp4(packed, scales, columns=x.shape[1], dtype=x.dtype, **options)
    expected = expected_values(packed, scales)[:, : x.shape[1]].astype(x.dtype)
    assert again.dtype == x.dtype and np.array_equal(wide(again), wide(expected))


@pytest.mark.parametrize("chip, wave, dtype", cases(QUICK, EVERY))
def test_ragged_conversions_match_numpy(chip, wave, dtype):
    rng = seeded(chip, wave, dtype)
    for columns in (1, rng.integers(2, 100), rng.integers(2049, 2300)):
        check_both_ways(random(rng, 3, columns, 12).astype(dtype.numpy), chip=chip, wave=wave)
    for factory in (kernels.quantize_mxfp4_kernel, kernels.dequantize_mxfp4_kernel):
        compiled_without_spills(factory(dtype), chip, wave)


@pytest.mark.parametrize("chip", ["gfx950", "gfx90a"])
def test_ties_zeros_and_the_ends_of_the_range(chip):
    ties = np.arange(-16, 16) / 4 + np.arange(32) // 31 * 4
    x = np.array([ties, ties * 0, ties * 2.0**125, ties * 2.0**-127, ties * 2.0**-130], np.float32)
    check_both_ways(x, chip=chip)
    x[0, 3], x[1, 30] = np.nan, -np.inf
    again = dequantize_mxfp4(*quantize_mxfp4(x, chip=chip), chip=chip)
    assert np.isnan(again[:2]).all() and np.isfinite(again[2:]).all()


@pytest.mark.parametrize("shape", [(0, 40), (3, 0), (70,), (2, 3, 34)], ids=str)
def test_any_rank(shape):
    x = seeded(shape).choice([-6, 4], shape[::-1]).astype(np.float32).T
    assert np.array_equal(dequantize_mxfp4(*quantize_mxfp4(x, chip="gfx950"), chip="gfx950"), x)


@pytest.mark.parametrize("chip", ["gfx950", "gfx1250"])
def test_products_match_numpy_and_compile_well(chip):
    rng = seeded(chip)
    for m, n, k in [(1, 1, 1), rng.integers(1, 100, 3), (*rng.integers(129, 200, 2), rng.integers(513, 700))]:
        a, b = (expected_quantized(random(rng, rows, k, 2)) for rows in (m, n))
        expected = expected_values(*a) @ expected_values(*b).T
        np.testing.assert_allclose(matmul_mxfp4(*a, *b, chip=chip), expected, rtol=1e-5, atol=1e-3)
    loop = main_loop(compiled_without_spills(kernels.matmul_mxfp4_kernel(), chip, None).asm)
    assert_wide_loads(loop)
    assert any("mma_scale" in name or "mfma_scale" in name for name in loop)


PACKED, SCALES = np.zeros((2, 20), np.uint8), np.zeros((2, 2), np.uint8)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: quantize_mxfp4(PACKED, chip="gfx950"), "float32, float16 or bfloat16, not uint8"),
        (lambda: dequantize_mxfp4(PACKED, SCALES[:, :1], chip="gfx950"), r"must have shape \(2, 2\)"),
        (lambda: dequantize_mxfp4(PACKED, SCALES, chip="gfx950", columns=38), "40 columns or one less"),
        (lambda: matmul_mxfp4(PACKED, SCALES, PACKED, SCALES, chip="gfx942"), "gfx950, gfx1250"),
        (lambda: matmul_mxfp4(PACKED, SCALES, PACKED[:, 1:], SCALES, chip="gfx950"), "cannot multiply"),
    ],
)
def test_mistakes_say_what_would_work(call, message):
    with pytest.raises(lw.Error, match=message):
        call()
