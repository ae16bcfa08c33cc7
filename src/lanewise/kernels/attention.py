"""Flash attention, forward: softmax(Q @ K.T * scale) @ V, without ever storing the scores."""

from functools import cache
from math import e, inf, log2, prod
from numbers import Integral
from typing import Any

import lanewise as lw
from lanewise.ir.diagnostics import Error
from lanewise.kernels import gemm, host
from lanewise.kernels.tiles import fetch, has_large_fragments, multiply_tiles, stash

WAVES, WAVE_QUERIES = 4, 16
QUERIES = WAVES * WAVE_QUERIES  # for one workgroup
WIDEST = 128  # columns of a tile; a wider head takes several
INPUTS = (lw.f16, lw.bf16)


def flash_attention_kernel(dtype: Any, head_size: int, *, causal: bool = False) -> lw.Kernel:
    """For arrays of [batch, head, position, size], with sizes up to `head_size`; K and V may have fewer heads.

    The grid is (queries / 64, batches * heads, V's size / 128), rounded up.
    """
    if not isinstance(head_size, Integral) or head_size < 0:
        raise Error(f"head_size must be an integer of at least 0, not {head_size!r}")
    width = next((size for size in (32, 64) if head_size <= size), WIDEST)
    return _kernel(
        host.element_type(dtype, INPUTS, "the inputs' type"), width, head_size > WIDEST, bool(causal)
    )


@cache
def _kernel(dtype: lw.DType, width: int, wide: bool, causal: bool) -> lw.Kernel:
    Heads = lw.Array[dtype, 4]

    @lw.kernel(waves=WAVES)
    def flash_attention(Q: Heads, K: Heads, V: Heads, Out: Heads, scale: lw.f32) -> None:
        batch, head = divmod(lw.block_id.y, Q.shape[1])
        shared = head // (Q.shape[1] // K.shape[1])
        q, k, v = Q[batch, head], K[batch, shared], V[batch, shared].T
        first_query, first_column = lw.block_id.x * QUERIES, lw.block_id.z * WIDEST
        wave_row = lw.wave_id() * WAVE_QUERIES

        keys, depth = lw.wave_size(), 16 if has_large_fragments() else 32  # in one step, and in one product
        qk, pv = (lw.matrix(WAVE_QUERIES, columns, depth, a=dtype) for columns in (keys, width))
        # Swizzling four tiles would take too many registers for addresses.
        shapes = (QUERIES, width), (keys, width), (width, keys), (QUERIES, keys)
        tile_q, tile_k, tile_v, tile_p = (lw.lds(shape, dtype, pad=8) for shape in shapes)
        if not wide:
            stash(fetch(tile_q, q, first_query, 0))

        def scores_of(first_key: Any) -> Any:
            scores = qk.zeros()
            for column in range(0, q.shape[1], width) if wide else [0]:
                if wide:
                    stash(fetch(tile_q, q, first_query, column))
                stash(fetch(tile_k, k, first_key, column))
                lw.lds_barrier()
                scores = multiply_tiles(qk, tile_q, wave_row, tile_k, 0, scores)
                if wide:
                    lw.lds_barrier()
            last_key = k.shape[0] - 1
            if causal:
                last_key = lw.minimum(qk.rows(first_query + wave_row), last_key)
            return lw.where(qk.columns(first_key) <= last_key, scores * (scale * log2(e)), -inf)

        # Sums are kept relative to each row's highest score so far. That starts finite, as -inf - -inf is NaN.
        highest, total, acc = qk.per_row(lw.f32.min), qk.zeros(), pv.zeros()
        for first_key in range(0, min(k.shape[0], first_query + QUERIES) if causal else k.shape[0], keys):
            # The values are in flight until the weights are ready, if there are registers for them.
            values = None if wide else fetch(tile_v, v, first_column, first_key)
            scores = scores_of(first_key)
            higher = lw.maximum(highest, qk.row_max(scores))
            weights, shrink = lw.fast_exp2(scores - higher), lw.fast_exp2(highest - higher)
            highest, total = higher, total * shrink + weights
            qk.store(tile_p, wave_row, 0, dtype(weights))
            stash(values or fetch(tile_v, v, first_column, first_key))
            lw.lds_barrier()
            acc = multiply_tiles(pv, tile_p, wave_row, tile_v, 0, acc * shrink)
        inverse = 1.0 / qk.row_sum(total) if k.shape[0] else qk.per_row(0)
        pv.store(Out[batch, head], first_query + wave_row, first_column, dtype(acc * inverse))

    return flash_attention


def flash_attention(
    q: Any, k: Any, v: Any, *, chip: str, causal: bool = False, scale: float | None = None, **options: Any
) -> Any:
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
    kernel = flash_attention_kernel(dtype, max(q.shape[-1], min(v.shape[-1], WIDEST)), causal=causal)
    grid = host.ceil_div(Q.shape[2], QUERIES), prod(Q.shape[:2]), host.ceil_div(V.shape[3], WIDEST)
    host.launch(kernel, *arrays, scale, chip=chip, grid=grid, options=options)
    return out


def _as_heads(array: Any) -> Any:
    return host.unit_stride(array.reshape(prod(array.shape[:-3]), *(1, *array.shape)[-3:]))
