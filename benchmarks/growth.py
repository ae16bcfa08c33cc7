"""Time and memory for ten times the input: long kernels as LLVM IR and as machine code, and the race checks."""

import gc
import re
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from harness import SCRATCH, best_time, cpu_clock, row, run_each

import lanewise as lw

STEP = """  %at{n} = getelementptr i32, ptr addrspace(1) %mine, i32 {offset}
  %old{n} = load volatile i32, ptr addrspace(1) %at{n}
  %product{n} = mul i32 %old{n}, %v{n}
  %v{next} = xor i32 %product{n}, {n}
"""
STORE = "  store volatile i32 %v{next}, ptr addrspace(1) %at{n}\n"
BRANCH = "  %odd{n} = trunc i32 %v{next} to i1\n  br i1 %odd{n}, label %then{n}, label %after{n}\nthen{n}:\n"
LOOP = """  br label %before{n}
before{n}:
  br label %loop{n}
loop{n}:
  %i{n} = phi i32 [0, %before{n}], [%j{n}, %loop{n}]
  %j{n} = add i32 %i{n}, 1
  %more{n} = icmp ult i32 %j{n}, %rounds
"""
SHAPES = {
    "accesses": STEP + STORE,
    "branches": STEP + BRANCH + STORE + "  br label %after{n}\nafter{n}:\n",
    "loops": STEP + LOOP + STORE + "  br i1 %more{n}, label %loop{n}, label %after{n}\nafter{n}:\n",
}


def long_kernel(step, count):
    body = "".join(step.format(n=n, next=n + 1, offset=n % 8 * 64) for n in range(count))
    (path := SCRATCH / f"long{count}.ll").write_text(
        "define amdgpu_kernel void @long(ptr addrspace(1) %data, i32 %rounds) {\n"
        "  %v0 = call i32 @llvm.amdgcn.workitem.id.x()\n"
        f"  %mine = getelementptr i32, ptr addrspace(1) %data, i32 %v0\n{body}  ret void\n}}\n"
        "declare i32 @llvm.amdgcn.workitem.id.x()\n"
    )
    return path


def python_peak(work):
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def resident_peak(work):
    """The checks map their memory, which tracemalloc does not see."""

    def status(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10

    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before = status("VmRSS")
    work()
    return max(status("VmHWM") - before, 1 << 20)


def compare(title, small, large, peak):
    for what, unit, scale, measure in (
        ("time", "ms", 1e-3, partial(best_time, repeats=2, clock=cpu_clock)),
        ("memory", "MiB", 1 << 20, peak),
    ):
        before, after = measure(small) / scale, measure(large) / scale
        row(f"{title}: {what}", after / before, at_most=12, detail=f"{before:.1f} to {after:.1f} {unit}")


def long_kernels():
    def first_launch(source):
        data = np.ones(512, np.int32)
        return partial(lw.simulate, source, data, 2, chip="gfx942", grid=0, block=64, cache=False)

    for shape, step in SHAPES.items():
        files = [long_kernel(step, count) for count in (50, 500)]
        binaries = [lw.compile(file, chip="gfx942") for file in files]
        for form, sources in ("LLVM IR", files), ("machine code", binaries):
            compare(
                f"first launch of {form}, ten times the {shape}", *map(first_launch, sources), python_peak
            )


@lw.kernel(block=256)
def scatter(places: lw.Array[lw.i32], out: lw.Array[lw.i32]):
    out[places[lw.block_id.x * 256 + lw.thread_id.x]] += 1


@lw.kernel(block=256)
def rotate(places: lw.Array[lw.i32], out: lw.Array[lw.i32]):
    """One workgroup, with two barriers for each 256 elements."""
    tile, thread = lw.lds(256, lw.i32), lw.thread_id.x
    if lw.block_id.x == 0:
        for first in range(0, len(places), 256):
            tile[thread] = places[first + thread]
            lw.barrier()
            out[first + thread] = tile[(thread + 64) % 256]
            lw.barrier()


@lw.kernel(block=256)
def last_one_reads(places: lw.Array[lw.i32], out: lw.Array[lw.i32]):
    """Only a chain of atomics through all workgroups puts these accesses in order."""
    if lw.thread_id.x == 0:
        out[1 + lw.block_id.x] = places[lw.block_id.x]
        if lw.atomic_add(out, 0, 1) == lw.grid_dim.x - 1:
            for group in range(lw.grid_dim.x):
                places[group] = out[1 + group]


def race_checks():
    def launch(kernel, groups):
        places = np.random.default_rng(0).permutation(groups * 256).astype(np.int32)
        out = np.ones_like(places)

        def run():
            out[0] = 0
            lw.simulate(kernel, places, out, chip="gfx942", grid=groups, threads=1)

        return run

    for kernel, peak in (scatter, resident_peak), (rotate, resident_peak), (last_one_reads, python_peak):
        small, large = launch(kernel, 1000), launch(kernel, 10_000)
        large()  # so that its code is optimised
        compare(f"race checks of {kernel.name}, ten times the data", small, large, peak)


if __name__ == "__main__":
    run_each(long_kernels, race_checks)
