"""Arithmetic on small floats, and every math op on every kind of float."""

import math
import operator

import numpy as np
import pytest
from support.numerics import DTYPES, as_f64, assert_same, elementwise, every, magnitudes, rounded

from lanewise.dialects.math import math as dialect

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ARITHMETIC = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "remf": np.fmod}
ONE_OPERAND = {
    **{
        name: getattr(np, name)
        for name in [
            "cbrt",
            "ceil",
            "exp",
            "exp2",
            "expm1",
            "floor",
            "log",
            "log10",
            "log1p",
            "log2",
            "sqrt",
            "trunc",
        ]
    },
    **{name: getattr(np, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "absf": np.abs,
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "roundeven": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
TWO_OPERANDS = {"atan2": np.arctan2, "copysign": np.copysign, "powf": np.power}
CLASSES = ("isnan", "isinf", "isfinite", "isnormal")
ON_INTEGERS = ("absi", "ctlz", "cttz", "ctpop", "ipowi")


def test_no_op_is_left_untested():
    tested = {*ONE_OPERAND, *TWO_OPERANDS, *CLASSES, *ON_INTEGERS, "fma", "clampf", "fpowi", "sincos"}
    assert tested == set(dialect.op_makers)


@pytest.mark.parametrize("name", ["f8E4M3FNUZ", "f8E5M2", "f6E3M2FN", "f8E8M0FNU"])
def test_arithmetic_on_every_pair_rounds_once(name):
    x, y = (side.ravel() for side in np.meshgrid(every(name), every(name)))
    a, b = as_f64(x), as_f64(y)
    ops = [(name, f"arith.{op} %x, %y : {name}") for op in (*ARITHMETIC, "maximumf")]
    ops += [("i1", f"arith.cmpf {predicate}, %x, %y : {name}") for predicate in ("olt", "une")]
    *results, largest, less, differs = elementwise({"x": x, "y": y}, ops)
    for (op, compute), result in zip(ARITHMETIC.items(), results):
        defined = ~np.isnan(compute(a, b)) | name.startswith("f8")
        assert_same(result[defined], rounded(compute(a, b), name)[defined], op)
    np.testing.assert_array_equal(as_f64(largest), np.maximum(a, b))
    assert (less == (a < b)).all() and (differs == (a != b)).all()


def test_fma_on_small_floats_rounds_once():
    """1.5 * 1.5 * 2^14 is a tie, which only the tiny addend breaks."""
    x, y, z = (np.array([number] * 2).astype(DTYPES["f8E5M2"]) for number in (192, 192, 2**-16))
    z[1] = 0
    (result,) = elementwise({"x": x, "y": y, "z": z}, [("f8E5M2", "math.fma %x, %y, %z : f8E5M2")])
    assert as_f64(result).tolist() == [40960, 32768]


def test_a_reduction_of_small_floats_rounds_only_its_result():
    x = np.array([16, 1, 1, 1] * 64).astype(DTYPES["f8E4M3FN"])
    before = "%sum = vector.reduction <add>, %x : <f8E4M3FN> into f8E4M3FN"
    op = "vector.broadcast %sum : f8E4M3FN to <f8E4M3FN>"
    assert set(as_f64(elementwise({"x": x}, [("f8E4M3FN", op)], shape=(4,), before=before)[0])) == {20}


def test_small_floats_reduce_across_lanes_and_contract():
    type, random = "f8E4M3FN", np.random.default_rng(5)
    x = random.integers(-3, 4, (64, 4)).astype(DTYPES[type])
    before = f"""%first = vector.extract %x[0] : {type} from <{type}>
        %largest = gpu.subgroup_reduce maximumf %first : ({type}) -> {type}
        %zero = arith.constant 0.0 : f32
        %dot = vector.contract {{
          indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>],
          iterator_types = ["reduction"]}} %x, %x, %zero : <{type}>, <{type}> into f32"""
    ops = [
        (type, f"vector.broadcast %largest : {type} to <{type}>"),
        ("f32", "vector.broadcast %dot : f32 to <f32>"),
    ]
    largest, dots = elementwise({"x": x.ravel()}, ops, shape=(4,), before=before)
    assert set(as_f64(largest)) == {as_f64(x)[:, 0].max()}
    assert_same(dots[::4], (as_f64(x) ** 2).sum(axis=1))


@pytest.mark.parametrize(
    ("name", "shape", "chip", "tolerance"),
    [
        ("f64", (), "gfx942", 1e-14),
        ("f32", (2,), "gfx1100", 1e-6),
        ("f16", (2, 1), "gfx90a", 2**-9),
        ("bf16", (2,), "gfx950", 2**-7),
        ("bf16", (), "gfx1250", 2**-7),
        ("f8E4M3FNUZ", (), "gfx942", 0),
    ],
)
def test_math_agrees_with_numpy(name, shape, chip, tolerance):
    random = np.random.default_rng(4)
    x, y = (
        np.append(random.uniform(-4, 4, 250), [0.5, -2.5, 1.5, np.nan]).astype(DTYPES[name]) for _ in "xy"
    )
    powers = random.integers(-3, 4, x.size).astype(np.int32)
    a, b, type = as_f64(x), as_f64(y), f"<{name}>"
    cases = {f"math.{op} %x : {type}": compute(a) for op, compute in ONE_OPERAND.items()}
    cases |= {f"math.{op} %x, %y : {type}": compute(a, b) for op, compute in TWO_OPERANDS.items()}
    cases |= {
        f"math.fma %x, %x, %one : {type}": a * a + 1,
        f"math.clampf %x to [%half, %one] : {type}": np.clip(a, 0.5, 1),
        f"math.fpowi %x, %n : {type}, <i32>": a**powers,
        f"arith.bitcast %sin : {type} to {type}": np.sin(a),
        f"arith.bitcast %cos : {type} to {type}": np.cos(a),
    }
    inputs = {"x": x, "y": y, "n": powers, "one": np.ones_like(x), "half": np.full_like(x, 0.5)}
    before = f"%sin, %cos = math.sincos %x : {type}"
    results = elementwise(inputs, [(name, op) for op in cases], shape=shape, before=before, chip=chip)
    for (op, exact), result in zip(cases.items(), results):
        np.testing.assert_allclose(as_f64(result), as_f64(exact.astype(x.dtype)), tolerance, err_msg=op)


@pytest.mark.parametrize("name", ["f8E5M2", "f8E4M3FNUZ", "f16", "bf16"])
def test_every_code_is_classified(name):
    x = every(name)
    a, least_normal = (
        as_f64(x),
        magnitudes(name)[{"f8E5M2": 4, "f8E4M3FNUZ": 8, "f16": 1024, "bf16": 128}[name]],
    )
    expected = np.isnan(a), np.isinf(a), np.isfinite(a), np.isfinite(a) & (np.abs(a) >= least_normal)
    results = elementwise({"x": x}, [("i1", f"math.{op} %x : {name}") for op in CLASSES])
    np.testing.assert_array_equal(results, expected)


def test_powers_of_other_widths_than_32():
    x, powers = np.array([-1, -1, 1 + 2**-40, -2, 0]), np.array([2**60 + 1, 2**60, 2**40, -3, 0])
    inputs = {"x": x, "long": powers, "short": np.full(5, -2, np.int8)}
    ops = [("f64", "math.fpowi %x, %long : f64, i64"), ("f64", "math.fpowi %x, %short : f64, i8")]
    long, short = elementwise(inputs, ops)
    np.testing.assert_allclose(long, [-1, 1, math.e, -0.125, 1], 1e-11)
    np.testing.assert_allclose(short, x**-2.0, 1e-14)


def test_integer_math():
    pairs = [
        (base, power) for base in (-7, -2, -1, 0, 1, 2, 3, 2**20) for power in (-3, -2, 0, 1, 2, 5, 31, 1001)
    ]
    x, n = (np.array(side, np.int32) for side in zip(*pairs))
    ops = [("i32", f"math.{op} %x{', %n' * (op == 'ipowi')} : <i32>") for op in ON_INTEGERS]
    digits = [f"{base % 2**32:032b}" for base, _ in pairs]
    expected = [
        [abs(base) for base, _ in pairs],
        *(
            [32 - len(strip(each)) for each in digits]
            for strip in map(operator.methodcaller, ("lstrip", "rstrip"), "00")
        ),
        [each.count("1") for each in digits],
        [pow(base, abs(power), 2**32) * (power >= 0 or abs(base) == 1) for base, power in pairs],
    ]
    assert [
        result.view("u4").tolist() for result in elementwise({"x": x, "n": n}, ops, shape=(2,))
    ] == expected
