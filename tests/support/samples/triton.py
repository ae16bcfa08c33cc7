"""Triton kernels for the tests and benchmarks of the Triton bridge."""

import triton
import triton.language as tl


@triton.jit
def vector_add(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    tl.store(
        out + offsets, tl.load(x + offsets, mask=inside) + tl.load(y + offsets, mask=inside), mask=inside
    )


@triton.jit
def vector_add_without_mask(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    left = tl.load(x + offsets, mask=inside)
    right = tl.load(y + offsets)
    tl.store(out + offsets, left + right, mask=inside)


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * columns + lanes
    row = tl.load(x + offsets, mask=lanes < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + offsets, powers / tl.sum(powers, axis=0), mask=lanes < columns)


@triton.jit
def layer_norm(x, weight, bias, out, columns, epsilon, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    inside = lanes < columns
    offsets = tl.program_id(0) * columns + lanes
    row = tl.load(x + offsets, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, axis=0) / columns, 0.0)
    normal = centred / tl.sqrt(tl.sum(centred * centred, axis=0) / columns + epsilon)
    scaled = normal * tl.load(weight + lanes, mask=inside) + tl.load(bias + lanes, mask=inside)
    tl.store(out + offsets, scaled, mask=inside)


@triton.jit
def matmul(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        depth = start + tl.arange(0, BK)
        left = tl.load(a + rows * K + depth[None, :], mask=(rows < M) & (depth[None, :] < K), other=0.0)
        right = tl.load(
            b + depth[:, None] * N + columns, mask=(depth[:, None] < K) & (columns < N), other=0.0
        )
        total = tl.dot(left, right, total)
    tl.store(c + rows * N + columns, total, mask=(rows < M) & (columns < N))


@triton.jit
def attention(
    q, k, v, out, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, CAUSAL: tl.constexpr
):
    head = tl.program_id(1) * length * D
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    depth = tl.arange(0, D)
    tile = head + rows[:, None] * D + depth[None, :]
    queries = tl.load(q + tile, mask=rows[:, None] < length, other=0.0)
    highest = tl.full((BM,), -float("inf"), tl.float32)
    weight = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, length, BN):
        columns = start + tl.arange(0, BN)
        keys = tl.load(
            k + head + columns[None, :] * D + depth[:, None], mask=columns[None, :] < length, other=0.0
        )
        seen = columns[None, :] < length
        if CAUSAL:
            seen &= columns[None, :] <= rows[:, None]
        scores = tl.where(seen, tl.dot(queries, keys) * scale, -float("inf"))
        higher = tl.maximum(highest, tl.max(scores, axis=1))
        powers = tl.exp(scores - higher[:, None])
        shrink = tl.exp(highest - higher)
        values = tl.load(
            v + head + columns[:, None] * D + depth[None, :], mask=columns[:, None] < length, other=0.0
        )
        total = tl.dot(powers.to(values.dtype), values, total * shrink[:, None])
        weight = weight * shrink + tl.sum(powers, axis=1)
        highest = higher
    tl.store(out + tile, total / weight[:, None], mask=rows[:, None] < length)
