import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lanewise as lw

ONE = {"chip": "gfx942", "grid": 1}
X = np.arange(1, 61, dtype=np.int32).reshape(6, 10)


@lw.kernel(block=(16, 16))
def window(x: lw.Strided[lw.i32, 2], ends: lw.Array[lw.i32], out: lw.Array[lw.i32, 2]):
    view = x[ends[0] : ends[1], ends[2] :].T[: ends[3], 1:]
    out[lw.thread_id.y, lw.thread_id.x] = view.load(lw.thread_id.y, lw.thread_id.x, fill=-1)


def test_slices_are_numpys():
    for a, b, c, d in np.random.default_rng(0).integers(-12, 12, (200, 4)).tolist():
        expected, view = np.full((16, 16), -1), X[a:b, c:].T[:d, 1:]
        expected[: len(view), : view.shape[1]] = view
        lw.simulate(window, X, np.int32([a, b, c, d]), out := np.zeros((16, 16), np.int32), **ONE)
        assert np.array_equal(out, expected), (a, b, c, d)


def test_an_index_outside_a_view_is_a_fault_that_compiles_to_nothing():
    @lw.kernel(block=1)
    def read(x: lw.Array[lw.i32, 2], i: lw.i32, out: lw.Array[lw.i32]):
        out[0] = x[1:3, 4][i] + sum(x[..., 2:6][0, i + 1 : i + 3])

    lw.simulate(read, X, 1, out := np.zeros(1, np.int32), **ONE)
    assert out[0] == X[2, 4] + X[0, 4:6].sum()
    with pytest.raises(lw.KernelFault, match="outside dimension 0 of this view of x"):
        lw.simulate(read, X, 2, out, **ONE)
    assert "s_trap" not in lw.compile(read, chip="gfx942").asm


def test_views_that_a_loop_moves_and_a_branch_chooses():
    @lw.kernel(block=2)
    def walk(x: lw.Array[lw.i32, 2], out: lw.Array[lw.i32]):
        rest = x[1:, :] if lw.thread_id.x else x[:, 3:]
        while len(rest):
            out[lw.thread_id.x] += rest[0, 0]
            rest = rest[2:, 1:]

    lw.simulate(walk, X, out := np.zeros(2, np.int32), **ONE)
    assert out.tolist() == [X[0, 3] + X[2, 4] + X[4, 5], X[1, 0] + X[3, 1] + X[5, 2]]


def test_reshapes_and_bitcasts_are_numpys():
    @lw.kernel(block=60)
    def recast(
        x: lw.Array[lw.i32, 2], flat: lw.Array[lw.i32], halves: lw.Array[lw.u16], wide: lw.Array[lw.i64]
    ):
        i = lw.thread_id.x
        flat[i] = x.reshape(-1, 4, 3)[i // 12, i % 4, i % 3]
        halves[i] = x[1:, 2:].view(lw.u16)[i % 5, i % 16]
        wide[i] = x[2:].view(lw.i64).reshape(20)[i % 20]

    i = np.arange(60)
    for source in recast, lw.compile(recast, chip="gfx942"):
        lw.simulate(source, X, *(out := [np.zeros(60, dtype) for dtype in "iHq"]), **ONE)
        assert np.array_equal(out[0], X.reshape(-1, 4, 3)[i // 12, i % 4, i % 3])
        assert np.array_equal(out[1], X[1:, 2:].view(np.uint16)[i % 5, i % 16])
        assert np.array_equal(out[2], X[2:].view(np.int64).reshape(20)[i % 20])
    for x, message in (X[:5], "elements for this shape"), (np.tile(X, 2)[:, :10], "no gaps"):
        with pytest.raises(lw.KernelFault, match=message):
            lw.simulate(recast, x, *out, **ONE)


@pytest.mark.parametrize("layout", [{}, {"pad": 4}, {"swizzle": True}, {"swizzle": 8}], ids=str)
def test_a_tile_is_read_as_another_type(layout):
    @lw.kernel(block=64)
    def words(x: lw.Array[lw.f16, 2], out: lw.Array[lw.u32, 2]):
        tile, i = lw.lds((16, 64), lw.f16, **layout), lw.thread_id.x
        lw.copy(tile, x)
        lw.barrier()
        out[i // 4, i % 4 * 4 : i % 4 * 4 + 4] = tile[:, 32:].view(lw.u32)[i // 4, i % 4 * 4 : i % 4 * 4 + 4]

    x = np.arange(16 * 64, dtype=np.float16).reshape(16, 64)
    lw.simulate(words, x, out := np.zeros((16, 16), np.uint32), **ONE)
    assert np.array_equal(out, x[:, 32:].view(np.uint32))


@lw.kernel(block=(16, 8))
def through_buffer(x: lw.Strided[lw.i32, 2], out: lw.Array[lw.i32, 2]):
    i, j = lw.thread_id.y, lw.thread_id.x
    out[i, j] = lw.buffer(x)[i - 1, j - 1]


@pytest.mark.parametrize("chip", ["gfx942", "gfx1201"])
def test_a_buffer_reaches_from_the_lowest_element_of_its_view_to_the_highest(chip):
    views = X[1:4, 2:5], X[4:1:-1, 7:2:-2], X[1:5].T[:4], X[:0], sliding_window_view(X[2], 4)[:5]
    for view in (*views, np.broadcast_to(X[1, 1:2], (4, 4))):
        i, j = np.ogrid[-1:7, -1:15]
        reached = (view.ctypes.data - X.ctypes.data + i * view.strides[0] + j * view.strides[1]) // 4 + 1
        expected = reached * ((view.min(initial=99) <= reached) & (reached <= view.max(initial=0)))
        for source in through_buffer, lw.compile(through_buffer, chip=chip):
            out = np.ones((8, 16), np.int32)
            lw.simulate(source, view, out, chip=chip, grid=1, ignore={"outside-view"})
            assert np.array_equal(out, expected)


def test_a_buffer_of_a_row_ends_with_it():
    @lw.kernel(block=16)
    def fill(x: lw.Array[lw.i32, 2]):
        lw.buffer(x[1])[lw.thread_id.x - 2] = 1

    lw.simulate(fill, x := np.zeros((3, 6), np.int32), **ONE)
    assert x.tolist() == [[0] * 6, [1] * 6, [0] * 6]


def test_nontemporal_accesses_and_waves_per_eu():
    @lw.kernel(block=64, waves_per_eu=lambda chip: chip.registers.waves // 2)
    def stream_through(x: lw.Array[lw.i32, 2], y: lw.Array[lw.i32, 2]):
        i = lw.thread_id.x
        lw.nontemporal(y).store(i, 0, lw.buffer(lw.nontemporal(x))[i, 0:4])

    lw.simulate(stream_through, X, y := np.zeros((6, 4), np.int32), **ONE)
    assert np.array_equal(y, X[:, :4])
    binary = lw.compile(stream_through, chip="gfx942")
    accesses = re.findall(r"(?m)^\t(?:global|buffer)_(?:load|store).*", binary.asm)
    assert len(accesses) > 1 and all(each.endswith(" nt") for each in accesses)
    assert '"amdgpu-waves-per-eu"="4' in binary.llvm_ir
