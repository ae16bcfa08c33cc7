"""gpu-lower-to-rocdl-pipeline: a whole program becomes llvm host code, and a binary for each gpu.module."""

from __future__ import annotations

from lanewise.codegen import gpu_module_to_binary
from lanewise.dialects.rocdl.target import TargetAttr
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import Error
from lanewise.passes.registry import make_pass
from lanewise.passes.transform import rocdl_attach_target

_DEFAULT = TargetAttr()
_CLEANING = "canonicalize", "cse", "reconcile-unrealized-casts"


def run(
    op: Op,
    *,
    chip: str = "",
    triple: str = _DEFAULT.triple,
    features: str = _DEFAULT.features,
    abi: str = _DEFAULT.abi,
    opt_level: int = _DEFAULT.level,
    wave64: bool = True,
    index_bitwidth: int = 64,
    binary_format: str = "fatbin",
    rocdl_cmd_options: str = "",
    kernel_bare_ptr_calling_convention: bool = False,
    host_bare_ptr_calling_convention: bool = False,
) -> None:
    def run_passes(*steps: str) -> None:
        for step in steps:
            make_pass(*step.split(" ", 1)).run(op)

    if not chip:
        raise Error(
            "gpu-lower-to-rocdl-pipeline needs a chip", help="add the option chip=gfx942, for example"
        )
    if index_bitwidth != 64:
        raise Error("gpu-lower-to-rocdl-pipeline takes only index-bitwidth=64, which launches need")
    bare = kernel_bare_ptr_calling_convention
    run_passes(
        *("gpu-kernel-outlining", "convert-vector-to-scf", "expand-strided-metadata", "lower-affine"),
        "convert-scf-to-cf",
        f"convert-gpu-to-rocdl chipset={chip} runtime=HIP use-bare-ptr-memref-call-conv={bare}",
        f"gpu-to-llvm use-bare-pointers-for-kernels={bare} "
        f"use-bare-pointers-for-host={host_bare_ptr_calling_convention}",
        *_CLEANING,
    )
    rocdl_attach_target.run(
        op, triple=triple, chip=chip, features=features, abi=abi, O=opt_level, wave64=wave64
    )
    gpu_module_to_binary.run(op, format=binary_format, opts=rocdl_cmd_options)
