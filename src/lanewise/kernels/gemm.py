"""Matrix products, on tiles that a workgroup shares through LDS."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Unpack

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from lanewise.ir.diagnostics import Error, listed
from lanewise.kernels import host
from lanewise.kernels.tiles import Step, has_large_fragments, multiply_tiles, pipeline, two_waves
from lanewise.target import find_chip

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from lanewise.kernels.host import NDArray, TypeLike

TILE = 128  # rows and columns of the result for one workgroup
STEP_BYTES = 128  # of each row of A and B in one step: a cache line
THREADS = 256
FP8 = (lw.f8e4m3fnuz, lw.f8e5m2fnuz, lw.f8e4m3fn, lw.f8e5m2)
INPUTS = (lw.f16, lw.bf16, *FP8, lw.i8)


def wave_tile() -> tuple[int, int, lw.Integer, lw.Integer]:
    """The rows, columns, first row and first column of this wave's part of the tile."""
    rows, columns = TILE // 2, TILE * 2 * lw.wave_size() // THREADS
    return rows, columns, lw.wave_id() % 2 * rows, lw.wave_id() // 2 * columns


def matmul_kernel(
    dtype: TypeLike, out: TypeLike | None = None, *, transposed_a: bool = False, transposed_b: bool = False
) -> lw.Kernel:
    """`C = A @ B`, on a grid of (N / 128, M / 128), rounded up. A transposed input is [K, M], or [N, K]."""
    dtype = host.element_type(dtype, INPUTS, "the inputs' type")
    return _kernel(dtype, result_type(dtype, out), bool(transposed_a), bool(transposed_b))


def result_type(inputs: lw.DType, wanted: TypeLike | None) -> lw.DType:
    allowed = host.FLOATS if inputs.is_float else (lw.i32,)
    return allowed[0] if wanted is None else host.element_type(wanted, allowed, "the result's type")


@cache
def _kernel(dtype: lw.DType, out: lw.DType, transposed_a: bool, transposed_b: bool) -> lw.Kernel:
    depth = STEP_BYTES * 8 // dtype.bits

    @lw.kernel(block=THREADS, waves_per_eu=two_waves)
    def matmul(A: lw.Array[dtype, 2], B: lw.Array[dtype, 2], C: lw.Array[out, 2]) -> None:
        rows, columns, wave_m, wave_n = wave_tile()
        mma = lw.matrix(rows, columns, 16 if has_large_fragments() else depth // 2, a=dtype)

        def multiply(acc: lw.Fragment, step: Step) -> lw.Fragment:
            return multiply_tiles(mma, step.tiles[0], wave_m, step.tiles[1], wave_n, acc)

        m, n = lw.block_id.y * TILE, lw.block_id.x * TILE
        a = lw.stream((A.T if transposed_a else A)[m:], (TILE, depth))
        b = lw.stream((B if transposed_b else B.T)[n:], (TILE, depth))
        acc = pipeline((a, b), mma.zeros(), multiply, a.steps, a.steps)
        mma.store(C, m + wave_m, n + wave_n, out(acc))

    return matmul


def grid_for(result: NDArray) -> tuple[int, int]:
    return host.ceil_div(result.shape[-1], TILE), host.ceil_div(result.shape[-2], TILE)


def require_instruction(
    dtype: lw.DType, chip: str, among: Sequence[lw.DType] = INPUTS, scaled: bool = False
) -> None:
    """Refuses a chip that cannot multiply this type, and says what it can, and which chips can."""

    def has(chip: str, dtype: lw.DType) -> bool:
        return bool(lw.matrix(TILE, TILE, TILE, a=dtype, scaled=scaled).instruction(chip))

    if not has(find_chip(chip).name, dtype):
        usable = [each.numpy for each in among if has(chip, each)]
        raise Error(
            f"{chip} has no matrix instruction for {dtype.numpy}",
            help=f"use {listed([name for name in CHIPS if has(name, dtype)], 'or')}"
            + (f"; on {chip}, use {listed(usable, 'or')}" if usable else ""),
        )


def matmul(
    a: ArrayLike, b: ArrayLike, *, chip: str, dtype: TypeLike | None = None, **options: Unpack[host.Options]
) -> NDArray:
    """`a @ b`, simulated. The result is float32 or int32, as it is summed, unless `dtype` says otherwise."""
    a, kind = host.operand(a, "a", INPUTS)
    b, _ = host.operand(b, "b, like a,", [kind])
    require_instruction(kind, chip)
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if left.shape[-1] != right.shape[-2]:
        raise Error(
            f"cannot multiply: {host.shapes(a=a, b=b)}", help="a is [..., M, K], and b is [..., K, N]"
        )
    left, right = host.broadcast({"a": left, "b": right}, kept=2)
    turned = [each.strides[-1] != each.itemsize == each.strides[-2] for each in (left, right)]
    kernel = matmul_kernel(kind, dtype, transposed_a=turned[0], transposed_b=turned[1])
    c = host.empty((*left.shape[:-1], right.shape[-1]), result_type(kind, dtype))
    for batch in product(*map(range, c.shape[:-2])):
        inputs = [
            host.unit_stride(each[batch].T if turn else each[batch])
            for each, turn in zip((left, right), turned)
        ]
        host.launch(kernel, *inputs, c[batch], chip=chip, grid=grid_for(c), options=options)
    return c[..., 0 if a.ndim == 1 else slice(None), 0 if b.ndim == 1 else slice(None)][()]
