"""Triton's side of triton_compile.py. As a program, it compiles the kernel that its argument names."""

import os
import sys
import tempfile
from pathlib import Path

os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"
sys.path.append(str(Path(__file__).parents[2] / "tests"))

import triton
import triton.language as tl
from support.samples.triton import matmul, softmax, vector_add
from triton.backends.compiler import GPUTarget


@triton.jit
def long_softmax(x, out, columns, BLOCK: tl.constexpr):
    first = tl.program_id(0) * columns
    highest, total = tl.full((BLOCK,), -3e38, tl.float32), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, columns, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + first + at, mask=at < columns, other=-float("inf"))
        higher = tl.maximum(highest, values)
        total = total * tl.exp(highest - higher) + tl.exp(values - higher)
        highest = higher
    top = tl.max(highest, axis=0)
    scale = 1.0 / tl.sum(total * tl.exp(highest - top), axis=0)
    for start in range(0, columns, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + first + at, mask=at < columns)
        tl.store(out + first + at, tl.exp(values - top) * scale, mask=at < columns)


TILES = {"BM": 128, "BN": 128, "BK": 64}
# The function, the types of its arguments, its constants, and how many arguments are multiples of 16.
KERNELS = {
    "add": (vector_add, "*fp32 *fp32 *fp32 i32", {"BLOCK": 1024}, 4),
    "softmax": (softmax, "*fp32 *fp32 i32", {"BLOCK": 1024}, 3),
    "GEMM": (matmul, "*fp16 *fp16 *fp32 i32 i32 i32", TILES, 6),
    "softmax of any length": (long_softmax, "*fp32 *fp32 i32", {"BLOCK": 1024}, 2),
    "GEMM of any shape": (matmul, "*fp16 *fp16 *fp32 i32 i32 i32", TILES, 3),
}


def build(name):
    function, types, constants, aligned = KERNELS[name]
    signature = dict(zip(function.arg_names, types.split() + ["constexpr"] * len(constants)))
    hints = {(position,): [["tt.divisibility", 16]] for position in range(aligned)}
    source = triton.compiler.ASTSource(function, signature, constants, hints)
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        return triton.compile(source, GPUTarget("hip", "gfx942", 64), {"num_warps": 4}).asm["hsaco"]


if __name__ == "__main__":
    build(sys.argv[1])
