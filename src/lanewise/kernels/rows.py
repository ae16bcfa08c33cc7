"""Softmax and RMSNorm: one workgroup to a row, which it reads twice in 16-byte pieces, and sums in f32."""

from __future__ import annotations

from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Unpack

import lanewise as lw
from lanewise.ir.diagnostics import Error
from lanewise.kernels import host
from lanewise.language.lanes import Reduction

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from lanewise.kernels.host import NDArray, TypeLike

THREADS = 256
INFINITY = float("inf")


def _over_workgroup(value: lw.Number, reduce: Reduction) -> lw.LaneValue:
    """Reduces within each wave on DPP, and then the waves' results in the same way."""
    waves = THREADS // lw.wave_size()
    partial = lw.lds(waves, lw.f32)
    partial[lw.wave_id()] = reduce(value, all_active=True)
    lw.lds_barrier()
    return reduce(partial[lw.lane_id() % waves], waves, all_active=True)


def _pieces(row: lw.Array, width: int) -> range:
    return range(lw.thread_id.x * width, row.shape[0], THREADS * width)


@cache
def softmax_kernel(dtype: TypeLike = lw.f32) -> lw.Kernel:
    """The softmax of each row of X, on a grid of one workgroup for each row."""
    dtype = host.element_type(dtype, host.FLOATS, "the input's type")
    width = 128 // dtype.bits

    @lw.kernel(block=THREADS)
    def softmax(X: lw.Array[dtype, 2], Y: lw.Array[dtype, 2]) -> None:
        x, y = X[lw.block_id.x], Y[lw.block_id.x]
        # The sum is kept relative to the highest so far. That starts finite, as -inf - -inf is NaN.
        highest, total = lw.f32(lw.f32.min), lw.f32(0)
        for column in _pieces(x, width):
            values = lw.f32(x.load(column, count=width, fill=-INFINITY))
            higher = lw.maximum(highest, max(values))
            highest, total = higher, total * lw.exp(highest - higher) + sum(lw.exp(values - higher))
        top = _over_workgroup(highest, lw.wave_max)
        scale = 1.0 / _over_workgroup(total * lw.exp(highest - top), lw.wave_sum)
        for column in _pieces(x, width):
            y.store(column, dtype(lw.exp(lw.f32(x.load(column, count=width)) - top) * scale))

    return softmax


@cache
def rms_norm_kernel(dtype: TypeLike = lw.f32) -> lw.Kernel:
    """Each row of X over its root mean square, times an f32 weight, on a grid of one workgroup for each row."""
    dtype = host.element_type(dtype, host.FLOATS, "the input's type")
    width = 128 // dtype.bits

    @lw.kernel(block=THREADS)
    def rms_norm(X: lw.Array[dtype, 2], weight: lw.Array[lw.f32], Y: lw.Array[dtype, 2], eps: lw.f32) -> None:
        x, y = X[lw.block_id.x], Y[lw.block_id.x]
        squares = lw.f32(0)
        for column in _pieces(x, width):
            squares += sum(lw.f32(x.load(column, count=width)) ** 2)
        scale = 1.0 / lw.sqrt(_over_workgroup(squares, lw.wave_sum) / x.shape[0] + eps)
        for column in _pieces(x, width):
            y.store(column, dtype(x.load(column, count=width) * scale * weight.load(column, count=width)))

    return rms_norm


def softmax(x: ArrayLike, *, chip: str, axis: int = -1, **options: Unpack[host.Options]) -> NDArray:
    """`exp(x - max) / sum(exp(x - max))` along an axis, simulated."""
    x, dtype = host.operand(x, "x", host.FLOATS)
    if not isinstance(axis, Integral) or not -x.ndim <= axis < x.ndim:
        raise Error(f"axis must be from {-x.ndim} to {x.ndim - 1} for x of shape {x.shape}, not {axis!r}")
    x = x.swapaxes(axis, -1)
    rows, y = host.as_rows(x), host.empty(x.shape, dtype)
    host.launch(softmax_kernel(dtype), rows, host.as_rows(y), chip=chip, grid=len(rows), options=options)
    return y.swapaxes(axis, -1)


def rms_norm(
    x: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    chip: str,
    eps: float = 1e-6,
    **options: Unpack[host.Options],
) -> NDArray:
    """`x / sqrt(mean(x ** 2) + eps) * weight` along the last axis, simulated."""
    x, dtype = host.operand(x, "x", host.FLOATS)
    weights = host.empty(x.shape[-1:], lw.f32)
    given = None if weight is None else host.operand(weight, "weight", host.FLOATS)[0]
    if given is not None and given.shape != weights.shape:
        raise Error(f"weight must have shape {weights.shape}, but {host.shapes(x=x, weight=given)}")
    weights[:] = 1 if given is None else given
    rows, y = host.as_rows(x), host.empty(x.shape, dtype)
    arguments = rows, weights, host.as_rows(y), eps
    host.launch(rms_norm_kernel(dtype), *arguments, chip=chip, grid=len(rows), options=options)
    return y
