"""Compile an fp8 matrix product for an MI300, run its source and its machine code on this CPU, and catch a race."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from textwrap import indent
from time import perf_counter

import lanewise as lw

KERNEL = Path(__file__).parent.parent / "examples" / "fp8_gemm.mlir"
CHIP, SIZE, TILE, SCALE = "gfx942", 512, 64, 0.125
GRID = SIZE // TILE, SIZE // TILE
TOLERANCE = 1e-5  # of the largest result: the chip sums in f32, and NumPy here in f64


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(args: Namespace) -> int:
    outcomes = _show_product(_show_compiling()), _show_race()
    return 0 if all(outcomes) else 1


def _show_compiling() -> lw.Binary:
    start = perf_counter()
    binary = lw.compile(KERNEL, chip=CHIP)
    seconds, kernel = perf_counter() - start, binary.kernels["fp8_gemm"]
    print(f"Compiled {KERNEL.name} for {CHIP} in {seconds:.2f} s: {len(binary.hsaco)} bytes of HSACO")
    registers = f"{kernel.vgprs} VGPRs, {kernel.agprs} AGPRs, {kernel.sgprs} SGPRs"
    print(f"  {registers}, {kernel.spills} spills, {kernel.lds_bytes} bytes of LDS")
    print("  " + next(" ".join(line.split()) for line in binary.asm.splitlines() if "v_mfma" in line))
    return binary


def _show_product(binary: lw.Binary) -> bool:
    import ml_dtypes
    import numpy as np

    a, b = np.random.default_rng(0).normal(size=(2, SIZE, SIZE)).astype(ml_dtypes.float8_e4m3fnuz)
    from_source, from_code = np.full((2, SIZE, SIZE), np.nan, np.float32)

    seconds = _simulate(KERNEL, a, b, from_source)
    print(f"\nSimulated {SIZE}x{SIZE}x{SIZE} in {seconds:.2f} s, with all checks and the chip's own rounding")
    expected = SCALE * a.astype(np.float64) @ b.astype(np.float64).T
    error = np.abs(from_source - expected).max() / np.abs(expected).max()
    is_right = error < TOLERANCE
    print(f"  {_verdict(is_right)} NumPy: the largest difference is {error:.1e} of the largest result")

    seconds = _simulate(binary, a, b, from_code)
    print(f"\nRan the HSACO's machine code on the same inputs in {seconds:.2f} s")
    same = np.count_nonzero(from_code.view(np.uint32) == from_source.view(np.uint32))
    print(f"  {_verdict(same == SIZE**2)} its source: {same:,} of {SIZE**2:,} results have the same bits")
    return is_right and same == SIZE**2


def _simulate(kernel: Path | lw.Binary, *arrays: object) -> float:
    start = perf_counter()
    lw.simulate(kernel, SCALE, *arrays, chip=CHIP, grid=GRID)
    return perf_counter() - start


def _verdict(matches: bool) -> str:
    return "Matches" if matches else "DOES NOT MATCH"


def _show_race() -> bool:
    import numpy as np

    from lanewise.examples.race import reverse

    try:
        lw.simulate(reverse, np.arange(128, dtype=np.int32), chip=CHIP, grid=1)
    except lw.KernelFault as fault:
        print("\nCaught the race in a kernel that lacks a barrier, as it should:")
        print(indent(str(fault).replace(f"{KERNEL.parent}/", ""), "  "))
        return True
    print("\nMISSED the race in a kernel that lacks a barrier")
    return False
