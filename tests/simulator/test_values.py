"""Arithmetic and the moving of bytes, against Python's integers and NumPy."""

import random
import re

import ml_dtypes
import numpy as np
import pytest
from support.harness import llvm, run

from lanewise.llvmir.reader import read_llvm
from lanewise.simulator.graph.folding import signed


def applied(expressions, type, inputs, result_type, dtype, before="", **options):
    """Each expression of %a, %b and %c, on the rows of `inputs`: per lane, then from uniform operands."""
    count, loads = len(expressions), ""
    for position, name in enumerate("abc"):
        loads += f"%p{name} = getelementptr [3 x {type}], ptr %in, i32 %t, i32 {position}\n"
        loads += f"%{name} = load {type}, ptr %p{name}\n"

    def stores(row):
        return "".join(
            f"%r{n} = {expression}\n%o{n} = getelementptr [{count} x {result_type}], ptr %out, i32 {row}, i32 {n}\n"
            f"store {result_type} %r{n}, ptr %o{n}\n"
            for n, expression in enumerate(expressions)
        )

    by_lane, uniform = np.zeros((2, len(inputs), count), dtype)
    run(
        llvm("ptr %in, ptr %out", loads + stores("%t"), before), inputs, by_lane, block=len(inputs), **options
    )
    kernel = llvm(f"{type} %a, {type} %b, {type} %c, ptr %out", stores(0), before)
    for row, out in zip(inputs, uniform):
        run(kernel, *row, out, block=1, **options)
    return by_lane, uniform


def toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_integer_operations(bits):
    rng, top, i = random.Random(bits), 1 << (bits - 1), f"i{bits}"
    edges = [1, 2, top - 1, top, 2 * top - 1, 2 * top - 8]
    rows = [
        [rng.choice([rng.choice(edges), rng.randrange(1, 2 * top)]) for _ in "ab"] + [rng.randrange(bits)]
        for _ in range(100)
    ]

    def s(value):
        return signed(value, bits)

    cases = {
        f"mul {i} %a, %b": lambda a, b, c: a * b,
        f"udiv {i} %a, %b": lambda a, b, c: a // b,
        f"urem {i} %a, %b": lambda a, b, c: a % b,
        f"sdiv {i} %a, %b": lambda a, b, c: toward_zero(s(a), s(b)),
        f"srem {i} %a, %b": lambda a, b, c: s(a) - toward_zero(s(a), s(b)) * s(b),
        f"sdiv {i} %a, 8": lambda a, b, c: toward_zero(s(a), 8),
        f"srem {i} %a, 8": lambda a, b, c: s(a) - toward_zero(s(a), 8) * 8,
        f"sdiv {i} %a, {-top}": lambda a, b, c: a == top,
        f"urem {i} %a, 16": lambda a, b, c: a % 16,
        f"ashr {i} %a, %c": lambda a, b, c: s(a) >> c,
        f"shl {i} %a, %c": lambda a, b, c: a << c,
        f"call {i} @llvm.ctlz.{i}({i} %c, i1 false)": lambda a, b, c: bits - c.bit_length(),
        f"call {i} @llvm.abs.{i}({i} %a, i1 false)": lambda a, b, c: abs(s(a)),
        f"call {i} @llvm.sshl.sat.{i}({i} %a, {i} %c)": lambda a, b, c: max(-top, min(top - 1, s(a) << c)),
        f"call {i} @llvm.fshr.{i}({i} %a, {i} %b, {i} %c)": lambda a, b, c: (a << bits | b) >> c,
    }
    declared = {"ctlz": f"{i}, i1", "abs": f"{i}, i1", "sshl.sat": f"{i}, {i}", "fshr": f"{i}, {i}, {i}"}
    before = "\n".join(f"declare {i} @llvm.{name}.{i}({types})" for name, types in declared.items())
    dtype = np.dtype(f"u{bits // 8}")
    for got in applied(list(cases), i, np.array(rows, dtype), i, dtype, before):
        assert got.tolist() == [[rule(*row) % (2 * top) for rule in cases.values()] for row in rows]


def test_undefined_operations_do_not_harm_the_host():
    rows = np.array([[5, 0, 200], [-(2**63), -1, -1]], np.int64)
    expressions = [f"{name} i64 %a, %b" for name in ("sdiv", "udiv", "srem", "urem")] + ["shl i64 %a, %c"]
    expressions += ["extractelement <2 x i64> <i64 7, i64 7>, i64 %a"]
    by_lane, uniform = applied(expressions, "i64", rows, "i64", np.int64, ignore={"poison"})
    assert (by_lane == uniform).all() and (by_lane[:, -1] == 7).all()


FLOATS = {"half": np.float16, "bfloat": ml_dtypes.bfloat16, "float": np.float32, "double": np.float64}
SUFFIXES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}


def float_rows(dtype):
    rng, info = np.random.default_rng(1), ml_dtypes.finfo(dtype)
    special = [
        0.0,
        -0.0,
        np.inf,
        -np.inf,
        np.nan,
        info.smallest_subnormal,
        -info.smallest_subnormal,
        info.max,
        2.5,
    ]
    values = np.where(
        rng.random((128, 3)) < 0.3,
        rng.choice(np.array(special, float), (128, 3)),
        rng.normal(0, 30, (128, 3)),
    )
    return values.astype(dtype)


@pytest.mark.parametrize("type", FLOATS)
def test_float_operations(type):
    rows = float_rows(FLOATS[type])
    a, b, _ = rows.astype(np.float64).T
    with np.errstate(all="ignore"):
        cases = {
            f"{name} {type} %a, %b": value
            for name, value in {"fadd": a + b, "fmul": a * b, "fdiv": a / b, "frem": np.fmod(a, b)}.items()
        }
        cases[f"fneg {type} %a"] = -a
        unary = {
            "sqrt": np.sqrt(a),
            "fabs": abs(a),
            "floor": np.floor(a),
            "trunc": np.trunc(a),
            "roundeven": np.rint(a),
        }
        binary = {"maxnum": np.fmax(a, b), "minimum": np.minimum(a, b), "copysign": np.copysign(a, b)}
        before = ""
        for name, value in (unary | binary).items():
            operands = f"{type} %a, {type} %b" if name in binary else f"{type} %a"
            cases[f"call {type} @llvm.{name}.{SUFFIXES[type]}({operands})"] = value
            before += f"declare {type} @llvm.{name}.{SUFFIXES[type]}({re.sub(' %.', '', operands)})\n"
        expected = np.stack(list(cases.values()), 1).astype(FLOATS[type]).astype(np.float64)
    for got in applied(list(cases), type, rows, type, FLOATS[type], before):
        np.testing.assert_array_equal(got.astype(np.float64), expected)


@pytest.mark.parametrize("type", ["half", "float"])
def test_float_classes(type):
    rows, name = float_rows(FLOATS[type]), f"llvm.is.fpclass.{SUFFIXES[type]}"
    a = rows[:, 0]
    negative, small = np.signbit(a), abs(a) < np.finfo(a.dtype).smallest_normal
    classes = {3: np.isnan(a), 4: a == -np.inf, 0x10: negative & small & (a != 0), 0x40: (a == 0) & ~negative}
    classes[0x108] = np.isfinite(a) & ~small
    expressions = [f"call i1 @{name}({type} %a, i32 {flags})" for flags in classes]
    for got in applied(expressions, type, rows, "i1", np.bool_, f"declare i1 @{name}({type}, i32)"):
        np.testing.assert_array_equal(got, np.stack(list(classes.values()), 1))


def test_floats_saturate_on_their_way_to_integers():
    rows = np.array([[value, 0, 0] for value in (-3.9, 3.9, 3e9, -3e9, 5e9, np.nan, -(2.0**31))], np.float32)
    for got in applied(["fptosi float %a to i32", "fptoui float %a to i32"], "float", rows, "i32", np.int32):
        assert got[:, 0].tolist() == [-3, 3, 2**31 - 1, -(2**31), 2**31 - 1, 0, -(2**31)]
        assert got[:, 1].view(np.uint32).tolist() == [0, 3, 3 * 10**9, 0, 2**32 - 1, 0, 0]


@pytest.mark.parametrize("bits", [31, 33, 48, 63])
def test_a_widened_sum_is_cut_to_any_width(bits):
    body = f"""%p = getelementptr i64, ptr %out, i32 %t
      %first = load i32, ptr %in
      %sum = sub i32 %first, %t
      %wide = sext i32 %sum to i64
      %cut = trunc i64 %wide to i{bits}
      %r = zext i{bits} %cut to i64
      store i64 %r, ptr %p"""
    run(llvm("ptr %in, ptr %out", body), np.array([9], np.int32), out := np.zeros(64, np.int64))
    assert out.tolist() == [(9 - lane) % 2**bits for lane in range(64)]


def test_an_integer_reaches_bf16_with_one_rounding():
    rows = np.array([[value, 0, 0] for value in (0x40400001, 0x40400000, -0x40BFFFFF, -1)], np.int32)
    for got in applied(
        [f"{sign}itofp i32 %a to bfloat" for sign in "su"], "i32", rows, "bfloat", ml_dtypes.bfloat16
    ):
        assert (got.astype("f8") / 2**23).tolist() == [[129, 129], [128, 128], [-129, 382], [-(2**-23), 512]]


def test_f64_narrows_with_one_rounding():
    rows = np.array([[1 + 2.0**-11 + 2.0**-40, 0, 0], [1 + 2.0**-11, 0, 0]])
    for got in applied(["fptrunc double %a to half"], "double", rows, "half", np.float16):
        assert got.ravel().tolist() == [1 + 2.0**-10, 1]


@pytest.mark.parametrize("seed", range(12))
def test_random_shuffles_inserts_and_bitcasts(seed):
    rng = random.Random(seed)
    data = np.random.default_rng(seed).integers(0, 256, (64, 32), np.uint8)
    body = "%p = getelementptr [32 x i8], ptr %data, i32 %t\n%v0 = load <32 x i8>, ptr %p\n"
    value, type = data.copy(), "<32 x i8>"
    for n in range(5):
        size = rng.choice([s for s in (1, 2, 4, 8) if value.shape[1] % s == 0])
        items = value.view(f"u{size}")
        item, count = f"i{8 * size}", items.shape[1]
        viewed, source, target = f"<{count} x {item}>", rng.randrange(count), rng.randrange(count)
        picks = [rng.randrange(2 * count) for _ in range(rng.randint(1, min(12, 32 // size)))]
        by_lane = rng.random() < 0.3
        changed, mask = items.copy(), ", ".join(f"i32 {pick}" for pick in picks)
        changed[np.arange(64), np.arange(64) % count if by_lane else target] = items[:, source]
        body += f"""%w{n} = bitcast {type} %v{n} to {viewed}
          %e{n} = extractelement {viewed} %w{n}, i32 {source}
          %at{n} = urem i32 %t, {count}
          %i{n} = insertelement {viewed} %w{n}, {item} %e{n}, i32 {f"%at{n}" if by_lane else target}
          %v{n + 1} = shufflevector {viewed} %w{n}, {viewed} %i{n}, <{len(picks)} x i32> <{mask}>
        """
        value = np.ascontiguousarray(np.hstack([items, changed])[:, picks]).view(np.uint8)
        type = f"<{len(picks)} x {item}>"
    run(llvm("ptr %data", f"{body}store {type} %v5, ptr %p"), data)
    np.testing.assert_array_equal(data[:, : value.shape[1]], value)


@pytest.mark.parametrize(("bits", "count"), [(1, 8), (4, 8), (6, 4), (4, 6), (12, 2), (24, 1)])
def test_elements_of_odd_widths_are_packed_and_wrap(bits, count):
    data = np.random.default_rng(bits).integers(0, 2 ** (bits * count), 64, np.uint32)
    type, mask = f"<{count} x i{bits}>", (1 << bits) - 1
    body = f"""%p = getelementptr i32, ptr %data, i32 %t
      %v = load {type}, ptr %p
      %w = sub {type} %v, splat (i{bits} 1)
      store {type} %w, ptr %p"""
    expected = sum((((data >> bits * n) - 1) & mask) << bits * n for n in range(count))
    run(llvm("ptr %data", body), data)
    np.testing.assert_array_equal(data, expected)


def test_128_bit_division_and_conversion():
    rng = random.Random(0)
    rows = [[rng.getrandbits(128), rng.getrandbits(rng.randint(1, 128)) | 1] for _ in range(64)]
    cases = {
        "udiv i128 %a, %b": lambda a, b: a // b,
        "urem i128 %a, %b": lambda a, b: a % b,
        "sdiv i128 %a, %b": lambda a, b: toward_zero(signed(a, 128), signed(b, 128)) % 2**128,
        "uitofp i128 %a to double\n%R = fptoui double %r to i128": lambda a, b: int(float(a)),
    }
    data = np.frombuffer(b"".join(n.to_bytes(16, "little") for row in rows for n in row), np.uint8)
    for expression, rule in cases.items():
        body = f"""%pa = getelementptr [2 x i128], ptr %in, i32 %t, i32 0
          %pb = getelementptr i128, ptr %pa, i32 1
          %a = load i128, ptr %pa
          %b = load i128, ptr %pb
          %r = {expression}
          %o = getelementptr i128, ptr %out, i32 %t
          store i128 {"%R" if "%R" in expression else "%r"}, ptr %o"""
        run(llvm("ptr %in, ptr %out", body), data, out := np.zeros((64, 16), np.uint8))
        assert [int.from_bytes(row.tobytes(), "little") for row in out] == [rule(a, b) for a, b in rows]


@pytest.mark.parametrize("mode", ["ieee", "preserve-sign"])
def test_a_kernel_can_ask_for_subnormals_to_count_as_zero(mode):
    text = f"""define amdgpu_kernel void @k(ptr %p) #0 {{
      %v = load <4 x float>, ptr %p
      %w = fmul <4 x float> %v, <float 4.0, float 4.0, float 0.25, float 0.25>
      store <4 x float> %w, ptr %p
      ret void
    }}
    attributes #0 = {{ "denormal-fp-math-f32"="{mode},{mode}" }}"""
    x = np.array([2.0**-127, -(2.0**-127), -(2.0**-125), 2.0**-124], np.float32)
    expected = x * np.array([4, 4, 0.25, 0.25], np.float32) * np.array([mode == "ieee"] * 3 + [1], np.float32)
    run(read_llvm(text, "kernel.ll"), x, block=1)
    assert x.tobytes() == expected.tobytes()


def test_intrinsics_that_rearrange_vectors_and_assembly_that_only_picks_registers():
    six, three = "<6 x i32>", "<3 x i32>"
    calls = {
        "back": (six, "llvm.vector.reverse.v6i32", (six, "%v")),
        "pair": (f"{{{three}, {three}}}", "llvm.vector.deinterleave2.v6i32", (six, "%back")),
        "part": (three, "llvm.vector.extract.v3i32.v6i32", (six, "%v"), ("i64", 3)),
        "mixed": (six, "llvm.vector.interleave2.v6i32", (three, "%part"), (three, "%odd")),
        "last": (six, "llvm.vector.insert.v6i32.v3i32", (six, "%mixed"), (three, "%odd"), ("i64", 3)),
    }
    body, declared = f"%p = getelementptr [6 x i32], ptr %data, i32 %t\n%v = load {six}, ptr %p\n", ""
    for name, (type, callee, *arguments) in calls.items():
        declared += f"declare {type} @{callee}({', '.join(each for each, _ in arguments)})\n"
        body += f"%{name} = call {type} @{callee}({', '.join(f'{of} {value}' for of, value in arguments)})\n"
        body += f"%odd = extractvalue {type} %pair, 1\n" * (name == "pair")
    body += f'%same = call {six} asm "", "=v,0"({six} %last)\nstore {six} %same, ptr %p'
    run(llvm("ptr %data", body, declared), data := np.arange(384, dtype=np.int32).reshape(64, 6))
    assert (data == np.arange(384).reshape(64, 6)[:, [3, 4, 4, 4, 2, 0]]).all()


def test_the_first_and_the_last_flagged_element_are_found():
    first = "i64 @llvm.experimental.cttz.elts.i64.v6i1"
    last = "i64 @llvm.experimental.vector.extract.last.active.v6i64"
    body = f"""%code = trunc i32 %t to i6
      %flags = bitcast i6 %code to <6 x i1>
      %values = load <6 x i64>, ptr %in
      %first = call {first}(<6 x i1> %flags, i1 false)
      %last = call {last}(<6 x i64> %values, <6 x i1> %flags, i64 -1)
      %p = getelementptr [2 x i64], ptr %out, i32 %t, i32 0
      %q = getelementptr [2 x i64], ptr %out, i32 %t, i32 1
      store i64 %first, ptr %p
      store i64 %last, ptr %q"""
    declared = f"declare {first}(<6 x i1>, i1)\ndeclare {last}(<6 x i64>, <6 x i1>, i64)"
    run(llvm("ptr %in, ptr %out", body, declared), np.arange(6), out := np.zeros((64, 2), np.int64))
    assert out.tolist() == [[f"1{lane:06b}"[::-1].index("1"), lane.bit_length() - 1] for lane in range(64)]
