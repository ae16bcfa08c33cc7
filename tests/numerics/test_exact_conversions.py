"""Every conversion rounds once, and gives the same bits with an instruction as without."""

from fractions import Fraction

import numpy as np
import pytest
from support.numerics import (
    DTYPES,
    MODES,
    SMALL,
    as_f64,
    assert_same,
    bits_of,
    elementwise,
    every,
    magnitudes,
    rounded,
)

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Between them: FNUZ instructions, OCP and scaled ones, OCP alone, and none.
CHIPS = ("gfx942", "gfx950", "gfx1201", "gfx1100")


def around_boundaries(names, dtype):
    """Each number of these types and each tie between two, with its neighbours in `dtype`."""
    tables = [magnitudes(name) for name in names]
    points = np.concatenate([part for table in tables for part in (table, (table[1:] + table[:-1]) / 2)])
    limits = np.finfo(dtype)
    points = np.append(np.unique(points), [0, limits.smallest_subnormal, limits.max]).astype(dtype)
    points = np.concatenate([points, np.nextafter(points, dtype(np.inf)), np.nextafter(points, dtype(0))])
    return np.concatenate([points, -points, np.array([np.inf, -np.inf, np.nan], dtype)])


@pytest.mark.parametrize("chip", CHIPS)
def test_every_code_widens_as_in_ml_dtypes(chip):
    inputs = {name: np.resize(every(name), 256) for name in SMALL}
    pairs = [(name, wide) for name in SMALL for wide in ("f16", "bf16", "f32", "f64")]
    ops = [(wide, f"arith.extf %{name} : <{name}> to <{wide}>") for name, wide in pairs]
    for (name, wide), result in zip(pairs, elementwise(inputs, ops, chip=chip)):
        assert_same(result, as_f64(inputs[name]).astype(DTYPES[wide]), f"{name} to {wide}")


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("wide", ["f16", "bf16"])
def test_every_16_bit_float_narrows_as_in_ml_dtypes(chip, wide):
    x = every(wide)
    x = x[~np.isnan(as_f64(x))]
    ops = [(name, f"arith.truncf %x : <{wide}> to <{name}>") for name in SMALL]
    for name, result in zip(SMALL, elementwise({"x": x}, ops, chip=chip, compiles=False)):
        assert_same(result, x.astype(np.float32).astype(DTYPES[name]), name, x)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("wide", ["f32", "f64"])
def test_each_mode_rounds_once(mode, wide):
    names = [*SMALL, "f16", "bf16"]
    x = around_boundaries(names, DTYPES[wide])
    ops = [(name, f"arith.truncf %x {mode} : <{wide}> to <{name}>") for name in names]
    for name, result in zip(names, elementwise({"x": x}, ops, chip="gfx950", compiles=wide == "f32")):
        assert_same(result, rounded(as_f64(x), name, mode), name, x)


def test_f64_rounds_to_f32_in_each_mode():
    below = np.random.default_rng(0).integers(0, 0x7F7FFFFF, 500).astype("u4")
    below = np.append(below, np.array([0, 1, 0x7FFFFF, 0x7F7FFFFE], "u4"))
    low, high = as_f64(below.view("f4")), as_f64((below + 1).view("f4"))
    for part in (0, 0.25, 0.5, 0.75):
        size = low + part * (high - low)
        x, even = np.append(size, -size), np.where(below % 2, high, low)
        nearest, outward = (high if part > 0.5 else low), (high if part else low)
        expected = {
            "to_nearest_even": [even if part == 0.5 else nearest] * 2,
            "to_nearest_away": [high if part == 0.5 else nearest] * 2,
            "toward_zero": [low, low],
            "upward": [outward, low],
            "downward": [low, outward],
        }
        results = elementwise({"x": x}, [("f32", f"arith.truncf %x {mode} : f64 to f32") for mode in MODES])
        for mode, result in zip(MODES, results):
            assert_same(result, np.append(expected[mode][0], -expected[mode][1]), mode, x)


@pytest.mark.parametrize(
    ("chip", "name"), [("gfx942", "f8E4M3FNUZ"), ("gfx950", "f8E4M3FN"), ("gfx908", "f8E4M3FN")]
)
def test_f64_just_above_a_tie_rounds_up(chip, name):
    x = np.array([1.0625 + 2**-30, 1.0625])
    (result,) = elementwise({"x": x}, [(name, f"arith.truncf %x : f64 to {name}")], chip=chip)
    assert as_f64(result).tolist() == [1.125, 1.0]


@pytest.mark.parametrize("chip", CHIPS)
def test_saturation_clamps_only_finite_numbers(chip):
    names = [name for name in SMALL if name != "f8E8M0FNU"]
    x = around_boundaries(names, np.float32)
    ops = [(name, f"arith.truncf %x : f32 to {name}") for name in names]
    for name, result in zip(names, elementwise({"x": x}, ops, chip=chip, saturate_fp8=True)):
        assert_same(result, rounded(as_f64(x), name, saturate=True), name, x)


@pytest.mark.parametrize("shape", [(1,), (3,), (9,), (2, 3), (32,)], ids=str)
def test_vectors_keep_each_element_in_its_place(shape):
    names = ["f8E4M3FN", "f4E2M1FN", "f6E3M2FN", "f8E5M2FNUZ"]
    x = np.random.default_rng(1).normal(0, 3, 2048).astype(np.float32)
    before = "\n".join(f"%{name} = arith.truncf %x : <f32> to <{name}>" for name in names)
    ops = [("f16", f"arith.extf %{name} : <{name}> to <f16>") for name in names]
    ops += [(name, f"arith.bitcast %{name} : <{name}> to <{name}>") for name in names]
    for name, result in zip(names * 2, elementwise({"x": x}, ops, shape=shape, before=before, chip="gfx950")):
        assert_same(result, x.astype(DTYPES[name]), name, x)


@pytest.mark.parametrize("chip", ["gfx942", "gfx950"])
def test_vectors_of_no_dimensions(chip):
    x = np.linspace(-300, 300, 64, dtype=np.float32)
    before = """%v = vector.broadcast %x : f32 to vector< f32>
        %small = arith.truncf %v : vector< f32> to vector< f8E4M3FNUZ>
        %wide = arith.extf %small : vector< f8E4M3FNUZ> to vector< f32>"""
    (result,) = elementwise(
        {"x": x}, [("f32", "vector.extract %wide[] : f32 from vector< f32>")], before=before, chip=chip
    )
    assert_same(result, x.astype(DTYPES["f8E4M3FNUZ"]))


def test_small_floats_convert_to_one_another():
    pairs = [(a, b) for a in ("f8E4M3FN", "f8E8M0FNU", "f6E3M2FN", "f4E2M1FN") for b in SMALL]
    pairs = [(a, b) for a, b in pairs if bits_of(a) != bits_of(b)]
    inputs = {a: np.resize(every(a), 256) for a, _ in pairs}
    ops = [
        (b, f"arith.{'extf' if bits_of(a) < bits_of(b) else 'truncf'} %{a} : {a} to {b}") for a, b in pairs
    ]
    for (a, b), result in zip(pairs, elementwise(inputs, ops)):
        numbers = ~np.isnan(as_f64(inputs[a]))
        assert_same(result[numbers], rounded(as_f64(inputs[a]), b)[numbers], f"{a} to {b}")


def _odd(number):
    """An f64 that rounds as the integer does."""
    nearest = float(number)
    if Fraction(nearest) == number or np.float64(nearest).view("i8") % 2:
        return nearest
    return np.nextafter(nearest, np.inf if number > nearest else -np.inf)


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_integers_round_once(bits):
    ties = [
        (tie << shift) + step for tie in (3, 17, 19, 257, 259) for shift in range(64) for step in (-1, 0, 1)
    ]
    numbers = [sign * number % (1 << bits) for number in [*range(500), *ties] for sign in (1, -1)]
    unsigned = np.array(numbers, f"uint{bits}")
    x, names = unsigned.view(f"int{bits}"), ["f8E4M3FNUZ", "f8E5M2", "f4E2M1FN", "f8E8M0FNU", "bf16", "f16"]
    cases = [(op, source, name) for op, source in (("sitofp", x), ("uitofp", unsigned)) for name in names]
    results = elementwise({"x": x}, [(name, f"arith.{op} %x : i{bits} to {name}") for op, _, name in cases])
    for (op, source, name), result in zip(cases, results):
        assert_same(
            result, rounded(np.array([_odd(int(n)) for n in source]), name), f"{op} to {name}", source
        )


def test_small_floats_truncate_to_integers():
    x = every("f8E4M3FN")[:127]
    ops = [("i32", "arith.fptoui %x : f8E4M3FN to i32"), ("i16", "arith.fptosi %negative : f8E4M3FN to i16")]
    positive, negative = elementwise({"x": x}, ops, before="%negative = arith.negf %x : f8E4M3FN")
    assert positive.tolist() == (-negative).tolist() == [int(number) for number in as_f64(x)]


@pytest.mark.parametrize(
    ("chip", "type", "instruction"),
    [
        ("gfx942", "f8E4M3FNUZ", "v_cvt_pk_fp8_f32"),
        ("gfx1201", "f8E5M2", "v_cvt_pk_bf8_f32"),
        ("gfx950", "f4E2M1FN", "v_cvt_scalef32_pk_fp4_f32"),
        ("gfx950", "f6E2M3FN", "v_cvt_scalef32_2xpk16_fp6_f32"),
        ("gfx950", "f8E4M3FNUZ", None),
    ],
)
def test_instructions_are_used_where_the_chip_has_the_type(chip, type, instruction):
    text = f"""gpu.module @m {{
      gpu.func @k(%x: memref<?xvector<32xf32>>, %y: memref<?xvector<32x{type}>>) kernel {{
        %t = gpu.thread_id x
        %wide = memref.load %x[%t] : memref<?xvector<32xf32>>
        %small = arith.truncf %wide : vector<32xf32> to vector<32x{type}>
        memref.store %small, %y[%t] : memref<?xvector<32x{type}>>
        gpu.return
      }}
    }}"""
    asm = lw.compile(lw.parse(text), chip=chip).asm
    assert instruction in asm if instruction else "v_cvt_" not in asm


@pytest.mark.parametrize(
    ("line", "refused", "accepted"),
    [
        ("%y = arith.addf %x, %x : {0}", "f128", "f64"),
        ("%y = memref.atomic_rmw addf %x, %m[] : ({0}, memref<{0}>) -> {0}", "f8E4M3FN", "f32"),
    ],
)
def test_what_no_chip_can_do_is_refused_at_its_line(line, refused, accepted):
    text = "func.func @k(%m: memref<{0}>) {{\n%x = memref.load %m[] : memref<{0}>\n" + line + "\nreturn }}"
    assert lw.compile(lw.parse(text.format(accepted)), chip="gfx942").hsaco
    with pytest.raises(lw.CompileError, match=f":3:.*{refused}"):
        lw.compile(lw.parse(text.format(refused)), chip="gfx942")
