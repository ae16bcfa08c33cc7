"""The passes one by one, as lanewise-opt runs them."""

import subprocess

import numpy as np
import pytest
from support import tool
from support.arrays import LANES, kernel, random
from support.harness import run_passes

import lanewise as lw
from lanewise.passes.registry import PASSES, Nested, parse_pipeline

# Programs on which a pass prints, character for character, what mlir-opt 22 prints.
SAME_TEXT = {
    "lower-affine": """
        func.func @f(%a: index, %m: memref<8xf32>, %v: f32) -> index {
          %x = affine.apply affine_map<(d) -> ((d floordiv 3) * 2 + d mod 5 + d ceildiv 7)>(%a)
          affine.for %i = 0 to 8 step 2 { affine.store %v, %m[%i] : memref<8xf32> }
          return %x : index
        }""",
    "convert-scf-to-cf": """
        func.func @f(%n: index, %c: i1, %x: f32) -> f32 {
          %r = scf.for %i = %n to %n step %n iter_args(%a = %x) -> f32 {
            %b = arith.addf %a, %a : f32
            scf.if %c { "test.effect"(%b) : (f32) -> () }
            scf.yield %b : f32
          }
          return %r : f32
        }""",
    "convert-scf-to-cf,strip-debuginfo": """
        func.func @f(%n: index, %x: f32) -> f32 {
          %r = scf.parallel (%i, %j) = (%n, %n) to (%n, %n) step (%n, %n) init (%x) -> f32 {
            scf.reduce(%x : f32) {
            ^bb0(%a: f32, %b: f32):
              %c = arith.mulf %a, %b : f32
              scf.reduce.return %c : f32
            }
          }
          scf.forall (%i) in (4) { "test.effect"(%i) : (index) -> () }
          %token = gpu.wait async
          %m, %allocated = gpu.alloc async [%token] (%n) : memref<?xf32>
          gpu.memset %m, %x : memref<?xf32>, f32
          gpu.memcpy %m, %m : memref<?xf32>, memref<?xf32>
          gpu.dealloc %m : memref<?xf32>
          vector.print %r : f32 punctuation <comma>
          return %r : f32
        }""",
    "loop-invariant-code-motion": """
        func.func @f(%n: index, %m: memref<?xindex>) {
          scf.for %i = %n to %n step %n {
            scf.for %j = %n to %n step %n {
              %two = arith.constant 2 : index
              %half = arith.divui %n, %two : index
              %row = arith.muli %i, %half : index
              %risky = arith.divui %half, %n : index
              %read = memref.load %m[%row] : memref<?xindex>
              memref.store %read, %m[%risky] : memref<?xindex>
            }
          }
          return
        }""",
    "fold-memref-alias-ops": """
        func.func @f(%m: memref<8x8xf32>, %i: index, %j: index) -> vector<2xf32> {
          %row = memref.subview %m[%i, 2] [1, 4] [1, 1] : memref<8x8xf32> to memref<4xf32, strided<[1], offset: ?>>
          %v = vector.load %row[%j] : memref<4xf32, strided<[1], offset: ?>>, vector<2xf32>
          return %v : vector<2xf32>
        }""",
    "convert-func-to-llvm": """
        module attributes {dlti.dl_spec = #dlti.dl_spec<index = 32 : i32>} {
          func.func @f(%m: memref<?xf32>, %i: index) -> index { return %i : index }
        }""",
    "convert-math-to-llvm": """
        func.func @f(%a: f32, %v: vector<2x2xf16>, %n: i32) {
          %0 = math.expm1 %a fastmath<fast> : f32
          %1 = math.rsqrt %v : vector<2x2xf16>
          %2 = math.fpowi %a, %n : f32, i32
          %3 = math.erf %a : f32
          return
        }""",
    "convert-to-llvm,reconcile-unrealized-casts": """
        func.func @f(%m: memref<?x?xf32>, %i: index, %g: (f32) -> f32) -> f32 {
          %x = memref.load %m[%i, %i] : memref<?x?xf32>
          %y = math.sin %x : f32
          %z = call_indirect %g(%y) : (f32) -> f32
          return %z : f32
        }""",
    "convert-arith-to-llvm": """
        func.func @f(%a: i32, %v: vector<2x4xf32>, %i: index) -> (i1, vector<2x4xf32>, i32, i32) {
          %b = arith.muli %a, %a overflow<nsw> : i32
          %c = arith.cmpi ult, %a, %b : i32
          %w = arith.negf %v fastmath<nnan> : vector<2x4xf32>
          %j = arith.index_cast %i : index to i32
          %low, %high = arith.mului_extended %a, %b : i32
          return %c, %w, %j, %high : i1, vector<2x4xf32>, i32, i32
        }""",
    "convert-index-to-llvm{index-bitwidth=32}": """
        func.func @f(%a: index, %b: index) -> i1 {
          %c = index.add %a, %b
          %d = index.cmp ule(%c, %a)
          return %d : i1
        }""",
    "convert-func-to-llvm,convert-cf-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts": """
        func.func private @g(memref<?xf32>) -> (f32, i32) attributes {llvm.emit_c_interface}
        func.func @f(%m: memref<?xf32> {llvm.align = 16}, %c: i1) -> index attributes {llvm.emit_c_interface} {
          %r:2 = call @g(%m) : (memref<?xf32>) -> (f32, i32)
          %p = ub.poison : index
          cf.cond_br %c, ^a(%p : index), ^a(%p : index)
        ^a(%x: index):
          return %x : index
        }""",
    "finalize-memref-to-llvm": """
        memref.global "private" constant @g : memref<2xi32> = dense<[1, 2]>
        func.func @f(%m: memref<?x8xf32, strided<[16, 1], offset: ?>, 1>, %i: index) -> f32 {
          %v = memref.load %m[%i, %i] : memref<?x8xf32, strided<[16, 1], offset: ?>, 1>
          %w = memref.atomic_rmw addf %v, %m[%i, %i] : (f32, memref<?x8xf32, strided<[16, 1], offset: ?>, 1>) -> f32
          return %w : f32
        }""",
    "convert-vector-to-llvm": """
        func.func @f(%m: memref<4x8xf32>, %i: index, %k: vector<4xi1>, %x: f32) -> (f32, vector<1xf32>) {
          %s = vector.broadcast %x : f32 to vector<4xf32>
          %v = vector.maskedload %m[%i, %i], %k, %s : memref<4x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
          %r = vector.reduction <maxnumf>, %v, %x : vector<4xf32> into f32
          %e = vector.extract_strided_slice %v {offsets = [1], sizes = [1], strides = [1]}
              : vector<4xf32> to vector<1xf32>
          return %r, %e : f32, vector<1xf32>
        }""",
    "gpu.module(convert-gpu-to-rocdl{chipset=gfx942 runtime=HIP})": """
        gpu.module @m {
          gpu.func @k(%x: f32) workgroup(%w: memref<4xf32, #gpu.address_space<workgroup>>) kernel
              attributes {known_block_size = array<i32: 64, 2, 1>} {
            %i = gpu.global_id x
            memref.store %x, %w[%i] : memref<4xf32, #gpu.address_space<workgroup>>
            gpu.barrier
            gpu.printf "%f\\n", %x : f32
            gpu.return
          }
        }""",
}


def mlir_opt(text, pipeline):
    command = [tool("mlir-opt-22"), f"--pass-pipeline=builtin.module({pipeline})"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("pipeline", SAME_TEXT)
def test_a_pass_prints_what_mlir_prints(pipeline):
    text = SAME_TEXT[pipeline]
    assert str(run_passes(text, pipeline)) == str(lw.parse(mlir_opt(text, pipeline)))


def test_every_pass_takes_its_options_as_mlir_spells_them_out():
    command = [tool("mlir-opt-22"), "--dump-pass-pipeline"]
    for name in PASSES.keys() - {"gpu-lower-to-rocdl-pipeline"}:  # That one is newer than MLIR 22.
        dump = subprocess.run([*command, f"--{name}"], input="", capture_output=True, text=True).stderr
        (step,) = parse_pipeline(dump[dump.index("builtin.module(") : dump.rindex(")") + 1])
        assert (step.steps[0] if isinstance(step, Nested) else step).name == name
    with pytest.raises(lw.Error, match="only at its default"):
        parse_pipeline("builtin.module(convert-vector-to-llvm{enable-amx=true})")


def test_the_passes_one_after_another_keep_the_meaning():
    x, out = random((LANES, 3, 4)), np.zeros(LANES, np.int32)
    body = """
        %mine = memref.subview %x[%t, 1, 0] [1, 2, 4] [1, 1, 1] : !x to !window
        %pad = arith.constant 1000 : i32
        %v = vector.transfer_read %mine[%c0, %c1], %pad : !window, vector<2x4xi32>
        %sum = affine.for %i = 0 to 2 iter_args(%so_far = %pad) -> i32 {
          %row = vector.extract %v[%i] : vector<4xi32> from vector<2x4xi32>
          %more = vector.reduction <add>, %row, %so_far : vector<4xi32> into i32
          affine.yield %more : i32
        }
        memref.store %sum, %out[%t] : !out"""
    text = kernel(body, {"x": x, "out": out}, types={"window": "memref<2x4xi32, strided<[4, 1], offset: ?>>"})
    passes = (
        "convert-vector-to-scf,expand-strided-metadata,lower-affine,convert-scf-to-cf,convert-vector-to-llvm,"
        "finalize-memref-to-llvm,convert-arith-to-llvm,convert-ub-to-llvm,convert-cf-to-llvm,"
        "convert-gpu-to-rocdl{allowed-dialects=func},reconcile-unrealized-casts"
    )
    module = run_passes(text, passes)
    assert {op.name.partition(".")[0] for op in module.walk() if not op.symbol_table} == {"llvm", "rocdl"}
    lw.simulate(module, x, out, chip="gfx942", grid=1, block=LANES)
    assert out.tolist() == (x[:, 1:, 1:].sum((1, 2)) + 3000).tolist()


def test_a_masked_access_of_spaced_elements_keeps_its_mask():
    text = """
        !spaced = memref<8xf32, strided<[2]>>
        func.func @f(%m: !spaced, %i: index, %c: i1, %pad: vector<4xf32>) {
          %mask = vector.broadcast %c : i1 to vector<4xi1>
          %v = vector.maskedload %m[%i], %mask, %pad : !spaced, vector<4xi1>, vector<4xf32> into vector<4xf32>
          vector.maskedstore %m[%i], %mask, %v : !spaced, vector<4xi1>, vector<4xf32>
          return
        }"""
    assert str(run_passes(text, "amdgpu-maskedload-to-load")) == str(lw.parse(text))


def test_each_element_gets_its_own_integer_power():
    text = """
        func.func @f(%a: vector<2x3xf32>, %n: vector<2x3xi32>) {
          %0 = math.fpowi %a, %n : vector<2x3xf32>, vector<2x3xi32>
          return
        }"""
    assert str(run_passes(text, "convert-math-to-llvm")).count("(f32, i32) -> f32") == 6


def test_no_pass_rewrites_an_op_without_the_mask_around_it():
    text = """
        func.func @f(%m: memref<?xf32>, %i: index, %mask: vector<4xi1>, %pad: f32) -> vector<4xf32> {
          %v = vector.mask %mask { vector.transfer_read %m[%i], %pad : memref<?xf32>, vector<4xf32> }
              : vector<4xi1> -> vector<4xf32>
          return %v : vector<4xf32>
        }"""
    assert str(run_passes(text, "convert-vector-to-scf,canonicalize")) == str(lw.parse(text))
    assert "llvm.intr.masked.load" in str(run_passes(text, "convert-vector-to-llvm"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "runtime=HIP"),
        ("runtime=CUDA", "unknown runtime"),
        ("allowed-dialects=scf", "no lowering to LLVM for scf"),
    ],
)
def test_gpu_to_rocdl_says_what_its_options_need(options, cause):
    text = 'gpu.module @m { gpu.func @k() kernel { gpu.printf "hello" \n gpu.return } }'
    with pytest.raises(lw.CompileError, match=cause):
        run_passes(text, f"convert-gpu-to-rocdl{{{options}}}")
    assert "@printf" in str(run_passes(text, "convert-gpu-to-rocdl{runtime=OpenCL}"))
