"""The simulator on the reference kernels, against NumPy, Triton's interpreter and MLIR's compiler.

It runs twice: as the host is, and with AVX-512 switched off in the simulator and in NumPy's BLAS.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path
from unittest.mock import patch

os.environ["TRITON_INTERPRET"] = "1"  # Triton chooses its interpreter on import.

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from harness import (
    HOST,
    SCRIPTS,
    again_without_avx512,
    best_time,
    command_time,
    large_kernel,
    memory_row,
    optional,
    row,
    run_each,
    shared,
    upstream_compile,
)
from support.samples import triton as triton_kernels
from threadpoolctl import threadpool_limits

import lanewise as lw

rng = np.random.default_rng(0)

# An empty grid does all that comes before the first workgroup.
FIRST_LAUNCH = """
import sys, time, numpy as np, ml_dtypes, lanewise as lw
start = time.perf_counter()
arrays = [np.zeros(8, dtype) for dtype in (*[np.uint8] * 4, ml_dtypes.bfloat16)]
lw.simulate(sys.argv[1], *arrays, *[256] * 8, chip="gfx950", grid=0)
print(time.perf_counter() - start)
"""


@triton.jit
def quantize(scale, x, q, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(q + offsets, (tl.load(x + offsets) * scale).to(q.dtype.element_ty))


def simulated(name, *args, threads=1, repeats=7, **options):
    kernel = shared(f"kernels/{name}.mlir")
    return best_time(lambda: lw.simulate(kernel, *args, chip="gfx942", threads=threads, **options), repeats)


def interpreted(kernel, grid, *args, repeats=2):
    torch = optional("torch")
    tensors = [torch.from_numpy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    return best_time(lambda: kernel[grid](*tensors), repeats=repeats)


def compare(work, seconds, peer, **target):
    row(work + HOST, peer / seconds, detail=f"{seconds * 1e3:.3g} ms against {peer * 1e3:.3g} ms", **target)


def gemm(size=1024):
    a, b = rng.standard_normal((2, size, size)).astype(np.float16)
    c, wide_a, wide_b = np.zeros((size, size), np.float32), a.astype(np.float32), b.astype(np.float32)
    grid = size // 64, size // 64
    checked = simulated("gemm_mfma", a, b, c, grid=grid)
    threaded = simulated("gemm_mfma", a, b, c, grid=grid, threads=2)
    np.testing.assert_allclose(c, wide_a @ wide_b.T, atol=0.01)
    compare("gemm_mfma 1024³, two threads: times one", threaded, checked, at_least=1.7)
    peer = interpreted(triton_kernels.matmul, grid, a, b.T.copy(), c, size, size, size, 64, 64, 32, repeats=1)
    compare("gemm_mfma 1024³, all checks: times Triton's interpreter", checked, peer, at_least=10)


def saxpy(size=1 << 22):
    x, y = rng.random((2, size), np.float32)
    add = best_time(lambda: np.add(x, y, out=y), 25)
    fast = simulated("saxpy", 2.0, x, y, grid=size // 256, fast=True, repeats=25)
    compare("saxpy 4M, fast: share of np.add", fast, add, at_least=0.2)
    compare("saxpy 4M, all checks: share of np.add", simulated("saxpy", 2.0, x, y, grid=size // 256), add)
    repeat = simulated("saxpy", 2.0, x[:256], y[:256], grid=1, threads=None, repeats=500)
    row(f"repeat launch of a tiny kernel, in ms{HOST}", repeat * 1e3, at_most=0.2)


def softmax(rows=1024, columns=1024):
    x, y = rng.standard_normal((2, rows, columns), np.float32)
    ours = simulated("softmax", x, y, grid=rows)
    peer = interpreted(triton_kernels.softmax, (rows,), x, y, columns, columns)
    compare("softmax 1024², all checks: times Triton's interpreter", ours, peer, at_least=20)


def quantize_fp8(size=1 << 20):
    x, q = rng.standard_normal(size, np.float32), np.zeros(size, ml_dtypes.float8_e4m3fnuz)
    ours = simulated("quantize_fp8", 2.0, x, q, grid=size // 1024)
    torch = optional("torch")
    out = torch.empty(size, dtype=torch.float8_e4m3fn)
    peer = interpreted(quantize, (size // 1024,), 2.0, x, out, 1024)
    compare("quantize_fp8 1M, all checks: times Triton's interpreter", ours, peer, at_least=20)


def first_launch():
    def launch():
        with tempfile.TemporaryDirectory() as empty:
            command, environment = (
                [sys.executable, "-c", FIRST_LAUNCH, large_kernel()],
                {"LANEWISE_CACHE_DIR": empty},
            )
            return float(subprocess.check_output(command, env=os.environ | environment))

    peer = command_time(upstream_compile(), large_kernel(), "gfx950", repeats=3)
    ours = min(launch() for _ in range(3))
    work = f"first launch of 1,800 lines, empty caches: times upstream-compile{HOST}"
    row(work, ours / peer, at_most=3, detail=f"{ours:.2f} s against {peer:.2f} s")


def command():
    saxpy = shared("kernels/saxpy.mlir")
    peer = command_time(upstream_compile(), saxpy, "gfx942")
    with tempfile.TemporaryDirectory() as folder:
        np.save(array := Path(folder, "x.npy"), np.zeros(256, np.float32))
        words = SCRIPTS / "lanewise", "run", saxpy, "--chip", "gfx942", "--grid", "1", "2.0", array, array
        for caches, flags in ("no cache", ["--no-cache"]), ("from the disk cache", []):
            ours = command_time(*words, *flags)
            work = f"lanewise run on saxpy, {caches}: times upstream-compile"
            row(work, ours / peer, detail=f"{ours * 1e3:.0f} ms against {peer * 1e3:.0f} ms")


def larger_grids():
    def gemm_time(rows):
        a, b, c = (
            np.ones((rows, 256), np.float16),
            np.ones((256, 256), np.float16),
            np.zeros((rows, 256), np.float32),
        )
        return simulated("gemm_mfma", a, b, c, grid=(4, rows // 64))

    def peak(grid):
        """Most of these workgroups find nothing to do, so the arrays stay the same."""
        tracemalloc.start()
        lw.simulate(saxpy, 2.0, *arrays, chip="gfx942", grid=grid, threads=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    row("ten times the grid: time", gemm_time(5120) / gemm_time(512), at_most=12)
    saxpy, arrays = lw.parse(shared("kernels/saxpy.mlir").read_text()), np.zeros((2, 256), np.float32)
    _, small, large = map(peak, (1, 10**5, 10**7))
    row("a hundred times the grid: memory", large / small, at_most=1.2, detail=f"{large / 1024:.0f} KiB")


def many_launches():
    text = shared("kernels/softmax.mlir").read_text()

    def new_kernel(number):
        kernel = lw.parse(text.replace("constant 0.0", f"constant {number}.5"))
        lw.simulate(kernel, *np.ones((2, 4, 100), np.float32), chip="gfx942", grid=4)

    def new_shape(number):
        rows, columns = 1 + number % 50, 1 + number * 7919 % 2000
        simulated("softmax", *np.ones((2, rows, columns), np.float32), grid=rows, threads=None, repeats=1)

    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, LANEWISE_CACHE_DIR=folder):
        memory_row("2,000 different kernels launched", new_kernel)
        memory_row("2,000 different shapes launched", new_shape)


if __name__ == "__main__":
    with threadpool_limits(1):
        on_either_host = gemm, saxpy, softmax, quantize_fp8, first_launch
        run_each(*on_either_host, *(() if HOST else (command, larger_grids, many_launches)))
    again_without_avx512()
