import numpy as np
import pytest

import lanewise as lw

RNG = np.random.default_rng(8)
mma = lw.matrix(16, 16, 32, a=lw.f8e4m3fnuz, acc=lw.f32)


@lw.kernel(block=64)
def gemm(A: lw.Array[lw.f8e4m3fnuz, 2], B: lw.Array[lw.f8e4m3fnuz, 2], C: lw.Array[lw.f32, 2]):
    m, n = lw.block_id.y * 16, lw.block_id.x * 16
    acc = mma.zeros()
    for k in range(0, A.shape[1], 32):
        acc = mma(mma.load_a(A, m, k), mma.load_b(B, n, k), acc)  # B is [N, K]
    mma.store(C, m, n, acc)


def numbers(shape, dtype):
    return RNG.integers(0 if dtype.min == 0 else -4, 5, shape).astype(dtype.numpy)


@pytest.mark.parametrize(("m", "n", "k"), [(32, 48, 96), (19, 35, 45), (1, 1, 1)])
def test_ten_line_fp8_gemm(m, n, k):
    a, b, c = numbers((m, k), mma.a), numbers((n, k), mma.a), np.zeros((m, n), np.float32)
    lw.simulate(gemm, a, b, c, chip="gfx942", grid=(-(-n // 16), -(-m // 16)))
    assert np.array_equal(c, a.astype(np.float32) @ b.astype(np.float32).T)
    assert "v_mfma_f32_16x16x32_fp8_fp8" in lw.compile(gemm, chip="gfx942").asm


@pytest.mark.parametrize(
    ("chip", "wave", "shape", "dtype", "acc"),
    [
        ("gfx908", 64, (32, 32, 8), lw.bf16, lw.f32),
        ("gfx90a", 64, (16, 32, 8), lw.f64, lw.f64),
        ("gfx942", 64, (64, 32, 16), lw.f16, lw.f32),
        ("gfx942", 64, (16, 16, 4), lw.f32, lw.f32),
        ("gfx950", 64, (16, 16, 64), lw.i8, lw.i32),
        ("gfx950", 64, (32, 32, 64), lw.f8e5m2, lw.f32),
        ("gfx950", 64, (16, 16, 128), lw.f6e2m3fn, lw.f32),
        ("gfx1100", 32, (32, 32, 16), lw.f16, lw.f32),
        ("gfx1100", 32, (16, 16, 16), lw.f16, lw.f16),
        ("gfx1100", 64, (16, 32, 16), lw.u8, lw.i32),
        ("gfx1100", 64, (16, 16, 16), lw.i4, lw.i32),
        ("gfx1201", 32, (16, 16, 32), lw.f8e4m3fn, lw.f32),
        ("gfx1201", 64, (32, 16, 16), lw.bf16, lw.f32),
        ("gfx1250", 32, (16, 16, 32), lw.f16, lw.f32),
    ],
    ids=str,
)
def test_one_kernel_serves_every_chip_in_both_orientations(chip, wave, shape, dtype, acc):
    product = lw.matrix(*shape, a=dtype, acc=acc)

    @lw.kernel(block=wave)
    def accumulate(A: lw.Array[dtype, 2], B: lw.Array[dtype, 2], C: lw.Array[acc, 2]):
        m, n = lw.block_id.y * product.m, lw.block_id.x * product.n
        total = product.load_acc(C, m, n)
        for k in range(0, A.shape[1], product.k):
            total = product(product.load_a(A, m, k), product.load_b(B.T, n, k), total)
        product.store(C, m, n, total)

    a, b, c = numbers((70, 75), dtype), numbers((75, 41), dtype), numbers((70, 41), acc)
    expected = c + a.astype(np.float64) @ b.astype(np.float64)
    lw.simulate(accumulate, a, b, c, chip=chip, wave=wave, grid=(-(-41 // product.n), -(-70 // product.m)))
    np.testing.assert_allclose(
        c, expected, atol=0.3 if acc is lw.f16 else 1e-3
    )  # RDNA3 is inexact even on integers.
    assert product.instruction(chip, wave) in lw.compile(accumulate, chip=chip, wave=wave).asm


@pytest.mark.parametrize(("chip", "wave"), [("gfx942", 64), ("gfx1100", 32), ("gfx1201", 32)])
def test_a_masked_softmax_of_the_accumulator_from_lds(chip, wave):
    product = lw.matrix(32, 64, 16, a=lw.f16)

    @lw.kernel(block=wave)
    def attend(
        Q: lw.Array[lw.f16, 2], K: lw.Array[lw.f16, 2], bias: lw.Array[lw.f32], P: lw.Array[lw.f32, 2]
    ):
        tile = lw.lds((32, 16), lw.f16)
        tile[lw.lane_id() % 32, 0:16] = Q[lw.lane_id() % 32, 0:16]
        lw.barrier()
        scores = product(product.load_a(tile), product.load_b(K), product.zeros()) + bias[product.columns()]
        scores = lw.where(product.columns() <= product.rows(20), scores, -float("inf"))
        weights = lw.exp(scores - product.row_max(scores))
        product.store(P, 0, 0, weights / product.row_sum(weights))

    q, k = (RNG.normal(size=(rows, 16)).astype(np.float16) for rows in (32, 64))
    bias, p = RNG.normal(size=64).astype(np.float32), np.zeros((32, 64), np.float32)
    lw.simulate(attend, q, k, bias, p, chip=chip, grid=1)
    weights = np.tril(np.exp(q.astype(float) @ k.astype(float).T + bias), 20)
    np.testing.assert_allclose(p, weights / weights.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize(("chip", "wave"), [("gfx950", 64), ("gfx1250", 32)])
@pytest.mark.parametrize("dtype", [lw.f4e2m1fn, lw.f6e2m3fn], ids=repr)
def test_scaled_products_of_packed_values(chip, wave, dtype):
    product = lw.matrix(32, 16, 128, a=dtype, scaled=True)
    Bytes = lw.Array[lw.u8, 2]

    @lw.kernel(block=wave)
    def scaled(A: Bytes, SA: Bytes, B: Bytes, SB: Bytes, C: lw.Array[lw.f32, 2]):
        acc = product.zeros()
        for k in range(0, SA.shape[1] * 32, 128):
            scales = product.load_scale_a(SA, 0, k), product.load_scale_b(SB, 0, k)
            acc = product(product.load_a(A, 0, k), product.load_b(B, 0, k), acc, *scales)
        product.store(C, 0, 0, acc)

    def operand(rows):
        values, scales = numbers((rows, 160), dtype), RNG.integers(125, 130, (rows, 5)).astype(np.uint8)
        bits = np.unpackbits(values.view(np.uint8)[..., None], axis=-1, count=dtype.bits, bitorder="little")
        packed = np.packbits(bits.reshape(rows, -1), axis=-1, bitorder="little")
        return packed, scales, values.astype(float) * np.repeat(2.0 ** (scales - 127.0), 32, axis=1)

    (a, sa, dense_a), (b, sb, dense_b), c = operand(27), operand(13), np.zeros((27, 13), np.float32)
    lw.simulate(scaled, a, sa, b, sb, c, chip=chip, grid=1)
    assert np.array_equal(c, dense_a @ dense_b.T)
    assert lw.compile(scaled, chip=chip).kernels["scaled"].spills == 0


def test_the_other_fp8_family_is_refused_at_its_line_with_what_works():
    with pytest.raises(lw.CompileError, match=r"(?s)acc = mma.zeros\(\).*gfx942.*lw.f8e4m3fn and lw.f8e5m2"):
        lw.compile(gemm, chip="gfx950")
    assert mma.instruction("gfx950") is None


@pytest.mark.parametrize(("chip", "acc"), [("gfx942", lw.f32), ("gfx1100", lw.f16)])
def test_waves_add_their_parts_of_k_atomically(chip, acc):
    product = lw.matrix(16, 16, 16, a=lw.f16, acc=acc)

    @lw.kernel(waves=2)
    def split(A: lw.Array[lw.f16, 2], B: lw.Array[lw.f16, 2], C: lw.Array[lw.f32, 2]):
        k = lw.wave_id() * 16
        part = product(product.load_a(A, 0, k), product.load_b(B, 0, k), product.zeros())
        lw.atomic_add(C, (product.rows(), product.columns()), part)

    a, b, c = numbers((16, 32), lw.f16), numbers((16, 32), lw.f16), np.zeros((16, 16), np.float32)
    lw.simulate(split, a, b, c, chip=chip, grid=1)
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float).T, atol=0.2)


def test_half_a_wave_is_refused():
    @lw.kernel(block=32)
    def narrow(A: lw.Array[lw.f8e4m3fnuz, 2]):
        mma(mma.load_a(A), mma.load_b(A), mma.zeros())

    with pytest.raises(lw.CompileError, match="waves=1"):
        lw.compile(narrow, chip="gfx942")
