"""gpu-to-llvm, and the pipeline that ends with it."""

import re

import pytest
from support import llvm_file, piped
from support.harness import run_passes

import lanewise as lw

PROGRAM = """
module attributes {gpu.container_module} {
  gpu.module @m { gpu.func @k(%a: memref<?xf32>, %n: i32) kernel { gpu.return } }
  func.func @f(%i: index, %n: i32, %x: f32, %host: memref<?xf32>, %any: memref<*xf32>) {
    gpu.set_default_device %n
    gpu.host_register %any : memref<*xf32>
    gpu.host_unregister %any : memref<*xf32>
    %t = gpu.wait async
    %device, %t1 = gpu.alloc async [%t] (%i) : memref<?xf32>
    %t2 = gpu.memcpy async [%t1] %device, %host : memref<?xf32>, memref<?xf32>
    %t3 = gpu.memset async [%t2] %device, %x : memref<?xf32>, f32
    %t4 = gpu.launch_func async [%t3] @m::@k blocks in (%i, %i, %i) threads in (%i, %i, %i)
      args(%device : memref<?xf32>, %n : i32)
    %t5 = gpu.dealloc async [%t4] %device : memref<?xf32>
    %t6 = gpu.wait async [%t5]
    gpu.wait [%t6]
    return
  }
}"""
PRINTS = """func.func @main() {
  %x = arith.constant dense<[[1.5, -2.0], [0.25, 8.0]]> : vector<2x2xf16>
  %n = arith.constant -3 : i8
  %yes = arith.constant true
  %i = arith.constant 7 : index
  vector.print %x : vector<2x2xf16>
  vector.print %n : i8 punctuation <comma>
  vector.print %yes : i1
  vector.print %i : index
  vector.print str "end\\n"
  return
}"""
LAUNCH = """func.func @main(%x: memref<64xf32>) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    %own = memref.load %x[%tx] : memref<64xf32>
    %other = amdgpu.swizzle_bitmode %own 31 0 1 : f32
    memref.store %other, %x[%tx] : memref<64xf32>
    gpu.terminator
  }
  return
}"""


def calls(text):
    return re.findall(r"llvm.call (@\w+)\(.*\) (: .*)", text) + re.findall(r"llvm.func @f\(.*", text)


def test_the_runtime_is_called_as_mlir_calls_it():
    ours = str(run_passes(PROGRAM, "convert-gpu-to-rocdl,gpu-to-llvm"))
    assert calls(ours) == calls(piped("mlir-opt-22", PROGRAM, "--convert-gpu-to-rocdl", "--gpu-to-llvm"))
    assert "cast" not in ours.replace("bitcast", "") and piped("mlir-opt-22", ours)


def test_lowered_prints_run_in_mlirs_runner():
    library = llvm_file("lib/libmlir_c_runner_utils.so.22.1")
    flags = "--entry-point-result=void", f"--shared-libs={library}"
    printed = piped("mlir-runner-22", str(run_passes(PRINTS, "gpu-to-llvm")), *flags)
    assert printed == "( ( 1.5, -2 ), ( 0.25, 8 ) )\n-3, 1\n7\nend\n"


@pytest.mark.parametrize("bare", ["true", "false"])
def test_the_pipeline_gives_a_binary_and_host_code_that_mlir_translates(bare):
    options = f"chip=gfx942 binary-format=isa kernel-bare-ptr-calling-convention={bare}"
    module = run_passes(LAUNCH, f"gpu-lower-to-rocdl-pipeline{{{options}}}")
    assert {op.name.partition(".")[0] for op in module.walk()} == {"builtin", "gpu", "llvm"}
    (launch,) = [op for op in module.walk() if op.name == "gpu.launch_func"]
    assert "ds_swizzle_b32" in str(module) and len(launch.kernel_operands) == (1 if bare == "true" else 5)
    assert "mgpuLaunchKernel" in piped("mlir-translate-22", str(module), "--mlir-to-llvmir")


def test_the_pipeline_needs_a_chip():
    with pytest.raises(lw.Error, match="needs a chip"):
        run_passes(LAUNCH, "gpu-lower-to-rocdl-pipeline")
