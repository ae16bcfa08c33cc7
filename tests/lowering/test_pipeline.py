"""What `compile` and `simulate` take as a program, and what the pipeline leaves."""

import subprocess

import numpy as np
import pytest
from support import shared, tool

import lanewise as lw
from lanewise.ir.printer import print_op
from lanewise.passes.pipeline import lower
from lanewise.target import make_target

# The workgroup allocations in each file, in bytes.
OUTSIDE_KERNELS = {
    "sdxl_tk_gemm_fused_2048x10240x1280": ("gfx942", 32256),
    "sdxl_tk_gemm_fused_2048x1280x1280_bias0": ("gfx942", 17408),
    "sdxl_tk_gemm_fused_2x1024x10240x1280": ("gfx942", 60928),
    "sdxl_tk_gemm_fused_8192x5120x640": ("gfx942", 18432),
    "wave_lowered_gemm_pipelined": ("gfx950", 9216),
    "wave_mxfp4_epilogue_opt_256x192x256": ("gfx950", 114688),
    "wave_mxfp4_wave8_preshuffleB_schedule": ("gfx950", 69632),
    "wave_pipelined-gemm-g2s": ("gfx950", 8192),
    "wave_scaled_mma_mxfp4_water_e2e_wave_lowered": ("gfx950", 9728),
    "wave_scatter_gemm": ("gfx942", 0),
}


def filling(number, function="gpu.func", name="fill"):
    """Two functions: one gives `number`, and the kernel stores it plus the thread id."""
    return f"""
        func.func private @value() -> i32 {{
          %v = arith.constant {number} : i32
          return %v : i32
        }}
        {function} @{name}(%out: memref<4xi32>) {"kernel" * (function == "gpu.func")} {{
          %t = gpu.thread_id x
          %id = arith.index_cast %t : index to i32
          %v = func.call @value() : () -> i32
          %sum = arith.addi %v, %id : i32
          memref.store %sum, %out[%t] : memref<4xi32>
          {function.replace(".func", ".return")}
        }}"""


def filled(module, **options):
    out = np.zeros(4, np.int32)
    lw.simulate(module, out, **{"chip": "gfx942", "grid": 1, "block": 4, **options})
    return out.tolist()


def lowered(text, chip="gfx942", **options):
    module = lw.parse(text)
    lower(module, make_target(chip, **options))
    return module


def test_plain_functions_are_kernels_when_nothing_else_is():
    module = lw.parse(filling(10, "func.func"))
    assert filled(module) == [10, 11, 12, 13]
    assert list(lw.compile(module, chip="gfx942").kernels) == ["fill"]


def test_several_gpu_modules_keep_their_own_symbols_and_host_code_is_dropped():
    module = lw.parse(f"""
        module attributes {{gpu.container_module}} {{
          gpu.module @first {{ {filling(10)} }}
          gpu.module @second {{ {filling(20)} }}
          func.func @host() {{
            %one = arith.constant 1 : index
            %out = memref.alloc() : memref<4xi32>
            gpu.launch_func @first::@fill blocks in (%one, %one, %one) threads in (%one, %one, %one)
                args(%out : memref<4xi32>)
            return
          }}
        }}""")
    assert list(lw.compile(module, chip="gfx942").kernels) == ["fill", "second_fill"]
    assert [filled(module, kernel=name)[1] for name in ("fill", "second_fill")] == [11, 21]


def test_the_body_of_a_launch_is_a_kernel():
    module = lw.parse("""
        func.func @host(%out: memref<4xi32>) {
          %one = arith.constant 1 : index
          %four = arith.constant 4 : index
          gpu.launch blocks(%bx, %by, %bz) in (%gx = %one, %gy = %one, %gz = %one)
                     threads(%x, %y, %z) in (%sx = %four, %sy = %one, %sz = %one) {
            %id = arith.index_cast %x : index to i32
            memref.store %id, %out[%x] : memref<4xi32>
            gpu.terminator
          }
          return
        }""")
    assert filled(module) == [0, 1, 2, 3]


def test_a_lowered_module_is_good_only_for_its_own_target():
    module = lw.parse(str(lowered(f"gpu.module @m {{ {filling(5)} }}", "gfx1100", wave=64)))
    assert filled(module, chip="gfx1100", wave=64) == [5, 6, 7, 8]
    with pytest.raises(lw.CompileError, match="lowered for chip=gfx1100"):
        lw.compile(module, chip="gfx942")
    with pytest.raises(lw.CompileError, match="lowered for wave=64"):
        lw.compile(module, chip="gfx1100", wave=32)


def test_a_kernel_that_mlir_imported_from_llvm_ir_is_good_only_for_the_chip_it_names():
    module = lw.parse("""
        llvm.func amdgpu_kernelcc @fill(%out: !llvm.ptr<1>) attributes {target_cpu = "gfx942"} {
          %id = rocdl.workitem.id.x : i32
          %place = llvm.getelementptr %out[%id] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, i32
          llvm.store %id, %place : i32, !llvm.ptr<1>
          llvm.return
        }""")
    assert filled(module) == [0, 1, 2, 3]
    assert lw.compile(module, chip="gfx942").kernels["fill"].max_threads == 1024
    with pytest.raises(lw.CompileError, match="was made for gfx942, not gfx950"):
        lw.compile(module, chip="gfx950")


def test_descriptors_and_casts_are_gone_after_lowering():
    text = str(lowered(f"gpu.module @m {{ {filling(5)} }}"))
    assert "struct" not in text and "unrealized" not in text


@pytest.mark.parametrize("name", OUTSIDE_KERNELS)
def test_outside_kernels_compile_with_their_lds(name):
    chip, lds_bytes = OUTSIDE_KERNELS[name]
    (kernel,) = lw.compile(shared(f"conformance/kernels/{name}.mlir"), chip=chip).kernels.values()
    assert kernel.lds_bytes == lds_bytes


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(
    "name", ["wave_lowered_gemm_pipelined", "wave_scaled_mma_mxfp4_water_e2e_wave_lowered"]
)
def test_lowered_text_goes_through_mlir_and_back(name, generic):
    text = print_op(
        lowered(shared(f"conformance/kernels/{name}.mlir").read_text(), "gfx950"), generic=generic
    )
    command = [tool("mlir-opt-22"), *["--mlir-print-op-generic"] * generic]
    back = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert str(lw.parse(back)) == str(lw.parse(text))
