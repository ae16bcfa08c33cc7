"""Kernels that IREE 3.14 generates compile and give NumPy's answer, from its MLIR and from its LLVM IR."""

import math
import re
import subprocess
from typing import NamedTuple

import ml_dtypes as ml
import numpy as np
import pytest
from support import iree_tool
from support.outside import attention, check_files, random, some

DTYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "i8": "i1", "i32": "i4", "i64": "i8", "bf16": ml.bfloat16}
DTYPES |= {"f8E4M3FN": ml.float8_e4m3fn, "f8E5M2": ml.float8_e5m2, "f8E4M3FNUZ": ml.float8_e4m3fnuz}


class Problem(NamedTuple):
    """`body` makes %r of %a0, %a1... and the empty tensor %e. It writes their types as T0, T1... and TR."""

    inputs: list
    result: str
    body: str
    answer: object
    error: float = 2e-4


def split(type):
    *shape, element = type.split("x")
    return tuple(map(int, shape)), DTYPES[element]


def filled(element, value=None):
    value = value or ("0" if element[0] == "i" else "0.0")
    return (
        f"%z = arith.constant {value} : {element}\n%f = linalg.fill ins(%z : {element}) outs(%e : TR) -> TR\n"
    )


def generic(spec, inputs, result, body, out="%e"):
    """A linalg.generic in einsum's notation, whose body reads %x0, %x1... and %y."""
    sources, target = spec.split("->")
    axes = list(dict.fromkeys(target + sources.replace(",", "")))
    maps = [
        f"affine_map<({', '.join(axes)}) -> ({', '.join(each)})>" for each in [*sources.split(","), target]
    ]
    kinds = ", ".join('"parallel"' if axis in target else '"reduction"' for axis in axes)
    numbers = range(len(inputs))
    scalars = [f"%x{n}: {inputs[n].split('x')[-1]}" for n in numbers] + [f"%y: {result.split('x')[-1]}"]
    return f"""%r = linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{kinds}]}}
      ins({", ".join(f"%a{n}" for n in numbers)} : {", ".join(f"T{n}" for n in numbers)}) outs({out} : TR) {{
      ^bb0({", ".join(scalars)}):\n{body}\nlinalg.yield %v : {result.split("x")[-1]} }} -> TR"""


def contraction(spec, a, b, result, error=2e-4):
    narrow, wide = a.split("x")[-1], result.split("x")[-1]
    kind, widen = ("i", "extsi") if wide[0] == "i" else ("f", "extf")
    body, (p, q) = "", ("%x0", "%x1") if narrow == wide else ("%p", "%q")
    if narrow != wide:
        body = f"%p = arith.{widen} %x0 : {narrow} to {wide}\n%q = arith.{widen} %x1 : {narrow} to {wide}\n"
    body += f"%m = arith.mul{kind} {p}, {q} : {wide}\n%v = arith.add{kind} %y, %m : {wide}"
    text = filled(wide) + generic(spec, [a, b], result, body, "%f")
    return Problem([a, b], result, text, lambda a, b: np.einsum(spec, a, b, optimize=True), error)


def elementwise(spec, inputs, result, body, answer, error=1e-5):
    return Problem(inputs, result, generic(spec, inputs, result, body), answer, error)


def reduction(spec, input, result, op, start, answer, error=1e-5):
    element = result.split("x")[-1]
    body = generic(spec, [input], result, f"%v = arith.{op} %x0, %y : {element}", "%f")
    return Problem([input], result, filled(element, start) + body, answer, error)


def softmax(type, error):
    body = "%r = linalg.softmax dimension(1) ins(%a0 : T0) outs(%e : TR) -> TR"
    return Problem([type], type, body, lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True), error)


def windows(x, size, stride):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))[:, ::stride, ::stride]


def convolution(op, image, filter, result, stride, spec):
    steps = f"{{dilations = dense<1> : tensor<2xi64>, strides = dense<{stride}> : tensor<2xi64>}}"
    body = (
        f"{filled(result.split('x')[-1])}%r = linalg.{op} {steps} ins(%a0, %a1 : T0, T1) outs(%f : TR) -> TR"
    )
    return Problem([image, filter], result, body, lambda x, w: np.einsum(spec, windows(x, 3, stride), w))


def flash_attention(heads, queries, keys, depth, element):
    maps = ", ".join(
        f"affine_map<(b, m, n, d, k) -> ({axes})>"
        for axes in ("b, m, d", "b, k, d", "b, k, n", "", "b, m, n")
    )
    body = f"""%s = arith.constant 0.125 : {element}
      %r = iree_linalg_ext.attention <{{indexing_maps = [{maps}]}}> ins(%a0, %a1, %a2, %s : T0, T1, T2, {element})
        outs(%e : TR) {{ ^bb0(%x: f32): iree_linalg_ext.yield %x : f32 }} -> TR"""
    q, k = (f"{heads}x{length}x{depth}x{element}" for length in (queries, keys))
    return Problem(
        [q, k, k], q, body, lambda q, k, v: attention(q, k, v, 0.125), 2e-2 if element == "bf16" else 3e-3
    )


GELU = """%h = arith.constant 0.5 : f32\n%o = arith.constant 1.0 : f32\n%k = arith.constant 0.70710678 : f32
  %s = arith.addf %x0, %x1 : f32\n%t = arith.mulf %s, %k : f32\n%u = math.erf %t : f32\n%w = arith.addf %u, %o : f32
  %p = arith.mulf %s, %h : f32\n%v = arith.mulf %p, %w : f32"""
TRIGONOMETRY = """%s = math.sin %x0 : f32\n%t = math.tanh %x0 : f32\n%a = math.absf %x0 : f32\n%q = math.sqrt %a : f32
  %l = math.log1p %q : f32\n%m = arith.mulf %s, %t : f32\n%v = arith.addf %m, %l : f32"""
DIVISION = """%k = arith.constant 7 : i32\n%q = arith.divsi %x0, %k : i32\n%m = arith.maxsi %q, %x1 : i32
  %v = arith.extsi %m : i32 to i64"""
ARGMAX = """%lowest = arith.constant 0xFF800000 : f32\n%zero = arith.constant 0 : i32
  %e2 = tensor.empty() : tensor<6xf32>
  %best = linalg.fill ins(%lowest : f32) outs(%e2 : tensor<6xf32>) -> tensor<6xf32>
  %first = linalg.fill ins(%zero : i32) outs(%e : TR) -> TR
  %unused, %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
      affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%a0 : T0) outs(%best, %first : tensor<6xf32>, TR) {
    ^bb0(%x: f32, %y: f32, %at: i32):
    %j = linalg.index 1 : index\n%n = arith.index_cast %j : index to i32\n%m = arith.maximumf %x, %y : f32
    %above = arith.cmpf ogt, %x, %y : f32\n%v = arith.select %above, %n, %at : i32
    linalg.yield %m, %v : f32, i32 } -> (tensor<6xf32>, TR)"""
NT, NN, TN = "mk,nk->mn", "mk,kn->mn", "km,kn->mn"
erf = np.vectorize(math.erf)

# By name: the problem, and further flags. The name ends in the chip.
CASES = {
    "matmul_f16-gfx90a": [contraction(NT, "192x320xf16", "128x320xf16", "192x128xf32")],
    "matmul_f32-gfx908": [contraction(NN, "96x64xf32", "64x160xf32", "96x160xf32")],
    "matmul_f64-gfx942": [
        contraction(NN, "64x48xf64", "48x80xf64", "64x80xf64", 1e-12),
        "--iree-input-demote-f64-to-f32=false",
    ],
    "matmul_bf16_tn-gfx950": [contraction(TN, "256x128xbf16", "256x192xbf16", "128x192xf32")],
    "matmul_dma-gfx950": [
        contraction(NN, "128x256xf16", "256x128xf16", "128x128xf32"),
        "--iree-llvmgpu-use-direct-load",
    ],
    "matmul_i8-gfx942": [contraction(NT, "128x384xi8", "64x384xi8", "128x64xi32", 0)],
    "matmul_i8_odd-gfx1201": [contraction(NN, "50x70xi8", "70x90xi8", "50x90xi32", 0)],
    "matmul_fp8-gfx1201": [contraction(NT, "64x128xf8E4M3FN", "128x128xf8E4M3FN", "64x128xf32")],
    "matmul_bf8-gfx950": [contraction(NT, "64x512xf8E5M2", "64x512xf8E5M2", "64x64xf32")],
    "matmul_f16-gfx1250": [contraction(NT, "128x256xf16", "128x256xf16", "128x128xf32")],
    "matmul_f16-gfx1151": [contraction(NN, "96x128xf16", "128x160xf16", "96x160xf32")],
    "matmul_f16-gfx1150": [contraction(NN, "64x96xf16", "96x64xf16", "64x64xf32")],
    "matvec-gfx942": [contraction("mk,k->m", "40x4096xf16", "4096xf16", "40xf32")],
    "matvec-gfx1100": [contraction("mk,k->m", "24x1024xf32", "1024xf32", "24xf32")],
    "batch_matmul-gfx1100": [contraction("bmk,bkn->bmn", "3x48x64xf16", "3x64x80xf16", "3x48x80xf32")],
    "attention-gfx950": [flash_attention(2, 64, 192, 128, "f16")],
    "attention_bf16-gfx942": [flash_attention(3, 96, 128, 64, "bf16")],
    "attention-gfx1100": [flash_attention(1, 64, 128, 64, "f16")],
    "convolution-gfx942": [
        convolution(
            "conv_2d_nhwc_hwcf", "1x17x17x32xf16", "3x3x32x48xf16", "1x8x8x48xf32", 2, "nhwcij,ijcf->nhwf"
        )
    ],
    "convolution-gfx1201": [
        convolution(
            "conv_2d_nhwc_hwcf", "2x10x18x16xf16", "3x3x16x32xf16", "2x8x16x32xf32", 1, "nhwcij,ijcf->nhwf"
        )
    ],
    "depthwise-gfx90a": [
        convolution(
            "depthwise_conv_2d_nhwc_hwc",
            "1x14x14x24xf32",
            "3x3x24xf32",
            "1x12x12x24xf32",
            1,
            "nhwcij,ijc->nhwc",
        )
    ],
    "softmax_f16-gfx950": [softmax("7x1000xf16", 2e-2)],
    "softmax-gfx1201": [softmax("33x257xf32", 1e-5)],
    "softmax-gfx1150": [softmax("4x4096xf32", 1e-5)],
    "row_sum-gfx90a": [reduction("ij->i", "12x3000xf32", "12xf32", "addf", None, lambda x: x.sum(1))],
    "column_max-gfx1100": [
        reduction("ij->j", "300x70xi32", "70xi32", "maxsi", "-999", lambda x: x.max(0), 0)
    ],
    "argmax-gfx942": [Problem(["6x2048xf32"], "6xi32", ARGMAX, lambda x: x.argmax(1), 0)],
    "gelu-gfx950": [
        elementwise(
            "ij,j->ij",
            ["37x513xf32", "513xf32"],
            "37x513xf32",
            GELU,
            lambda x, b: (x + b) / 2 * (1 + erf((x + b) / 2**0.5)),
        )
    ],
    "trigonometry-gfx1100": [
        elementwise(
            "i->i",
            ["5000xf32"],
            "5000xf32",
            TRIGONOMETRY,
            lambda x: np.sin(x) * np.tanh(x) + np.log1p(abs(x) ** 0.5),
        )
    ],
    "integers-gfx908": [
        elementwise(
            "ij,i->ij",
            ["31x65xi32", "31xi32"],
            "31x65xi64",
            DIVISION,
            lambda x, y: np.maximum(np.trunc(x / 7), y[:, None]),
            0,
        )
    ],
    "transpose-gfx942": [
        elementwise("ji->ij", ["128x256xf32"], "256x128xf32", "%v = arith.negf %x0 : f32", lambda x: -x.T, 0)
    ],
    "quantize-gfx942": [
        elementwise(
            "ij->ij",
            ["16x200xf32"],
            "16x200xf8E4M3FNUZ",
            "%v = arith.truncf %x0 : f32 to f8E4M3FNUZ",
            lambda x: x,
            0,
        )
    ],
    "quantize-gfx1100": [
        elementwise(
            "ij->ij", ["16x200xf32"], "16x200xbf16", "%v = arith.truncf %x0 : f32 to bf16", lambda x: x, 0
        )
    ],
}


def source_of(problem):
    types = {f"T{n}": type for n, type in enumerate(problem.inputs)} | {"TR": problem.result}
    parameters = ", ".join(f"%a{n}: T{n}" for n in range(len(problem.inputs)))
    text = (
        f"func.func @f({parameters}) -> TR {{\n%e = tensor.empty() : TR\n{problem.body}\nreturn %r : TR\n}}"
    )
    return re.sub(r"\bT[\dR]\b", lambda name: f"tensor<{types[name[0]]}>", text)


def run_iree(folder, source, chip, *flags):
    """The program with its kernels lowered, and their LLVM IR."""
    (folder / "in.mlir").write_text(source)
    command = [
        iree_tool("iree-compile"),
        "in.mlir",
        "--iree-hal-target-device=hip",
        f"--iree-rocm-target={chip}",
        *flags,
    ]
    for output in (
        ["--compile-to=executable-targets", "-o", "kernels.mlir"],
        ["--iree-hal-dump-executable-intermediates-to=.", "-o", "out.vmfb"],
    ):
        subprocess.run([*command, *output], cwd=folder, check=True)
    return folder / "kernels.mlir", *folder.glob("*.optimized.ll")


def stated_launch(path):
    text = path.read_text()
    grid = re.search(r"hal.return %c(\d+)\w*, %c(\d+)\w*, %c(\d+)", text).groups()
    block = re.search(r"workgroup_size = \[(\d+) : index, (\d+) : index, (\d+)", text).groups()
    return {"grid": tuple(map(int, grid)), "block": tuple(map(int, block))}


@pytest.mark.parametrize("name", some(CASES, every=5))
def test_kernel_gives_numpys_answer(name, tmp_path):
    (problem, *flags), chip = CASES[name], name.split("-")[1]
    paths = run_iree(tmp_path, source_of(problem), chip, *flags)
    inputs = [random(seed, *split(type)) for seed, type in enumerate(problem.inputs)]
    want = problem.answer(*(each.astype("f8") for each in inputs)).astype(split(problem.result)[1], order="C")
    check_files(paths, chip, lambda out: [*inputs, out], want, problem.error, **stated_launch(paths[0]))
