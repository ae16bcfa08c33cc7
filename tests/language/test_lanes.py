import numpy as np
import pytest

import lanewise as lw
from lanewise.hardware.chips import CHIPS

RNG = np.random.default_rng(7)
TARGETS = [("gfx908", 64), ("gfx950", 64), ("gfx1030", 32), ("gfx1100", 64), ("gfx1201", 32)]


@pytest.mark.parametrize("chip", CHIPS.values(), ids=str)
def test_xor_mask_one_swaps_neighbouring_lanes(chip):
    @lw.kernel(block=chip.wave)
    def swap(out: lw.Array[lw.i32]):
        out[lw.lane_id()] = lw.swizzle(lw.lane_id(), and_mask=31, or_mask=0, xor_mask=1)

    out = np.full(chip.wave, -1, np.int32)
    lw.simulate(swap, out, chip=chip.name, grid=1)
    assert out.tolist() == [n for even in range(0, chip.wave, 2) for n in (even + 1, even)]


@lw.kernel(block=128)
def combine(x: lw.Array[lw.i32], on: lw.Array[lw.bool], out: lw.Array[lw.i32, 2]):
    i = lw.thread_id.x
    if on[i]:
        out[0, i] = lw.wave_sum(x[i])
        out[1, i] = lw.i32(lw.wave_max(lw.f32(x[i]), width=8))
        out[2, i] = lw.wave_scan(x[i])
        out[3, i] = lw.wave_scan(x[i], "min")
        out[4, i] = (
            lw.i32(lw.popcount(lw.ballot(x[i] > 0))) + 100 * lw.wave_all(x[i] > -95) + 1000 * lw.wave_id()
        )


@pytest.mark.parametrize(("chip", "wave"), TARGETS)
@pytest.mark.parametrize("share", [1.0, 0.6])
def test_reductions_and_scans_cover_the_active_lanes(chip, wave, share):
    x, on, out = (
        RNG.integers(-99, 99, 128, dtype=np.int32),
        RNG.random(128) < share,
        np.zeros((5, 128), np.int32),
    )
    lw.simulate(combine, x, on, out, chip=chip, wave=wave, grid=1)
    lanes = np.arange(128)
    for i in np.flatnonzero(on):
        mates = on & (lanes // wave == i // wave)
        votes = (x[mates] > 0).sum() + 100 * (x[mates] > -95).all() + 1000 * (i // wave)
        before, group = x[mates & (lanes <= i)], x[on & (lanes // 8 == i // 8)]
        assert out[:, i].tolist() == [x[mates].sum(), group.max(), before.sum(), before.min(), votes]


@pytest.mark.parametrize(("chip", "wave"), TARGETS)
def test_reductions_compile_to_dpp(chip, wave):
    assert "_dpp" in lw.compile(combine, chip=chip, wave=wave).asm


def test_moves_between_lanes():
    @lw.kernel(block=64)
    def move(x: lw.Array[lw.f32], out: lw.Array[lw.f32, 2]):
        i = lw.lane_id()
        out[0, i] = lw.dpp(x[i], "row_shr", 2, old=-1)
        out[1, i] = lw.dpp(x[i], "quad_perm", (3, 3, 0, 1))
        out[2, i] = lw.permlane_swap(x[i], 32)
        out[3, i] = lw.shuffle(x[i], i * 5 % 64)
        out[4, i] = lw.read_lane(x[i], 9)

    x, out, i = RNG.normal(size=64).astype(np.float32), np.zeros((5, 64), np.float32), np.arange(64)
    lw.simulate(move, x, out, chip="gfx950", grid=1)
    quads = i // 4 * 4 + np.array([3, 3, 0, 1])[i % 4]
    expected = [np.where(i % 16 >= 2, x[i - 2], -1), x[quads], x[i ^ 32], x[i * 5 % 64], x[[9] * 64]]
    assert np.array_equal(out, expected)


def test_any_op_of_the_dialects_is_reachable():
    @lw.kernel(block=64)
    def raw(x: lw.Array[lw.f32], out: lw.Array[lw.f32, 2]):
        i = lw.rocdl.workitem_id_x(type=lw.i32)
        loaded = lw.amdgpu.raw_buffer_load(x, (i + 60,), type=lw.f32)
        packed = lw.amdgpu.packed_scaled_trunc(lw.vector(x[i], loaded), 2.0, index=1, type=lw.f8e4m3fn[4])
        lw.amdgpu.sched_barrier(opts="none")
        out[i, 0:2] = lw.amdgpu.scaled_ext_packed(packed, 2.0, index=1, type=lw.f32[2])

    x, out = RNG.normal(size=64).astype(np.float32), np.zeros((64, 2), np.float32)
    lw.simulate(raw, x, out, chip="gfx950", grid=1)
    pairs = np.stack([x, np.pad(x[60:], (0, 60))], axis=1)
    assert np.array_equal(out, (pairs / 2).astype(lw.f8e4m3fn.numpy).astype(np.float32) * 2)
