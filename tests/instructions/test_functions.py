"""LLVM's math intrinsics and OCML's functions, against NumPy and Python in f64."""

import math

import ml_dtypes
import numpy as np
import pytest
from support import optional
from support.lanes import assert_same_bits, codes_of, per_lane

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
SAME_NAME = """acos acosh asin asinh atan atanh cbrt ceil cos cosh exp exp2 expm1 floor log log10 log1p log2
sin sinh tan tanh"""
UNARY = {name: getattr(np, name) for name in SAME_NAME.split()}
UNARY |= {"erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc), "rsqrt": lambda x: 1 / np.sqrt(x)}
UNARY["exp10"] = lambda x: 10**x


def samples(type, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(TYPES[type])
    any_bits = rng.integers(0, 256, 1024 * dtype.itemsize, np.uint8).view(dtype)
    any_bits = np.where(np.isnan(any_bits), dtype.type(np.nan), any_bits)
    special = [0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, 0.5, 88.7, 88.8, -103.9, -104, 127.99, -149, 1e-40]
    usual = np.concatenate([rng.normal(0, 1, 496), rng.normal(0, 40, 256), rng.normal(1, 1e-3, 256), special])
    return rng.permutation(np.concatenate([any_bits, usual.astype(dtype)]))


def assert_within(found, exact, places):
    expected = exact.astype(found.dtype)
    nan = np.isnan(exact)
    assert np.array_equal(np.isnan(found), nan)
    difference = (codes_of(found) - codes_of(expected)).view(f"i{found.itemsize}")[~nan]
    assert abs(difference.astype(float)).max() <= places
    assert found.itemsize == 8 or np.count_nonzero(difference) <= len(found) // 500


def ocml(name, type, *arguments, result=None):
    result = result or type
    function, types = f"@__ocml_{name}_{type}", ", ".join(each for each, _ in arguments)
    inputs = {f"x{i}": each for i, each in enumerate(arguments)}
    body = f"%r = llvm.call {function}({', '.join('%' + name for name in inputs)}) : ({types}) -> {result}"
    declaration = f"llvm.func {function}({types}) -> {result}"
    [found] = per_lane(body, inputs, {"r": result}, chip="gfx942", declarations=declaration)
    return found.view(TYPES.get(result, np.int32)).ravel()


@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
@pytest.mark.parametrize("name", UNARY)
def test_ocml_functions_are_rounded_from_f64(name, type):
    x = samples(type)
    assert_within(ocml(name, type, (type, x)), UNARY[name](x.astype(float)), 4 if type == "f64" else 1)


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_ocml_functions_of_two_arguments(type):
    x, y, n = samples(type), samples(type, 1), np.arange(2048, dtype=np.int32) % 41 - 20
    for name in ("atan2", "fmod", "hypot", "pow"):
        assert_within(ocml(name, type, (type, x), (type, y)), getattr(np, name)(x.astype(float), y), 4)
    assert_within(ocml("pown", type, (type, x), ("i32", n)), x.astype(float) ** n, 4)


@pytest.mark.parametrize("type", ["f16", "bf16"])
@pytest.mark.parametrize("name", ["exp", "exp2", "log", "log10"])
def test_intrinsics_on_vectors_of_every_16_bit_number(name, type):
    x, vector = np.arange(2**16, dtype=np.uint16).view(TYPES[type]), f"vector<4x{type}>"
    (found,) = per_lane(
        f"%r = llvm.intr.{name}(%x) : ({vector}) -> {vector}",
        {"x": (vector, x)},
        {"r": vector},
        chip="gfx1100",
    )
    assert_within(found.view(x.dtype).ravel(), UNARY[name](x.astype(np.float32).astype(float)), 1)


@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
def test_ldexp_and_frexp_are_exact(type):
    x, n, pair = (
        samples(type),
        np.random.default_rng(2).integers(-300, 300, 2048, np.int32),
        f"!llvm.struct<({type}, i32)>",
    )
    n[:4] = 2**31 - 1, -(2**31), 2000, -2000
    body = f"""
        %scaled = llvm.intr.ldexp(%x, %n) : ({type}, i32) -> {type}
        %pair = llvm.intr.frexp(%x) : ({type}) -> {pair}
        %fraction = llvm.extractvalue %pair[0] : {pair}
        %exponent = llvm.extractvalue %pair[1] : {pair}"""
    outputs = {"scaled": type, "fraction": type, "exponent": "i32"}
    found = per_lane(body, {"x": (type, x), "n": ("i32", n)}, outputs, chip="gfx942")
    for bytes, expected in zip(found, (np.ldexp(x, n), *np.frexp(x))):
        assert_same_bits(bytes.view(expected.dtype).ravel(), expected)


def test_an_ocml_function_without_a_meaning_is_refused_by_name():
    with pytest.raises(lw.Error, match="__ocml_scalb_f32"):
        ocml("scalb", "f32", ("f32", samples("f32")))


def test_an_ocml_function_declared_with_the_wrong_type_is_refused():
    with pytest.raises(lw.Error, match="__ocml_pow_f32"):
        ocml("pow", "f32", ("f32", samples("f32")))


@pytest.mark.parametrize("type", ["f32", "f64"])
@pytest.mark.parametrize(
    "name", ["erfinv", "erfcinv", "erfcx", "ncdf", "ncdfinv", "i0", "i1", "j0", "j1", "y0", "y1"]
)
def test_special_functions_agree_with_torch(name, type):
    torch, rng = optional("torch"), np.random.default_rng(0)
    names = {
        "ncdf": "ndtr",
        "ncdfinv": "ndtri",
        **{each: f"bessel_{each}" for each in ("j0", "j1", "y0", "y1")},
    }
    x = np.concatenate([rng.uniform(-1, 2, 186), 10 ** rng.uniform(-30, 1.8, 64), [0, 1, -1, 2, 27, np.nan]])
    wide = torch.from_numpy((x := x.astype(TYPES[type])).astype(float))
    if name == "erfcinv":
        exact = torch.special.ndtri(wide / 2) * -math.sqrt(0.5)
    else:
        exact = getattr(torch.special, names.get(name, name))(wide)
    # PyTorch's Bessel functions of the first and second kind have only about six digits.
    tolerances = {"rtol": 2e-7 if type == "f32" else 1e-13, "atol": 1e-6 * (name[0] in "jy")}
    np.testing.assert_allclose(ocml(name, type, (type, x)), exact.numpy(), **tolerances)


@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
def test_ocml_functions_with_exact_results(type):
    x, y = samples(type), samples(type, 1)
    for name in ("nextafter", "copysign", "fmax", "fmin"):
        np.testing.assert_array_equal(ocml(name, type, (type, x), (type, y)), getattr(np, name)(x, y))
    exponents = np.where(x == 0, -(2**31), np.where(np.isfinite(x), np.frexp(x)[1] - 1, 2**31 - 1))
    tests = {name: getattr(np, name)(x) for name in ("isnan", "isinf", "isfinite", "signbit")}
    for name, expected in (tests | {"ilogb": exponents}).items():
        np.testing.assert_array_equal(ocml(name, type, (type, x), result="i32"), expected)


def test_angles_in_half_turns():
    x = np.concatenate([np.arange(-8, 8) / 2, np.random.default_rng(0).normal(0, 2, 112)]).astype(np.float32)
    for name in ("sin", "cos", "asin", "acos", "atan"):
        function, wide = getattr(np, name), x.astype(float)
        exact = function(wide) / np.pi if name[0] == "a" else function(wide * np.pi).round(14)
        np.testing.assert_allclose(ocml(f"{name}pi", "f32", ("f32", x)), exact, rtol=1e-7)
