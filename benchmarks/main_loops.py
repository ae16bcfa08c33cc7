"""The main loops of the library's f16 GEMM and attention against Triton's: instructions, occupancy and spills.

Triton's kernels, and the way to count, are those of ../shared/kernels/hot-loops. These are counts, not times.
"""

import os
import re
import runpy
from statistics import geometric_mean

from harness import optional, row, run_each, shared

import lanewise as lw
from lanewise import kernels
from lanewise.hardware.chips import CHIPS
from lanewise.report.occupancy import occupancy

os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"
GEMM, ATTENTION = ["*fp16"] * 2 + ["*fp32"] + ["i32"] * 6, ["*fp16"] * 4 + ["i32"] * 3 + ["fp32"]
JOBS = {
    "A @ B.T": (kernels.matmul_kernel(lw.f16, transposed_b=True), "matmul", GEMM, {"B_IS_NK": True}),
    "A @ B": (kernels.matmul_kernel(lw.f16), "matmul", GEMM, {"B_IS_NK": False}),
    "attention": (kernels.flash_attention_kernel(lw.f16, 128), "attention", ATTENTION, {}),
}


def with_triton(loops, name, types, constants, chip):
    """Its assembly, and its occupancy with the dynamic LDS that LLVM's own figure leaves out."""
    triton, target = loops["triton"], CHIPS[chip]
    signature = dict(zip(loops[name].arg_names, types + ["constexpr"] * len(constants)))
    hints = {"*": [["tt.divisibility", 16], ["tt.pointer_range", 32]], "i": [["tt.divisibility", 16]]}
    attributes = {(position,): hints[type[0]] for position, type in enumerate(types) if type[0] in hints}
    source = loops["ASTSource"](loops[name], signature, constants, attributes)
    built = triton.compile(
        source, loops["GPUTarget"]("hip", chip, target.wave), {"num_warps": 4, "num_stages": 2}
    )
    assembly = built.asm["amdgcn"]
    vgprs, sgprs = (int(re.search(rf"\.{kind}gpr_count: +(\d+)", assembly)[1]) for kind in "vs")
    return assembly, occupancy(
        target, target.wave, vgprs, sgprs, built.metadata.shared, (4 * target.wave,) * 2
    ).waves


def main_loops():
    optional("triton")
    loops = runpy.run_path(str(shared("kernels/hot-loops")))
    ratios = []
    for chip in "gfx942", "gfx950", "gfx1201":
        for job, (kernel, *peer) in JOBS.items():
            assembly, their_waves = with_triton(loops, *peer, chip)
            (report,) = lw.analyze(kernel, chip=chip).kernels.values()
            ours, theirs = loops["cost"](lw.compile(kernel, chip=chip).asm), loops["cost"](assembly)
            ratios.append(ours / theirs)
            detail = f"{ours:.2f} against {theirs:.2f}"
            row(f"{job} on {chip}: main loop's instructions / Triton's", ratios[-1], at_most=1, detail=detail)
            waves = report.occupancy.waves
            detail = f"{waves} against {their_waves}; {report.resources.spills} spills"
            row(f"{job} on {chip}: waves per SIMD / Triton's", waves / their_waves, at_least=1, detail=detail)
    row("main loops: instructions / Triton's, geometric mean", geometric_mean(ratios), at_most=0.85)


if __name__ == "__main__":
    run_each(main_loops)
