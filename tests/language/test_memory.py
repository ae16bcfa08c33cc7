import numpy as np
import pytest

import lanewise as lw

RNG = np.random.default_rng(6)


@lw.kernel(block=256)
def saxpy(a: lw.f32, x: lw.Array[lw.f32], y: lw.Array[lw.f32]):
    i = lw.block_id.x * 256 + lw.thread_id.x
    if i < x.shape[0]:
        y[i] += a * x[i]


@pytest.mark.parametrize("chip", ["gfx908", "gfx942", "gfx1030", "gfx1201"])
def test_saxpy(chip):
    x, y = RNG.normal(size=(2, 1000)).astype(np.float32)
    expected = y + np.float32(2.5) * x
    lw.simulate(saxpy, 2.5, x, y, chip=chip, grid=4)
    assert np.array_equal(y, expected)
    assert lw.compile(saxpy, chip=chip).kernels["saxpy"].spills == 0


def test_a_transpose_through_lds_with_padded_rows_and_a_strided_view():
    @lw.kernel(block=(16, 16))
    def transpose(x: lw.Array[lw.f16, 2], out: lw.Strided[lw.f16, 2]):
        tile = lw.lds((16, 17), lw.f16)
        tx, ty, _ = lw.thread_id
        top, left = lw.block_id.y * 16, lw.block_id.x * 16
        tile[ty, tx] = x.load(top + ty, left + tx)
        lw.barrier()
        out.store(left + ty, top + tx, tile.T[ty, tx])

    x, wide = RNG.normal(size=(21, 50)).astype(np.float16)[:, :37], np.zeros((37, 42), np.float16)
    lw.simulate(transpose, x, wide[:, ::2], chip="gfx942", grid=(3, 2))
    assert np.array_equal(wide[:, ::2], x.T)
    assert not wide[:, 1::2].any()
    assert lw.compile(transpose, chip="gfx942").kernels["transpose"].lds_bytes == 16 * 17 * 2


def test_vectors_at_both_edges():
    @lw.kernel(block=32)
    def windows(x: lw.Array[lw.i16], out: lw.Array[lw.i16, 2], back: lw.Array[lw.i16]):
        i = lw.thread_id.x
        out[i, 0:8] = x.load(i - 10, count=8, fill=-1)
        back.store(i * 4 - 6, lw.i16(lw.arange(4) + i * 4))

    x, out, back = np.arange(1, 14, dtype=np.int16), np.zeros((32, 8), np.int16), np.zeros(19, np.int16)
    lw.simulate(windows, x, out, back, chip="gfx1100", grid=1)
    padded = np.pad(x, (10, 30), constant_values=-1)
    assert out.tolist() == [padded[i : i + 8].tolist() for i in range(32)]
    assert back.tolist() == list(range(6, 25))


def test_views_gathers_private_memory_and_indices_from_the_end():
    @lw.kernel(block=64)
    def mix(x: lw.Array[lw.i32, 3], out: lw.Array[lw.i32]):
        i = lw.thread_id.x
        own, plane = lw.private(4, lw.i32), x[i % 2]
        own[0:4] = plane[i][lw.arange(4) * 2]
        out[i] = own[i % 4] + plane[i, -1] + sum(plane[i, i % 2 * 4 : (i % 2 + 1) * 4])

    x, out = RNG.integers(0, 99, (2, 64, 8), dtype=np.int32), np.zeros(64, np.int32)
    lw.simulate(mix, x, out, chip="gfx942", grid=1)
    rows = [x[i % 2, i] for i in range(64)]
    assert out.tolist() == [r[i % 4 * 2] + r[-1] + r[i % 2 * 4 :][:4].sum() for i, r in enumerate(rows)]


@pytest.mark.parametrize("chip", ["gfx942", "gfx1100"])
def test_a_buffer_reads_zero_and_drops_stores_outside(chip):
    @lw.kernel(block=64)
    def shift(x: lw.Array[lw.f32], short: lw.Array[lw.f32], out: lw.Array[lw.f32]):
        i = lw.thread_id.x
        out[i] = lw.buffer(x)[i - 3]
        lw.buffer(short)[i] = i

    x, whole, out = np.arange(1, 41, dtype=np.float32), np.zeros(64, np.float32), np.ones(64, np.float32)
    lw.simulate(shift, x, whole[:10], out, chip=chip, grid=1)
    assert out.tolist() == [0] * 3 + x.tolist() + [0] * 21
    assert whole.tolist() == list(range(10)) + [0] * 54
    assert "buffer_load" in lw.compile(shift, chip=chip).asm


def test_atomics():
    @lw.kernel(block=64)
    def tally(
        x: lw.Array[lw.i32], counts: lw.Array[lw.i32, 2], total: lw.Array[lw.f32], won: lw.Array[lw.i32]
    ):
        i = lw.block_id.x * 64 + lw.thread_id.x
        lw.atomic_add(counts, (0, x[i] % 8), 1)
        lw.atomic_max(counts, (1, i % 8), x[i])
        lw.atomic_xor(counts[2], i % 8, x[i])
        lw.atomic_add(total, 0, x[i])
        won[i] = lw.atomic_cas(counts, (3, i % 8), 0, i + 1) == 0

    x, counts = RNG.integers(-99, 99, 256, dtype=np.int32), np.zeros((4, 8), np.int32)
    total, won = np.zeros(1, np.float32), np.zeros(256, np.int32)
    lw.simulate(tally, x, counts, total, won, chip="gfx942", grid=4)
    assert counts[0].tolist() == np.bincount(x % 8).tolist()
    assert counts[1].tolist() == x.reshape(-1, 8).max(0).tolist()
    assert counts[2].tolist() == np.bitwise_xor.reduce(x.reshape(-1, 8)).tolist()
    assert sorted(counts[3] - 1) == np.flatnonzero(won).tolist()
    assert total[0] == x.sum()


def test_loads_to_dynamic_lds():
    @lw.kernel(block=64)
    def reverse(x: lw.Array[lw.f32], out: lw.Array[lw.f32]):
        i, tile = lw.thread_id.x, lw.dynamic_lds(64, lw.f32, offset=16)
        lw.load_to_lds(x, i, tile, 0)
        lw.wait(load=0)
        out[i] = tile[63 - i]

    x, out = RNG.normal(size=64).astype(np.float32), np.zeros(64, np.float32)
    lw.simulate(reverse, x, out, chip="gfx942", grid=1, lds_bytes=272)
    assert np.array_equal(out, x[::-1])


def test_print(capfd):
    @lw.kernel(block=2)
    def talk(x: lw.Array[lw.f32]):
        i = lw.thread_id.x
        print("lane", i - 1, f"is {x[i]:.2f}, 100%s", x[0:2], (i == 1, 7))

    lw.simulate(talk, np.array([1.5, -0.25], np.float32), chip="gfx942", grid=1)
    assert capfd.readouterr().out.splitlines() == [
        "lane -1 is 1.50, 100%s [1.5, -0.25] (0, 7)",
        "lane 0 is -0.25, 100%s [1.5, -0.25] (1, 7)",
    ]


def test_a_dimension_that_i32_cannot_count_is_refused():
    @lw.kernel(block=1)
    def length(x: lw.Strided[lw.u8], out: lw.Array[lw.i32]):
        out[0] = x.shape[0]

    out = np.zeros(1, np.int32)
    lw.simulate(length, np.broadcast_to(np.uint8(0), 2**31 - 1), out, chip="gfx942", grid=1)
    assert out[0] == 2**31 - 1
    with pytest.raises(lw.Error, match="dimension"):
        lw.simulate(length, np.broadcast_to(np.uint8(0), 2**31), out, chip="gfx942", grid=1)


@pytest.mark.parametrize("layout", [{"pad": 3}, {"swizzle": True}], ids=str)
def test_a_padded_or_swizzled_tile_is_indexed_like_any_other(layout):
    @lw.kernel(block=64)
    def transpose(x: lw.Array[lw.f16, 2], y: lw.Array[lw.f16, 2], column: lw.i32):
        tile, i = lw.lds((64, 64), lw.f16, **layout), lw.thread_id.x
        for top in (0, 16, 32, 48):
            for left in (0, 8):
                at = i // 16 * 16 + left
                tile[i % 16 + top, at : at + 8] = x[i % 16 + top, at : at + 8]
        lw.barrier()
        y[i, 0:64] = tile.T[i, 0:64]
        y[i, 0] = tile[0, i + column]

    x, y = np.random.default_rng(0).normal(size=(2, 64, 64)).astype(np.float16)
    lw.simulate(transpose, x, y, 0, chip="gfx942", grid=1)
    assert np.array_equal(y, x.T)
    with pytest.raises(lw.KernelFault, match="'tile'"):
        lw.simulate(transpose, x, y, 1, chip="gfx942", grid=1)
