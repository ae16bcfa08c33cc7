"""What MLIR 22 makes of the shared kernels, as LLVM IR, runs to the same bits as our own lowering."""

import subprocess
import textwrap

import ml_dtypes
import numpy as np
import pytest
from llvm_tools import run
from support import shared, tool

import lanewise as lw


def normal(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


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


@pytest.mark.parametrize("name", LAUNCHES)
def test_the_same_bits(name, tmp_path):
    chip, grid, make_arguments = LAUNCHES[name]
    source, translated = shared(f"kernels/{name}.mlir"), tmp_path / f"{name}.ll"
    tool("mlir-opt-22")
    command = [shared("kernels/upstream-compile"), source, chip, "lowered"]
    lowered = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # mlir-translate leaves a gpu.module out, so it is given the one inside as its whole input.
    aliases, _, rest = lowered.partition("module attributes {gpu.container_module} {\n")
    device = textwrap.dedent(rest.rstrip().removesuffix("}")).replace("gpu.module", "module", 1)
    translated.write_text(run("mlir-translate-22", aliases + device, "--mlir-to-llvmir"))

    ours, theirs = make_arguments(), make_arguments()
    lw.simulate(source, *ours, chip=chip, grid=grid)
    lw.simulate(translated, *theirs, chip=chip, grid=grid)
    assert theirs[-1].tobytes() == ours[-1].tobytes() != make_arguments()[-1].tobytes()
