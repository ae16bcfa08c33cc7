"""Timing and reporting for the benchmarks. Every figure is a ratio to a peer in the same run.

A benchmark asks for what a clone may lack with `shared`, `tool` and `optional`, as a test does, inside a
function that it hands to `run_each`.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from lanewise import worker

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support import missing, optional, shared, tool

__all__ = ["optional", "shared", "tool"]

_scratch = tempfile.TemporaryDirectory()  # It is removed at exit.
SCRATCH = Path(_scratch.name)
SCRIPTS = Path(sys.executable).parent
HOST = ", no AVX-512" if "LANEWISE_HOST_FEATURES" in os.environ else ""


def run_each(*benchmarks):
    """One whose peer or input is missing is left out, with the reason. In CI that is a failure."""
    for benchmark in benchmarks:
        try:
            benchmark()
        except pytest.skip.Exception as reason:
            print(f"left out: {benchmark.__name__.replace('_', ' ')}: {reason.msg}", flush=True)


def small_kernels():
    """Each file with its chip."""
    paths = sorted(shared("kernels").glob("*.mlir"))
    return {path: "gfx1100" if "wmma" in path.name else "gfx942" for path in paths}


def outside_kernels():
    """Each file with its chip."""
    folder = shared("conformance/kernels")
    table = csv.DictReader((folder / "SOURCES.tsv").read_text().splitlines(), delimiter="\t")
    return {folder / line["file"]: line["chip"] for line in table}


def large_kernel():
    return shared("conformance/kernels/wave_mxfp4_epilogue_opt_256x192x256.mlir")


def upstream_compile():
    """The script that runs MLIR 22's own pipeline."""
    tool("mlir-opt-22")
    if not Path(os.environ.get("ROCM_PATH", ""), "llvm/bin/ld.lld").exists():
        missing("$ROCM_PATH/llvm/bin/ld.lld")
    return shared("kernels/upstream-compile")


def best_time(work, repeats=5, clock=time.perf_counter):
    """The shortest of several runs, in seconds: noise only ever adds time."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def cpu_clock():
    """The CPU seconds of this process and of LLVM's workers."""
    workers = (Path(f"/proc/{pid}/schedstat").read_text().split()[0] for pid in worker.process_ids())
    return time.process_time() + sum(map(int, workers)) / 1e9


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
