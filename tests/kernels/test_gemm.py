import ml_dtypes
import numpy as np
import pytest
from support import optional
from support.library import (
    TARGETS,
    assert_wide_loads,
    cases,
    compiled_without_spills,
    main_loop,
    seeded,
    wide,
)

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from lanewise.kernels import matmul, matmul_kernel
from lanewise.simulator.launch.api import count


def inputs_of(chip):
    """From the ISA manuals: RDNA2 has no matrix instructions, and fp8 ones come with the conversions."""
    fp8 = [getattr(lw, name.lower()) for name in CHIPS[chip].fp8]
    return [] if chip in ("gfx906", "gfx1030") else [lw.f16, lw.bf16, lw.i8, *fp8]


EVERY = [(chip, wave, dtype) for chip, wave in TARGETS for dtype in inputs_of(chip)]
QUICK = [
    ("gfx908", 64, lw.bf16),
    ("gfx942", 64, lw.f16),
    ("gfx950", 64, lw.f8e4m3fn),
    ("gfx1100", 32, lw.i8),
    ("gfx1200", 64, lw.f8e5m2),
]


def random(rng, dtype, *shape):
    return (rng.normal(size=shape) if dtype.is_float else rng.integers(-128, 128, shape)).astype(dtype.numpy)


def check(a, b, chip="gfx942", **options):
    got, expected = matmul(a, b, chip=chip, **options), wide(a) @ wide(b)
    assert got.shape == expected.shape
    if a.dtype == np.int8:
        assert got.dtype == np.int32 and np.array_equal(got, expected)
    else:
        assert got.dtype == np.float32 and np.allclose(got, expected, rtol=1e-4, atol=2e-3)


@pytest.mark.parametrize("chip, wave, dtype", cases(QUICK, EVERY))
def test_ragged_products_match_numpy_and_compile_well(chip, wave, dtype):
    rng = seeded(chip, wave, dtype)
    for low, high in [(129, 280), (1, 70)]:
        m, n, k = rng.integers(low, high, 3)
        check(random(rng, dtype, m, k), random(rng, dtype, k, n), chip, wave=wave)
    check(random(rng, dtype, 150, 700), random(rng, dtype, 700, 144), chip, wave=wave)
    assert_wide_loads(main_loop(compiled_without_spills(matmul_kernel(dtype), chip, wave).asm))


@pytest.mark.parametrize("chip, dtype", [("gfx942", lw.f8e4m3fnuz), ("gfx1100", lw.f16)])
def test_transposed_inputs(chip, dtype):
    rng = seeded(chip)
    check(random(rng, dtype, 141, 133).T, random(rng, dtype, 150, 141).T, chip)
    kernel = matmul_kernel(dtype, transposed_a=True, transposed_b=True)
    assert_wide_loads(main_loop(compiled_without_spills(kernel, chip, None).asm))


@pytest.mark.parametrize(
    "left, right",
    [
        ((1, 1), (1, 1)),
        ((0, 5), (5, 3)),
        ((4, 0), (0, 3)),
        ((4, 5), (5, 0)),
        ((128, 64), (64, 128)),
        ((9,), (9,)),
        ((9,), (2, 9, 4)),
        ((3, 9), (9,)),
        ((2, 1, 3, 9), (3, 9, 4)),
    ],
    ids=str,
)
def test_shapes_follow_numpy(left, right):
    rng = seeded(left, right)
    check(random(rng, lw.f16, *left), random(rng, lw.f16, *right))


def test_views_with_any_strides():
    whole = random(seeded(), lw.f16, 40, 60)
    check(whole[::-1, 3:23], whole[::2, ::3], threads=1)
    long = random(seeded(), lw.f16, 200, 208)
    check(long[::-3, 8:], long[::-1, :64])
    check(np.broadcast_to(whole[0], (5, 60)), np.broadcast_to(whole[0, :1], (60, 7)))


def test_rows_that_are_further_apart_than_a_buffer_reaches():
    rng, memory = seeded(), np.zeros(3 << 30, np.float16)  # Only the pages that are written exist.
    a = np.lib.stride_tricks.as_strided(memory, (3, 192), (2**31, 2))
    a[:] = random(rng, lw.f16, 3, 192)
    check(a, random(rng, lw.f16, 192, 16), fast=True)


def test_infinities_and_nans_stay_in_their_row_and_column():
    a, b = np.ones((5, 7), np.float16), np.ones((7, 6), np.float16)
    a[1, 6], b[0, 5], a[3] = np.inf, np.nan, 60000
    with np.errstate(invalid="ignore"):
        assert np.array_equal(matmul(a, b, chip="gfx942"), wide(a) @ wide(b), equal_nan=True)


def test_a_narrow_result_from_torch_tensors():
    torch = optional("torch")
    a, b = (
        torch.randint(-9, 9, shape, generator=torch.manual_seed(0)).bfloat16()
        for shape in [(20, 30), (30, 9)]
    )
    got = lw.kernels.matmul(a, b, chip="gfx942", dtype=torch.bfloat16, fast=True)
    assert np.array_equal(got, (a.double() @ b.double()).numpy().astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("chip, dtype", [("gfx942", lw.f16), ("gfx1100", lw.i8)])
def test_whole_tiles_are_coalesced_and_free_of_bank_conflicts(chip, dtype):
    a, c = np.ones((128, 128), dtype.numpy), np.empty((128, 128), np.float32 if dtype.is_float else np.int32)
    counts = count(matmul_kernel(dtype), a, a, c, chip=chip, grid=1, fast=True)
    assert sum(each.lds_cycles for each in counts) == sum(each.ideal_lds_cycles for each in counts) > 0
    loads = [each for each in counts if each.operation == "load"]
    assert sum(each.transactions for each in loads) == sum(each.ideal_transactions for each in loads) > 0


HALVES = np.ones((4, 4), np.float16)


@pytest.mark.parametrize(
    "a, b, options, message",
    [
        (HALVES.astype(np.float32), HALVES, {}, "a must be float16, bfloat16, .* not float32"),
        (HALVES, HALVES.astype(np.int8), {}, "b, like a, must be float16, not int8"),
        (HALVES, HALVES[:3], {}, r"b has shape \(3, 4\)"),
        (HALVES[0, 0], HALVES, {}, "1 or more dimensions"),
        ([[1], [2, 3]], HALVES, {}, "cannot be read as an array"),
        (np.stack([HALVES] * 2), np.stack([HALVES] * 3), {}, "leading dimensions"),
        (HALVES, HALVES, {"chip": "gfx1030"}, "(?s)no matrix instruction for float16.*gfx942"),
        (HALVES, HALVES, {"chip": "gfx943"}, "gfx942"),
        (*[HALVES.astype(ml_dtypes.float8_e4m3fn)] * 2, {}, "(?s)gfx950.*float8_e4m3fnuz"),
        (HALVES, HALVES, {"dtype": np.int32}, "result's type must be float32"),
        (HALVES, HALVES, {"dtype": "fp16"}, "result's type must be float32"),
        (HALVES, HALVES, {"wave": 32}, "64"),
        (HALVES, HALVES, {"grid": 2}, "no option grid="),
    ],
)
def test_mistakes_say_what_would_work(a, b, options, message):
    with pytest.raises(lw.Error, match=message):
        matmul(a, b, **{"chip": "gfx942"} | options)
