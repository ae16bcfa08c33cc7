"""Short ways to write the simulator's test kernels, in MLIR and in LLVM IR."""

import re

import pytest

import lanewise as lw
from lanewise.llvmir.reader import read_llvm

LDS = "#gpu.address_space<workgroup>"


def mlir(arguments, body, lds="", before=""):
    """A kernel that has %t (its thread), %g (its workgroup), and %cN for each index N that it names."""
    constants = "".join(
        f"%c{n} = arith.constant {n} : index\n" for n in sorted(set(re.findall(r"%c(\d+)\b", body)))
    )
    attributions = lds and f"workgroup({lds.replace('LDS', LDS)})"
    return lw.parse(
        f"gpu.module @m {{\n{before}\ngpu.func @k({arguments}) {attributions} kernel {{\n"
        f"%t = gpu.thread_id x\n%g = gpu.block_id x\n{constants}{body.replace('LDS', LDS)}\ngpu.return\n}}\n}}"
    )


def llvm(arguments, body, before=""):
    """A kernel that has %t and %g as i32. `before` holds globals, functions and declarations."""
    return read_llvm(
        f"{before}\ndeclare i32 @llvm.amdgcn.workitem.id.x()\ndeclare i32 @llvm.amdgcn.workgroup.id.x()\n"
        f"define amdgpu_kernel void @k({arguments}) {{\nentry:\n%t = call i32 @llvm.amdgcn.workitem.id.x()\n"
        f"%g = call i32 @llvm.amdgcn.workgroup.id.x()\n{body}\nret void\n}}\n",
        "kernel.ll",
    )


def run(kernel, /, *args, chip="gfx942", grid=1, block=64, timeout=20, **options):
    lw.simulate(kernel, *args, chip=chip, grid=grid, block=block, timeout=timeout, **options)


def fault_of(kernel, *args, match, at=None, **options):
    """The fault that the launch raises; `at` is a part of the line that it must name."""
    with pytest.raises(lw.KernelFault, match=match) as caught:
        run(kernel, *args, **options)
    assert at is None or at in caught.value.location.source_line()
    return caught.value
