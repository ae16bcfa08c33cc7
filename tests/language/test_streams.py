import re

import numpy as np
import pytest

import lanewise as lw

slow = pytest.mark.slow


def tiles_of(dtype, shape, along, turned, block):
    @lw.kernel(block=block)
    def walk(x: lw.Array[dtype, 2], out: lw.Array[dtype, 3], quick: lw.Array[lw.i32]):
        stream = lw.stream(x.T if turned else x, shape, along=along)
        quick[0] = stream.quick_steps
        for step in range(stream.steps + 1):
            if step < stream.steps:
                stream.copy(step, -1)
            else:
                stream.land(stream.fetch(step, -1))
            lw.barrier()
            for at in range(lw.wave_id() * lw.wave_size() + lw.lane_id(), out[0].size, np.prod(block)):
                out[step, at // shape[1], at % shape[1]] = stream.tiles[-1][at // shape[1], at % shape[1]]
            lw.barrier()

    return walk


@pytest.mark.parametrize(
    ("chip", "dtype", "shape", "along", "turned", "block"),
    [
        ("gfx942", lw.f16, (32, 64), 1, True, 128),
        ("gfx950", lw.f16, (32, 64), 0, False, (16, 8)),
        pytest.param("gfx950", lw.u8, (64, 128), 1, True, 256, marks=slow),
        pytest.param("gfx950", lw.f32, (16, 8), 1, False, 64, marks=slow),
        pytest.param("gfx1201", lw.u8, (64, 64), 0, True, 64, marks=slow),
        pytest.param("gfx1100", lw.f64, (7, 9), 1, False, 96, marks=slow),
        pytest.param("gfx1250", lw.f16, (16, 48), 1, False, 96, marks=slow),
    ],
    ids=str,
)
def test_a_stream_gives_each_tile_with_zeros_outside(chip, dtype, shape, along, turned, block):
    kernel, rng, quick_steps = tiles_of(dtype, shape, along, turned, block), np.random.default_rng(0), 0
    for trial in range(24):
        sizes = rng.integers(0, 20 if trial % 2 else 300, 2) * (16 if trial % 2 else 1)
        whole = rng.integers(1, 250, (sizes[0], sizes[1] + 5)).astype(dtype.numpy)[:, : sizes[1]]
        x = [whole, whole[::-1], np.broadcast_to(whole[:1], whole.shape)][trial % 3]
        source, steps = x.T if turned else x, -(-x.shape[along ^ turned] // shape[along])
        out, quick = np.ones((steps + 1, *shape), dtype.numpy), np.zeros(1, np.int32)
        lw.simulate(lw.compile(kernel, chip=chip) if trial > 19 else kernel, x, out, quick, chip=chip, grid=1)
        padded = np.pad(source, [(0, 2 * size) for size in shape])
        for step, tile in enumerate(out):
            assert np.array_equal(tile, np.roll(padded, -step * shape[along], along)[: shape[0], : shape[1]])
        quick_steps += quick[0]
    assert quick_steps or shape == (7, 9) or block == 96


@pytest.mark.parametrize(("chip", "count"), [("gfx942", 2), ("gfx950", 8)])
def test_loads_to_a_swizzled_tile_land_where_they_are_indexed(chip, count):
    @lw.kernel(waves=2)
    def gather(x: lw.Array[lw.f16, 3], rows: lw.Array[lw.i32], out: lw.Array[lw.f16, 2]):
        tile, lane = lw.lds((32, 64), lw.f16, swizzle=True), lw.lane_id()
        for first in range(lw.wave_id() * count, 32, 2 * count):
            row = rows[first + lane * count // 64]
            lw.load_to_lds(x[row % 2], (row, lane * count % 64), tile, (first, 0), count)
        lw.wait(load=0)
        lw.lds_barrier()
        for row in range(lw.wave_id(), 32, 2):
            out[row, lane] = tile[row, lane]

    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(2, 50, 64)).astype(np.float16), rng.integers(0, 50, 32, np.int32)
    for source in gather, lw.compile(gather, chip=chip):
        lw.simulate(source, x, rows, out := np.zeros((32, 64), np.float16), chip=chip, grid=1)
        assert np.array_equal(out, x[rows % 2, rows])


def double_buffered(in_flight):
    @lw.kernel(block=128)
    def sum_rows(x: lw.Array[lw.f32, 2], out: lw.Array[lw.f32]):
        i, start, total = lw.thread_id.x, lw.wave_id() * 64, 0.0
        tiles = lw.lds(128, lw.f32), lw.lds(128, lw.f32)
        lw.load_to_lds(x, (0, i), tiles[0], start)
        for row in lw.no_unroll(0, len(x) - 1, 2):
            for side in (0, 1):
                lw.load_to_lds(x, (row + side + 1, i), tiles[1 - side], start)
                if in_flight is not None:
                    lw.wait(load=in_flight)
                lw.lds_barrier()
                total += tiles[side][127 - i]
                lw.lds_barrier()
        out[i] = total

    return sum_rows


@pytest.mark.parametrize(("in_flight", "waits"), [(1, {"1"}), (None, {"0"})])
def test_a_barrier_leaves_the_loads_that_a_wait_allows(in_flight, waits):
    x, binary = (
        np.arange(640, dtype=np.float32).reshape(5, 128),
        lw.compile(double_buffered(in_flight), chip="gfx942"),
    )
    for source in double_buffered(in_flight), binary:
        lw.simulate(source, x, out := np.zeros(128, np.float32), chip="gfx942", grid=1)
        assert np.array_equal(out, x[:4, ::-1].sum(0))
    assert set(re.findall(r"vmcnt\((\d+)\)", binary.asm.rpartition("s_barrier")[0])) == waits
    with pytest.raises(lw.KernelFault) as caught:
        lw.simulate(double_buffered(2), x, out, chip="gfx942", grid=1)
    assert caught.value.kind == "early-read"
