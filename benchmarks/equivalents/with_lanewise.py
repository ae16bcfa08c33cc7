"""Lanewise's side of triton_compile.py. As a program, it compiles the kernel that its argument names."""

import sys

import lanewise as lw

THREADS = 256

# The first three assume what Triton is told: every size is a multiple of 16.


def add():
    @lw.kernel(block=THREADS)
    def add(x: lw.Array[lw.f32], y: lw.Array[lw.f32], out: lw.Array[lw.f32]):
        i = (lw.block_id.x * THREADS + lw.thread_id.x) * 4
        if i < out.shape[0]:
            out[i : i + 4] = x[i : i + 4] + y[i : i + 4]

    return add


def softmax():
    def over_workgroup(value, across_lanes, across_waves):
        partial = lw.lds(4, lw.f32)
        partial[lw.wave_id()] = across_lanes(value, all_active=True)
        lw.lds_barrier()
        return across_waves(partial[:])

    @lw.kernel(block=THREADS)
    def softmax(x: lw.Array[lw.f32, 2], out: lw.Array[lw.f32, 2]):
        row, i = lw.block_id.x, lw.thread_id.x * 4
        values = x[row, i : i + 4] if i < x.shape[1] else lw.full(4, -float("inf"))
        powers = lw.exp(values - over_workgroup(max(values), lw.wave_max, max))
        total = over_workgroup(sum(powers), lw.wave_sum, sum)
        if i < x.shape[1]:
            out[row, i : i + 4] = powers / total

    return softmax


def gemm():
    mma = lw.matrix(64, 64, 64, a=lw.f16)

    def piece(source, row, column):
        return source[row, column : column + 8] if source.contains(row, column) else lw.zeros(8, lw.f16)

    @lw.kernel(block=THREADS)
    def gemm(A: lw.Array[lw.f16, 2], B: lw.Array[lw.f16, 2], C: lw.Array[lw.f32, 2]):
        tile_a, tile_b = lw.lds((128, 64), lw.f16, pad=8), lw.lds((128, 64), lw.f16, pad=8)
        m, n, thread = lw.block_id.x * 128, lw.block_id.y * 128, lw.thread_id.x
        wave_m, wave_n = lw.wave_id() % 2 * 64, lw.wave_id() // 2 * 64
        a_row, a_k, b_k, b_column = thread // 8, thread % 8 * 8, thread % 16 * 4, thread // 16 * 8
        acc = mma.zeros()
        for k in range(0, A.shape[1], 64):
            a = [piece(A, m + a_row + 32 * step, k + a_k) for step in range(4)]
            b = [piece(B, k + b_k + step, n + b_column) for step in range(4)]
            lw.lds_barrier()
            for step in lw.unroll(4):
                tile_a[a_row + 32 * step, a_k : a_k + 8] = a[step]
            for step in lw.unroll(8):
                tile_b[b_column + step, b_k : b_k + 4] = lw.vector([each[step] for each in b])
            lw.lds_barrier()
            acc = mma(mma.load_a(tile_a, wave_m), mma.load_b(tile_b, wave_n), acc)
        mma.store(C, m + wave_m, n + wave_n, acc)

    return gemm


KERNELS = {
    "add": add,
    "softmax": softmax,
    "GEMM": gemm,
    # The library's own, made anew each time.
    "softmax of any length": lambda: lw.kernels.softmax_kernel.__wrapped__(lw.f32),
    "GEMM of any shape": lambda: lw.kernels.gemm._kernel.__wrapped__(lw.f16, lw.f32, False, False),
}


def build(name):
    return lw.compile(KERNELS[name](), chip="gfx942", cache=False).hsaco


if __name__ == "__main__":
    build(sys.argv[1])
