"""What MLIR 22 makes of the shared kernels, as LLVM IR, runs to the same bits as our own lowering."""

import re
import subprocess
import textwrap

import ml_dtypes
import numpy as np
import pytest
from support import piped, shared, tool
from support.arrays import normal

import lanewise as lw
from lanewise.abi.lowered import kernel_functions, read_signature
from lanewise.abi.parameters import Kind
from lanewise.abi.values import dtypes_for
from lanewise.program import load
from lanewise.target import make_target


def gemm_arguments():
    return (
        normal(0, 128, 96, dtype=np.float16),
        normal(1, 64, 96, dtype=np.float16),
        np.zeros((128, 64), np.float32),
    )


# The chip, the grid, and the arguments, of which the last is written.
LAUNCHES = {
    "saxpy": ("gfx90a", 4, lambda: (1.7, normal(0, 1000), normal(1, 1000))),
    "softmax": ("gfx942", 5, lambda: (normal(0, 5, 333), np.zeros((5, 333), np.float32))),
    "quantize_fp8": ("gfx942", 2, lambda: (37.0, normal(0, 2048), np.zeros(2048, ml_dtypes.float8_e4m3fnuz))),
    "gemm_mfma": ("gfx950", (1, 2), gemm_arguments),
    "gemm_wmma": ("gfx1100", (4, 8), gemm_arguments),
}


def translated_by_mlir(source, chip, folder):
    tool("mlir-opt-22")
    command = [shared("kernels/upstream-compile"), source, chip, "lowered"]
    lowered = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # mlir-translate leaves a gpu.module out, so it is given the one inside as its whole input.
    aliases, rest = re.split(r"^module .*\n", lowered, maxsplit=1, flags=re.M)
    device = textwrap.dedent(rest.rstrip().removesuffix("}")).replace("gpu.module", "module", 1)
    file = folder / f"{source.stem}.ll"
    file.write_text(piped("mlir-translate-22", aliases + device, "--mlir-to-llvmir"))
    return file


def check_same_bits(source, chip, make_arguments, folder, **launch):
    def contents(arguments):
        return [np.asarray(argument).tobytes() for argument in arguments]

    ours, theirs = make_arguments(), make_arguments()
    before = contents(ours)
    lw.simulate(source, *ours, chip=chip, **launch)
    lw.simulate(translated_by_mlir(source, chip, folder), *theirs, chip=chip, **launch)
    same, changed = contents(theirs) == contents(ours), contents(ours) != before
    assert same and changed


@pytest.mark.parametrize("name", LAUNCHES)
def test_the_same_bits(name, tmp_path):
    chip, grid, make_arguments = LAUNCHES[name]
    check_same_bits(shared(f"kernels/{name}.mlir"), chip, make_arguments, tmp_path, grid=grid)


def some_argument(parameter):
    """Valid as data, as an E8M0 scale near 1, or as a row's number, whichever the kernel takes it for."""
    if parameter.kind == Kind.VALUE:
        return 1 if parameter.bits == 32 else 1024
    dtype, rng = np.dtype(dtypes_for(parameter.element, parameter.bits)[0]), np.random.default_rng(0)
    values = rng.permutation(4099) % 32 if dtype.kind == "i" else rng.standard_normal(4099)
    values = 120 + values % 8 if dtype.itemsize == 1 else values
    return np.resize(values.astype(dtype), parameter.shape or 1 << 23)


@pytest.mark.parametrize(
    ("name", "chip"),
    [
        ("sdxl_tk_gemm_fused_2048x1280x1280_bias0", "gfx942"),
        ("wave_scatter_gemm", "gfx942"),
        ("wave_scaled_mma_mxfp4_water_e2e_wave_lowered", "gfx950"),
        ("wave_mxfp4_epilogue_opt_256x192x256", "gfx950"),
    ],
)
def test_the_same_bits_in_the_first_workgroup_of_an_outside_kernel(name, chip, tmp_path):
    source, target = shared(f"conformance/kernels/{name}.mlir"), make_target(chip)
    (kernel,) = kernel_functions(load(source, target).lowered(target)).values()
    parameters = read_signature(kernel).parameters
    # Half of its waves run a barrier behind, and still have loads in flight when the others refill the tile.
    launch = {"grid": 1, "ignore": {"lds-race"} if "epilogue" in name else ()}
    check_same_bits(source, chip, lambda: list(map(some_argument, parameters)), tmp_path, **launch)
