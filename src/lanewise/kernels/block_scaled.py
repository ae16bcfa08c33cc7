"""An fp8 product with f32 scales: one for each 128 values of a row of A, and one for each 128x128 block of B."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Unpack

import lanewise as lw
from lanewise.ir.diagnostics import Error
from lanewise.kernels import gemm, host
from lanewise.kernels.gemm import THREADS, TILE
from lanewise.kernels.tiles import Step, multiply_tiles, pipeline, shortest_k, two_waves

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from lanewise.kernels.host import NDArray, TypeLike

BLOCK = 128  # values along K that share a scale; as the tile has as many columns, a step has one scale of B

Scales = lw.Strided[lw.f32, 2]


def matmul_block_scaled_kernel(dtype: TypeLike, out: TypeLike | None = None) -> lw.Kernel:
    """`C = A @ B.T` for A of [M, K] and B of [N, K], on a grid of (N / 128, M / 128), rounded up."""
    dtype = host.element_type(dtype, gemm.FP8, "the inputs' type")
    return _kernel(dtype, gemm.result_type(dtype, out))


@cache
def _kernel(dtype: lw.DType, out: lw.DType) -> lw.Kernel:
    Values = lw.Array[dtype, 2]

    @lw.kernel(block=THREADS, waves_per_eu=two_waves)
    def matmul_block_scaled(
        A: Values, A_scales: Scales, B: Values, B_scales: Scales, C: lw.Array[out, 2]
    ) -> None:
        rows, columns, wave_m, wave_n = gemm.wave_tile()
        mma = lw.matrix(rows, columns, BLOCK // 2, a=dtype)
        if not mma.instruction(lw.chip().name):  # The fragments widen as they are loaded.
            mma = lw.matrix(rows, columns, shortest_k(lw.f16), a=lw.f16)
        depth = BLOCK if mma.a is dtype else BLOCK // 2  # Less is in flight, and so in registers.
        m, n = lw.block_id.y * TILE, lw.block_id.x * TILE
        own_rows = lw.minimum(mma.row_index(m + wave_m), A.shape[0] - 1)

        def multiply(acc: lw.Fragment, step: Step) -> lw.Fragment:
            block = step.number // (BLOCK // depth)
            scale = A_scales[own_rows, block] * B_scales[lw.block_id.x, block]
            return lw.fma(
                multiply_tiles(mma, step.tiles[0], wave_m, step.tiles[1], wave_n, mma.zeros()), scale, acc
            )

        a, b = lw.stream(A[m:], (TILE, depth)), lw.stream(B[n:], (TILE, depth))
        mma.store(C, m + wave_m, n + wave_n, out(pipeline((a, b), mma.zeros(), multiply, a.steps, a.steps)))

    return matmul_block_scaled


def matmul_block_scaled(
    a: ArrayLike,
    a_scales: ArrayLike,
    b: ArrayLike,
    b_scales: ArrayLike,
    *,
    chip: str,
    dtype: TypeLike | None = None,
    **options: Unpack[host.Options],
) -> NDArray:
    """`(a * a_scales) @ (b * b_scales).T`, simulated, with each scale repeated over its block."""
    a, kind = host.operand(a, "a", gemm.FP8)
    b, _ = host.operand(b, "b, like a,", [kind], rank=2)
    a_scales, _ = host.operand(a_scales, "a_scales", [lw.f32])
    b_scales, _ = host.operand(b_scales, "b_scales", [lw.f32])
    gemm.require_instruction(lw.f16, chip, among=())
    blocks = host.ceil_div(a.shape[-1], BLOCK)
    needed = (len(b), a.shape[-1]), (*a.shape[:-1], blocks), (host.ceil_div(len(b), BLOCK), blocks)
    if (b.shape, a_scales.shape, b_scales.shape) != needed:
        raise Error(
            f"these do not fit together: {host.shapes(a=a, a_scales=a_scales, b=b, b_scales=b_scales)}",
            help="a is [..., M, K], a_scales [..., M, K / 128], b [N, K] and b_scales [N / 128, K / 128], rounded up",
        )
    c = host.empty((*a.shape[:-1], len(b)), gemm.result_type(kind, dtype))
    rows = [host.as_rows(each) for each in (a, a_scales, b, b_scales, c)]
    host.launch(
        matmul_block_scaled_kernel(kind, dtype),
        *rows,
        chip=chip,
        grid=gemm.grid_for(rows[-1]),
        options=options,
    )
    return c
