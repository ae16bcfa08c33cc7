"""Flash attention, forward: softmax(Q @ K.T * scale) @ V, without ever storing the scores."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from math import e, inf, log2, prod
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, Unpack

import lanewise as lw
from lanewise.hardware.chips import Chip, Feature
from lanewise.ir.diagnostics import Error
from lanewise.kernels import gemm, host
from lanewise.kernels.tiles import Step, has_large_fragments, pipeline, two_waves

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from lanewise.kernels.host import NDArray, TypeLike

QUERIES = 128  # for one workgroup
WIDEST = 128  # columns of the result for one workgroup
INPUTS = (lw.f16, lw.bf16)


class Softmax(NamedTuple):
    """Each row's sums of weights and of weighted values, relative to its highest score so far."""

    highest: lw.Fragment
    total: lw.Fragment
    sums: tuple[lw.Fragment, ...]  # side by side

    @staticmethod
    def start(pv: lw.Matrix, width: int) -> Softmax:
        """The highest score starts finite, as -inf - -inf is NaN."""
        return Softmax(pv.per_row(lw.f32.min), pv.per_row(0), (pv.zeros(),) * (width // pv.n))

    def add(
        self, qk: lw.Matrix, scores: lw.Fragment, pv: lw.Matrix, values: Iterable[lw.Fragment]
    ) -> Softmax:
        """The weights are 2 ** scores, and `values` has an operand for each of the sums."""
        highest = lw.maximum(self.highest, qk.row_max(scores))
        # Chips add two at a time, but LLVM subtracts one by one.
        weights, shrink = lw.fast_exp2(scores + -highest), lw.fast_exp2(self.highest - highest)
        total, rounded, sums = self.total * shrink + qk.row_sum(weights), pv.a(weights), list(self.sums)
        for number, fragment in enumerate(values):
            sums[number] = pv(rounded, fragment, sums[number] * shrink)
            lw.schedule_barrier()  # LLVM would load all fragments first, and run out of registers.
        return Softmax(highest, total, tuple(sums))


def flash_attention_kernel(dtype: TypeLike, head_size: int, *, causal: bool = False) -> lw.Kernel:
    """For arrays of [batch, head, position, size], with sizes up to `head_size`; K and V may have fewer heads.

    The grid is (queries / 128, batches * heads, V's size / 128), rounded up.
    """
    dtype = host.element_type(dtype, INPUTS, "the inputs' type")
    return _kernel(dtype, host.count(head_size, "head_size"), bool(causal))


def _waves(chip: Chip) -> int:
    """Each takes as many queries as the chip's largest instruction has rows."""
    return QUERIES // (32 if Feature.MFMA in chip.has else 16)


def _width(head_size: int) -> int:
    return next((size for size in (32, 64, 128) if head_size <= size), 256)


@cache
def _kernel(dtype: lw.DType, head_size: int, causal: bool) -> lw.Kernel:
    Heads: TypeAlias = lw.Array[dtype, 4]
    width = min(_width(head_size), WIDEST)

    @lw.kernel(waves=_waves, waves_per_eu=two_waves)
    def flash_attention(Q: Heads, K: Heads, V: Heads, Out: Heads, scale: lw.f32) -> None:
        widest = max(Q.shape[3], min(V.shape[3], WIDEST))
        assert widest <= head_size, f"this kernel was made for heads of up to {head_size}"
        batch, head = lw.block_id.y // Q.shape[1], lw.block_id.y % Q.shape[1]
        shared = head // (Q.shape[1] // K.shape[1])
        q, k, v = Q[batch, head], K[batch, shared], V[batch, shared].T
        first_query, first_column = lw.block_id.x * QUERIES, lw.block_id.z * WIDEST
        if first_query >= q.shape[0]:
            return
        rows, depth, piece = QUERIES // _waves(lw.chip()), _width(head_size), min(width, 64)
        keys = 64 if depth <= WIDEST else 32
        if has_large_fragments():
            depth, piece, keys = min(depth, WIDEST), 16, 32
        if head_size > depth:  # Only a head's first piece stays in registers, and goes through LDS.
            depth = piece = 32
        qk, pv = lw.matrix(rows, keys, piece, a=dtype), lw.matrix(rows, piece, keys, a=dtype)
        row = first_query + lw.wave_id() * rows
        queries = [qk.load_a(q, row, column) for column in range(0, depth, piece)]

        def attend(state: Softmax, step: Step) -> Softmax:
            first_key, (tile_k, tile_v), scores = step.number * keys, step.tiles, qk.zeros()
            for number, fragment in enumerate(queries):
                scores = qk(fragment, qk.load_b(tile_k, 0, number * piece), scores)
                lw.schedule_barrier()
            for column in lw.no_unroll(depth, q.shape[1], piece) if head_size > depth else ():
                scores = qk(qk.load_a(q, row, column), qk.load_b(k, first_key, column), scores)
            scores *= scale * log2(e)
            if step.at_edge:
                last_key = lw.minimum(qk.row_index(row), k.shape[0] - 1) if causal else k.shape[0] - 1
                scores = lw.where(qk.column_index(first_key) <= last_key, scores, -inf)
            return state.add(qk, scores, pv, (pv.load_b(tile_v, first) for first in range(0, width, piece)))

        # Up to CDNA3, a lane has its weights in runs of four, and so reads its values 8 bytes at a time.
        short_runs = Feature.MFMA in lw.chip().has and Feature.DS_READ_TR not in lw.chip().has
        stream_k = lw.stream(k, (keys, depth), along=0)
        stream_v = lw.stream(v[first_column:], (width, keys), swizzle=8 if short_runs else 16)
        steps = min(stream_k.steps, (first_query + QUERIES) // keys) if causal else stream_k.steps
        plain_steps = first_query // keys if causal else steps
        state = pipeline((stream_k, stream_v), Softmax.start(pv, width), attend, steps, plain_steps)
        inverse = 1.0 / state.total if k.shape[0] else qk.per_row(0)
        for number, acc in enumerate(state.sums):
            pv.store(Out[batch, head], row, first_column + number * piece, dtype(acc * inverse))

    return flash_attention


def flash_attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    *,
    chip: str,
    causal: bool = False,
    scale: float | None = None,
    **options: Unpack[host.Options],
) -> NDArray:
    """Simulated, for arrays of [..., position, size]. With `causal`, query i sees keys 0 to i."""
    q, dtype = host.operand(q, "q", INPUTS, rank=2)
    k, v = (host.operand(each, f"{name}, like q,", [dtype], rank=2)[0] for name, each in (("k", k), ("v", v)))
    gemm.require_instruction(dtype, chip, INPUTS)
    out = host.empty((*q.shape[:-1], v.shape[-1]), dtype)
    Q, K, V, _ = arrays = [_as_heads(each) for each in (q, k, v, out)]
    heads_fit = Q.shape[1] % K.shape[1] == 0 if K.shape[1] else not Q.shape[1]
    if (
        q.shape[-1] != k.shape[-1]
        or k.shape[:-1] != v.shape[:-1]
        or q.shape[:-3] != k.shape[:-3]
        or not heads_fit
    ):
        raise Error(
            f"these do not fit together: {host.shapes(q=q, k=k, v=v)}",
            help="q is [..., H, L, D], k is [..., G, S, D] and v is [..., G, S, E], where G divides H",
        )
    if scale is None:
        scale = max(q.shape[-1], 1) ** -0.5
    size = max(q.shape[-1], min(v.shape[-1], WIDEST))
    kernel = flash_attention_kernel(
        dtype, max(size, _width(size)), causal=causal
    )  # Near sizes share a kernel.
    grid = host.ceil_div(Q.shape[2], QUERIES), prod(Q.shape[:2]), host.ceil_div(V.shape[3], WIDEST)
    host.launch(kernel, *arrays, scale, chip=chip, grid=grid, options=options)
    return out


def _as_heads(array: NDArray) -> NDArray:
    return host.unit_stride(array.reshape(prod(array.shape[:-3]), *(1, *array.shape)[-3:]))
