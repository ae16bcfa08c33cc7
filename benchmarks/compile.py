"""Compile time and generated code, against MLIR 22's own pipeline. That needs ROCM_PATH: see the manual."""

import os
import re
import subprocess
from functools import partial
from statistics import geometric_mean

from harness import (
    SCRATCH,
    SCRIPTS,
    best_time,
    command_time,
    memory_row,
    outside_kernels,
    row,
    run_each,
    shared,
    small_kernels,
    tool,
    upstream_compile,
)
from lowering import PROGRAMS

import lanewise as lw
from lanewise import worker
from lanewise.codegen.binary import read_kernels


def time_row(work, pairs, at_most):
    ours, theirs = (geometric_mean(times) for times in zip(*pairs))
    row(work, ours / theirs, at_most=at_most, detail=f"{ours * 1e3:.1f} ms against {theirs * 1e3:.1f} ms")


def warm(name, kernels, at_most):
    upstream = upstream_compile()

    def pair(path, chip):
        return best_time(lambda: lw.compile(path, chip=chip, cache=False)), command_time(upstream, path, chip)

    time_row(
        f"lw.compile, warm and uncached / upstream-compile, {name}",
        [pair(*one) for one in kernels.items()],
        at_most,
    )


def new_process():
    upstream = upstream_compile()
    # The default cache folder, as a user has it, but under a home of its own.
    environment = {name: value for name, value in os.environ.items() if name != "LANEWISE_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(SCRATCH)}
    for name, flags, at_most in [("uncached", ["--no-cache"], 2), ("from the disk cache", [], 0.6)]:
        pairs = []
        for path, chip in small_kernels().items():
            command = [SCRIPTS / "lanewise", "compile", path, "--chip", chip, "-o", SCRATCH / "out", *flags]
            pairs.append(
                (
                    command_time(*command, env=environment, repeats=7),
                    command_time(upstream, path, chip, repeats=7),
                )
            )
        time_row(f"lanewise compile, new process, {name} / upstream-compile", pairs, at_most)


def measure(hsaco):
    """Vector registers, scalar registers, instructions and spills."""
    (SCRATCH / "code").write_bytes(hsaco)
    listing = subprocess.run(
        [tool("llvm-objdump-22"), "-d", SCRATCH / "code"], capture_output=True, text=True, check=True
    )
    instructions = re.findall(r"^\t(\w+)", listing.stdout.rpartition("s_endpgm")[0], re.MULTILINE)
    (kernel,) = read_kernels(hsaco).values()
    return kernel.vgprs, kernel.sgprs, len(instructions) + 1, kernel.spills


def upstream_code(path, chip):
    text = subprocess.run([upstream_compile(), path, chip], capture_output=True, text=True, check=True).stdout
    (binary,) = [op for op in lw.parse(text).walk() if op.name == "gpu.binary"]
    return binary.attrs["objects"].value[0].contents.data


def generated_code(name, kernels):
    pairs = [
        (
            measure(lw.compile(path, chip=chip, cache=False).hsaco),
            measure(upstream_code(path, chip)),
        )
        for path, chip in kernels.items()
    ]
    for column, what in enumerate(("vector registers", "scalar registers", "instructions")):
        ratio = geometric_mean(ours[column] / theirs[column] for ours, theirs in pairs)
        row(f"{what} / upstream-compile's, {name}", ratio, at_most=1)
    totals = [sum(counts[-1] for counts in side) for side in zip(*pairs)]
    worse = sum(ours[-1] > theirs[-1] for ours, theirs in pairs)
    row(
        f"kernels with more spills than upstream-compile's, {name}",
        worse,
        at_most=0,
        detail=f"{totals[0]} against {totals[1]} in all",
    )


def growth():
    """LLVM's time included, so its own growth is shown beside ours."""
    upstream = upstream_compile()
    for what, program in PROGRAMS.items():
        ours, theirs = [], []
        for count in (50, 500):
            path = SCRATCH / "growing.mlir"
            path.write_text(
                f"module attributes {{gpu.container_module}} {{ gpu.module @m {{ {program(count)} }} }}"
            )
            ours.append(best_time(partial(lw.compile, path, chip="gfx942", cache=False), 3))
            theirs.append(command_time(upstream, path, "gfx942", repeats=3))
        detail = f"{ours[0]:.2f} to {ours[1]:.2f} s; upstream-compile {theirs[0]:.2f} to {theirs[1]:.2f} s"
        row(f"lw.compile on ten times the {what}: time", ours[1] / ours[0], at_most=12, detail=detail)


def variant(kernel, number):
    """The kernel with a constant of its own, so that no two compiles are alike."""
    text = shared(f"kernels/{kernel}.mlir").read_text()
    changed = text.replace("dense<0.0>", f"dense<{number}.5>").replace("constant 0.0", f"constant {number}.5")
    path = SCRATCH / f"{kernel}{number}.mlir"
    path.write_text(changed)
    return path


def sweep():
    paths = [variant("gemm_mfma", number) for number in range(64)]
    serial = best_time(lambda: [lw.compile(path, chip="gfx942", cache=False) for path in paths], 3)
    parallel = best_time(lambda: lw.compile_many(paths, chip="gfx942", cache=False, progress=False), 3)
    detail = f"{parallel:.2f} s against {serial:.2f} s on {worker.core_count()} cores"
    row("lw.compile_many, 64 variants: speed-up over a loop", serial / parallel, at_least=1.7, detail=detail)


def memory():
    def compile(number):
        lw.compile(variant("softmax", number), chip="gfx942", cache=False)

    memory_row("2,000 different compiles", compile)


def small_and_outside_kernels():
    warm("five small kernels", small_kernels(), 0.5)
    warm("ten outside kernels", outside_kernels(), 0.5)


def registers_and_instructions():
    generated_code("five small kernels", small_kernels())
    generated_code("ten outside kernels", outside_kernels())


if __name__ == "__main__":
    run_each(small_and_outside_kernels, new_process, registers_and_instructions, growth, sweep, memory)
