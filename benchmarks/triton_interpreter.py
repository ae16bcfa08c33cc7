"""A Triton f16 matmul at 512³ on one thread: in the simulator, against Triton's own interpreter."""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The interpreter multiplies its tiles with NumPy.
os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"

import numpy as np
import torch
from harness import ROOT, best_time, row
from triton.runtime.interpreter import InterpretedFunction

from lanewise.triton import simulate

sys.path.append(str(ROOT / "tests"))
from triton_kernels import matmul

SIZE = 512
TILES = {"BM": 64, "BN": 64, "BK": 32}
GRID = (SIZE // TILES["BM"], SIZE // TILES["BN"])


def checked_time(launch, repeats):
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE)).astype(np.float16)
    c = np.zeros((SIZE, SIZE), np.float32)
    arguments = [*map(torch.from_numpy, (a, b, c)), SIZE, SIZE, SIZE]
    seconds = best_time(lambda: launch(*arguments, **TILES), repeats)
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32), atol=0.01)
    return seconds


def simulator_time(chip, fast):
    def launch(*arguments, **tiles):
        simulate(matmul, *arguments, chip=chip, grid=GRID, threads=1, fast=fast, **tiles)

    return checked_time(launch, repeats=9)


def main():
    cases = [(chip, fast) for chip in ("gfx942", "gfx950", "gfx1100") for fast in (False, True)]
    times = [simulator_time(*case) for case in cases]
    # Last, because the interpreter patches triton.language while it runs.
    peer = checked_time(InterpretedFunction(matmul.fn)[GRID], repeats=5)
    for (chip, fast), seconds in zip(cases, times):
        work = f"Triton matmul 512³ on {chip}, {'fast' if fast else 'all checks'}: times Triton's interpreter"
        detail = f"{seconds * 1e3:.1f} ms against {peer * 1e3:.0f} ms"
        row(work, peer / seconds, at_least=25 if fast else 5, detail=detail)


if __name__ == "__main__":
    main()
