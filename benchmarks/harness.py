"""Timing and reporting for the benchmarks. Every figure is a ratio to a peer in the same run."""

import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SCRIPTS = Path(sys.executable).parent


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
