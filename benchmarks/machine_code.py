"""Machine code in the simulator, against the same kernel from source, on one thread."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import best_time, row, run_each, shared

import lanewise as lw
from lanewise import kernels

rng = np.random.default_rng(0)

# An empty grid does all that comes before the first workgroup. LLVM's workers count, so this takes CPU time.
FIRST_LAUNCH = """
import sys, time, numpy as np, lanewise as lw
from lanewise import worker
start = time.process_time()
arrays = [np.zeros((1, 1, 1, 8), np.float16)] * 4
lw.simulate(sys.argv[1], *arrays, 1.0, chip="gfx1201", grid=0)
workers = [open(f"/proc/{pid}/schedstat").read().split()[0] for pid in worker.process_ids()]
print(time.process_time() - start + sum(map(int, workers)) / 1e9)
"""


def against_source(work, source, *args, chip, grid, at_least):
    binary = lw.compile(source, chip=chip)
    for fast in False, True:
        ours, peer = (
            best_time(
                partial(lw.simulate, each, *args, chip=chip, grid=grid, threads=1, fast=fast),
                7,
                time.process_time,
            )
            for each in (binary, source)
        )
        title = f"{work} on {chip}{', fast' if fast else ''}: speed of its source"
        row(title, peer / ours, at_least=at_least, detail=f"{ours * 1e3:.3g} ms against {peer * 1e3:.3g} ms")


def saxpy(size=1 << 22):
    x, y = rng.standard_normal((2, size), np.float32)
    for chip in "gfx942", "gfx1201":
        against_source(
            "saxpy", shared("kernels/saxpy.mlir"), 2.5, x, y, chip=chip, grid=size // 256, at_least=0.5
        )


def operands(size):
    return *rng.standard_normal((2, size, size)).astype(np.float16), np.zeros((size, size), np.float32)


def small_gemms():
    for name, chip, tile in ("gemm_mfma", "gfx942", 64), ("gemm_wmma", "gfx1100", 16):
        source = shared(f"kernels/{name}.mlir")
        against_source(
            f"{name} 512³", source, *operands(512), chip=chip, grid=(512 // tile,) * 2, at_least=0.7
        )


def library_gemm():
    for chip, size in ("gfx942", 512), ("gfx950", 500), ("gfx1201", 500):
        source = kernels.matmul_kernel(lw.f16)
        against_source(
            f"the library's GEMM {size}³", source, *operands(size), chip=chip, grid=(4, 4), at_least=0.7
        )


def first_launch():
    def launch(path):
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | {"LANEWISE_CACHE_DIR": empty}
            return float(subprocess.check_output([sys.executable, "-c", FIRST_LAUNCH, path], env=environment))

    binary = lw.compile(kernels.flash_attention_kernel(lw.bf16, 256, causal=True), chip="gfx1201")
    count = sum(
        line.startswith(("\ts_", "\tv_", "\tds_", "\tbuffer_", "\tglobal_"))
        for line in binary.asm.split("\n")
    )
    with tempfile.TemporaryDirectory() as folder:
        (code := Path(folder, "k.hsaco")).write_bytes(binary.hsaco)
        (source := Path(folder, "k.ll")).write_text(binary.llvm_ir)
        ours, peer = (min(launch(path) for _ in range(2)) for path in (code, source))
    work = f"first launch of {count:,} instructions, empty caches: times its LLVM IR"
    row(work, ours / peer, at_most=3, detail=f"{ours:.2f} s against {peer:.2f} s")


if __name__ == "__main__":
    run_each(saxpy, small_gemms, library_gemm, first_launch)
