import numpy as np
import pytest
from support.library import cases, compiled_without_spills, in_turn, seeded, wide

import lanewise as lw
from lanewise.kernels import rms_norm, rms_norm_kernel, softmax, softmax_kernel

TOLERANCE = {lw.f32: 1e-5, lw.f16: 1e-3, lw.bf16: 8e-3}
QUICK = [("gfx942", 64, lw.f32), ("gfx1030", 64, lw.f16), ("gfx1201", 32, lw.bf16)]
EVERY = list(dict.fromkeys(QUICK + in_turn(TOLERANCE)))


def expected_softmax(x, axis=-1):
    with np.errstate(invalid="ignore"):
        powers = np.exp(wide(x) - wide(x).max(axis, keepdims=True))
        return powers / powers.sum(axis, keepdims=True)


def expected_norm(x, weight=1, eps=1e-6):
    return wide(x) / np.sqrt((wide(x) ** 2).mean(-1, keepdims=True) + eps) * wide(weight)


def assert_close(got, expected, dtype):
    assert (got.dtype, got.shape) == (dtype.numpy, expected.shape)
    np.testing.assert_allclose(wide(got), expected, rtol=TOLERANCE[dtype], atol=1e-7)


@pytest.mark.parametrize("chip, wave, dtype", cases(QUICK, EVERY))
def test_ragged_rows_match_numpy_and_reduce_on_dpp(chip, wave, dtype):
    rng = seeded(chip, wave, dtype)
    for columns in (1, rng.integers(2, 300), rng.integers(2100, 7000)):
        x = (rng.normal(size=(rng.integers(1, 6), columns)) * 3).astype(dtype.numpy)
        weight = rng.normal(size=columns).astype(dtype.numpy)
        assert_close(softmax(x, chip=chip, wave=wave), expected_softmax(x), dtype)
        assert_close(rms_norm(x, weight, chip=chip, wave=wave, eps=0.1), expected_norm(x, weight, 0.1), dtype)
    for factory in (softmax_kernel, rms_norm_kernel):
        assert "_dpp" in compiled_without_spills(factory(dtype), chip, wave).asm


def test_softmax_of_extreme_rows():
    x = seeded().normal(size=(8, 1500)).astype(np.float32)
    x[0] += 1e4
    x[1] = -np.inf
    x[2, :1400] = -np.inf
    x[3, 7], x[4, 1024] = np.inf, np.nan
    x[5] = np.finfo(np.float32).min
    x[6, :2] = 3e38, -3e38
    assert_close(softmax(x, chip="gfx942"), expected_softmax(x), lw.f32)


def test_rms_norm_sums_in_f32():
    x = np.array([[60000, -60000, 3], [0, 0, 0]], np.float16)
    assert_close(rms_norm(x, chip="gfx1030", wave=64), expected_norm(x), lw.f16)


def test_any_rank_axis_and_strides():
    x = seeded().normal(size=(4, 5, 12)).astype(np.float32)
    for view in (x, x.T, x[::-1, 1, ::3], x[0, 0]):
        assert_close(rms_norm(view, chip="gfx942"), expected_norm(view), lw.f32)
        for axis in range(-1, view.ndim):
            assert_close(softmax(view, chip="gfx942", axis=axis), expected_softmax(view, axis), lw.f32)


@pytest.mark.parametrize("function", [softmax, rms_norm])
@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (0,)], ids=str)
def test_empty_arrays(function, shape):
    assert function(np.empty(shape, np.float32), chip="gfx942").shape == shape


ROWS = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: softmax(wide(ROWS), chip="gfx942"), "float32, float16 or bfloat16, not float64"),
        (lambda: softmax(ROWS, chip="gfx942", axis=2), "from -2 to 1"),
        (lambda: softmax(ROWS, chip="MI300"), "gfx942"),
        (lambda: rms_norm(ROWS, ROWS[:, 0], chip="gfx942"), r"weight must have shape \(3,\)"),
        (lambda: rms_norm(ROWS, chip="gfx942", eps="small"), "eps"),
        (lambda: softmax_kernel(lw.i32), "not lw.i32"),
    ],
)
def test_mistakes_say_what_would_work(call, message):
    with pytest.raises(lw.Error, match=message):
        call()
