"""The chip's own arithmetic within a lane, against the manuals' definitions written with Python numbers."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support import exact_sums
from support.lanes import assert_same_bits, pack_codes, per_lane, run_intrinsic

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TINY = 2.0**-140


def floats(name, *columns, type="f32", result=None, chip="gfx942"):
    """Each column is a list of numbers, or (type, array)."""
    dtypes = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i32": np.int32}
    typed = [column if isinstance(column, tuple) else (type, column) for column in columns]
    arguments = [(of, np.resize(np.array(values, dtypes[of]), 1024)) for of, values in typed]
    return run_intrinsic(name, arguments, result or type, dtypes[result or type], chip=chip)[
        : len(typed[0][1])
    ]


@pytest.mark.parametrize(
    "name, reference",
    [
        ("rcp", lambda x: 1 / x),
        ("rsq", lambda x: x**-0.5),
        ("sqrt", np.sqrt),
        ("exp2", np.exp2),
        ("log", np.log2),
        ("tanh", np.tanh),
        ("sin", lambda x: np.sin(2 * np.pi * x)),
        ("cos", lambda x: np.cos(2 * np.pi * x)),
        ("fract", lambda x: x % 1),
        ("frexp.mant", lambda x: np.frexp(x)[0]),
    ],
)
def test_approximate_instructions_give_the_exact_result_rounded(name, reference):
    x = np.random.default_rng(0).normal(0, 9, 1024).astype(np.float32)
    np.testing.assert_allclose(
        floats(name, x, chip="gfx1250"), reference(x.astype(float)), rtol=6e-8, atol=1e-13
    )


def test_f32_transcendentals_flush_subnormals_but_f16_ones_do_not():
    assert floats("rcp", [TINY, -TINY, 2.0**127, 2.0**126]).tolist() == [np.inf, -np.inf, 0, 2.0**-126]
    assert floats("exp2", [-126, -127]).tolist() == [2.0**-126, 0]
    assert floats("log", [TINY]).tolist() == [-np.inf]
    assert floats("sqrt", [TINY]).tolist() == [0]
    assert floats("exp2", [-20], type="f16").tolist() == [2.0**-20]


def test_fract_stays_below_one():
    assert floats("fract", [-1e-30]) == np.nextafter(np.float32(1), np.float32(0))


def test_fdiv_fast_and_the_legacy_products():
    assert floats("fdiv.fast", [1, -6], [4, 3]).tolist() == [0.25, -2]
    assert floats("fmul.legacy", [0, np.nan, 3], [np.inf, -0.0, 5]).tolist() == [0, 0, 15]
    assert floats("fma.legacy", [0, 3], [np.inf, 5], [7, 1], chip="gfx1100").tolist() == [7, 16]


@pytest.mark.parametrize("type", ["f16", "f32"])
def test_med3_gives_the_middle_value_or_with_a_nan_the_smallest(type):
    x = np.random.default_rng(1).choice([np.nan, -np.inf, -2, 0, 0.5, 1, 3, 448, np.inf], (3, 1024))
    expected = np.where(np.isnan(x).any(axis=0), np.fmin.reduce(x), np.sort(x, axis=0)[1])
    np.testing.assert_array_equal(floats("fmed3", *x, type=type), expected)


@pytest.mark.parametrize("type, dtype", [("f16", np.float16), ("f32", np.float32), ("f64", np.float64)])
def test_class_has_one_bit_for_each_kind_of_number(type, dtype):
    tiny = np.finfo(dtype).smallest_subnormal
    kinds = np.array([np.inf, np.nan, -np.inf, -1, -tiny, -0.0, 0, tiny, np.finfo(dtype).tiny, np.inf], dtype)
    kinds.view(f"u{kinds.itemsize}")[0] += 1  # a signalling NaN
    kind, masks = np.arange(640) % 10, np.random.default_rng(2).integers(0, 1024, 640, np.int32)
    body = f"""
        %bit = llvm.call_intrinsic "llvm.amdgcn.class"(%x, %mask) : ({type}, i32) -> i1
        %r = llvm.zext %bit : i1 to i8"""
    (found,) = per_lane(body, {"x": (type, kinds[kind]), "mask": ("i32", masks)}, {"r": "i8"}, chip="gfx942")
    assert np.array_equal(found.ravel(), masks >> kind & 1)


def test_trig_preop_gives_the_pieces_of_two_over_pi_that_reduce_a_huge_angle():
    for x in (3.0, 1e22, 1e200):
        pieces = floats("trig.preop", [x] * 3, ("i32", [0, 1, 2]), type="f64")
        quarters = sum(map(Fraction, pieces)) * Fraction(x) % 4
        assert math.sin(quarters * math.pi / 2) == pytest.approx(math.sin(x), abs=1e-14)


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def perm(high, low, selectors):
    source = list((high << 32 | low).to_bytes(8, "little"))
    source += [255 * (source[i] >> 7) for i in (1, 3, 5, 7)] + [0] + [255] * 243
    return int.from_bytes(bytes(source[selector] for selector in selectors.to_bytes(4, "little")), "little")


INTEGER_FORMULAS = {
    "perm": perm,
    "alignbyte": lambda high, low, n: (high << 32 | low) >> 8 * (n % 4),
    "ubfe": lambda x, offset, width: (x >> offset % 32) % 2 ** (width % 32),
    "sbfe": lambda x, offset, width: signed(signed(x, 32) >> offset % 32, width % 32) if width % 32 else 0,
    "mul.u24": lambda a, b: a % 2**24 * (b % 2**24),
    "mul.i24": lambda a, b: signed(a, 24) * signed(b, 24),
    "mulhi.u24": lambda a, b: a % 2**24 * (b % 2**24) >> 32,
    "mulhi.i24": lambda a, b: signed(a, 24) * signed(b, 24) >> 32,
    "sffbh": lambda x: f"{x:032b}".find("0" if x >> 31 else "1"),
    "prng.b32": lambda x: x << 1 ^ 197 * (x >> 31),
}


@pytest.mark.parametrize("name", INTEGER_FORMULAS)
def test_integer_instructions(name):
    formula = INTEGER_FORMULAS[name]
    words = np.random.default_rng(3).integers(0, 2**32, (formula.__code__.co_argcount, 512), np.uint32)
    words[-1, ::2] &= 0x0F0F0F0F
    words[0, :2] = 0, 2**32 - 1
    found = run_intrinsic(name, [("i32", each) for each in words], "i32", np.uint32, chip="gfx950")
    assert found.tolist() == [formula(*each) % 2**32 for each in words.T.tolist()]


@pytest.mark.parametrize("clamp", [0, 1])
@pytest.mark.parametrize("name", ["sdot2", "udot2", "sdot4", "udot4", "sdot8", "udot8", "sudot4", "sudot8"])
def test_integer_dot_products(name, clamp):
    rng, terms = np.random.default_rng(4), int(name[-1])
    bits, signs = 32 // terms, (name[0] == "s", name.startswith("sd"))
    a, b = (rng.integers(0, 2**bits, (256, terms)) - sign * 2 ** (bits - 1) for sign in signs)
    lowest = -(2**31) * signs[0]
    c = rng.choice([lowest, lowest + 9, 1000, lowest + 2**32 - 9], 256)
    type = "vector<2xi16>" if terms == 2 else "i32"
    x, y = ((type, pack_codes(each, bits)) for each in (a, b))
    factors = ["$1:i1", x, "$0:i1", y] if name.startswith("su") else [x, y]
    arguments = [*factors, ("i32", c.astype(np.uint32)), f"${clamp}:i1"]
    found = run_intrinsic(
        name, arguments, "i32", np.uint32, chip="gfx1100" if name.startswith("su") else "gfx942"
    )
    exact = (a * b).sum(axis=1) + c
    assert np.array_equal(found, (np.clip(exact, lowest, lowest + 2**32 - 1) if clamp else exact) % 2**32)


@pytest.mark.parametrize(
    "chip, name, dtype, type, recipe",
    [
        ("gfx942", "fdot2", np.float16, "vector<2xf16>", exact_sums.sum_in_f64),
        ("gfx1100", "fdot2", np.float16, "vector<2xf16>", exact_sums.rdna3),
        ("gfx1100", "fdot2.f32.bf16", ml_dtypes.bfloat16, "vector<2xbf16>", exact_sums.rdna3),
        ("gfx1201", "fdot2", np.float16, "vector<2xf16>", exact_sums.rdna4),
        ("gfx1201", "dot4.f32.bf8.bf8", ml_dtypes.float8_e5m2, "i32", exact_sums.rdna4_fp8),
    ],
)
def test_float_dot_products_round_as_one_step_of_the_chips_wmma(chip, name, dtype, type, recipe):
    rng, terms = np.random.default_rng(5), 4 // np.dtype(dtype).itemsize
    a, b = np.ldexp(rng.normal(size=(2, 256, terms)), rng.integers(-12, 8, (2, 256, terms))).astype(dtype)
    c = rng.normal(size=256).astype(np.float32)
    arguments = [(type, a), (type, b), ("f32", c), *["$0:i1"] * (terms == 2)]
    lowest = [ml_dtypes.finfo(dtype).minexp] * 2
    expected = [
        exact_sums.dot(recipe, terms, *row, lowest)
        for row in zip(*(x.astype(float).tolist() for x in (a, b, c)))
    ]
    assert_same_bits(run_intrinsic(name, arguments, "f32", np.float32, chip=chip), np.float32(expected))


def test_an_intrinsic_without_a_meaning_is_refused_by_name():
    with pytest.raises(lw.Error, match="llvm.amdgcn.cubeid"):
        floats("cubeid", [1], [2], [3])


def test_byte_sums_means_and_saturating_packs():
    a, b, c = words = np.random.default_rng(0).integers(0, 2**32, (3, 256), np.uint32)
    b[::3] &= 0x00FF00FF
    x, y, up = words.view(np.uint8).reshape(3, 256, 4).astype(int)
    halves = words.view(np.uint16).reshape(3, 256, 2).astype(int)
    low, high = words[:2].view(np.int32) >> (c & 31)
    cases = {
        "sad.u8": abs(x - y).sum(1) + c,
        "sad.hi.u8": (abs(x - y).sum(1) << 16) + c,
        "msad.u8": (abs(x - y) * (y != 0)).sum(1) + c,
        "sad.u16": abs(halves[0] - halves[1]).sum(1) + c,
        "lerp": (x + y + up % 2) // 2 @ 256 ** np.arange(4),
        "ashr.pk.i8.i32": low.clip(-128, 127) % 256 + high.clip(-128, 127) % 256 * 256,
        "ashr.pk.u8.i32": low.clip(0, 255) + high.clip(0, 255) * 256,
    }
    for name, expected in cases.items():
        type, dtype = ("i16", np.uint16) if "pk" in name else ("i32", np.uint32)
        found = run_intrinsic(name, [("i32", word) for word in words], type, dtype, chip="gfx950")
        assert found.tolist() == (expected % 2**32).tolist(), name
    for table, expected in {0x96: a ^ b ^ c, 0xCA: a & b | ~a & c}.items():
        arguments = [*(("i32", word) for word in words), f"${table}:i32"]
        assert (run_intrinsic("bitop3", arguments, "i32", np.uint32, chip="gfx950") == expected).all()
    for sign, dtype, narrow in ("i", np.int32, np.int16), ("u", np.uint32, np.uint16):
        pair = words[:2].view(dtype) >> (c & 31).astype(dtype)
        found = run_intrinsic(
            f"cvt.pk.{sign}16", [("i32", row) for row in pair], "vector<2xi16>", narrow, chip="gfx942"
        )
        assert (pair.clip(np.iinfo(narrow).min, np.iinfo(narrow).max) == found.reshape(-1, 2).T).all()


def test_the_legacy_multiply_add_rounds_twice_and_flushes():
    a, b, c = np.random.default_rng(0).normal(size=(3, 1024)).astype(np.float32)
    a[0], b[0], c[0] = 2.0**-100, 2.0**-30, 2.0**-126
    assert floats("fmad.ftz", a, b, c, chip="gfx90a").tolist() == [2.0**-126, *(a * b + c)[1:]]


@pytest.mark.parametrize(
    ("type", "dtype", "lost"), [("f16", np.float16, 13), ("bf16", ml_dtypes.bfloat16, 16)]
)
def test_stochastic_rounding_to_16_bits_replaces_one_half(type, dtype, lost):
    rng = np.random.default_rng(0)
    x = (rng.choice([-1, 1], 256) * 2 ** rng.uniform(-13, 15, 256)).astype(np.float32)
    old, seed = rng.integers(0, 2**32, (2, 256), np.uint32)
    arguments = [(f"vector<2x{type}>", old), ("f32", x), ("i32", seed), "$1:i1"]
    found = run_intrinsic(f"cvt.sr.{type}.f32", arguments, f"vector<2x{type}>", np.uint16, chip="gfx950")
    expected = (x.view(np.uint32) + (seed >> 32 - lost) >> lost << lost).view(np.float32).astype(dtype)
    assert (found[1::2] == expected.view(np.uint16)).all() and (found[::2] == old & 0xFFFF).all()
