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


@pytest.mark.parametrize("name", lanes.TRANSPOSED_LOADS)
def test_a_transposed_load_loses_nothing(name):
    load, wave = lanes.TRANSPOSED_LOADS[name], 64 if ".read." in name else 32
    places = [(lane, item) for lane in range(wave) for item in range(load.items)]
    assert sorted(load.source(*place) for place in places) == places
    assert name.endswith(f".b{load.items * load.element_bits}")


def test_a_transposed_read_gives_each_lane_a_column():
    tiles = np.arange(256).reshape(4, 4, 16)
    loaded, source = tiles.reshape(64, 4), lanes.TRANSPOSED_LOADS["ds.read.tr16.b64"].source
    found = [[loaded[source(lane, item)] for item in range(4)] for lane in range(64)]
    assert found == tiles.transpose(0, 2, 1).reshape(64, 4).tolist()
