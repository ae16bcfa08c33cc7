"""MXFP4: 4-bit floats, two to a byte with the first in the low bits, and one E8M0 scale for each 32 of a row."""

from __future__ import annotations

from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Unpack

import lanewise as lw
from lanewise.ir.diagnostics import Error
from lanewise.kernels import gemm, host
from lanewise.kernels.gemm import STEP_BYTES, THREADS, TILE
from lanewise.kernels.tiles import Step, pipeline, two_waves

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from lanewise.kernels.host import NDArray, TypeLike

GROUP = 32  # values that share a scale
PER_LANE = 8  # one word of packed values
PER_WORKGROUP = THREADS * PER_LANE
_NAN_SCALE = 255
_TOP_EXPONENT = 2  # of fp4's largest value, 6

Bytes = lw.Array[lw.u8, 2]


def _place() -> tuple[lw.Integer, lw.Integer]:
    return lw.block_id.x, lw.block_id.y * PER_WORKGROUP + lw.thread_id.x * PER_LANE


@cache
def quantize_mxfp4_kernel(dtype: TypeLike = lw.f32) -> lw.Kernel:
    """From [M, K] to [M, K / 2] bytes and [M, K / 32] scales, on a grid of (M, K / 2048); all rounded up."""
    dtype = host.element_type(dtype, host.FLOATS, "the input's type")

    @lw.kernel(block=THREADS)
    def quantize_mxfp4(X: lw.Array[dtype, 2], packed: Bytes, scales: Bytes) -> None:
        row, column = _place()
        values = lw.f32(X.load(row, column, count=PER_LANE))
        # As integers, sizes keep their order, and infinities and NaNs have the highest exponent.
        largest = max(lw.bitcast(abs(values), lw.u32))
        exponent = lw.wave_max(largest, GROUP // PER_LANE, all_active=True) >> 23
        finite = exponent < _NAN_SCALE
        scale = lw.maximum(exponent, _TOP_EXPONENT) - _TOP_EXPONENT
        inverse = lw.bitcast((254 - scale) << 23, lw.f32)
        scaled = lw.minimum(lw.maximum(values * inverse, lw.f4e2m1fn.min), lw.f4e2m1fn.max)
        packed.store(row, column // 2, lw.bitcast(lw.f4e2m1fn(lw.where(finite, scaled, 0.0)), lw.u8))
        if column % GROUP == 0:
            scales.store(row, column // GROUP, lw.u8(scale if finite else _NAN_SCALE))

    return quantize_mxfp4


@cache
def dequantize_mxfp4_kernel(dtype: TypeLike = lw.f32) -> lw.Kernel:
    """The way back, on the same grid."""
    dtype = host.element_type(dtype, host.FLOATS, "the result's type")

    @lw.kernel(block=THREADS)
    def dequantize_mxfp4(packed: Bytes, scales: Bytes, X: lw.Array[dtype, 2]) -> None:
        row, column = _place()
        values = lw.bitcast(packed.load(row, column // 2, count=PER_LANE // 2), lw.f4e2m1fn)
        X.store(row, column, lw.dequantize(values, scales.load(row, column // GROUP), dtype))

    return dequantize_mxfp4


@cache
def matmul_mxfp4_kernel(out: TypeLike | None = None) -> lw.Kernel:
    """`C = A @ B.T` for A of [M, K] and B of [N, K] values, on a grid of (N / 128, M / 128), rounded up."""
    out, depth = gemm.result_type(lw.f4e2m1fn, out), STEP_BYTES * 2

    @lw.kernel(block=THREADS, waves_per_eu=two_waves)
    def matmul_mxfp4(A: Bytes, A_scales: Bytes, B: Bytes, B_scales: Bytes, C: lw.Array[out, 2]) -> None:
        rows, columns, wave_m, wave_n = gemm.wave_tile()
        mma = lw.matrix(rows, columns, depth // 2, a=lw.f4e2m1fn, scaled=True)

        def multiply(acc: lw.Fragment, step: Step) -> lw.Fragment:
            tile_a, scales_a, tile_b, scales_b = step.tiles
            for k in lw.unroll(0, depth, mma.k):
                a, b = mma.load_a(tile_a, wave_m, k), mma.load_b(tile_b, wave_n, k)
                acc = mma(
                    a, b, acc, mma.load_scale_a(scales_a, wave_m, k), mma.load_scale_b(scales_b, wave_n, k)
                )
            return acc

        m, n = lw.block_id.y * TILE, lw.block_id.x * TILE
        sources, widths = (A[m:], A_scales[m:], B[n:], B_scales[n:]), (STEP_BYTES, depth // GROUP) * 2
        streams = [lw.stream(source, (TILE, width)) for source, width in zip(sources, widths)]
        acc = pipeline(streams, mma.zeros(), multiply, streams[0].steps, streams[0].steps)
        mma.store(C, m + wave_m, n + wave_n, out(acc))

    return matmul_mxfp4


def quantize_mxfp4(x: ArrayLike, *, chip: str, **options: Unpack[host.Options]) -> tuple[NDArray, NDArray]:
    """The packed values and the scales of `x`, along its last axis, as two uint8 arrays."""
    x, dtype = host.operand(x, "x", host.FLOATS)
    packed, scales = (
        host.empty((*x.shape[:-1], host.ceil_div(x.shape[-1], size)), lw.u8) for size in (2, GROUP)
    )
    rows = [host.as_rows(each) for each in (x, packed, scales)]
    host.launch(quantize_mxfp4_kernel(dtype), *rows, chip=chip, grid=_grid(rows[0]), options=options)
    return packed, scales


def dequantize_mxfp4(
    packed: ArrayLike,
    scales: ArrayLike,
    *,
    chip: str,
    columns: int | None = None,
    dtype: TypeLike = lw.f32,
    **options: Unpack[host.Options],
) -> NDArray:
    """The values again. `columns` is the length of the last axis, which is needed if it was odd."""
    packed, scales = _quantized(packed, scales, "packed", "scales")
    most = 2 * packed.shape[-1]
    if columns is not None and (not isinstance(columns, Integral) or columns not in (most, max(most - 1, 0))):
        raise Error(f"{packed.shape[-1]} bytes hold {most} columns or one less, not {columns!r}")
    dtype = host.element_type(dtype, host.FLOATS, "the result's type")
    x = host.empty((*packed.shape[:-1], most if columns is None else columns), dtype)
    rows = [host.as_rows(each) for each in (packed, scales, x)]
    host.launch(dequantize_mxfp4_kernel(dtype), *rows, chip=chip, grid=_grid(rows[2]), options=options)
    return x


def matmul_mxfp4(
    a: ArrayLike,
    a_scales: ArrayLike,
    b: ArrayLike,
    b_scales: ArrayLike,
    *,
    chip: str,
    dtype: TypeLike | None = None,
    **options: Unpack[host.Options],
) -> NDArray:
    """`a @ b.T`, simulated, for a and b as `quantize_mxfp4` gives them: both are packed along K."""
    a, a_scales = _quantized(a, a_scales, "a", "a_scales")
    b, b_scales = _quantized(b, b_scales, "b", "b_scales")
    gemm.require_instruction(lw.f4e2m1fn, chip, among=(), scaled=True)
    if b.ndim != 2 or a.shape[-1] != b.shape[-1]:
        raise Error(
            f"cannot multiply: {host.shapes(a=a, b=b)}", help="a is [..., M, K / 2], and b is [N, K / 2]"
        )
    out = gemm.result_type(lw.f4e2m1fn, dtype)
    c = host.empty((*a.shape[:-1], len(b)), out)
    rows = [host.as_rows(each) for each in (a, a_scales, b, b_scales, c)]
    host.launch(matmul_mxfp4_kernel(out), *rows, chip=chip, grid=gemm.grid_for(rows[-1]), options=options)
    return c


def _grid(rows: NDArray) -> tuple[int, int]:
    return len(rows), host.ceil_div(rows.shape[1], PER_WORKGROUP)


def _quantized(packed: ArrayLike, scales: ArrayLike, name: str, scales_name: str) -> tuple[NDArray, NDArray]:
    packed, _ = host.operand(packed, name, [lw.u8])
    scales, _ = host.operand(scales, scales_name, [lw.u8, lw.f8e8m0fnu])
    needed = (*packed.shape[:-1], host.ceil_div(2 * packed.shape[-1], GROUP))
    if scales.shape != needed:
        raise Error(
            f"{scales_name} must have shape {needed}, but has {scales.shape}",
            help=f"there is one scale for each {GROUP // 2} bytes along the last axis of {name}",
        )
    return packed, scales.view(packed.dtype)
