"""The library's first launches, each in a new process with empty caches, against MLIR's compile of a small GEMM."""

import os
import subprocess
import sys
import tempfile

from harness import command_time, row, run_each, shared, upstream_compile

# Small arrays, so that the time is all spent before the first wave.
LAUNCH = """
import sys, time, numpy as np
from lanewise import kernels
rng = np.random.default_rng(0)
x = rng.standard_normal((128, 128), np.float32)
half = x.astype(np.float16)
start = time.perf_counter()
eval(sys.argv[1], vars(kernels) | globals())
print(time.perf_counter() - start)
"""
CALLS = [
    "softmax(x[:4], chip='gfx942')",
    "rms_norm(x[:4], x[0], chip='gfx942')",
    "matmul(half, half, chip='gfx942')",
    "matmul(half, half, chip='gfx1201')",
    "flash_attention(half, half, half, chip='gfx942')",
]


def launch(call):
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"LANEWISE_CACHE_DIR": empty}
        return float(subprocess.check_output([sys.executable, "-c", LAUNCH, call], env=environment))


def library():
    peer = command_time(upstream_compile(), shared("kernels/gemm_mfma.mlir"), "gfx942")
    for call in CALLS:
        ours = min(launch(call) for _ in range(3))
        row(
            f"{call}: times upstream-compile",
            ours / peer,
            detail=f"{ours * 1e3:.0f} ms against {peer * 1e3:.0f} ms",
        )


if __name__ == "__main__":
    run_each(library)
