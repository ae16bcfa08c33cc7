"""Conversions of fp8, fp6 and fp4, against ml_dtypes. Each place where the chip differs has its own test."""

import re

import ml_dtypes
import numpy as np
import pytest
from support.lanes import assert_same_bits, codes_of, pack_codes, run_intrinsic, size_of, unpack_codes

import lanewise as lw
from lanewise.dialects.rocdl.conversions import OPS
from lanewise.dialects.rocdl.ops import exact_type
from lanewise.hardware.chips import CHIPS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

OCP = {
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}
FNUZ = {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}
WIDE = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
EVERY_16_BITS = np.arange(2**16, dtype=np.uint16)
OLD = 0x9E3779B1


class Conversion:
    """Runs one instruction on a flat array of values, as many to a lane as it takes."""

    def __init__(self, name, chip=None):
        self.name, self.signature = name, OPS[name]
        self.chip = chip or next(c for c in ("gfx950", "gfx1250") if self.signature.needs in CHIPS[c].has)
        to, source = name.split(".")[-2:]
        self.narrows = to in OCP
        small, wide = (to, source) if self.narrows else (source, to)
        self.small, self.wide = (FNUZ if self.chip == "gfx942" else OCP)[small], WIDE[wide]
        self.bits = ml_dtypes.finfo(self.small).bits
        packed = re.search(r"\.(2x)?pk(\d*)\.", name)
        self.count = int(packed[2] or 2) * (2 if packed[1] else 1) if packed else 1

    def __call__(self, values, scale=1.0, seed=0, part=0):
        """`scale` and `seed` are one for each lane, or one for all. `part` goes to every selector."""
        values = values.reshape(-1, self.count)
        lanes, small_size, wide_size = (
            len(values),
            self.count * self.bits // 8,
            self.count * np.dtype(self.wide).itemsize,
        )
        written = small_size if self.narrows else wide_size
        data = {"scale": np.full(lanes, scale, np.float32), "seed": np.full(lanes, seed, np.uint32)}
        data["old"] = data["oldVdst"] = np.full(lanes, OLD, np.uint32)
        names = [argument.name for argument in self.signature.arguments]
        if not self.narrows:
            values = _placed(pack_codes(codes_of(values), self.bits), part)
        if ".sr." in self.name:
            data |= {"src": values, "src0": values, "srcA": values, "srcB": data["seed"]}
        elif "src1" in names or "srcB" in names:
            data |= dict.fromkeys(("src0", "srcA"), values[:, ::2]) | dict.fromkeys(
                ("src1", "srcB"), values[:, 1::2]
            )
        else:
            data |= dict.fromkeys(("src", "src0", "srcA"), values)
        arguments = [
            f"${part % (2 if each.type == 'i1' else 4)}:{each.type}"
            if each.is_attribute
            else (str(exact_type(each.type)), data[each.name])
            for each in self.signature.arguments
        ]
        type = str(exact_type(self.signature.result.type))
        output = run_intrinsic(self.name, arguments, type, np.uint8, chip=self.chip).reshape(
            lanes, size_of(type)
        )
        if written < size_of(type):
            start = part % (4 // written) * written
            own = np.ascontiguousarray(output[:, start : start + written])
            assert np.array_equal(output, _placed(own, part)), "the rest of the register must be kept"
            output = own
        return (
            unpack_codes(output, self.bits).view(self.small) if self.narrows else output.view(self.wide)
        ).ravel()


def _placed(data, part):
    """Fewer than four bytes a lane, in one part of a register that otherwise holds OLD."""
    size = data.shape[1]
    if size >= 4:
        return data
    register = np.full((len(data), 1), OLD, np.uint32).view(np.uint8)
    start = part % (4 // size) * size
    register[:, start : start + size] = data
    return register


def rounded(values, small):
    """ml_dtypes, but for the sign that fp4 and fp6 give to NaN."""
    if ml_dtypes.finfo(small).bits < 8:
        values = np.where(np.isnan(values), np.copysign(np.inf, values), values)
    return values.astype(small)


def every_input(wide):
    """Every f16 and bf16; for f32, both of those and their nearest neighbours."""
    if wide is not np.float32:
        return EVERY_16_BITS.view(wide)
    both = np.concatenate(
        [EVERY_16_BITS.view(each).astype(np.float32) for each in (np.float16, ml_dtypes.bfloat16)]
    )
    return np.concatenate(
        [both, np.nextafter(both, np.float32(np.inf)), np.nextafter(both, np.float32(-np.inf))]
    )


def cases(narrows, stochastic=False):
    names = [name for name in OPS if name != "cvt.pkrtz" and not name.startswith("cvt.scale.")]
    names = [name for name in names if Conversion(name).narrows == narrows and (".sr." in name) == stochastic]
    return [(name, None) for name in names] + [(name, "gfx942") for name in names if "scale" not in name]


def lane_scales(convert, values):
    """Powers of two, and the same for each value. Instructions without a scale get ones."""
    exponents = np.random.default_rng(0).integers(-9, 10, len(values) // convert.count) * (
        "scale" in convert.name
    )
    return 2.0**exponents, 2.0 ** exponents.repeat(convert.count)


@pytest.mark.parametrize("name, chip", cases(narrows=False))
def test_widening_gives_every_code_its_value_times_every_scale(name, chip):
    convert = Conversion(name, chip)
    codes = np.random.default_rng(0).permuted(np.tile(np.arange(256) % 2**convert.bits, (256, 1)), axis=1)
    values = codes.astype(np.uint8).view(convert.small)
    scales = np.r_[2.0 ** np.arange(-127, 128), np.nan] if "scale" in name else np.ones(256)
    expected = (values.astype(np.float32) * scales.astype(np.float32)[:, None]).astype(convert.wide).ravel()
    for part in (0, 3) if convert.count <= 2 else (0,):
        assert_same_bits(convert(values, scales.repeat(256 // convert.count), part=part), expected)


@pytest.mark.parametrize("name, chip", cases(narrows=True))
def test_narrowing_rounds_every_input_to_nearest_even(name, chip):
    convert = Conversion(name, chip)
    values = every_input(convert.wide)
    assert_same_bits(convert(values), rounded(values.astype(np.float32), convert.small))
    scales, each = lane_scales(convert, values)
    expected = rounded(values.astype(np.float32) / each.astype(np.float32), convert.small)
    assert_same_bits(convert(values, scales, part=3 if convert.count <= 2 else 0), expected)


def stochastically(values, words, small, wide):
    """Up from the neighbour nearer to zero, if the random fraction and the value's own add up to one."""
    limits, lost = ml_dtypes.finfo(small), ml_dtypes.finfo(wide).nmant - ml_dtypes.finfo(small).nmant
    unit = 2.0 ** (np.maximum(np.frexp(values)[1] - 1, limits.minexp) - limits.nmant)
    fraction = (words >> 32 - lost) / 2**lost
    return rounded(np.copysign(np.floor(abs(values) / unit + fraction) * unit, values), small)


@pytest.mark.parametrize("name, chip", cases(narrows=True, stochastic=True))
def test_stochastic_rounding_adds_the_top_random_bits_and_truncates(name, chip):
    convert = Conversion(name, chip)
    values = every_input(convert.wide)[: 2**17]
    words = [np.random.default_rng(1).integers(0, 2**32, len(values) // convert.count, np.uint32)]
    for _ in range(convert.count - 1):
        words.append(words[-1] << 1 ^ (words[-1] >> 31) * 197)
    seeds = words[0]
    if convert.count in (8, 16):  # On gfx1250, a pair shares a word.
        words = [half << 16 for word in words[: convert.count // 2] for half in (word, word >> 16)]
    scales, each = lane_scales(convert, values)
    scaled = values.astype(np.float32).astype(float) / each
    expected = stochastically(scaled, np.stack(words, axis=1).ravel(), convert.small, convert.wide)
    assert_same_bits(convert(values, scales, seeds, part=2 if convert.count <= 2 else 0), expected)


def test_stochastic_rounding_is_unbiased_and_carries_into_the_exponent():
    seeds = np.arange(1024, dtype=np.uint32) << 22
    for value in (1.96875, -0.3125 - 2**-7, 2**-9 * 0.25):
        results = Conversion("cvt.sr.fp8.f32")(np.full(1024, value, np.float32), seed=seeds)
        assert results.astype(float).mean() == value and len(set(results)) == 2


def few(name, values, chip=None, **options):
    convert = Conversion(name, chip)
    inputs = np.resize(
        np.array(values).astype(convert.wide if convert.narrows else convert.small), 64 * convert.count
    )
    return convert(inputs, **options)[: len(values)].astype(float)


def test_fp8_does_not_saturate_and_judges_overflow_after_rounding():
    np.testing.assert_equal(few("cvt.pk.fp8.f32", [464, 465, -np.inf]), [448, np.nan, np.nan])
    np.testing.assert_equal(few("cvt.pk.bf8.f32", [61439, 61440, -1e9]), [57344, np.inf, -np.inf])
    np.testing.assert_equal(few("cvt.pk.fp8.f32", [247, 248, np.inf], "gfx942"), [240, np.nan, np.nan])


@pytest.mark.parametrize(
    "name, largest", [("cvt.scalef32.pk.fp4.f32", 6), ("cvt.scalef32.2xpk16.bf6.f32", 28)]
)
def test_fp4_and_fp6_turn_nan_into_their_largest_number_unlike_ml_dtypes(name, largest):
    assert few(name, [np.nan, -np.nan, np.inf, -1e9]).tolist() == [largest, -largest] * 2


@pytest.mark.parametrize("scale, power", [(7.9, 4), (-0.3, 0.25), (0, 2.0**-127), (np.inf, np.nan)])
def test_only_the_exponent_field_of_a_scale_counts(scale, power):
    np.testing.assert_equal(few("cvt.scalef32.pk.f32.fp4", [1.5, -6], scale=scale), [1.5 * power, -6 * power])
    np.testing.assert_equal(few("cvt.scalef32.pk.fp8.f32", [-2 * power], scale=scale), [-2 * power / power])


def widen_across_lanes(name, select):
    """Every value is 1, and byte i of the wave's scales is 2^(i - 64)."""
    convert, arguments = Conversion(name), OPS[name].arguments
    ones = pack_codes(codes_of(np.ones((32, convert.count), convert.small)), convert.bits)
    inputs = [
        (str(exact_type(arguments[0].type)), ones),
        ("i32", np.arange(63, 191, dtype=np.uint8)),
        f"${select}:i32",
    ]
    result = run_intrinsic(name, inputs, str(exact_type(OPS[name].result.type)), convert.wide, chip="gfx1250")
    return np.log2(result.astype(float)).reshape(32, -1) + 64


@pytest.mark.parametrize(
    "name, select, first_lane, lower_byte, upper_byte",
    [
        ("cvt.scale.pk8.f32.fp4", 0, 0, 0, 1),
        ("cvt.scale.pk16.bf16.fp6", 3, 16, 2, 3),
        ("cvt.scale.pk16.f32.bf6", 6, 0, 1, 3),
        ("cvt.scale.pk8.f32.bf8", 4, 0, 1, 1),
        ("cvt.scale.pk8.f32.fp8", 8, 0, 0, 1),
        ("cvt.scale.pk8.f32.fp8", 11, 16, 2, 3),
        ("cvt.scale.pk8.bf16.fp8", 7, 16, 3, 3),
    ],
)
def test_gfx1250_widens_by_scales_from_other_lanes(name, select, first_lane, lower_byte, upper_byte):
    expected = [(first_lane + lane) * 4 + byte for byte in (lower_byte, upper_byte) for lane in range(16)]
    assert (expected == widen_across_lanes(name, select).T).all()


def test_gfx1250_reserved_selectors_are_refused():
    with pytest.raises(lw.Error, match="cvt.scale.pk8.f32.fp8.*reserved"):
        widen_across_lanes("cvt.scale.pk8.f32.fp8", 12)


def test_pkrtz_rounds_toward_zero_and_so_never_overflows():
    values = every_input(np.float32)
    found = run_intrinsic(
        "cvt.pkrtz", [("f32", values[::2]), ("f32", values[1::2])], "vector<2xf16>", np.float16, chip="gfx90a"
    )
    sizes = EVERY_16_BITS[:0x7C01].view(np.float16)
    below = sizes[np.searchsorted(sizes.astype(np.float32), abs(values), side="right") - 1]
    assert_same_bits(
        found, np.where(np.isnan(values), np.float16(np.nan), np.copysign(below, values).astype(np.float16))
    )
