"""The passes as lanewise-opt runs them: what they print, and that it is what MLIR 22 prints."""

import subprocess
from collections import Counter
from itertools import product

import numpy as np
import pytest
from support import shared, tool
from support.harness import run_passes

import lanewise as lw


def count_ops(module):
    return Counter(op.name for op in module.walk())


def function(arguments, body, result, name="f"):
    return f"func.func @{name}({arguments}) -> ({result}) {{\n{body}\n}}\n"


def shaped(shape, element):
    return element if shape is None else f"vector<{shape}{element}>"


def conversions(small_types):
    text = ""
    shapes = (None, "1x", "2x", "3x", "4x", "7x", "2x3x", "1x1x5x")
    for n, (shape, small, wide) in enumerate(product(shapes, small_types, ("f16", "bf16", "f32", "f64"))):
        a, b = shaped(shape, small), shaped(shape, wide)
        text += function(f"%x: {a}", f"%y = arith.extf %x : {a} to {b}\nreturn %y : {b}", b, f"widen{n}")
        if wide != "f64":  # which MLIR rounds twice
            text += function(
                f"%x: {b}", f"%y = arith.truncf %x : {b} to {a}\nreturn %y : {a}", a, f"narrow{n}"
            )
    return text


def scalings():
    text = ""
    spreads = [("", "7x"), ("", "2x5x"), ("1x", "17x"), ("2x1x", "2x4x"), ("3x", "3x")]
    types = [("f8E5M2", "f32", "f8E8M0FNU"), ("f4E2M1FN", "bf16", "f32"), ("f8E4M3FN", "f16", "f16")]
    for n, ((few, shape), (small, wide, scale), op) in enumerate(product(spreads, types, ("extf", "truncf"))):
        a, b = (shaped(shape, each) for each in ((small, wide) if op == "extf" else (wide, small)))
        body = f"""%all = vector.broadcast %s : {shaped(few or None, scale)} to {shaped(shape, scale)}
            %y = arith.scaling_{op} %x, %all : {a}, {shaped(shape, scale)} to {b}
            return %y : {b}"""
        text += function(f"%x: {a}, %s: {shaped(few or None, scale)}", body, b, f"f{n}")
    return text


def math_calls():
    text, types = "", ("f16", "bf16", "f32", "f64")
    ops = (
        "math.exp %x",
        "math.log %x",
        "math.tanh %x",
        "math.sqrt %x",
        "math.powf %x, %x",
        "arith.remf %x, %x",
    )
    for n, (shape, element) in enumerate(product((None, "3x", "2x2x"), types)):
        type = shaped(shape, element)
        lines = [
            f"%r{k} = {op} : {type}"
            for k, op in enumerate((*ops, "math.clampf %x to [%x, %x] fastmath<nnan>"))
        ]
        text += function(f"%x: {type}", "\n".join([*lines, f"return %r0 : {type}"]), type, f"f{n}")
    return text


LAUNCHES = """
    func.func private @twice(%x: f32) -> f32 {
      %y = arith.addf %x, %x : f32
      return %y : f32
    }
    func.func @main(%m: memref<?xf32>, %n: index, %f: f32) {
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1)
          threads(%tx, %ty, %tz) in (%sx = %c8, %sy = %c1, %sz = %c1) workgroup(%w: memref<4xf32, 3>) {
        %i = arith.addi %tx, %c8 : index
        %r = func.call @twice(%f) : (f32) -> f32
        memref.store %r, %m[%i] : memref<?xf32>
        gpu.terminator
      }
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c8, %gy = %c1, %gz = %c1)
          threads(%tx, %ty, %tz) in (%sx = %n, %sy = %c1, %sz = %c1) {
        memref.store %f, %m[%sx] : memref<?xf32>
        gpu.terminator
      }
      return
    }"""
CALLS = """
    func.func private @inner(%x: i32) -> i32 {
      %c = arith.constant 3 : i32
      %y = arith.muli %x, %c : i32
      return %y : i32
    }
    func.func private @outer(%x: i32) -> i32 {
      %y = call @inner(%x) : (i32) -> i32
      %z = call @inner(%y) : (i32) -> i32
      return %z : i32
    }
    func.func private @unused()
    func.func private @endless(%x: i32) -> i32 {
      %y = call @endless(%x) : (i32) -> i32
      return %y : i32
    }
    func.func @main(%x: i32) -> i32 {
      %y = call @outer(%x) : (i32) -> i32
      %z = call @endless(%y) : (i32) -> i32
      return %z : i32
    }"""
LOADS = function(
    "%m: memref<f32>, %c: i1",
    """%a = memref.load %m[] : memref<f32>
    %b = memref.load %m[] : memref<f32>
    %s = arith.addf %a, %b : f32
    scf.if %c {
      %t = arith.addf %b, %a : f32
      memref.store %t, %m[] : memref<f32>
    }
    %d = memref.load %m[] : memref<f32>
    return %s, %d : f32, f32""",
    "f32, f32",
)
FOLDS = function(
    "%x: i32, %v: vector<4xf32>, %f: f32, %m: memref<4x?xf32>",
    """%c0 = arith.constant 0 : index
    %two = arith.constant 2 : i32
    %three = arith.constant 3 : i32
    %a = arith.addi %two, %x : i32
    %b = arith.addi %a, %three : i32
    %put = vector.insert %f, %v [1] : f32 into vector<4xf32>
    %got = vector.extract %put[1] : f32 from vector<4xf32>
    %size = memref.dim %m, %c0 : memref<4x?xf32>
    %less = arith.cmpi slt, %two, %three : i32
    %r = scf.if %less -> i32 { scf.yield %b : i32 } else { scf.yield %x : i32 }
    return %r, %got, %size : i32, f32, index""",
    "i32, f32, index",
)
CONSTANT_SCALE = function(
    "%x: vector<4xf8E5M2>, %y: f8E5M2",
    """%wide = arith.extf %y : f8E5M2 to f32
    %back = arith.truncf %wide : f32 to f8E5M2
    %two = arith.constant 2.0 : f32
    %scale = vector.broadcast %two : f32 to vector<4xf32>
    %r = arith.scaling_extf %x, %scale : vector<4xf8E5M2>, vector<4xf32> to vector<4xf32>
    return %r, %back : vector<4xf32>, f8E5M2""",
    "vector<4xf32>, f8E5M2",
)
OCP, FNUZ = ("f8E4M3FN", "f8E5M2"), ("f8E4M3FNUZ", "f8E5M2FNUZ")
SAME_TEXT = {
    "convert-arith-to-amdgpu{chipset=gfx942}": lambda: conversions([*FNUZ, OCP[0]]),
    "convert-arith-to-amdgpu{chipset=gfx950 saturate-fp8-truncf}": lambda: conversions(OCP),
    "convert-arith-to-amdgpu{chipset=gfx1200 allow-packed-f16-round-to-zero}": lambda: conversions(
        [OCP[1], FNUZ[0]]
    ),
    "convert-arith-to-amdgpu{chipset=gfx950}": lambda: scalings() + CONSTANT_SCALE,
    "convert-math-to-rocdl{chipset=gfx942}": math_calls,
    "gpu-kernel-outlining,rocdl-attach-target{chip=gfx1100 wave64=false O=3 module=_0}": lambda: LAUNCHES,
    "inline": lambda: CALLS,
    "symbol-dce": lambda: CALLS,
    "cse": lambda: LOADS,
    "canonicalize": lambda: FOLDS,
}


@pytest.mark.parametrize("passes", SAME_TEXT)
def test_mlir_prints_the_same(passes):
    text = SAME_TEXT[passes]()
    command = [tool("mlir-opt-22"), f"--pass-pipeline=builtin.module({passes})"]
    theirs = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert str(run_passes(text, passes)).splitlines() == str(lw.parse(theirs)).splitlines()


@pytest.mark.parametrize(("chip", "pairs"), [("gfx942", 0), ("gfx950", 4), ("gfx1201", 4), ("gfx1100", 0)])
def test_only_the_chips_own_fp8_family_is_packed(chip, pairs):
    body = "%y = arith.truncf %x : vector<7xf32> to vector<7xf8E5M2>\nreturn %y : vector<7xf8E5M2>"
    module = run_passes(
        function("%x: vector<7xf32>", body, "vector<7xf8E5M2>"), f"convert-arith-to-amdgpu{{chipset={chip}}}"
    )
    assert count_ops(module)["amdgpu.packed_trunc_2xfp8"] == pairs


def test_math_is_chosen_by_op_and_type():
    module = run_passes(math_calls(), "convert-math-to-rocdl")
    declared = {op.sym_name.removeprefix("__ocml_") for op in module.walk() if op.name == "llvm.func"}
    everywhere = {f"{name}_{type}" for name in ("tanh", "pow", "fmod") for type in ("f16", "f32", "f64")}
    assert declared == everywhere | {"exp_f16", "exp_f64", "log_f16", "log_f64"}


def test_cse_merges_loads_only_until_a_store():
    counts = count_ops(run_passes(LOADS, "cse"))
    assert (counts["memref.load"], counts["arith.addf"]) == (2, 1)


def test_cse_keeps_a_lane_exchange_under_a_branch():
    swap = "amdgpu.swizzle_bitmode %x 31 0 1 : i32"
    body = f"""%a = {swap}
        %b = {swap}
        %r = scf.if %c -> i32 {{ %d = {swap} scf.yield %d : i32 }} else {{ scf.yield %b : i32 }}
        return %r, %a : i32, i32"""
    assert (
        count_ops(run_passes(function("%x: i32, %c: i1", body, "i32, i32"), "cse"))["amdgpu.swizzle_bitmode"]
        == 2
    )


def test_inline_leaves_recursion_and_drops_what_it_has_copied():
    module = run_passes(CALLS, "inline")
    assert [op.sym_name for op in module.walk() if op.name == "func.func"] == ["unused", "endless", "main"]
    assert count_ops(module)["func.call"] == 2


def test_an_inlined_function_with_several_returns_gives_the_same():
    text = """gpu.module @m {
      func.func private @limit(%x: index, %most: index) -> index {
        %over = arith.cmpi ugt, %x, %most : index
        cf.cond_br %over, ^over, ^under
      ^over:
        return %most : index
      ^under:
        return %x : index
      }
      gpu.func @k(%out: memref<64xindex>) kernel {
        %t = gpu.thread_id x
        %most = arith.constant 9 : index
        %r = func.call @limit(%t, %most) : (index, index) -> index
        memref.store %r, %out[%t] : memref<64xindex>
        gpu.return
      }
    }"""
    module, out = run_passes(text, "inline"), np.zeros(64, np.int64)
    lw.simulate(module, out, chip="gfx942", grid=1, block=64)
    assert "func.call" not in count_ops(module) and out.tolist() == [min(t, 9) for t in range(64)]


def test_an_outlined_launch_runs():
    out = np.zeros(16, np.float32)
    lw.simulate(lw.parse(LAUNCHES), 8, 1.5, out, kernel="main_kernel", chip="gfx942", grid=1)
    assert out.tolist() == [0] * 8 + [3] * 8


@pytest.mark.parametrize(
    ("refused", "accepted", "message"),
    [
        ("rocdl-attach-target{O=4}", "rocdl-attach-target{O=3}", "from 0 to 3"),
        ("rocdl-attach-target{module=[}", "rocdl-attach-target{module=[a]}", "no regular expression"),
        (
            "convert-arith-to-amdgpu{chipset=mi300}",
            "convert-arith-to-amdgpu{chipset=gfx942}",
            "not a chipset",
        ),
        ("canonicalize{region-simplify=all}", "canonicalize{region-simplify=normal}", "not 'all'"),
        ("func.func(symbol-dce)", "symbol-dce", "holds no symbols"),
    ],
)
def test_bad_options_are_refused(refused, accepted, message):
    run_passes(FOLDS, accepted)
    with pytest.raises(lw.Error, match=message):
        run_passes(FOLDS, refused)


def test_every_input_that_must_build_does():
    files = sorted(shared("faults/builds").glob("*.mlir"))
    assert files and all(lw.compile(file, chip=file.stem.rpartition("_")[2]).hsaco for file in files)
