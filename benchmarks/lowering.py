"""Lowering against mlir-opt, and how its time and memory grow with the program."""

import gc
import tracemalloc
from statistics import geometric_mean
from time import process_time

from harness import SCRIPTS, command_time, outside_kernels, row, run_each, tool
from support.harness import named_pipeline

import lanewise as lw
from lanewise.ir.garbage import collector_paused
from lanewise.passes.pipeline import lower
from lanewise.target import make_target

ARRAY = "memref<?x?xf32>"


def against_mlir():
    programs, ratios = (SCRIPTS / "lanewise-opt", tool("mlir-opt-22")), {}
    for path, chip in outside_kernels().items():
        pipeline = f"--pass-pipeline=builtin.module({named_pipeline(chip)})"
        ours, theirs = (command_time(program, path, pipeline) for program in programs)
        ratios[path.name] = ours / theirs
    worst = max(ratios, key=ratios.get)
    row(
        "lanewise-opt lowering the outside kernels / mlir-opt-22, mean",
        geometric_mean(ratios.values()),
        at_most=5,
    )
    row(
        "lanewise-opt lowering the outside kernels / mlir-opt-22, worst",
        ratios[worst],
        at_most=5,
        detail=worst,
    )


def update(n):
    return f"""
        %i{n} = affine.apply affine_map<()[t] -> (t floordiv 3 + {n})>()[%t]
        %x{n} = memref.load %a[%i{n}, %t] : {ARRAY}
        %y{n} = arith.mulf %x{n}, %x{n} : f32
        memref.store %y{n}, %a[%t, %i{n}] : {ARRAY}"""


def function(name, body):
    return f"gpu.func @{name}(%a: {ARRAY}, %c: i1) kernel {{\n%t = gpu.thread_id x {body}\ngpu.return }}\n"


PROGRAMS = {
    "ops": lambda count: function("k", "".join(map(update, range(count)))),
    "blocks": lambda count: function("k", "".join(f"\nscf.if %c {{ {update(n)} }}" for n in range(count))),
    "functions": lambda count: "".join(function(f"k{n}", update(n)) for n in range(count)),
}


def cost(text):
    """The CPU time of the pipeline, the same with the cycle collector's pass over its output, and peak memory."""
    target, times = make_target("gfx942"), []
    for _ in range(3):
        module = lw.parse(text)
        gc.collect()
        with collector_paused():
            start = process_time()
            lower(module, target)
            lowered = process_time()
            gc.collect(0)
            times.append((lowered - start, process_time() - start))
    module = lw.parse(text)
    tracemalloc.start()
    lower(module, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return *map(min, zip(*times)), peak


def growth():
    for what, program in PROGRAMS.items():
        small, large = (cost(f"gpu.module @m {{ {program(count)} }}") for count in (300, 3000))
        for measure, before, after in zip(("time", "time, with the collector", "memory"), small, large):
            row(f"lowering ten times the {what}: {measure}", after / before, at_most=12)


if __name__ == "__main__":
    run_each(against_mlir, growth)
