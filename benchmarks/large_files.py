"""One kernel out of a large file of LLVM IR, against the same kernel alone, and as the file grows."""

import random
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from harness import best_time, row

import lanewise as lw


def kernel(number, length):
    """A template's instance, with the numbered values that clang gives it."""
    rng, last = random.Random(number), length + 3
    steps = (
        f"  %{n} = {rng.choice(['add', 'xor', 'mul'])} i32 %{n - 1}, %{rng.randrange(3, n)}\n"
        for n in range(4, last + 1)
    )
    return (
        f"define amdgpu_kernel void @_Z3mixILi{number}EEvPi(ptr addrspace(1) %0) {{\n"
        "  %2 = getelementptr i32, ptr addrspace(1) %0, i64 1\n  %3 = load i32, ptr addrspace(1) %2\n"
        f"{''.join(steps)}  store i32 %{last}, ptr addrspace(1) %0\n  ret void\n}}\n"
    )


def simulate(path):
    path.touch()  # So that it is read again.
    lw.simulate(path, np.ones(2, "i4"), chip="gfx942", grid=1, block=1, kernel="mix<0>", cache=False)


def compile(path):
    path.touch()
    lw.compile(path, chip="gfx942", kernel="mix<0>", cache=False)


with tempfile.TemporaryDirectory() as folder:
    alone, many = Path(folder, "alone.ll"), Path(folder, "many.ll")
    alone.write_text(kernel(0, 1000))
    many.write_text("".join(kernel(number, 1000) for number in range(85)))
    for work in simulate, compile:
        ours, peer = (best_time(partial(work, path)) for path in (many, alone))
        detail = f"{ours:.3f} s, {peer:.3f} s"
        row(
            f"{work.__name__}, one kernel of 85: time / the kernel alone",
            ours / peer,
            at_most=2,
            detail=detail,
        )
    costs, other = [], kernel(1, 1000)
    for mib in 25, 250:
        copies = (other.replace("ILi1E", f"ILi{number}E") for number in range(1, (mib << 20) // len(other)))
        many.write_text(kernel(0, 1000) + "".join(copies))
        seconds = best_time(partial(compile, many), repeats=2)
        tracemalloc.start()
        compile(many)
        costs.append((seconds, tracemalloc.get_traced_memory()[1] / 2**20))
        tracemalloc.stop()
    for measure, unit, small, large in zip(("time", "memory"), ("s", "MiB"), *costs):
        row(
            f"one kernel, 25 to 250 MiB of LLVM IR: {measure}",
            large / small,
            at_most=12,
            detail=f"{large:.1f} {unit}",
        )
