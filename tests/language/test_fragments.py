import numpy as np
import pytest

import lanewise as lw

F16, F32 = lw.Array[lw.f16, 2], lw.Array[lw.f32, 2]
slow = pytest.mark.slow


def small(*shape):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(np.float16)


@pytest.mark.parametrize(
    ("chip", "wave", "first", "second", "shuffles"),
    [
        ("gfx942", 64, (32, 32), (32, 32), False),
        ("gfx950", 64, (16, 16), (16, 16), False),
        ("gfx942", 64, (16, 16), (32, 32), True),
        ("gfx1100", 32, (), (), True),
        pytest.param("gfx950", 64, (32, 32), (16, 16), True, marks=slow),
        pytest.param("gfx1100", 64, (), (), True, marks=slow),
        pytest.param("gfx1201", 32, (), (), False, marks=slow),
        pytest.param("gfx1201", 64, (), (), False, marks=slow),
        pytest.param("gfx1250", 32, (), (), False, marks=slow),
    ],
)
def test_an_accumulator_is_either_operand(chip, wave, first, second, shuffles):
    qk, pv = (lw.matrix(32, 32, 32, a=lw.f16, instruction=shape) for shape in (first, second))

    @lw.kernel(waves=1)
    def chain(x: lw.Array[lw.f16, 3], out: lw.Array[lw.f32, 3]):
        scores = lw.f16(qk(qk.load_a(x[0]), qk.load_b(x[1]), qk.zeros()))
        pv.store(out[0], 0, 0, pv(scores, pv.load_b(x[2]), pv.zeros()))
        pv.store(out[1], 0, 0, pv(pv.load_a(x[2]), scores, scores))

    lw.simulate(
        chain, x := small(3, 32, 32), out := np.zeros((2, 32, 32), np.float32), chip=chip, wave=wave, grid=1
    )
    q, k, v = x.astype(float)
    np.testing.assert_allclose(out, [q @ k.T @ v.T, v @ k @ q.T + q @ k.T], atol=0.2)
    binary = lw.compile(chain, chip=chip, wave=wave)
    assert ("ds_" in binary.asm or "permlane" in binary.asm, binary.kernels["chain"].lds_bytes) == (
        shuffles,
        0,
    )
    assert all(each.instruction(chip, wave) in binary.asm for each in (qk, pv))


def test_an_operand_is_not_loaded_again_once_memory_has_changed():
    mma = lw.matrix(32, 32, 32, a=lw.f16)

    @lw.kernel(waves=1)
    def chain(q: F16, v: F16, out: F32):
        values, scores = mma.load_b(v), mma(mma.load_a(q), mma.load_b(q), mma.zeros())
        for step in range(2):
            mma.store(out, 32 * step, 0, mma(lw.f16(scores), values, mma.zeros()))
            lw.barrier()
            v[lw.lane_id() % 32, 0:32] = 0

    q, v = small(2, 32, 32)
    expected = q.astype(float) @ q.T @ v.T
    lw.simulate(chain, q, v, out := np.zeros((64, 32), np.float32), chip="gfx942", grid=1)
    assert np.array_equal(out, np.vstack([expected] * 2))


@pytest.mark.parametrize(("chip", "fp8"), [("gfx942", lw.f8e4m3fnuz), ("gfx950", lw.f8e5m2)], ids=str)
def test_fp8_feeds_an_f16_product(chip, fp8):
    mma, mma8 = (lw.matrix(32, 16, 128, a=dtype) for dtype in (lw.f16, fp8))

    @lw.kernel(waves=1)
    def product(a: F16, b: lw.Array[fp8, 2], out: F32):
        acc = mma(mma.load_a(a), mma.load_b(b), mma.zeros())
        mma.store(out, 0, 0, mma(mma.load_a(a), lw.f16(mma8.load_b(b)), acc))

    a, b = small(30, 100), small(13, 100)
    lw.simulate(product, a, b.astype(fp8.numpy), out := np.zeros((30, 13), np.float32), chip=chip, grid=1)
    assert np.array_equal(out, 2 * a.astype(float) @ b.T)


@pytest.mark.parametrize(
    ("chip", "wave"), [("gfx942", 64), ("gfx1100", 64), pytest.param("gfx1201", 32, marks=slow)]
)
def test_rows_and_columns_reduce_and_combine(chip, wave):
    mma = lw.matrix(64, 32, 16, a=lw.f16)

    @lw.kernel(waves=1)
    def statistics(x: F32, weights: lw.Array[lw.f32], out: lw.Array[lw.f32, 3]):
        acc = mma.load_acc(x)
        mma.store(out[0], 0, 0, acc - mma.column_max(acc) + mma.per_column(1))
        mma.store(out[1], 0, 0, mma.row_sum(acc) * mma.column_sum(acc))
        mma.store(out[2], 0, 0, weights[mma.row_index()] - weights[mma.column_index(3)] + mma.row_max(acc))

    x, weights = (
        np.random.default_rng(0).integers(-50, 50, (64, 32)).astype(np.float32),
        np.arange(64.0, dtype="f") ** 2,
    )
    lw.simulate(
        statistics, x, weights, out := np.zeros((3, 64, 32), np.float32), chip=chip, wave=wave, grid=1
    )
    assert np.array_equal(out[0], x - x.max(0) + 1)
    assert np.array_equal(out[1], np.outer(x.sum(1), x.sum(0)))
    assert np.array_equal(out[2], (weights + x.max(1))[:, None] - weights[3:35])


@pytest.mark.parametrize(
    ("chip", "dtype", "size", "layout", "instruction"),
    [
        ("gfx950", lw.f16, 32, {"swizzle": True}, "ds_read_b64_tr_b16"),
        ("gfx950", lw.i8, 16, {"pad": 8}, "ds_read_b64_tr_b8"),
        ("gfx950", lw.f16, 16, {"pad": 1}, "ds_read_u16"),
        ("gfx1250", lw.bf16, 16, {"swizzle": True}, "ds_load_tr16_b128"),
        pytest.param("gfx1250", lw.i8, 16, {}, "ds_load_tr8_b64", marks=slow),
    ],
    ids=str,
)
def test_a_transposed_tile_is_read_by_the_chips_instruction(chip, dtype, size, layout, instruction):
    mma = lw.matrix(size, size, 64, a=dtype)

    @lw.kernel(waves=1)
    def product(x: lw.Array[dtype, 2], out: lw.Array[mma.acc, 2]):
        tile = lw.lds((64, 64), dtype, **layout)
        lw.copy(tile, x)
        lw.barrier()
        mma.store(out, 0, 0, mma(mma.load_a(tile), mma.load_b(tile[:, 16:].T, 16), mma.zeros()))

    x, binary = small(64, 64), lw.compile(product, chip=chip)
    for source in product, binary:
        lw.simulate(
            source, x.astype(dtype.numpy), out := np.zeros((size, size), mma.acc.numpy), chip=chip, grid=1
        )
        assert np.array_equal(out, x[:size].astype(float) @ x[:, 32 : 32 + size])
    assert instruction in binary.asm


def test_a_shape_that_the_chip_lacks_is_refused_with_those_it_has():
    @lw.kernel(waves=1)
    def odd(x: F16):
        lw.matrix(32, 32, 32, a=lw.f16, instruction=(32, 32, 16)).zeros()

    odd.mlir("gfx950")
    with pytest.raises(lw.CompileError, match="(?s)no 32x32x16 matrix instruction.*16x16x16 or 32x32x8"):
        odd.mlir("gfx942")
