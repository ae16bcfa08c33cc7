"""Has FlyDSL compile one of these kernels, and leaves its dumps in the current folder.

Each function gives a kernel on tensors. The last tensor is the result.
"""

import json
import os
import sys
from pathlib import Path

REQUEST = json.loads(sys.argv[1])
os.environ |= {
    "FLYDSL_GPU_ARCH": REQUEST["chip"],
    "COMPILE_ONLY": "1",
    "FLYDSL_DUMP_IR": "1",
    "FLYDSL_DUMP_DIR": ".",
}
os.environ["ROCM_PATH"] = str(Path(__file__).parents[3] / "build/rocm")

import flydsl.compiler as flyc  # noqa: E402
import flydsl.expr as fx  # noqa: E402
import torch  # noqa: E402

ADD = fx.ReductionOp.ADD


def gated():
    @flyc.kernel
    def kernel(x: fx.Tensor, y: fx.Tensor, out: fx.Tensor):
        row, column = fx.block_idx.y, fx.block_idx.x * 128 + fx.thread_idx.x
        if column < fx.get_scalar(x.shape[1]):
            gate = x[row, column].to(fx.Float32)
            out[row, column] = gate / (1.0 + fx.exp(-gate)) * fx.tanh(y[row, column].to(fx.Float32))

    return kernel


def normalise():
    @flyc.kernel
    def kernel(x: fx.Tensor, weights: fx.Tensor, out: fx.Tensor):
        row, column = fx.block_idx.x, fx.thread_idx.x
        reduce = fx.coop.BlockScan[fx.Float32, fx.known_block_size()]
        storage = fx.SharedAllocator().allocate(reduce.SharedStorage).peek()
        value = x[row, column]
        squares = reduce.inclusive(value * value, ADD, storage=storage)
        out[row, column] = value * fx.rsqrt(squares + 1.0) * weights[column]

    return kernel


def wave_sums():
    @flyc.kernel
    def kernel(x: fx.Tensor, y: fx.Tensor, out: fx.Tensor):
        thread = fx.thread_idx.x
        before = fx.coop.warp_exclusive_scan(x[thread], ADD, width=32)
        out[thread] = before + fx.coop.warp_reduce(y[thread], fx.ReductionOp.MAX, width=32)

    return kernel


def sort():
    @flyc.kernel
    def kernel(x: fx.Tensor, y: fx.Tensor, out: fx.Tensor):
        thread, radix = fx.thread_idx.x, fx.coop.BlockRadixSort[fx.Int32, 128, 2]
        storage = fx.SharedAllocator().allocate(radix.SharedStorage).peek()
        keys = radix(fx.Vector.from_elements([x[thread], y[thread]]), storage=storage)
        for item in fx.range_constexpr(2):
            out[2 * thread + item] = keys[item]

    return kernel


def histogram():
    @flyc.kernel
    def kernel(x: fx.Tensor, weights: fx.Tensor, out: fx.Tensor):
        for position in range(fx.block_idx.x * 64 + fx.thread_idx.x, fx.get_scalar(fx.size(x)), 128):
            fx.atomic_add(fx.get_iter(out) + (x[position] & 15), weights[position])

    return kernel


def matmul(unit, shape, element, k):
    """One workgroup of four waves for each 32x32 tile of A times B transposed."""

    @flyc.kernel
    def kernel(a: fx.Tensor, b: fx.Tensor, out: fx.Tensor):
        thread, row, column = fx.thread_idx.x, fx.block_idx.x, fx.block_idx.y
        a, b, out = (fx.rocdl.make_buffer_tensor(each) for each in (a, b, out))
        a_tile, b_tile = (
            fx.flat_divide(a, (32, k))[None, None, row, 0],
            fx.flat_divide(b, (32, k))[None, None, column, 0],
        )
        out_tile = fx.flat_divide(out, (32, 32))[None, None, row, column]
        atom = fx.make_mma_atom(getattr(fx.rocdl, unit)(*shape, getattr(fx, element)))
        mma = fx.make_tiled_mma(atom, fx.make_layout((2, 2, 1), (1, 2, 0)))
        own = mma.thr_slice(thread)
        load = fx.make_copy_atom(fx.rocdl.BufferCopy(getattr(fx, element).width), getattr(fx, element))
        store = fx.make_copy_atom(fx.rocdl.BufferCopy(32), fx.Float32)
        left, right, sums = (
            own.make_fragment_A(a_tile),
            own.make_fragment_B(b_tile),
            own.make_fragment_C(out_tile),
        )
        from_a, from_b = (
            fx.make_tiled_copy_A(load, mma).get_slice(thread),
            fx.make_tiled_copy_B(load, mma).get_slice(thread),
        )
        fx.copy(load, from_a.partition_S(a_tile), from_a.retile(left))
        fx.copy(load, from_b.partition_S(b_tile), from_b.retile(right))
        sums.fill(0)
        fx.gemm(atom, sums, left, right, sums)
        to_out = fx.make_tiled_copy_C(store, mma).get_slice(thread)
        fx.copy(store, to_out.retile(sums), to_out.partition_S(out_tile))

    return kernel


def main(kernel, arguments, tensors, block, chip):
    chosen = globals()[kernel](*arguments)

    @flyc.jit
    def launch(first: fx.Tensor, second: fx.Tensor, out: fx.Tensor):
        chosen(first, second, out).launch(grid=(1, 1, 1), block=(block, 1, 1))

    launch(*(torch.zeros(shape, dtype=getattr(torch, dtype)) for shape, dtype in tensors))
    print(
        json.dumps(
            [
                str(path)
                for pattern in ("*/*_reconcile*.mlir", "*/*_llvm_ir.ll")
                for path in Path().glob(pattern)
            ]
        )
    )


main(**REQUEST)
