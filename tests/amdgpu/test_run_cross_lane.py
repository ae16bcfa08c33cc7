"""DPP, swizzles and permlane swaps in the simulator, against lane numbers written out with NumPy."""

import numpy as np
import pytest
from support.lanes import size_of
from support.samples import amdgpu as samples

NONE = -1
LANES = np.arange(64)
ROWS = LANES.reshape(4, 16)
TYPES = "i8", "bf16", "i24", "f32", "f64", "vector<2xf16>", "vector<3xf16>", "vector<5xi8>", "vector<3xi64>"
SOURCES = {
    "quad_perm([2, 0, 3, 3])": LANES.reshape(16, 4)[:, [2, 0, 3, 3]],
    "row_shl(3 : i32)": np.pad(ROWS[:, 3:], ((0, 0), (0, 3)), constant_values=NONE),
    "row_shr(15 : i32)": np.pad(ROWS[:, :1], ((0, 0), (15, 0)), constant_values=NONE),
    "row_ror(5 : i32)": np.roll(ROWS, 5, axis=1),
    "wave_shl": np.append(LANES[1:], NONE),
    "wave_shr": np.append(NONE, LANES[:-1]),
    "wave_rol": np.roll(LANES, -1),
    "wave_ror": np.roll(LANES, 1),
    "row_mirror": ROWS[:, ::-1],
    "row_half_mirror": LANES.reshape(8, 8)[:, ::-1],
    "row_bcast_15": np.repeat([NONE, 15, 31, 47], 16),
    "row_bcast_31": np.repeat([NONE, 31], 32),
}


def lane_bytes(type, seed=0, lanes=64):
    return np.random.default_rng(seed).integers(1, 256, (lanes, size_of(type)), np.uint8)


@pytest.mark.parametrize("kind", SOURCES)
def test_dpp_kind(kind):
    old, src, source = lane_bytes("i32", 1), lane_bytes("i32"), SOURCES[kind].ravel()
    expected = np.where(source[:, None] == NONE, old, src[source])
    np.testing.assert_array_equal(samples.dpp(kind).applied(old, src, chip="gfx942"), expected)


@pytest.mark.parametrize("type", TYPES)
def test_dpp_masks_and_bound_ctrl_on_any_width(type):
    old, src, source = lane_bytes(type, 1), lane_bytes(type), SOURCES["row_shl(3 : i32)"].ravel()
    sample = samples.dpp(
        "row_shl(3 : i32)", type, "row_mask = 11 : i32, bank_mask = 13 : i32, bound_ctrl = true"
    )
    written = np.outer([1, 1, 0, 1], np.repeat([1, 0, 1, 1], 4)).reshape(64, 1)
    expected = np.where(written, np.where(source[:, None] == NONE, 0, src[source]), old)
    np.testing.assert_array_equal(sample.applied(old, src, chip="gfx942"), expected)


@pytest.mark.parametrize(("type", "chip", "wave"), [("f16", "gfx1100", 32), ("vector<3xf16>", "gfx942", 64)])
def test_swizzle(type, chip, wave):
    src, lanes = lane_bytes(type, lanes=wave), np.arange(wave)
    source = lanes & 32 | (lanes & 0b10110 | 0b00001) ^ 0b01100
    np.testing.assert_array_equal(samples.swizzle("22 1 12", type).applied(src, chip=chip), src[source])


@pytest.mark.parametrize(("length", "type"), [(16, "i8"), (32, "f64"), (16, "vector<5xi8>")])
def test_permlane_swap(length, type):
    src = lane_bytes(type)
    src[length] = src[0]  # Partners that hold the same value must not confuse the choice between two results.
    np.testing.assert_array_equal(
        samples.permlane_swap(length, type).applied(src, chip="gfx950"), src[LANES ^ length]
    )
