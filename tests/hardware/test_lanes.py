"""Expected lanes come from reshaping and rolling arrays, not from the table's formulas."""

import numpy as np
import pytest

from lanewise.hardware import lanes

WAVE = np.arange(64)
ROWS = WAVE.reshape(4, 16)


def shifted(array, by):
    padded = np.pad(array, [(0, 0), (16, 16)], constant_values=-1)
    return padded[:, 16 + by : 16 + by + array.shape[1]]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (0b00_00_11_01, WAVE.reshape(16, 4)[:, [1, 3, 0, 0]]),
        (0x103, shifted(ROWS, 3)),
        (0x112, shifted(ROWS, -2)),
        (0x11F, shifted(ROWS, -15)),
        (0x125, np.roll(ROWS, 5, axis=1)),
        (0x130, shifted(WAVE[None], 1)),
        (0x134, np.roll(WAVE, -1)),
        (0x138, shifted(WAVE[None], -1)),
        (0x13C, np.roll(WAVE, 1)),
        (0x140, ROWS[:, ::-1]),
        (0x141, WAVE.reshape(8, 8)[:, ::-1]),
        (0x142, np.repeat([-1, 15, 31, 47], 16)),
        (0x143, np.repeat([-1, 31], 32)),
        (0x157, np.repeat(ROWS[:, 7], 16)),
        (0x164, WAVE.reshape(8, 2, 4)[:, ::-1]),
    ],
)
def test_dpp_sources(code, expected):
    control, argument = lanes.decode_dpp(code)
    found = [control.source(lane, argument) for lane in range(64)]
    assert [-1 if lane is None else lane for lane in found] == expected.ravel().tolist()


@pytest.mark.parametrize("code", [-1, 0x100, 0x110, 0x120, 0x131, 0x144, 0x170])
def test_the_gaps_between_dpp_codes_mean_nothing(code):
    assert lanes.decode_dpp(code) is None


def test_dpp_masks_pick_rows_and_banks():
    written = [lane for lane in range(64) if lanes.dpp_writes(lane, row_mask=0b1010, bank_mask=0b0100)]
    assert written == [24, 25, 26, 27, 56, 57, 58, 59]


@pytest.mark.parametrize(
    ("offset", "expected"),
    [
        (lanes.swizzle_bitmode(31, 0, 1), WAVE.reshape(32, 2)[:, ::-1]),
        (lanes.swizzle_bitmode(0x18, 5, 0), np.repeat(WAVE[5::8], 8)),
        (0x801B, WAVE.reshape(16, 4)[:, ::-1]),
        (0xC000 | 3 << 5, np.roll(WAVE.reshape(2, 32), -3, axis=1)),
        (0xC400 | 1 << 5 | 0x18, np.roll(WAVE.reshape(8, 8), 1, axis=1)),
        (0xE000, WAVE.reshape([2] * 6).transpose(0, 5, 4, 3, 2, 1)),
    ],
)
def test_swizzle_sources(offset, expected):
    assert [lanes.swizzle_source(lane, offset) for lane in range(64)] == expected.ravel().tolist()


def test_selectors_pick_within_a_group():
    order = np.random.default_rng(0).integers(16, size=16)
    sixteen, eight = (
        lanes.pack_selectors(order.tolist(), 4),
        lanes.pack_selectors((order[:8] % 8).tolist(), 3),
    )
    assert [lanes.permlane16_source(lane, sixteen) for lane in WAVE.tolist()] == ROWS[
        :, order
    ].ravel().tolist()
    crossed = ROWS[[1, 0, 3, 2]][:, order].ravel().tolist()
    assert [lanes.permlane16_source(lane, sixteen, other_row=True) for lane in WAVE.tolist()] == crossed
    expected = WAVE.reshape(8, 8)[:, order[:8] % 8].ravel().tolist()
    assert [lanes.dpp8_source(lane, eight) for lane in WAVE.tolist()] == expected


@pytest.mark.parametrize("size", [16, 32])
def test_a_swap_trades_odd_groups_for_even_ones(size):
    x, y = WAVE.reshape(-1, size).copy(), WAVE.reshape(-1, size) + 64
    x[1::2], y[::2] = y[::2].copy(), x[1::2].copy()
    for result, expected in enumerate((x, y)):
        found = [lanes.permlane_swap_source(result, lane, size) for lane in range(64)]
        assert [64 * operand + lane for operand, lane in found] == expected.ravel().tolist()


def runs(*starts, length):
    return [start + step for start in starts for step in range(length)]


# The lane that addresses each k of a tile, for each run of neighbouring m. From the figure in section 10.9.2 of
# CDNA5's manual.
HALVES = [runs(0, 16, length=8), runs(8, 24, length=8)]
BYTES = [runs(0, 8, 16, 24, length=4), runs(4, 12, 20, 28, length=4)]
NIBBLES = [runs(0, 16, 8, 24, length=8)]
SIXES = [runs(0, 8, 16, 24, 4, 12, 20, 28, length=4)]
ADDRESSED_BY = {
    **dict.fromkeys(("ds.load.tr16.b128", "global.load.tr.b128"), HALVES),
    **dict.fromkeys(("ds.load.tr4.b64", "global.load.tr4.b64"), NIBBLES),
    **dict.fromkeys(("ds.load.tr6.b96", "global.load.tr6.b96"), SIXES),
    "ds.load.tr8.b64": BYTES,
    "global.load.tr.b64": HALVES,  # as rocjitsu has it; the figure shows BYTES
    # From rocjitsu: lanes name the pieces of a row-major tile, whose rows are along k, one after another.
    "ds.read.tr16.b64": np.arange(64).reshape(16, 4).T,
    "ds.read.tr8.b64": np.arange(64).reshape(32, 2).T,
    **dict.fromkeys(("ds.read.tr4.b64", "ds.read.tr6.b96"), np.arange(64).reshape(64, 1).T),
}


@pytest.mark.parametrize("name", lanes.TRANSPOSED_LOADS)
def test_a_transposed_load_gives_lane_l_a_run_along_k_of_row_l_mod_16(name):
    load, readers = lanes.TRANSPOSED_LOADS[name], np.array(ADDRESSED_BY[name])
    tile = np.arange(16 * readers.shape[1]).reshape(16, -1)
    loaded = np.zeros((readers.size, load.items), int)
    loaded[readers] = tile.reshape(len(readers), load.items, -1).transpose(0, 2, 1)
    found = [[loaded[load.source(lane, item)] for item in range(load.items)] for lane in range(readers.size)]
    assert found == tile.reshape(16, -1, load.items).transpose(1, 0, 2).reshape(-1, load.items).tolist()
    assert name.endswith(f".b{8 * load.size}")


def test_permlane64_trades_the_halves_of_a_wave_of_64_only():
    assert [lanes.permlane64_source(lane, 64) for lane in range(64)] == np.roll(WAVE, 32).tolist()
    assert [lanes.permlane64_source(lane, 32) for lane in range(32)] == list(range(32))
