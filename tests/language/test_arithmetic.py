import math
import operator
import re

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw

RNG = np.random.default_rng(5)


def applied(function, result, *arrays, types, chip="gfx942"):
    first, second = types

    @lw.kernel(block=64)
    def apply(x: lw.Array[first], y: lw.Array[second], out: lw.Array[result]):
        i = lw.block_id.x * 64 + lw.thread_id.x
        value = function(x[i], y[i])
        assert value.dtype is result
        out[i] = value

    out = np.zeros(len(arrays[0]), result.numpy)
    lw.simulate(apply, *arrays, out, chip=chip, grid=len(out) // 64)
    return out


def integers(dtype, count=256):
    values = RNG.integers(dtype.min, dtype.max, count, dtype=dtype.numpy, endpoint=True)
    values[::3] >>= dtype.bits - 4
    return values


@pytest.mark.parametrize("dtype", [lw.i8, lw.u8, lw.i32, lw.u32, lw.i64], ids=repr)
def test_integer_operators_are_pythons_then_wrapped(dtype):
    x, y = integers(dtype), integers(dtype)
    y[y == 0] = 3
    y[(x == dtype.min) & (y.astype(object) == -1)] = 1

    def mixed(a, b):
        return (
            (a // b) ^ (a % b) * 3 ^ (a + b) ^ (a - b) * (a * b) ^ (a & b | ~a) ^ (a // 8) ^ (a % 16) ^ a % 7
        )

    expected = [(mixed(a, b) - dtype.min) % 2**dtype.bits + dtype.min for a, b in zip(x.tolist(), y.tolist())]
    assert applied(mixed, dtype, x, y, types=(dtype, dtype)).tolist() == expected


@pytest.mark.parametrize("dtype", [lw.i32, lw.u32], ids=repr)
@pytest.mark.parametrize("shift", [operator.lshift, operator.rshift])
def test_shifts_by_the_width_and_more(dtype, shift):
    x, counts = integers(dtype), (np.arange(256) % 70).astype(np.int64)
    expected = [(shift(a, b) - dtype.min) % 2**32 + dtype.min for a, b in zip(x.tolist(), counts.tolist())]
    assert applied(shift, dtype, x, counts, types=(dtype, lw.i64)).tolist() == expected


@pytest.mark.parametrize("function", [operator.floordiv, operator.mod])
def test_float_floor_division_and_remainder_are_pythons(function):
    x, y = RNG.normal(0, 30, (2, 128))
    x[:8], y[:8] = (
        [1.0, -1.0, 6.0, -6.0, 0.0, -0.0, 5.0, -5.0],
        [0.1, 0.1, -3.0, 3.0, -2.0, 2.0, np.inf, np.inf],
    )
    expected = np.array([function(a, b) for a, b in zip(x.tolist(), y.tolist())])
    assert applied(function, lw.f64, x, y, types=(lw.f64, lw.f64)).tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        (lw.i8, lw.i32, lw.i32),
        (lw.i32, lw.u32, lw.i64),
        (lw.u8, lw.i8, lw.i16),
        (lw.f16, lw.bf16, lw.f32),
        (lw.i32, lw.f16, lw.f16),
        (lw.f32, lw.f64, lw.f64),
        (lw.f8e4m3fn, lw.f8e4m3fn, lw.f32),
        (lw.bool, lw.bool, lw.i32),
    ],
    ids=repr,
)
def test_promotion(first, second, result):
    x, y = (RNG.integers(-100, 100, 64).astype(dtype.numpy) for dtype in (first, second))
    expected = x.astype(result.numpy) + y.astype(result.numpy)
    assert np.array_equal(applied(operator.add, result, x, y, types=(first, second)), expected)


def test_a_literal_that_does_not_fit_widens_the_result():
    x = integers(lw.i32)
    masked = applied(lambda a, b: a & 0xFFFFFFFF, lw.i64, x, x, types=(lw.i32, lw.i32))
    assert masked.tolist() == [value & 0xFFFFFFFF for value in x.tolist()]


def test_signed_and_unsigned_compare_by_value():
    x, y = integers(lw.i32), integers(lw.u32)
    assert applied(operator.lt, lw.bool, x, y, types=(lw.i32, lw.u32)).tolist() == (x < y).tolist()


def test_nan_compares_as_in_python():
    x, y = RNG.choice([np.nan, -1, 0, 2], (2, 64)).astype(np.float32)

    def relations(a, b):
        return (a < b) + 2 * (a != b) + 4 * (a >= b) + 8 * (not a == b) + 16 * (max(a, b) > 0) + 32 * bool(a)  # noqa: SIM201

    expected = list(map(relations, x.tolist(), y.tolist()))
    assert applied(relations, lw.i32, x, y, types=(lw.f32, lw.f32)).tolist() == expected


def test_more_of_pythons_math():
    x, y = RNG.uniform(1.5, 9, (2, 64))
    x[:2] = 1e200, np.inf

    def formula(a, b):
        return math.hypot(a, b) + math.log(a, b) + math.log(b, 2) + math.fmod(-b, 1.25) + math.degrees(b)

    np.testing.assert_allclose(
        applied(formula, lw.f64, x, y, types=(lw.f64, lw.f64)), list(map(formula, x, y))
    )


def test_math_functions():
    x, y = RNG.uniform(0.1, 3, (2, 64)).astype(np.float32)

    def formula(a, b):
        return lw.exp(a) + math.sqrt(b) * lw.tanh(a) - lw.log(b) + a**b + b**-2 + math.floor(a) + round(b)

    expected = np.exp(x) + np.sqrt(y) * np.tanh(x) - np.log(y) + x**y + y**-2 + np.floor(x) + np.rint(y)
    np.testing.assert_allclose(applied(formula, lw.f32, x, y, types=(lw.f32, lw.f32)), expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", [lw.f16, lw.bf16, lw.f8e4m3fnuz, lw.f8e5m2, lw.f4e2m1fn], ids=repr)
def test_conversions_round_as_ml_dtypes(dtype):
    x = RNG.normal(0, 3, 128).astype(np.float32)
    converted = applied(lambda a, b: dtype(a), dtype, x, x, types=(lw.f32, lw.f32))
    assert converted.tobytes() == x.astype(dtype.numpy).tobytes()


@pytest.mark.parametrize("chip", ["gfx942", "gfx950"])
def test_quantize_and_dequantize(chip):
    x, exponents = RNG.normal(0, 9, 64).astype(np.float32), RNG.integers(126, 131, 64).astype(np.uint8)

    def round_trip(value, scale):
        return lw.dequantize(lw.quantize(value, scale, lw.f4e2m1fn), scale)

    scale = 2.0 ** (exponents.astype(int) - 127)
    expected = (x / scale).astype(ml_dtypes.float4_e2m1fn).astype(np.float32) * scale
    assert np.array_equal(
        applied(round_trip, lw.f32, x, exponents, types=(lw.f32, lw.u8), chip=chip), expected
    )


def test_stochastic_rounding_goes_up_as_often_as_it_should():
    x, bits = np.full(256, 1.03125, np.float32), np.arange(256, dtype=np.uint32) << 24

    def rounded(value, random):
        return lw.f32(lw.round_stochastic(value, random, lw.f8e4m3fnuz))

    assert applied(rounded, lw.f32, x, bits, types=(lw.f32, lw.u32)).tolist() == [1.0] * 192 + [1.125] * 64


def test_vectors():
    @lw.kernel(block=64)
    def shuffle(x: lw.Array[lw.i32, 2], out: lw.Array[lw.i32, 2]):
        i = lw.thread_id.x
        v = x[i, 0:8] * 2 + lw.arange(8)
        v[i % 8] = -1
        v[0:4:2] = v[6:]
        out[i, 0:8] = lw.where(v > 50, v[::-1], lw.vector(v[:6], sum(v), max(v)))
        out[i, 8:12] = lw.bitcast(v[i % 4], lw.u8)

    x, out = RNG.integers(0, 60, (64, 8), dtype=np.int32), np.zeros((64, 12), np.int32)
    lw.simulate(shuffle, x, out, chip="gfx942", grid=1)
    for i, v in enumerate(x * 2 + np.arange(8, dtype=np.int32)):
        v[i % 8] = -1
        v[0:4:2] = v[6:]
        assert out[i, :8].tolist() == np.where(v > 50, v[::-1], [*v[:6], v.sum(), v.max()]).tolist()
        assert out[i, 8:].tolist() == list(v[i % 4].tobytes())


@pytest.mark.parametrize("chip", ["gfx942", "gfx950"])
@pytest.mark.parametrize("dtype", [lw.f4e2m1fn, lw.f6e3m2fn, lw.i4], ids=repr)
def test_narrow_elements_pack_lowest_bits_first(dtype, chip):
    @lw.kernel(block=64)
    def repack(packed: lw.Array[lw.u8, 2], values: lw.Array[lw.f32, 2], turned: lw.Array[lw.u8, 2]):
        i = lw.thread_id.x
        narrow = lw.bitcast(packed[i, 0 : dtype.bits], dtype)
        values[i, 0:8] = lw.f32(narrow)
        turned[i, 0 : dtype.bits] = lw.bitcast(narrow[::-1], lw.u8)

    def pack(codes):
        bits = np.unpackbits(codes[..., None], axis=-1, count=dtype.bits, bitorder="little")
        return np.packbits(bits.reshape(64, -1), axis=-1, bitorder="little")

    codes = RNG.integers(0, 2**dtype.bits, (64, 8), dtype=np.uint8)
    values, turned = np.zeros((64, 8), np.float32), np.zeros((64, dtype.bits), np.uint8)
    lw.simulate(repack, pack(codes), values, turned, chip=chip, grid=1)
    assert np.array_equal(values, codes.view(dtype.numpy).astype(np.float32))
    assert np.array_equal(turned, pack(codes[:, ::-1]))


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_every_fp8_value_widens_to_16_bits_exactly(chip):
    types = lw.f8e4m3fn, lw.f8e5m2, lw.f8e4m3fnuz, lw.f8e5m2fnuz

    @lw.kernel(block=32)
    def widen(codes: lw.Array[lw.u8, 2], halves: lw.Array[lw.f16, 3], brains: lw.Array[lw.bf16, 3]):
        i = lw.thread_id.x
        for number, dtype in enumerate(types):
            values = codes.view(dtype)[i, 0:8]
            halves[number, i, 0:8], brains[number, i, 0:8] = lw.f16(values), lw.bf16(values)

    codes = np.arange(256, dtype=np.uint8).reshape(32, 8)
    expected = np.stack([codes.view(dtype.numpy).astype(np.float32) for dtype in types])
    for source in widen, lw.compile(widen, chip=chip):
        results = [np.zeros((4, 32, 8), dtype.numpy) for dtype in (lw.f16, lw.bf16)]
        lw.simulate(source, codes, *results, chip=chip, grid=1)
        for result in (each.astype(np.float32) for each in results):
            assert np.array_equal(result, expected, equal_nan=True)
            assert np.array_equal(np.signbit(result[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize(
    ("chip", "fp8", "count"), [("gfx942", lw.f8e4m3fnuz, 8), ("gfx950", lw.f8e4m3fn, 4)], ids=str
)
def test_fp8_widens_in_pairs(chip, fp8, count):
    @lw.kernel(block=64)
    def widen(x: lw.Array[fp8, 2], y: lw.Array[lw.f16, 2]):
        y[lw.thread_id.x, 0:8] = lw.f16(x[lw.thread_id.x, 0:8])

    assert len(re.findall(r"v_(cvt|pack|perm)_", lw.compile(widen, chip=chip).asm)) == count
