"""A Triton f16 matmul at 512³ on one thread: in the simulator, against Triton's own interpreter."""

import itertools
import os
import subprocess
import sys
import time
import timeit

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The interpreter multiplies its tiles with NumPy.
os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"

import numpy as np
from harness import optional, row, run_each
from support.samples.triton import matmul

from lanewise.triton import simulate

SIZE = 512
TILES = {"BM": 64, "BN": 64, "BK": 32}
GRID = (SIZE // TILES["BM"], SIZE // TILES["BN"])


def checked_time(launch, repeats):
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE)).astype(np.float16)
    c = np.zeros((SIZE, SIZE), np.float32)
    arguments = [*map(optional("torch").from_numpy, (a, b, c)), SIZE, SIZE, SIZE]
    # CPU time, because on a busy machine only the shorter of two runs can escape being interrupted.
    seconds = min(
        timeit.repeat(lambda: launch(*arguments, **TILES), timer=time.process_time, repeat=repeats, number=1)
    )
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), atol=0.01)
    return seconds


def simulator_time(chip, fast):
    def launch(*arguments, **tiles):
        simulate(matmul, *arguments, chip=chip, grid=GRID, threads=1, fast=fast, **tiles)

    return checked_time(launch, repeats=9)


def against_the_interpreter():
    optional("torch")
    # Triton chooses its interpreter on import, so that runs in a process of its own.
    peer = float(
        subprocess.check_output([sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"})
    )
    for chip, fast in itertools.product(("gfx942", "gfx950", "gfx1100"), (False, True)):
        seconds = simulator_time(chip, fast)
        work = f"Triton matmul 512³ on {chip}, {'fast' if fast else 'all checks'}: times Triton's interpreter"
        detail = f"{seconds * 1e3:.1f} ms against {peer * 1e3:.0f} ms"
        row(work, peer / seconds, at_least=25 if fast else 5, detail=detail)


if __name__ == "__main__":
    if "TRITON_INTERPRET" in os.environ:
        print(checked_time(matmul[GRID], repeats=5))
    else:
        run_each(against_the_interpreter)
