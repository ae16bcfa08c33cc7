"""Timing and reporting for the benchmarks. Every figure is a ratio to a peer in the same run."""

import os
import subprocess
import sys
import time
from pathlib import Path

from lanewise import worker

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SCRIPTS = Path(sys.executable).parent
HOST = ", no AVX-512" if "LANEWISE_HOST_FEATURES" in os.environ else ""


def best_time(work, repeats=5):
    """The shortest of several runs, in seconds: noise only ever adds time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command_time(*command, repeats=5, **options):
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True, **options), repeats)


def row(work, ratio, *, at_most=None, at_least=None, detail=""):
    """Print one ratio beside its target."""
    target = ""
    if at_most is not None:
        target = f"<= {at_most:g} {'met' if ratio <= at_most else 'MISSED'}"
    if at_least is not None:
        target = f">= {at_least:g} {'met' if ratio >= at_least else 'MISSED'}"
    print(f"{work:<72} {ratio:8.3f}  {target:<15} {detail}", flush=True)


def memory_row(work, step):
    """Whether memory levels off over 2,000 calls of `step`, each with its number."""
    sizes = []
    for number in range(2000):
        step(number)
        processes = (Path(f"/proc/{pid}/statm").read_text() for pid in ("self", *worker.process_ids()))
        sizes.append(sum(int(each.split()[1]) for each in processes) * os.sysconf("SC_PAGE_SIZE") / 2**20)
    first, second = max(sizes[:1000]), max(sizes[1000:])
    detail = f"{second:.0f} MB against {first:.0f} MB, workers included"
    row(f"{work}: peak memory, second half / first", second / first, at_most=1.05, detail=detail)


def again_without_avx512():
    """Run this script once more, with AVX-512 switched off in the simulator and in NumPy's BLAS."""
    if not HOST:
        switches = {"LANEWISE_HOST_FEATURES": "-avx512f", "OPENBLAS_CORETYPE": "Haswell"}
        subprocess.run([sys.executable, sys.argv[0]], env=os.environ | switches, check=True)
