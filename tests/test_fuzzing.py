"""A seeded sample of what fuzzing.py does at length, and the faults that long runs have found."""

import collections
import random
import subprocess

import pytest
from support import ROOT, fuzzing, tool
from support.generators.kernels import RandomKernel
from support.harness import run_passes

import lanewise as lw
from lanewise.ir.printer import print_op

STANDARD_OPS = ROOT / "tests/ir/standard_ops.mlir"
FILES = [STANDARD_OPS, ROOT / "examples/fp8_gemm.mlir", ROOT / "tests/llvm/all_ops.mlir"]
FILES += [ROOT / "tests/llvm/reverse.ll", ROOT / "tests/llvm/tangle.ll"]


def outcomes(file, cases, folder):
    return collections.Counter(
        fuzzing.run_case(file, seed, folder / f"case{file.suffix}") for seed in range(cases)
    )


@pytest.mark.parametrize("count", [20, pytest.param(80, marks=pytest.mark.slow)])
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_mutants_end_in_a_result_or_a_located_error(file, count, tmp_path):
    counts = outcomes(file, count, tmp_path)
    assert 0 < counts["refused"] < counts.total()


def test_mutants_of_a_kernel_get_as_far_as_the_simulator(tmp_path):
    file = tmp_path / "kernel.mlir"
    file.write_text(RandomKernel(1, size=3).text)
    reached = {fuzzing.run_case(file, seed, tmp_path / "case.mlir", simulate_one_in=3) for seed in range(60)}
    assert reached >= {"refused", "compiled", "simulated"}


def test_mlir_reads_what_we_print_of_the_mutants_that_we_accept():
    printed = []
    for seed in range(300):
        try:
            module = lw.parse(fuzzing.mutator_for(STANDARD_OPS).mutant(seed))
        except lw.Error:
            continue
        printed.append(print_op(module, generic=random.Random(seed).random() < 0.5))
    command = [tool("mlir-opt-22"), "--split-input-file"]
    done = subprocess.run(command, input="// -----\n".join(printed), capture_output=True, text=True)
    assert len(printed) > 30 and done.returncode == 0, done.stderr


def function(body, parameters="%x: f32, %v: vector<4xf32>"):
    return f"func.func @f({parameters}) {{\n{body}\nreturn\n}}"


@pytest.mark.parametrize(
    "text",
    [
        function("%r = arith.negf %x {operandSegmentSizes = array<i32: 1>} : f32"),
        'module attributes {a.a = #rocdl.target, a.b = #rocdl.target<chip = "gfx942">} {}',
        function('"vector.print"() : () -> ()\n%r = arith.negf %x : f32'),
        "arith.constant 0x3FFD5555555555555555555555555555 : f128",
        'spirv.func @f(%x: f32) -> f32 "None" { spirv.ReturnValue %x {a.a} : f32 }',
    ],
)
def test_odd_text_reads_back(text):
    fuzzing.check_reads_back(lw.parse(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\ngpu.module @m { ^bb0(%a: index): }", "takes no block arguments"),
        ('\n#a = "open>', "never closed"),
        ("\ngpu.module @m <1> {}", "offloadingHandler"),
        (
            function(
                "%r = vector.insert %x, %v [1] : vector<1xf32> into vector<4xf32>",
                "%x: vector<1xf32>, %v: vector<4xf32>",
            ),
            "has f32 at this position",
        ),
        (function("%r = rocdl.rcp %x f8E5M2 -> f8E5M2", "%x: f8E5M2"), "an LLVM float"),
        (
            function(
                "%r = vector.outerproduct %v, %v : vector<256xf32>, vector<256xf32>", "%v: vector<256xf32>"
            ),
            "the limit",
        ),
    ],
)
def test_invalid_text_is_refused_at_its_line(text, cause):
    with pytest.raises(lw.CompileError, match=cause) as caught:
        lw.parse(text)
    assert caught.value.location.line == 2


@pytest.mark.parametrize(
    ("parameters", "body", "line", "cause"),
    [
        ("%t: tensor<*xi8>", "", 1, "a kernel cannot use"),
        ("%t: vector<[4]xf32>", "", 1, "a kernel cannot use"),
        ("", "rocdl.sched.barrier 2048", 2, "2047"),
        (
            "%m: memref<f128>",
            "%x = memref.load %m[] : memref<f128>\n%y = llvm.fadd %x, %x : f128\n"
            "memref.store %y, %m[] : memref<f128>",
            3,
            "'llvm.fadd' op cannot be compiled for gfx942",
        ),
        (
            "%x: i48, %m: memref<i48>",
            '%y = llvm.call_intrinsic "llvm.amdgcn.fdiv.fast"(%x, %x) : (i48, i48) -> i48\n'
            "memref.store %y, %m[] : memref<i48>",
            2,
            "invalid intrinsic signature",
        ),
    ],
)
def test_what_llvm_cannot_take_is_refused_at_its_line(parameters, body, line, cause):
    with pytest.raises(lw.CompileError, match=cause) as caught:
        lw.compile(lw.parse(function(body, parameters)), chip="gfx942", cache=False)
    assert caught.value.location.line == line


def test_an_attribute_of_another_op_changes_nothing():
    text = function("%r = arith.addf %x, %x {predicate = 6} : f32")
    assert "llvm.fadd" in str(run_passes(text, "convert-arith-to-llvm"))


def test_a_reduction_that_ends_a_loop_is_not_dead():
    body = """%r = scf.parallel (%i) = (%n) to (%n) step (%n) init (%x) -> f32 {
      scf.reduce(%x : f32) { ^bb0(%a: f32, %b: f32): scf.reduce.return %a : f32 }
    }
    memref.store %r, %m[] : memref<f32>"""
    assert "scf.reduce(" in str(run_passes(function(body, "%n: index, %x: f32, %m: memref<f32>"), "cse"))


def test_a_pass_does_not_put_branches_in_a_structured_op():
    body = "scf.if %c {\n%r = gpu.subgroup_reduce add %x : (f32) -> f32\n}"
    text = f"gpu.module @m {{ {function(body, '%c: i1, %x: f32')} }}"
    with pytest.raises(lw.CompileError, match="convert-scf-to-cf") as caught:
        run_passes(text, "gpu.module(convert-gpu-to-rocdl{chipset=gfx942})")
    assert caught.value.location.line == 3


def test_a_library_function_is_not_called_with_two_signatures():
    body = "%a = math.fpowi %x, %i : f64, i8\n%b = math.fpowi %x, %j : f64, i32"
    with pytest.raises(lw.CompileError, match="already has it") as caught:
        run_passes(function(body, "%x: f64, %i: i8, %j: i32"), "convert-math-to-rocdl")
    assert caught.value.location.line == 3
