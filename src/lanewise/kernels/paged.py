"""Attention for decoding: one query a sequence and head, over an fp8 cache of keys and values that is kept in pages."""

from __future__ import annotations

from functools import cache
from math import e, inf, log2
from typing import TYPE_CHECKING, TypeAlias, Unpack

import lanewise as lw
from lanewise.ir.diagnostics import Error
from lanewise.kernels import attention, gemm, host
from lanewise.kernels.attention import Softmax
from lanewise.kernels.tiles import shortest_k

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from lanewise.kernels.host import NDArray, TypeLike

WAVES = 4  # each takes its own keys
HEADS = 16  # of the query, that share their keys and so make the rows of a product
WIDEST = 256

Table = lw.Array[lw.i32, 2]


def paged_attention_kernel(dtype: TypeLike, cache_type: TypeLike, head_size: int) -> lw.Kernel:
    """For heads of up to `head_size` and pages of any size, on a grid of (sequences, G, H / G / 16), rounded up."""
    return _kernel(
        host.element_type(dtype, attention.INPUTS, "the queries' type"),
        host.element_type(cache_type, gemm.FP8, "the cache's type"),
        host.count(head_size, "head_size", most=WIDEST),
    )


@cache
def _kernel(dtype: lw.DType, stored: lw.DType, head_size: int) -> lw.Kernel:
    Heads: TypeAlias = lw.Array[dtype, 3]
    Pages: TypeAlias = lw.Array[stored, 4]
    width = host.ceil_div(head_size or 1, 32) * 32

    @lw.kernel(waves=WAVES)
    def paged_attention(
        Q: Heads,
        K: Pages,
        V: Pages,
        table: Table,
        lengths: lw.Array[lw.i32],
        Out: Heads,
        scale: lw.f32,
        value_scale: lw.f32,
    ) -> None:
        assert max(Q.shape[2], V.shape[2]) <= head_size, (
            f"this kernel was made for heads of up to {head_size}"
        )
        keys = shortest_k(dtype)
        qk, pv = lw.matrix(HEADS, keys, width, a=dtype), lw.matrix(HEADS, width, keys, a=dtype)
        sequence, shared, group = lw.block_id.x, lw.block_id.y, Q.shape[1] // K.shape[1]
        heads = slice(shared * group + lw.block_id.z * HEADS, (shared + 1) * group)
        q, length, page_keys = qk.load_a(Q[sequence, heads, :]), lengths[sequence], K.shape[2]

        state, per_page = Softmax.start(pv, width), host.ceil_div(page_keys, keys)
        steps = length // page_keys * per_page + host.ceil_div(length % page_keys, keys)
        for step in range(lw.read_lane(lw.wave_id()), steps, WAVES):
            entry, first = step // per_page, step % per_page * keys
            # What a page holds past the end of the sequence is left over from others, and may be NaN.
            page, filled = table[sequence, entry], min(length - entry * page_keys, page_keys)
            k, v = (
                qk.load_b(K[page, shared, :filled, :], first),
                pv.load_b(V[page, shared, :, :filled], 0, first),
            )
            scores = qk(q, k, qk.zeros()) * (scale * log2(e))
            state = state.add(qk, lw.where(qk.column_index(first) < filled, scores, -inf), pv, [v])

        _sum_over_waves(pv, _share_of_result(pv, state) * value_scale, Out[sequence, heads, :])

    return paged_attention


def _share_of_result(mma: lw.Matrix, state: Softmax) -> lw.Fragment:
    """A wave's sums, relative to the highest score of all waves and over the total of all."""
    highests, totals, rows = lw.lds((WAVES, HEADS), lw.f32), lw.lds((WAVES, HEADS), lw.f32), mma.row_index()
    highests[lw.wave_id(), rows], totals[lw.wave_id(), rows] = state.highest, state.total
    lw.lds_barrier()
    top = max([highests[wave, rows] for wave in range(WAVES)])
    total = sum([totals[wave, rows] * lw.fast_exp2(highests[wave, rows] - top) for wave in range(WAVES)])
    return state.sums[0] * lw.where(total == 0, 0.0, lw.fast_exp2(state.highest - top) / total)


def _sum_over_waves(mma: lw.Matrix, acc: lw.Fragment, out: lw.Array) -> None:
    """In turn, so that every run adds in the same order."""
    partial = lw.lds((mma.m, mma.n), lw.f32, pad=4)
    for wave in lw.no_unroll(WAVES):
        if lw.wave_id() == wave:
            if wave > 0:
                acc += mma.load_acc(partial)
            mma.store(partial, 0, 0, acc)
        lw.lds_barrier()
    if lw.wave_id() == WAVES - 1:
        mma.store(out, 0, 0, out.dtype(acc))


def paged_attention(
    q: ArrayLike,
    k_cache: ArrayLike,
    v_cache: ArrayLike,
    table: ArrayLike,
    lengths: ArrayLike,
    *,
    chip: str,
    scale: float | None = None,
    k_scale: float = 1.0,
    v_scale: float = 1.0,
    **options: Unpack[host.Options],
) -> NDArray:
    """Simulated. Sequence i has `lengths[i]` keys, in the pages `table[i]`; the caches times their scales hold them."""
    q, dtype = host.operand(q, "q", attention.INPUTS)
    k, stored = host.operand(k_cache, "k_cache", gemm.FP8)
    v, _ = host.operand(v_cache, "v_cache, like k_cache,", [stored])
    table, _ = host.operand(table, "table", [lw.i32])
    lengths, _ = host.operand(lengths, "lengths", [lw.i32])
    gemm.require_instruction(dtype, chip, attention.INPUTS)
    _check_shapes(q, k, v, table, lengths)
    out = host.empty((*q.shape[:2], v.shape[2]), dtype)
    kernel = paged_attention_kernel(dtype, stored, max(q.shape[2], v.shape[2]))
    scale = (max(q.shape[2], 1) ** -0.5 if scale is None else scale) * k_scale
    grid = len(q), k.shape[1], host.ceil_div(q.shape[1] // k.shape[1], HEADS)
    arrays = map(host.unit_stride, (q, k, v, table, lengths))
    host.launch(kernel, *arrays, out, scale, v_scale, chip=chip, grid=grid, options=options)
    return out


def _check_shapes(q: NDArray, k: NDArray, v: NDArray, table: NDArray, lengths: NDArray) -> None:
    fits = [each.ndim for each in (q, k, v, table, lengths)] == [3, 4, 4, 2, 1] and (
        len(q) == len(table) == len(lengths)
        and (*v.shape[:2], v.shape[3], q.shape[2]) == k.shape
        and all(k.shape[1:3])
        and q.shape[1] % k.shape[1] == 0
    )
    if not fits:
        raise Error(
            f"these do not fit together: {host.shapes(q=q, k_cache=k, v_cache=v, table=table, lengths=lengths)}",
            help="q is [B, H, D], k_cache [pages, G, P, D], v_cache [pages, G, E, P], table [B, N] and lengths [B], "
            "where G divides H",
        )
    for sequence, (pages, length) in enumerate(zip(table.tolist(), lengths.tolist())):
        if not 0 <= length <= len(pages) * k.shape[2]:
            raise Error(
                f"sequence {sequence} has {length} keys, but its row of the table holds 0 to {len(pages) * k.shape[2]}"
            )
        if wrong := [page for page in pages[: host.ceil_div(length, k.shape[2])] if not 0 <= page < len(k)]:
            raise Error(f"sequence {sequence} uses page {wrong[0]}, but the cache has {len(k)} pages")
