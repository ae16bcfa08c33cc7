"""The rest of Triton's language, with all checks on. Each test takes a CDNA chip and an RDNA chip."""

import math
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from support import optional

import lanewise as lw

triton = optional("triton")

import triton.language as tl  # noqa: E402
from triton.language.extra import libdevice  # noqa: E402

from lanewise.triton import simulate  # noqa: E402

HAS_SMID = tl.constexpr(hasattr(tl.extra.hip, "smid"))  # It came with Triton 3.8.
pytestmark = [
    pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION"),
    pytest.mark.parametrize("chip", ["gfx950", "gfx1201"]),
]


def integers(seed, low, high, *shape, dtype=np.int32):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


@triton.jit
def scatter(x, sums, highest, BINS: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets)
    tl.atomic_add(sums + offsets % BINS, values.to(sums.dtype.element_ty), sem="relaxed")
    tl.atomic_max(highest + offsets % BINS, values)


def test_atomics(chip):
    x = integers(0, -3, 4, 1024, dtype=np.float32) * np.tile([1, -1, 2, 1], 256).astype(np.float32)
    sums, highest = np.zeros(32, ml_dtypes.bfloat16), np.full(32, -9, np.float32)
    simulate(scatter, x, sums, highest, 32, 512, chip=chip, grid=2)
    np.testing.assert_array_equal(sums, x.reshape(-1, 32).sum(axis=0))
    np.testing.assert_array_equal(highest, x.reshape(-1, 32).max(axis=0))


@triton.jit
def add_under_lock(x, total, lock, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * BLOCK + lanes)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + lanes, tl.load(total + lanes) + row)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


def test_a_lock_orders_plain_stores(chip):
    x, total = integers(1, -99, 99, 200, 512), np.zeros(512, np.int32)
    simulate(add_under_lock, x, total, np.zeros(1, np.int32), 512, chip=chip, grid=200, threads=2)
    np.testing.assert_array_equal(total, x.sum(axis=0))


@triton.jit
def sum_after_all_arrive(x, arrived, totals, GROUPS: tl.constexpr):
    tl.store(x + tl.program_id(0), tl.program_id(0) + 1)
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < GROUPS:
        pass
    tl.store(totals + tl.program_id(0), tl.sum(tl.load(x + tl.arange(0, GROUPS))))


def test_a_barrier_across_the_grid(chip):
    x, arrived, totals = np.zeros((3, 8), np.int32)
    simulate(sum_after_all_arrive, x, arrived, totals, 8, chip=chip, grid=8, timeout=60)
    assert totals.tolist() == [36] * 8


@triton.jit
def rearrange(x, out):
    rows, columns = tl.arange(0, 8)[:, None], tl.arange(0, 64)[None, :]
    tile = tl.load(x + rows * 64 + columns)
    even, odd = tl.split(tl.reshape(tile, (8, 32, 2)))
    results = (
        tl.cumsum(tile, axis=1),
        tl.sort(tile),
        tl.gather(tile, tile, axis=1),
        tl.trans(tile),
        tl.join(odd, even),
        tl.argmax(tile, axis=1),
        tl.histogram(tl.ravel(tile), 64),
    )
    for n in tl.static_range(len(results)):
        tl.store(out + 512 * n + tl.arange(0, results[n].numel), tl.ravel(results[n]))


def test_scans_sorts_and_rearrangements(chip):
    x, out = integers(2, 0, 64, 8, 64), np.zeros((7, 512), np.int32)
    simulate(rearrange, x, out, chip=chip, grid=1)
    expected = [x.cumsum(1), np.sort(x), np.take_along_axis(x, x, 1), x.T, x.reshape(8, 32, 2)[..., ::-1]]
    for row, values in zip(out, [*expected, x.argmax(1), np.bincount(x.ravel(), minlength=64)], strict=True):
        np.testing.assert_array_equal(row[: values.size], values.ravel())


@triton.jit
def pool(mean, spread, count, other_mean, other_spread, other_count):
    gap, share = other_mean - mean, other_count / (count + other_count)
    return mean + gap * share, spread + other_spread + gap * gap * count * share, count + other_count


@triton.jit
def variances(x, out):
    rows = tl.arange(0, 2)
    tile = tl.load(x + rows[:, None] * 64 + tl.arange(0, 64)[None, :])
    _, spread, count = tl.reduce((tile, tile * 0, tile * 0 + 1), 1, pool)
    tl.store(out + rows, spread / count)


def test_waves_may_round_their_copies_of_a_reduction_differently(chip):
    out = np.zeros(2, np.float32)
    for x in np.random.default_rng(7).standard_normal((8, 2, 64), np.float32):
        simulate(variances, x, out, chip=chip, grid=1, num_warps=16)
        np.testing.assert_allclose(out, x.var(axis=1), rtol=1e-5)


@triton.jit
def functions(x, out):
    lanes = tl.arange(0, 64)
    a = tl.load(x + lanes)
    results = tl.log(a), tl.sin(a), tl.erf(a), tl.rsqrt(a), tl.sqrt(a), libdevice.tanh(a), libdevice.pow(a, a)
    for n in tl.static_range(len(results)):
        tl.store(out + 64 * n + lanes, results[n])


def test_f64_functions_from_the_device_library(chip):
    x, out = np.geomspace(0.01, 30, 64), np.zeros((7, 64))
    simulate(functions, x, out, chip=chip, grid=1)
    expected = [np.log(x), np.sin(x), list(map(math.erf, x)), x**-0.5, np.sqrt(x), np.tanh(x), x**x]
    np.testing.assert_allclose(out, expected, rtol=1e-13)


@triton.jit
def persistent_matmul(a, b, c, M, N, K):
    left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [32, 32])
    right = tl.make_tensor_descriptor(b, [N, K], [K, 1], [32, 32])
    result = tl.make_tensor_descriptor(c, [M, N], [N, 1], [32, 32])
    across = tl.cdiv(N, 32)
    for tile in range(tl.program_id(0), tl.cdiv(M, 32) * across, tl.num_programs(0)):
        m, n, total = tile // across * 32, tile % across * 32, tl.zeros((32, 32), tl.int32)
        for k in range(0, K, 32):
            total = tl.dot(left.load([m, k]), right.load([n, k]).T, total, out_dtype=tl.int32)
        result.store([m, n], total)


def test_a_persistent_int8_matmul_on_tensor_descriptors(chip):
    a, b = integers(3, -128, 128, 70, 80, dtype=np.int8), integers(4, -128, 128, 40, 80, dtype=np.int8)
    c = np.zeros((70, 40), np.int32)
    launch = partial(simulate, persistent_matmul, a, b, c, 70, 40, 80, chip=chip, grid=4)
    if chip == "gfx950" and triton.__version__.startswith("3.8."):
        # It puts no barrier between a tile's last reads of LDS and the next tile's first loads to it.
        with pytest.raises(lw.KernelFault, match="LDS race"):
            launch()
        launch(num_stages=1)
    else:
        launch()
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b.T)


@triton.jit
def scaled_square(x, scales, out):
    rows = tl.arange(0, 32)
    tile = tl.load(x + rows[:, None] * 64 + tl.arange(0, 64)[None, :])
    scale = tl.load(scales + rows[:, None] * 4 + tl.arange(0, 4)[None, :])
    tl.store(
        out + rows[:, None] * 32 + rows[None, :], tl.dot_scaled(tile, scale, "e2m1", tile.T, scale, "e2m1")
    )


def test_a_scaled_fp4_product(chip):
    codes, scales = integers(5, 0, 16, 32, 128, dtype=np.uint8), integers(6, 126, 129, 32, 4, dtype=np.uint8)
    out = np.zeros((32, 32), np.float32)
    simulate(scaled_square, codes[:, ::2] | codes[:, 1::2] << 4, scales, out, chip=chip, grid=1)
    values = codes.view(ml_dtypes.float4_e2m1fn).astype(float) * 2 ** (scales.repeat(32, axis=1) - 127.0)
    np.testing.assert_array_equal(out, values @ values.T)


def test_the_clock_and_the_processors_id_need_no_assembler(chip, monkeypatch):
    @triton.jit
    def observe(out):
        start = tl.extra.hip.memrealtime()
        tl.store(out, tl.extra.hip.memrealtime() - start)
        if HAS_SMID:
            tl.store(out + 1, tl.extra.hip.smid())

    monkeypatch.setenv("PATH", "")
    simulate(observe, out := np.zeros(2, np.int64), chip=chip, grid=1)
    assert out[0] > 0 and 0 <= out[1] < 256


@triton.jit
def in_place(x, signs, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    result = libdevice.tanh(tl.load(x + lanes))
    if signs is not None:  # Every wave stores what it made of the element that the first one changes.
        tl.store(signs + tl.arange(0, 256), libdevice.tanh(tl.load(x) * 99))
    tl.store(x + lanes, result)


def test_a_race_on_a_spare_copy_matters_only_if_the_branches_on_it_reach_a_result(chip):
    x = np.linspace(-2, 2, 16, dtype=np.float32)
    simulate(in_place, out := x.copy(), None, 16, chip=chip, grid=1)
    np.testing.assert_allclose(out, np.tanh(x), rtol=1e-6)
    with pytest.raises(lw.KernelFault, match="race between waves"):
        simulate(in_place, x, np.zeros(256, np.float32), 16, chip=chip, grid=1)
