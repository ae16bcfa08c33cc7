"""The packed conversions in the simulator, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from support.samples import amdgpu as samples

from lanewise.hardware.chips import CHIPS

DTYPES = {
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
}
FP8 = [("gfx942", "f8E4M3FNUZ"), ("gfx942", "f8E5M2FNUZ"), ("gfx950", "f8E4M3FN"), ("gfx1201", "f8E5M2")]
PAIRS = [(small, wide) for small in ("f8E4M3FN", "f8E5M2", "f4E2M1FN") for wide in ("f32", "f16", "bf16")]
SCALES = (2.0 ** (np.arange(64) % 5 - 2)).astype(np.float32)


def values(element, *shape, seed=0):
    return np.random.default_rng(seed).uniform(-6, 6, shape).astype(DTYPES[element])


def packed(array):
    codes = array.view(np.uint8)
    return codes[:, ::2] | codes[:, 1::2] << 4 if array.dtype == ml_dtypes.float4_e2m1fn else codes


@pytest.mark.parametrize(("chip", "small"), FP8)
def test_widening_one_and_two(chip, small):
    source = values(small, CHIPS[chip].wave, 4)
    one = samples.ext_fp8(f"vector<3x{small}>", 2).applied(source[:, :3], chip=chip)
    two = samples.ext_fp8(f"vector<4x{small}>", 1, "vector<2xf32>").applied(source, chip=chip)
    np.testing.assert_array_equal(one.view(np.float32), source[:, 2:3].astype(np.float32))
    np.testing.assert_array_equal(two.view(np.float32), source[:, 2:].astype(np.float32))


@pytest.mark.parametrize(("chip", "small"), FP8)
def test_narrowing_keeps_the_other_half(chip, small):
    pair, expected = values("f32", CHIPS[chip].wave, 2), values(small, CHIPS[chip].wave, 4, seed=1)
    result = samples.trunc_fp8(small, 1).applied(*pair.T, expected, chip=chip)
    expected[:, 2:] = pair.astype(DTYPES[small])
    np.testing.assert_array_equal(result, packed(expected))


@pytest.mark.parametrize(("chip", "small"), FP8[::2])
def test_stochastic_rounding_goes_down_or_up_by_the_random_bits(chip, small):
    source, expected = np.full(64, 1.03125, np.float32), values(small, 64, 4)  # a quarter of the way to 1.125
    random = np.arange(64, dtype=np.uint32) << 26
    result = samples.stochastic_fp8(small, 2).applied(source, random, expected, chip=chip)
    expected[:, 2] = np.where(np.arange(64) >= 48, 1.125, 1)
    np.testing.assert_array_equal(result, packed(expected))


@pytest.mark.parametrize(("small", "wide"), PAIRS)
def test_scaled_widening(small, wide):
    count = 8 if small == "f4E2M1FN" else 4
    source = values(small, 64, count)
    result = samples.scaled_ext(count, small, count // 2 - 1, wide).applied(
        packed(source), SCALES, chip="gfx950"
    )
    expected = source[:, -2:].astype(np.float32) * SCALES[:, None]
    np.testing.assert_array_equal(result.view(DTYPES[wide]).astype(np.float32), expected)


def test_short_source_is_padded_with_zero():
    source = values("f8E5M2", 64, 3)
    result = samples.scaled_ext(3, "f8E5M2", 1, "f32").applied(source, SCALES, chip="gfx950").view(np.float32)
    np.testing.assert_array_equal(result.T, [source[:, 2].astype(np.float32) * SCALES, np.zeros(64)])


@pytest.mark.parametrize(("small", "wide"), PAIRS)
def test_scaled_narrowing_keeps_the_rest(small, wide):
    pair, expected = values(wide, 64, 2), values(small, 64, 8 if small == "f4E2M1FN" else 4, seed=1)
    result = samples.scaled_trunc(2, wide, 1, small).applied(pair, SCALES, packed(expected), chip="gfx950")
    expected[:, 2:4] = (pair.astype(np.float32) / SCALES[:, None]).astype(DTYPES[small])
    np.testing.assert_array_equal(result, packed(expected))


def test_scaled_narrowing_of_one_value_leaves_zeros():
    value, expected = values("f16", 64), np.zeros((64, 4), ml_dtypes.float8_e4m3fn)
    result = samples.scaled_trunc(1, "f16", 1, "f8E4M3FN", existing=False).applied(
        value, SCALES, chip="gfx950"
    )
    expected[:, 2] = value / SCALES
    np.testing.assert_array_equal(result, packed(expected))


@pytest.mark.parametrize(
    ("small", "block", "lane", "byte", "upper_byte"),
    [
        ("f4E2M1FN", 32, 16, 2, 3),
        ("f4E2M1FN", 16, 0, 1, 3),
        ("f8E4M3FN", 32, 16, 1, 1),
        ("f8E4M3FN", 16, 16, 2, 3),
    ],
)
def test_scales_from_other_lanes(small, block, lane, byte, upper_byte):
    source, exponents = values(small, 32, 8), np.random.default_rng(4).integers(-20, 20, (32, 4))
    sample = samples.scaled_ext_matrix(small, "f32", block, lane, byte)
    result = sample.applied(packed(source), (exponents + 127).astype(np.uint8), chip="gfx1250")
    chosen = np.concatenate([exponents[lane : lane + 16, byte], exponents[lane : lane + 16, upper_byte]])
    np.testing.assert_array_equal(result.view(np.float32), source.astype(np.float32) * 2.0 ** chosen[:, None])
