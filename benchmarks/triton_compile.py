"""From Python source to a gfx942 code object with empty caches, against Triton on equivalent kernels.

Both sides have 256 threads to a workgroup, and the same work for each.
"""

import sys
from functools import partial

import numpy as np
from compile import measure, time_row
from equivalents import with_lanewise, with_triton
from harness import best_time, command_time, row, run_each

import lanewise as lw

SIDES = with_lanewise, with_triton


def check_results():
    def simulated(name, *inputs, shape, grid):
        out = np.empty(shape, np.float32)
        lw.simulate(with_lanewise.KERNELS[name](), *inputs, out, chip="gfx942", grid=grid)
        return out

    x, y = np.random.default_rng(0).standard_normal((2, 144, 144), np.float32)
    assert np.array_equal(simulated("add", x[0], y[0], shape=144, grid=1), x[0] + y[0])
    powers = np.exp(x)
    assert np.allclose(simulated("softmax", x, shape=x.shape, grid=144), powers / powers.sum(1)[:, None])
    a, b = x.astype(np.float16), y.astype(np.float16)
    assert np.allclose(simulated("GEMM", a, b, shape=x.shape, grid=(2, 2)), a @ b.astype(float), atol=1e-3)


def compile_times():
    check_results()
    for name in with_lanewise.KERNELS:
        # The library's kernels are shown for comparison: they also handle a vector that an edge cuts short.
        targets = (None, None) if "any" in name else (0.5, 0.25)
        warm = [best_time(partial(side.build, name), 7) for side in SIDES]
        time_row(f"{name}, warm and uncached: time / Triton's", [warm], at_most=targets[0])
        cold = [command_time(sys.executable, side.__file__, name) for side in SIDES]
        time_row(f"{name}, new process and uncached: time / Triton's", [cold], at_most=targets[1])


def registers_and_instructions():
    for name in with_lanewise.KERNELS:
        counts = [measure(side.build(name)) for side in SIDES]
        for what, ours, theirs in zip(("vector registers", "scalar registers", "instructions"), *counts):
            row(f"{name}: {what} / Triton's", ours / theirs, detail=f"{ours} against {theirs}")


if __name__ == "__main__":
    run_each(compile_times, registers_and_instructions)
