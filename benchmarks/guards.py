"""What the guards against LLVM's miscompiles cost, in instructions and in compile time."""

import re
from statistics import geometric_mean

from harness import best_time, cpu_clock, outside_kernels, row, run_each, small_kernels

import lanewise as lw
from lanewise import kernels
from lanewise.codegen.guards.table import GUARDS
from lanewise.codegen.job import Job

LIBRARY = [
    kernels.matmul_kernel(lw.f16),
    kernels.flash_attention_kernel(lw.f16, 128),
    kernels.softmax_kernel(lw.f16),
    kernels.rms_norm_kernel(lw.bf16),
    kernels.quantize_mxfp4_kernel(),
    kernels.dequantize_mxfp4_kernel(lw.f16),
]


def cost(source, chip):
    """The ratios of instructions and of `lw.compile`'s time, with the guards and without."""
    guarded = Job(*lw.compile(source, chip=chip)._job)
    jobs = guarded, guarded._replace(unguarded=tuple(guard.name for guard in GUARDS))
    counts = [len(re.findall(r"(?m)^\t[a-z]", job.run("asm").output)) for job in jobs]
    with_guards, without = (best_time(lambda job=job: job.run("hsaco"), 5, cpu_clock) for job in jobs)
    whole = best_time(lambda: lw.compile(source, chip=chip, cache=False), 5, cpu_clock)
    return counts[0] / counts[1], whole / (whole - with_guards + without)


def compare(name, pairs):
    instructions, times = zip(*(cost(*pair) for pair in pairs))
    for what, ratios, at_most in ("instructions", instructions, 1.02), ("compile time", times, 1.1):
        work = f"{what} with guards / without, {name} kernels"
        row(work, geometric_mean(ratios), at_most=at_most, detail=f"{max(ratios):.3f} at most")


def shared_kernels():
    compare("shared", (small_kernels() | outside_kernels()).items())


def library_kernels():
    compare("library", [(kernel, chip) for kernel in LIBRARY for chip in ("gfx942", "gfx950", "gfx1201")])


if __name__ == "__main__":
    run_each(shared_kernels, library_kernels)
