"""Ten everyday kernels on one thread, each as a share of the NumPy code that does the same job."""

import sys
from statistics import geometric_mean

import numpy as np
from harness import best_time, row
from threadpoolctl import threadpool_limits

import lanewise as lw
from lanewise import kernels

rng = np.random.default_rng(0)
Vector, Matrix = lw.Array[lw.f32], lw.Array[lw.f32, 2]


def normal(*shape):
    return rng.standard_normal(shape, np.float32)


def launching(kernel, *arguments, grid):
    """The last argument is the result."""

    def launch(**options):
        lw.simulate(kernel, *arguments, grid=grid, **options)
        return arguments[-1]

    return launch


def plain_gemm(size=512):
    @lw.kernel(block=(16, 16))
    def gemm(A: Matrix, B: Matrix, C: Matrix):
        i, j = lw.block_id.y * 16 + lw.thread_id.y, lw.block_id.x * 16 + lw.thread_id.x
        if i < C.shape[0] and j < C.shape[1]:
            total = 0.0
            for k in range(A.shape[1]):
                total += A[i, k] * B[k, j]
            C[i, j] = total

    a, b, c = normal(3, size, size)
    return launching(gemm, a, b, c, grid=(size // 16, size // 16)), lambda: a @ b


def library_gemm(size=1024):
    a, b = normal(2, size, size).astype(np.float16)
    wide_a, wide_b = a.astype(np.float32), b.astype(np.float32)
    return lambda **options: kernels.matmul(a, b.T, **options), lambda: wide_a @ wide_b.T


def add(size=1 << 22):
    @lw.kernel(block=256)
    def add(x: Vector, y: Vector, z: Vector):
        i = lw.block_id.x * 256 + lw.thread_id.x
        if i < x.shape[0]:
            z[i] = x[i] + y[i]

    x, y, z, out = normal(4, size)
    return launching(add, x, y, z, grid=size // 256), lambda: np.add(x, y, out=out)


def numpy_softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def attention(heads=4, length=1024, size=128):
    narrow = normal(3, heads, length, size).astype(np.float16)
    q, k, v = narrow.astype(np.float32)
    return (
        lambda **options: kernels.flash_attention(*narrow, **options),
        lambda: numpy_softmax(q @ k.mT * size**-0.5) @ v,
    )


def rms_norm(size=2048):
    x, weight = normal(size, size), normal(size)
    return (
        lambda **options: kernels.rms_norm(x, weight, **options),
        lambda: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight,
    )


def histogram(size=1 << 22, bins=256):
    @lw.kernel(block=256)
    def histogram(x: lw.Array[lw.i32], counts: lw.Array[lw.i32]):
        i = lw.block_id.x * 256 + lw.thread_id.x
        if i < x.shape[0]:
            lw.atomic_add(counts, x[i], 1)

    x = rng.integers(0, bins, size, np.int32)
    return (
        lambda **options: launching(histogram, x, np.zeros(bins, np.int32), grid=size // 256)(**options),
        lambda: np.bincount(x, minlength=bins),
    )


def stencil(size=2048):
    @lw.kernel(block=(64, 4))
    def stencil(x: Matrix, y: Matrix):
        i, j = lw.block_id.y * 4 + lw.thread_id.y, lw.block_id.x * 64 + lw.thread_id.x
        if i < y.shape[0] and j < y.shape[1]:
            y[i, j] = 0.2 * (x[i + 1, j + 1] + x[i, j + 1] + x[i + 2, j + 1] + x[i + 1, j] + x[i + 1, j + 2])

    x, y = normal(size + 2, size + 2), normal(size, size)
    return (
        launching(stencil, x, y, grid=(size // 64, size // 4)),
        lambda: 0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]),
    )


def softmax(size=2048):
    x = normal(size, size)
    return lambda **options: kernels.softmax(x, **options), lambda: numpy_softmax(x)


def transpose(size=2048):
    @lw.kernel(block=(32, 8))
    def transpose(x: Matrix, y: Matrix):
        tile = lw.lds((32, 32), lw.f32, pad=1)
        top, left, column = lw.block_id.y * 32, lw.block_id.x * 32, lw.thread_id.x
        for line in range(lw.thread_id.y, 32, 8):
            tile[line, column] = x[top + line, left + column]
        lw.barrier()
        for line in range(lw.thread_id.y, 32, 8):
            y[left + line, top + column] = tile[column, line]

    x, y = normal(2, size, size)
    return launching(transpose, x, y, grid=(size // 32, size // 32)), lambda: np.ascontiguousarray(x.T)


def gelu(size=1 << 22):
    @lw.kernel(block=256)
    def gelu(x: Vector, y: Vector):
        i = lw.block_id.x * 256 + lw.thread_id.x
        if i < x.shape[0]:
            v = x[i]
            y[i] = 0.5 * v * (1 + lw.tanh(0.7978845608 * (v + 0.044715 * v * v * v)))

    x, y = normal(2, size)
    return (
        launching(gelu, x, y, grid=size // 256),
        lambda: 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x))),
    )


WORK = {
    "f32 GEMM, one thread for each output, 512³": plain_gemm,
    "library f16 GEMM, 1024³": library_gemm,
    "add, 4M": add,
    "attention, 4 heads of 1024 x 128": attention,
    "RMSNorm, 2048²": rms_norm,
    "histogram by global atomics, 4M": histogram,
    "five-point stencil, 2048²": stencil,
    "softmax, 2048²": softmax,
    "transpose through LDS, 2048²": transpose,
    "GELU, 4M": gelu,
}
MODES = {"default": False, "fast": True}
TARGETS = {
    ("default", library_gemm): 0.12,
    ("fast", library_gemm): 0.55,
    ("default", geometric_mean): 0.3,
    ("fast", geometric_mean): 0.6,
}


def main(chosen):
    shares = {mode: [] for mode in MODES}
    for work, prepare in WORK.items():
        if chosen and prepare.__name__ not in chosen:
            continue
        simulated, peer = prepare()
        for mode, fast in MODES.items():
            options = {"chip": "gfx942", "threads": 1, "fast": fast}
            np.testing.assert_allclose(simulated(**options), peer(), rtol=1e-3, atol=1e-3)
            ours, theirs = best_time(lambda: simulated(**options), 7), best_time(peer, 7)  # noqa: B023
            shares[mode].append(theirs / ours)
            detail = f"{ours * 1e3:.3g} ms against {theirs * 1e3:.3g} ms"
            row(f"{work}, {mode}", theirs / ours, at_least=TARGETS.get((mode, prepare)), detail=detail)
    for mode, figures in shares.items():
        row(f"geometric mean, {mode}", geometric_mean(figures), at_least=TARGETS[mode, geometric_mean])


if __name__ == "__main__":
    with threadpool_limits(1):
        main(sys.argv[1:])
