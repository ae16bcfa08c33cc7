"""The one way in which tests write a kernel and run it.

`arrays`, `lanes`, `numerics` and `matrices` build on it, to hand a kernel its operands in other shapes.
"""

import re

import pytest

import lanewise as lw
from lanewise.ir.verifier import verify
from lanewise.llvmir.reader import read_llvm
from lanewise.passes.registry import parse_pipeline, schedule
from lanewise.program import TRITON_PROMISES, load

LDS = "#gpu.address_space<workgroup>"


def gpu_func(parameters, body, name="k", attributions="", attributes=""):
    return f"gpu.func @{name}({parameters}) {attributions} kernel {attributes} {{\n{body}\ngpu.return\n}}\n"


def gpu_module(functions, before=""):
    """`before` shares the module's own line."""
    return f"gpu.module @kernels {{ {before}\n{functions}}}\n"


def kernel_text(parameters, body="", attributes="", top="", name="k"):
    """The kernel's own line is line 3, and its body starts on line 4."""
    function = gpu_func(parameters, body, name, attributes=attributes and f"attributes {{{attributes}}}")
    return f"module attributes {{gpu.container_module}} {{\n{gpu_module(function, top)}}}\n"


def with_names(body):
    """Gives a body %t (its thread), %g (its workgroup), and %cN for each index N that it uses."""
    indices = set(re.findall(r"%c(\d+)\b", body)) - set(re.findall(r"%c(\d+) =", body))
    lines = ["%t = gpu.thread_id x", *([] if "%g =" in body else ["%g = gpu.block_id x"])]
    return "\n".join([*lines, *(f"%c{n} = arith.constant {n} : index" for n in sorted(indices)), body])


def mlir(arguments, body, lds="", before=""):
    """A kernel with the names of `with_names`, in which LDS stands for that address space."""
    attributions = lds and f"workgroup({lds.replace('LDS', LDS)})"
    function = gpu_func(arguments, with_names(body.replace("LDS", LDS)), attributions=attributions)
    return lw.parse(gpu_module(f"{before}\n{function}"))


def llvm(arguments, body, before="", attributes=""):
    """A kernel that has %t and %g as i32. `before` holds globals, functions and declarations."""
    return read_llvm(
        f"{before}\ndeclare i32 @llvm.amdgcn.workitem.id.x()\ndeclare i32 @llvm.amdgcn.workgroup.id.x()\n"
        f"define amdgpu_kernel void @k({arguments}) {attributes} {{\n"
        "entry:\n%t = call i32 @llvm.amdgcn.workitem.id.x()\n"
        f"%g = call i32 @llvm.amdgcn.workgroup.id.x()\n{body}\nret void\n}}\n",
        "kernel.ll",
    )


def as_tritons(module):
    """The same kernel, with the promises that Triton makes."""
    program = load(module, None)
    program.promises, program.fingerprint = TRITON_PROMISES, f"{program.fingerprint} from Triton"
    return program


def run(kernel, /, *args, chip="gfx942", grid=1, block=64, timeout=60, **options):
    """`kernel` is MLIR text, or anything that `lw.simulate` takes."""
    kernel = lw.parse(kernel) if isinstance(kernel, str) else kernel
    lw.simulate(kernel, *args, chip=chip, grid=grid, block=block, timeout=timeout, **options)


def fault_of(kernel, /, *args, match, at=None, **options):
    """The fault that the launch raises; `at` is a part of the line that it must name."""
    with pytest.raises(lw.KernelFault, match=match) as caught:
        run(kernel, *args, **options)
    assert at is None or at in caught.value.location.source_line()
    return caught.value


def named_pipeline(chip):
    """The passes with which MLIR 22 itself lowers a kernel."""
    return (
        f"gpu.module(convert-arith-to-amdgpu{{chipset={chip}}},expand-strided-metadata,lower-affine,"
        f"convert-scf-to-cf,convert-gpu-to-rocdl{{chipset={chip}}},convert-vector-to-llvm,"
        "convert-arith-to-llvm,convert-ub-to-llvm,reconcile-unrealized-casts)"
    )


def run_passes(text, pipeline):
    module = lw.parse(text)
    for step, op in schedule(parse_pipeline(f"builtin.module({pipeline})"), module):
        step.run(op)
        verify(module)
    return module
