import ml_dtypes
import numpy as np
import pytest
from support.arrays import LANES, check, random, refusal, shaped

SHAPES = [(), (3,), (2, 2, 2)]


def type_of(shape, element):
    return shaped("vector", shape, element) if shape else element


def unsigned(array):
    return array.view(f"u{array.itemsize}")


def toward_zero(a, b):
    return np.trunc(a / b).astype(a.dtype)


@pytest.mark.parametrize(("shape", "dtype"), list(zip(SHAPES, [np.int32, np.int8, np.int16])))
def test_integer_arithmetic(shape, dtype):
    limits = np.iinfo(dtype)
    a = random((LANES, *shape), dtype, limits.min + 1, limits.max)
    b = random(a.shape, dtype, -9, 9, seed=1) | 1
    a[:8] = a[:8] % 5 * b[:8]  # exact quotients, and zero
    s = random(a.shape, dtype, 0, limits.bits, seed=2)
    ua, ub = unsigned(a), unsigned(b)
    expected = {
        **{"addi": a + b, "subi": a - b, "muli": a * b, "andi": a & b, "ori": a | b, "xori": a ^ b},
        **{"divsi": toward_zero(a, b), "remsi": np.fmod(a, b), "divui": ua // ub, "remui": ua % ub},
        **{"floordivsi": a // b, "ceildivsi": -(-a // b), "ceildivui": ua // ub + (ua % ub != 0)},
        **{"maxsi": np.maximum(a, b), "minsi": np.minimum(a, b)},
        **{"maxui": np.maximum(ua, ub), "minui": np.minimum(ua, ub)},
        **{"shli": a << s, "shrsi": a >> s, "shrui": ua >> unsigned(s)},
    }
    type = type_of(shape, f"i{limits.bits}")
    lines = [f"%{op} = arith.{op} %a, {'%s' if op[:2] == 'sh' else '%b'} : {type}" for op in expected]
    check("\n".join(lines), {"a": a, "b": b, "s": s}, expected)


@pytest.mark.parametrize(("shape", "bits"), list(zip(SHAPES, [64, 32, 8])))
def test_extended_arithmetic(shape, bits):
    dtype, half = np.dtype(f"i{bits // 8}"), 1 << (bits - 1)
    a, b = (random((LANES, *shape), dtype, -half, half - 1, seed) for seed in (0, 1))
    wide = [each.astype(object) for each in (a, b, unsigned(a), unsigned(b))]
    type = type_of(shape, f"i{bits}")
    body = f"""
        %sum, %carry = arith.addui_extended %a, %b : {type}, {type_of(shape, "i1")}
        %low, %high = arith.mulsi_extended %a, %b : {type}
        %ulow, %uhigh = arith.mului_extended %a, %b : {type}"""
    expected = {
        **{"sum": a + b, "carry": (wide[2] + wide[3] >> bits).astype(bool), "low": a * b, "ulow": a * b},
        "high": (wide[0] * wide[1] >> bits).astype(dtype),
        "uhigh": (wide[2] * wide[3] >> bits).astype(unsigned(a).dtype),
    }
    check(body, {"a": a, "b": b}, expected)


@pytest.mark.parametrize(("shape", "element"), list(zip(SHAPES, ["f64", "f16", "f32"])))
def test_float_arithmetic_and_comparisons(shape, element):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(-8, 8, (LANES, *shape)).astype(f"float{element[1:]}") for _ in "ab")
    a[0], b[1], a[2] = np.nan, np.nan, b[2]
    either = np.isnan(a) | np.isnan(b)
    results = {
        **{"addf": a + b, "subf": a - b, "mulf": a * b, "divf": a / b},
        **{"maximumf": np.maximum(a, b), "minimumf": np.minimum(a, b)},
        **{"maxnumf": np.fmax(a, b), "minnumf": np.fmin(a, b)},
    }
    tests = {"oeq": a == b, "olt": a < b, "one": (a != b) & ~either, "uge": ~(a < b), "uno": either}
    tests |= {"true": either | True, "false": either & False}
    type = type_of(shape, element)
    lines = [f"%{op} = arith.{op} %a, %b : {type}" for op in results]
    lines += [f"%{name} = arith.cmpf {name}, %a, %b : {type}" for name in tests]
    lines += [f"%neg = arith.negf %a fastmath<contract> : {type}"]
    lines += [f"%pick = arith.select %olt, %a, %b : {type_of(shape, 'i1')}, {type}"]
    check("\n".join(lines), {"a": a, "b": b}, results | tests | {"neg": -a, "pick": np.where(a < b, a, b)})


@pytest.mark.parametrize("shape", SHAPES)
def test_casts(shape):
    a = random((LANES, *shape), np.int16, -30000, 30000)
    x = (a / 7).astype(np.float32)
    casts = {
        "extsi": ("a", "i16", "i32", a.astype(np.int32)),
        "extui": ("a", "i16", "i64", unsigned(a).astype(np.int64)),
        "trunci": ("a", "i16", "i8", a.astype(np.int8)),
        "sitofp": ("a", "i16", "f32", a.astype(np.float32)),
        "uitofp": ("a", "i16", "f64", unsigned(a).astype(np.float64)),
        "fptosi": ("x", "f32", "i32", x.astype(np.int32)),
        "truncf": ("x", "f32", "f16", x.astype(np.float16)),
        "extf": ("x", "f32", "f64", x.astype(np.float64)),
        "bitcast": ("x", "f32", "i32", x.view(np.int32)),
    }
    lines = [
        f"%{op} = arith.{op} %{source} : {type_of(shape, old)} to {type_of(shape, new)}"
        for op, (source, old, new, _) in casts.items()
    ]
    expected = {op: row[-1] for op, row in casts.items()}
    for op, wanted in (("index_cast", a), ("index_castui", unsigned(a))):
        lines += [f"%{op}_ = arith.{op} %a : {type_of(shape, 'i16')} to {type_of(shape, 'index')}"]
        lines += [f"%{op} = arith.index_cast %{op}_ : {type_of(shape, 'index')} to {type_of(shape, 'i32')}"]
        expected[op] = wanted.astype(np.int32)
    check("\n".join(lines), {"a": a, "x": x}, expected)


def test_constants_and_selects_of_every_kind():
    flag = random(LANES, bool, 0, 2)
    body = """
        %rows = arith.constant dense<[[1, 2], [3, -4]]> : vector<2x2xindex>
        %zeros = arith.constant dense<0> : vector<2x2xindex>
        %picked = arith.select %flag, %rows, %zeros : vector<2x2xindex>
        %grid = arith.index_cast %picked : vector<2x2xindex> to vector<2x2xi32>
        %first = arith.constant dense<[-1.5, 448.0]> : vector<2xf8E4M3FN>
        %second = arith.constant dense<0.25> : vector<2xf8E4M3FN>
        %small = arith.select %flag, %first, %second : vector<2xf8E4M3FN>
        %alone = arith.constant dense<2.5> : vector<f32>
        %twice = arith.addf %alone, %alone : vector<f32>
        %five = vector.extract %twice[] : f32 from vector<f32>"""
    expected = {
        "grid": flag[:, None, None] * np.int32([[1, 2], [3, -4]]),
        "small": np.where(flag[:, None], [-1.5, 448], 0.25).astype(ml_dtypes.float8_e4m3fn),
        "five": np.full(LANES, 5, np.float32),
    }
    check(body, {"flag": flag}, expected)


def test_index_dialect():
    a = random(LANES, np.int64)
    body = """
        %i = index.casts %a : i64 to index
        %seven = index.constant 7
        %up = index.ceildivs %i, %seven
        %down = index.floordivs %i, %seven
        %both = index.mul %up, %down
        %product = index.casts %both : index to i64
        %below = index.cmp slt(%i, %seven)"""
    check(body, {"a": a}, {"product": -(-a // 7) * (a // 7), "below": a < 7})


def test_an_op_without_a_lowering_is_refused_at_its_line():
    message, line = refusal('%x = "test.mystery"(%t) : (index) -> f32')
    assert "cannot be lowered" in message and "test.mystery" in line


@pytest.mark.parametrize("name", ["math.fma", "vector.fma"])
def test_a_tiny_addend_breaks_the_tie_of_a_bf16_product(name):
    """17 * 17 = 289 lies halfway between two bf16 values."""
    scale = 2.0 ** np.arange(-32, 32)[:, None]
    a, b = (np.broadcast_to(each, (LANES, 4)).astype(ml_dtypes.bfloat16) for each in (17 * scale, 17))
    c = (scale * [2.0**-70, -(2.0**-70), 0, 2.0**-25]).astype(ml_dtypes.bfloat16)
    z = (scale * [290, 288, 288, 290]).astype(ml_dtypes.bfloat16)
    check(f"%z = {name} %a, %b, %c : vector<4xbf16>", {"a": a, "b": b, "c": c}, {"z": z})
