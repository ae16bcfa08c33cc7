"""Cross-lane instructions, with all lanes on and with a random half, against the manuals' formulas."""

import numpy as np
import pytest
from support.lanes import UNTOUCHED, call, per_lane, run_intrinsic

import lanewise as lw

WAVES = 4
TARGETS = [("gfx942", 64), ("gfx1100", 32), ("gfx1201", 64)]


class Wave:
    """Distinct values for each lane of a few waves. The first has all lanes on, and the last only one."""

    def __init__(self, chip, size=64, dtype=np.uint32):
        self.rng, self.size, self.chip = np.random.default_rng(size), size, chip
        self.on = self.rng.random((WAVES, size)) < 0.6
        self.on[0], self.on[-1] = True, np.arange(size) == 19
        self.old, self.src = self.rng.integers(1, np.iinfo(dtype).max, (2, WAVES, size), dtype)

    def run(self, body, inputs, outputs, dtype):
        results = per_lane(body, inputs, outputs, chip=self.chip, wave=self.size, active=self.on)
        assert all((result[~self.on.ravel()] == UNTOUCHED).all() for result in results)
        return [result.view(dtype).reshape(WAVES, self.size) for result in results]

    def call(self, name, arguments, type="i32", dtype=np.uint32, **options):
        options |= {"chip": self.chip, "wave": self.size, "active": self.on}
        return run_intrinsic(name, arguments, type, dtype, **options).reshape(WAVES, self.size)

    def check(self, found, expected):
        """`expected` is a function of the wave's number and the lane's."""
        lanes = [(int(wave), int(lane)) for wave, lane in np.argwhere(self.on)]
        assert [found[at] for at in lanes] == [expected(*at) for at in lanes]

    def check_reads(self, found, source, otherwise=None, fetch_inactive=False):
        """A lane without an active source gets `otherwise`, or zero."""

        def expected(wave, lane):
            read = source(wave, lane)
            if read is not None and (fetch_inactive or self.on[wave, read]):
                return self.src[wave, read]
            return 0 if otherwise is None else otherwise[wave, lane]

        self.check(found, expected)


DPP = {
    0x1B: lambda lane: lane // 4 * 4 + 3 - lane % 4,
    0x103: lambda lane: lane + 3 if lane % 16 < 13 else None,
    0x115: lambda lane: lane - 5 if lane % 16 >= 5 else None,
    0x12F: lambda lane: lane // 16 * 16 + (lane + 1) % 16,
    0x140: lambda lane: lane // 16 * 16 + 15 - lane % 16,
    0x141: lambda lane: lane // 8 * 8 + 7 - lane % 8,
    0x157: lambda lane: lane // 16 * 16 + 7,
}
GFX9_DPP = {
    0x130: lambda lane: lane + 1 if lane < 63 else None,
    0x134: lambda lane: (lane + 1) % 64,
    0x138: lambda lane: lane - 1 if lane else None,
    0x13C: lambda lane: (lane - 1) % 64,
    0x142: lambda lane: [None, 15, 31, 47][lane // 16],
    0x143: lambda lane: [None, 31][lane // 32],
}
RDNA_DPP = {0x169: lambda lane: lane ^ 9}


def dpp(wave, control, rows=15, banks=15, zero=False, type="i32"):
    body = f"%r = rocdl.update.dpp %old, %src with {control}, {rows}, {banks}, {str(zero).lower()} : {type}"
    return wave.run(body, {"old": (type, wave.old), "src": (type, wave.src)}, {"r": type}, wave.src.dtype)[0]


@pytest.mark.parametrize("zero", [False, True])
@pytest.mark.parametrize(
    "chip, size, controls", [("gfx942", 64, DPP | GFX9_DPP), ("gfx1100", 32, DPP | RDNA_DPP)]
)
def test_dpp_reads_its_lane_or_else_gives_zero_or_old(chip, size, controls, zero):
    wave = Wave(chip, size)
    for control, source in controls.items():
        found = dpp(wave, control, zero=zero)
        wave.check_reads(found, lambda _, lane, source=source: source(lane), None if zero else wave.old)


@pytest.mark.parametrize(
    "type, dtype",
    [
        ("f32", np.uint32),
        ("i64", np.uint64),
        ("f64", np.uint64),
        ("vector<2xf16>", np.uint32),
        ("i16", np.uint16),
    ],
)
def test_dpp_masks_limit_the_lanes_written_but_not_those_read(type, dtype):
    wave = Wave("gfx942", dtype=dtype)

    def expected(number, lane):
        if lane // 16 not in (1, 3) or lane % 16 // 4 not in (0, 2, 3):
            return wave.old[number, lane]
        return wave.src[number, lane - 1] if wave.on[number, lane - 1] else 0

    wave.check(dpp(wave, 0x138, rows=0b1010, banks=0b1101, zero=True, type=type), expected)


def test_dpp8_reads_within_each_eight_lanes():
    wave, order = Wave("gfx1100", 32), [7, 0, 0, 3, 5, 1, 6, 2]
    selectors = sum(lane << 3 * i for i, lane in enumerate(order))
    found = wave.call("mov.dpp8", [("i32", wave.src), f"${selectors}:i32"])
    wave.check_reads(found, lambda _, lane: lane // 8 * 8 + order[lane % 8])


@pytest.mark.parametrize("name, arguments", [("mov.dpp8", ["$0:i32"]), ("permlane64", [])])
def test_an_instruction_that_the_chip_lacks_is_refused(name, arguments):
    wave = Wave("gfx942")
    with pytest.raises(lw.Error, match=f"(?s){name}.*gfx11"):
        wave.call(name, [("i32", wave.src), *arguments])


@pytest.mark.parametrize("chip, size", TARGETS[:2])
@pytest.mark.parametrize(
    "offset, source",
    [
        (0b11101 | 0b00010 << 5 | 0b10001 << 10, lambda lane: (lane & 0b11101 | 0b00010) ^ 0b10001),
        (0x801B, lambda lane: lane ^ 3),
        (0xC020, lambda lane: (lane + 1) % 32),
        (0xE000, lambda lane: int(f"{lane:05b}"[::-1], 2)),
    ],
)
def test_swizzle_stays_within_32_lanes(chip, size, offset, source):
    wave = Wave(chip, size)
    body = f"%r = rocdl.ds_swizzle %src, ${offset}:i32 : (i32, i32) -> i32"
    (found,) = wave.run(body, {"src": ("i32", wave.src)}, {"r": "i32"}, np.uint32)
    wave.check_reads(found, lambda _, lane: lane // 32 * 32 + source(lane % 32))


@pytest.mark.parametrize(
    "chip, size, span", [*((*target, target[1]) for target in TARGETS), ("gfx1100", 64, 32)]
)
def test_bpermute_pulls_and_permute_pushes(chip, size, span):
    wave = Wave(chip, size)
    lanes = wave.old // 4 % span + np.arange(size) // span * span
    arguments = [("i32", wave.old), ("i32", wave.src)]
    wave.check_reads(wave.call("ds.bpermute", arguments), lambda number, lane: lanes[number, lane])

    def last_writer(number, lane):
        return max(np.flatnonzero(wave.on[number] & (lanes[number] == lane)), default=None)

    wave.check_reads(wave.call("ds.permute", arguments), last_writer)


def test_wave_shuffle_crosses_the_halves_that_bpermute_cannot():
    wave = Wave("gfx1100", 64)
    found = wave.call("wave.shuffle", [("i32", wave.src), ("i32", wave.old % 64)])
    wave.check_reads(found, lambda number, lane: wave.old[number, lane] % 64)


@pytest.mark.parametrize("name, other_row", [("permlane16", 0), ("permlanex16", 16)])
@pytest.mark.parametrize("fetch_inactive, zero", [(0, 0), (0, 1), (1, 0)])
@pytest.mark.parametrize("constant", [True, False])
def test_permlane16_follows_its_selectors(name, other_row, fetch_inactive, zero, constant):
    wave, selectors = Wave("gfx1201", 64), "3f0c95a1447be2d8"
    halves = [int(selectors[start : start + 8][::-1], 16) for start in (0, 8)]
    words = [
        f"${half}:i32" if constant else ("i32", np.full(wave.src.shape, half, np.uint32)) for half in halves
    ]
    found = wave.call(
        name, [("i32", wave.old), ("i32", wave.src), *words, f"${fetch_inactive}:i1", f"${zero}:i1"]
    )
    otherwise = None if zero else wave.old
    wave.check_reads(
        found,
        lambda _, lane: (lane // 16 * 16 ^ other_row) + int(selectors[lane % 16], 16),
        otherwise,
        fetch_inactive,
    )


@pytest.mark.parametrize("size", [32, 64])
def test_permlane64_trades_halves_and_does_nothing_in_wave32(size):
    wave = Wave("gfx1100", size)
    wave.on[:] = np.tile(wave.on[:, :32], size // 32)
    wave.check_reads(wave.call("permlane64", [("i32", wave.src)]), lambda _, lane: (lane + 32) % size)


@pytest.mark.parametrize("chip, size, group", [("gfx950", 64, 16), ("gfx950", 64, 32), ("gfx1250", 32, 16)])
@pytest.mark.parametrize("zero", [False, True])
def test_swaps_trade_odd_groups_of_one_register_for_even_groups_of_the_other(chip, size, group, zero):
    wave, pair = Wave(chip, size), "!llvm.struct<(i32, i32)>"
    body = f"""
        %pair = rocdl.permlane{group}.swap %x, %y, false, {str(zero).lower()} : (i32, i32) -> <(i32, i32)>
        %first = llvm.extractvalue %pair[0] : {pair}
        %second = llvm.extractvalue %pair[1] : {pair}"""
    values = wave.old, wave.src
    results = wave.run(
        body, {"x": ("i32", wave.old), "y": ("i32", wave.src)}, {"first": "i32", "second": "i32"}, np.uint32
    )
    for own, found in enumerate(results):

        def expected(number, lane, own=own):
            if lane // group % 2 == own:
                return values[own][number, lane]
            if wave.on[number, lane ^ group]:
                return values[1 - own][number, lane ^ group]
            return 0 if zero else values[own][number, lane]

        wave.check(found, expected)


@pytest.mark.parametrize("chip, size", TARGETS[:2])
@pytest.mark.parametrize(
    "type, dtype", [("f32", np.uint32), ("i64", np.uint64), ("vector<2xf16>", np.uint32)]
)
def test_one_lane_is_read_or_written_for_the_whole_wave(chip, size, type, dtype):
    wave = Wave(chip, size, dtype)
    first, last = wave.on.argmax(axis=1), size - 1 - wave.on[:, ::-1].argmax(axis=1)
    selector = "i32", (last + size).astype(np.uint32).repeat(size)
    source = type, wave.src
    wave.check(wave.call("readfirstlane", [source], type, dtype), lambda n, _: wave.src[n, first[n]])
    found = wave.call("readlane", [source, selector], type, dtype, ignore={"inactive-lane"})
    wave.check(found, lambda n, _: wave.src[n, last[n]])
    found = wave.call("writelane", [source, selector, (type, wave.old)], type, dtype)
    wave.check(found, lambda n, lane: wave.src[n, first[n]] if lane == last[n] else wave.old[n, lane])


def test_readlane_reads_a_lane_that_is_off():
    wave = Wave("gfx942")
    found = wave.call("readlane", [("i32", wave.src), "$40:i32"], ignore={"inactive-lane"})
    wave.check(found, lambda number, _: wave.src[number, 40])


@pytest.mark.parametrize("chip, size", TARGETS)
def test_ballot_counts_only_active_lanes_and_inverse_ballot_undoes_it(chip, size):
    wave, mask = Wave(chip, size), f"i{size}"
    body = f"""
        %odd = llvm.trunc %src : i32 to i1
        %mask = rocdl.ballot %odd : {mask}
        {call("inverse.ballot", [("%mask", mask)], "i1", "own")}
        %back = llvm.zext %own : i1 to {mask}"""
    found, back = wave.run(body, {"src": ("i32", wave.src)}, {"mask": mask, "back": mask}, f"u{size // 8}")
    wave.check(
        found, lambda n, _: sum(1 << int(lane) for lane in np.flatnonzero(wave.on[n] & wave.src[n] % 2))
    )
    wave.check(back, lambda n, lane: wave.src[n, lane] % 2)


@pytest.mark.parametrize("chip, size", TARGETS[:2])
@pytest.mark.parametrize("half, shift", [("lo", 0), ("hi", 32)])
def test_mbcnt_counts_the_masks_bits_below_each_lane(chip, size, half, shift):
    wave = Wave(chip, size)
    found = wave.call(f"mbcnt.{half}", [("i32", wave.src), "$100:i32"])
    wave.check(found, lambda n, lane: 100 + ((int(wave.src[n, lane]) << shift) % 2**lane).bit_count())


@pytest.mark.parametrize(("chip", "size"), TARGETS[:2])
def test_wave_reductions_take_the_active_lanes(chip, size):
    w = Wave(chip, size)
    numbers = (w.src % 1000).astype(np.float32)
    cases = {name: (w.src, getattr(np, f"bitwise_{name}")) for name in ("and", "or", "xor")}
    cases |= {"add": (w.src, np.add), "fadd": (numbers, np.add), "fmin": (numbers, np.minimum)}
    cases |= {"umax": (w.src, np.maximum), "min": (w.src.view(np.int32), np.minimum), "sub": (w.src, np.add)}
    for name, (values, rule) in cases.items():
        type = "f32" if name[0] == "f" else "i32"
        found = w.call(f"wave.reduce.{name}", [(type, values), "$0:i32"], type, values.dtype)
        totals = np.array([rule.reduce(row[on], dtype=row.dtype) for row, on in zip(values, w.on)])
        w.check(found, lambda wave, lane, totals=-totals if name == "sub" else totals: totals[wave])


@pytest.mark.parametrize("other_row", [0, 1])
def test_permlane16_with_a_selector_in_each_lane(other_row):
    w = Wave("gfx1201")
    picks = w.rng.integers(0, 2**32, w.src.shape, np.uint32)
    arguments = [("i32", w.old), ("i32", w.src), ("i32", picks), "$0:i1", "$0:i1"]
    found = w.call(f"permlane{'x' * other_row}16.var", arguments)
    w.check_reads(found, lambda wave, lane: (lane // 16 ^ other_row) * 16 + picks[wave, lane] % 16, w.old)


def test_bpermute_can_fetch_from_lanes_that_are_off():
    w = Wave("gfx1201", 32)
    addresses = w.rng.integers(0, 1024, w.src.shape, np.uint32)
    found = w.call("ds.bpermute.fi.b32", [("i32", addresses), ("i32", w.src)])
    w.check_reads(found, lambda wave, lane: addresses[wave, lane] // 4 % 32, fetch_inactive=True)
