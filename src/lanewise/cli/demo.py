"""Compile an fp8 matrix product for an MI300, run it on this CPU, and compare it with NumPy."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from time import perf_counter

import lanewise as lw

KERNEL = Path(__file__).parent.parent / "examples" / "fp8_gemm.mlir"
CHIP, SIZE, TILE, SCALE = "gfx942", 512, 64, 0.125
TOLERANCE = 1e-5  # of the largest result: the chip sums in f32, and NumPy here in f64


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(args: Namespace) -> int:
    import ml_dtypes
    import numpy as np

    start = perf_counter()
    binary = lw.compile(KERNEL, chip=CHIP)
    seconds, kernel = perf_counter() - start, binary.kernels["fp8_gemm"]
    print(f"Compiled {KERNEL.name} for {CHIP} in {seconds:.2f} s: {len(binary.hsaco)} bytes of HSACO")
    registers = f"{kernel.vgprs} VGPRs, {kernel.agprs} AGPRs, {kernel.sgprs} SGPRs"
    print(f"  {registers}, {kernel.spills} spills, {kernel.lds_bytes} bytes of LDS")
    print("  " + next(" ".join(line.split()) for line in binary.asm.splitlines() if "v_mfma" in line))

    a, b = np.random.default_rng(0).normal(size=(2, SIZE, SIZE)).astype(ml_dtypes.float8_e4m3fnuz)
    c = np.empty((SIZE, SIZE), np.float32)
    start = perf_counter()
    lw.simulate(KERNEL, SCALE, a, b, c, chip=CHIP, grid=(SIZE // TILE, SIZE // TILE))
    seconds = perf_counter() - start
    print(f"Simulated {SIZE}x{SIZE}x{SIZE} in {seconds:.2f} s, with all checks and the chip's own rounding")

    expected = SCALE * a.astype(np.float64) @ b.astype(np.float64).T
    error = np.abs(c - expected).max() / np.abs(expected).max()
    verdict = "Matches" if error < TOLERANCE else "DOES NOT MATCH"
    print(f"  {verdict} NumPy: the largest difference is {error:.1e} of the largest result")
    return 0 if error < TOLERANCE else 1
