"""Everyday HIP kernels, each with a launch and NumPy's answer.

A case's docstring is its source, in which K starts its kernel, T is the thread and I its place in the grid.
"""

import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

CASES = {}
N = np.arange(256)


def case(check):
    CASES[check.__name__] = check
    return check


def source(names):
    parts = [CASES[name].__doc__.replace("K(", f"__global__ void run_{name}(") for name in names]
    head = "#include <cassert>\n#define T threadIdx.x\n#define I (blockIdx.x * blockDim.x + T)\n"
    return head + "\n".join(f"namespace of_{name} {{ {part} }}" for name, part in zip(names, parts))


def random(*shape, dtype="f4"):
    rng = np.random.default_rng(math.prod(shape))
    if dtype[0] == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


@case
def saxpy(launch, wave):
    """K(float a, const float* __restrict__ x, float* y, size_t n) {
        for (size_t i = I; i < n; i += gridDim.x * blockDim.x) y[i] += a * x[i];
    }"""
    x, y = random(2, 1000)
    want = y + 2.5 * x
    launch(2.5, x, y, 1000, grid=3, block=96)
    assert_allclose(y, want, atol=1e-6)


@case
def transpose(launch, wave):
    """K(const double* x, double* y, int rows, int columns) {
        __shared__ double tile[16][17];
        int r = blockIdx.y * 16, c = blockIdx.x * 16, j = threadIdx.y;
        if (r + j < rows && c + T < columns) tile[j][T] = x[(r + j) * columns + c + T];
        __syncthreads();
        if (c + j < columns && r + T < rows) y[(c + j) * rows + r + T] = tile[T][j];
    }"""
    x, y = random(21, 40, dtype="f8"), np.zeros((40, 21))
    launch(x, y, 21, 40, grid=(3, 2), block=(16, 16))
    assert_array_equal(y, x.T)


@case
def gemm(launch, wave):
    """struct Matrix {
        float* data; int stride; __device__ float& operator()(int r, int c) { return data[r * stride + c]; }
    };
    K(Matrix a, Matrix b, Matrix c, int depth) {
        __shared__ float left[8][8], right[8][8];
        int j = threadIdx.y, row = blockIdx.y * 8 + j; float sum = 0;
        for (int k = 0; k < depth; k += 8) {
            left[j][T] = a(row, k + T); right[j][T] = b(k + j, I);
            __syncthreads();
            for (int n = 0; n < 8; n++) sum = fmaf(left[j][n], right[n][T], sum);
            __syncthreads();
        }
        c(row, I) = sum;
    }"""
    a, b, c = random(16, 40), random(40, 24), np.zeros((16, 24), "f4")
    launch((a, 40), (b, 24), (c, 24), 40, grid=(3, 2), block=(8, 8))
    assert_allclose(c, a @ b, atol=1e-5)


@case
def block_sum(launch, wave):
    """K(const int* x, long long* total) {
        extern __shared__ long long parts[];
        long long v = x[I];
        for (int d = warpSize / 2; d; d /= 2) v += __shfl_down(v, d);
        if (T % warpSize == 0) parts[T / warpSize] = v;
        __syncthreads();
        if (T < blockDim.x / warpSize) atomicAdd((unsigned long long*)total, parts[T]);
    }"""
    x, total = random(768, dtype="i4"), np.zeros(1, "i8")
    launch(x, total, grid=3, lds_bytes=64)
    assert total[0] == x.sum()


@case
def scan(launch, wave):
    """K(unsigned* x) {
        unsigned v = x[T];
        for (int d = 1; d < warpSize; d *= 2) {
            unsigned up = __shfl_up_sync(~0ull >> 64 - warpSize, v, d); if (__lane_id() >= d) v += up;
        }
        x[T] = v;
    }"""
    want = (x := random(256, dtype="u4")).reshape(-1, wave).cumsum(1, dtype="u4").ravel()
    launch(x)
    assert_array_equal(x, want)


@case
def shuffles(launch, wave):
    """K(const double* x, double (*y)[256]) {
        auto all = __activemask();
        y[0][T] = __shfl_xor_sync(all, x[T], 5); y[1][T] = __shfl(x[T], 3, 8);
        y[2][T] = __shfl_down_sync(all, (float)x[T], 2, 16);
    }"""
    x, y = random(256).astype("f8"), np.zeros((3, 256))
    launch(x, y)
    assert_array_equal(y, [x[N ^ 5], x[N & ~7 | 3], x[np.where(N % 16 < 14, N + 2, N)]])


@case
def votes(launch, wave):
    """K(const int* x, unsigned long long (*y)[256]) {
        y[0][T] = __ballot(x[T] > 0); y[1][T] = __any(T == 70); y[2][T] = __all(T != 130);
        if (x[T] > 0) y[3][T] = __popcll(__activemask());
    }"""
    x, y = random(256, dtype="i4"), np.zeros((4, 256), "u8")
    launch(x, y)
    positive = (x > 0).reshape(-1, wave)
    assert_array_equal(y[0], (positive.astype("u8") << np.arange(wave, dtype="u8")).sum(1).repeat(wave))
    assert_array_equal(y[1:3], [N // wave == 70 // wave, N // wave != 130 // wave])
    assert_array_equal(y[3], positive.sum(1).repeat(wave) * (x > 0))


@case
def matching(launch, wave):
    """K(int* y) { y[T] = __popcll(__match_any(T % 5)); }"""
    launch(y := np.zeros(256, "i4"))
    keys = (N % 5).reshape(-1, wave)
    assert_array_equal(y, (keys[:, :, None] == keys[:, None]).sum(2).ravel())


@case
def block_votes(launch, wave):
    """K(int (*y)[256]) {
        y[0][T] = __syncthreads_or(T == 200); y[1][T] = __syncthreads_and(T != 3);
        y[2][T] = __syncthreads_count(T % 3 == 0);
    }"""
    launch(y := np.full((3, 256), -1, "i4"))
    assert_array_equal(y, np.repeat([[1], [0], [86]], 256, 1))


@case
def bit_intrinsics(launch, wave):
    """K(const unsigned* x, unsigned (*y)[256]) {
        unsigned v = x[T] >> T % 32;
        y[0][T] = __clz(v); y[1][T] = __ffs(v); y[2][T] = __popc(v); y[3][T] = __brev(v);
        y[4][T] = __byte_perm(v, x[0], 0x4213); y[5][T] = __funnelshift_l(v, x[0], T); y[6][T] = __clzll(v);
    }"""
    x, y = random(256, dtype="u4"), np.zeros((7, 256), "u4")
    launch(x, y)
    for t, first in enumerate([int(x[0])] * 256):
        v = int(x[t]) >> t % 32
        permuted = v >> 24 | v & 0xFFFF00 | (first & 255) << 24
        shifted = (first << 32 | v) << t % 32 >> 32 & 0xFFFFFFFF
        counts = [32 - v.bit_length(), (v & -v).bit_length(), v.bit_count()]
        assert y[:, t].tolist() == [
            *counts,
            int(f"{v:032b}"[::-1], 2),
            permuted,
            shifted,
            64 - v.bit_length(),
        ]


@case
def integer_intrinsics(launch, wave):
    """K(const int* a, const int* b, long long (*y)[256]) {
        int p = a[T], q = b[T];
        y[0][T] = __mulhi(p, q); y[1][T] = __umulhi(p, q); y[2][T] = __mul24(p >> 20, q >> 20);
        y[3][T] = __hadd(p >> 1, q >> 1);
        y[4][T] = __sad(p >> 2, q >> 2, 7); y[5][T] = __umul64hi((unsigned long long)(unsigned)p << 31, 6);
        y[6][T] = p / (q | 1) + p % 7;
    }"""
    (a, b), y = random(2, 256, dtype="i4"), np.zeros((7, 256), "i8")
    launch(a, b, y)
    p, q, up, uq = a.astype("i8"), b.astype("i8"), a.view("u4").astype("u8"), b.view("u4").astype("u8")
    assert_array_equal(y[:4], [p * q >> 32, up * uq >> 32, (p >> 20) * (q >> 20), (p >> 1) + (q >> 1) >> 1])
    assert_array_equal(
        y[4:], [abs((p >> 2) - (q >> 2)) + 7, up * 6 >> 33, np.trunc(p / (q | 1)) + np.fmod(p, 7)]
    )


@case
def float_math(launch, wave):
    """K(const float* x, float (*y)[256]) {
        float v = x[T], p = fabsf(v) + 0.5f;
        y[0][T] = expf(v); y[1][T] = logf(p); y[2][T] = tanhf(v); y[3][T] = powf(p, v); y[4][T] = rsqrtf(p);
        y[5][T] = atan2f(v, p); y[6][T] = cbrtf(v); y[7][T] = fmodf(9 * v, p); sincosf(v, &y[8][T], &y[9][T]);
    }"""
    x, y = random(256), np.zeros((10, 256), "f4")
    launch(x, y)
    p = abs(x) + np.float32(0.5)
    want = [np.exp(x), np.log(p), np.tanh(x), p**x, p**-0.5, np.arctan2(x, p), np.cbrt(x), np.fmod(9 * x, p)]
    assert_allclose(y, [*want, np.sin(x), np.cos(x)], rtol=2e-6, atol=1e-6)


@case
def special_functions(launch, wave):
    """K(const float* x, float (*y)[256]) {
        float v = x[T], p = fabsf(v) + 0.5f; int e;
        y[0][T] = erfcf(v); y[1][T] = lgammaf(p); y[2][T] = normcdff(v); y[3][T] = erff(erfinvf(v / 5));
        y[4][T] = sinpif(v);
        y[5][T] = modff(4 * v, &y[6][T]); y[7][T] = frexpf(v, &e); y[8][T] = e; y[9][T] = norm3df(v, p, 1);
    }"""
    x, y = random(256), np.zeros((10, 256), "f4")
    launch(x, y)
    v, p, erfc = x.astype("f8"), abs(x) + 0.5, np.vectorize(math.erfc)
    want = [
        erfc(v),
        np.vectorize(math.lgamma)(p),
        erfc(-v / 2**0.5) / 2,
        v / 5,
        np.sin(np.pi * v),
        *np.modf(4 * v),
    ]
    assert_allclose(y, [*want, *np.frexp(v), np.sqrt(v * v + p * p + 1)], rtol=1e-5, atol=1e-6)


@case
def double_math(launch, wave):
    """K(const double* x, double (*y)[256]) {
        double v = x[T];
        y[0][T] = exp(v); y[1][T] = log1p(v * v); y[2][T] = sin(1e3 * v); y[3][T] = sqrt(fabs(v));
        y[4][T] = 1 / v; y[5][T] = hypot(v, 2.0);
    }"""
    x, y = random(256, dtype="f8"), np.zeros((6, 256))
    launch(x, y)
    assert_allclose(
        y, [np.exp(x), np.log1p(x * x), np.sin(1e3 * x), abs(x) ** 0.5, 1 / x, np.hypot(x, 2)], rtol=1e-14
    )


@case
def fast_math(launch, wave):
    """K(const float* x, float (*y)[256]) {
        float v = x[T], p = fabsf(v) + 0.5f;
        y[0][T] = __expf(v); y[1][T] = __log2f(p); y[2][T] = __sinf(v); y[3][T] = __fdividef(v, p);
        y[4][T] = __saturatef(v); y[5][T] = __frcp_rn(p);
    }"""
    x, y = random(256), np.zeros((6, 256), "f4")
    launch(x, y)
    p = abs(x) + 0.5
    assert_allclose(y, [np.exp(x), np.log2(p), np.sin(x), x / p, x.clip(0, 1), 1 / p], rtol=1e-5, atol=1e-5)


@case
def roundings(launch, wave):
    """K(const float* x, long long (*y)[256]) {
        float v = 100 * x[T];
        y[0][T] = __float2int_rn(v); y[1][T] = __float2int_rd(v); y[2][T] = __float2ll_ru(v); y[3][T] = lroundf(v);
        y[4][T] = __float_as_int(v); y[5][T] = __double2hiint(v);
        y[6][T] = __float_as_int(__int2float_rz(1 << 26 | T));
    }"""
    x, y = random(256), np.zeros((7, 256), "i8")
    launch(x, y)
    v = 100 * x
    assert_array_equal(y[:4], [np.rint(v), np.floor(v), np.ceil(v), np.trunc(v + np.copysign(0.5, v))])
    assert_array_equal(
        y[4:], [v.view("i4"), v.astype("f8").view("i4")[1::2], (1 << 26 | N & ~7).astype("f4").view("i4")]
    )


@case
def halves(launch, wave):
    """typedef _Float16 pair __attribute__((ext_vector_type(2)));
    K(const pair* a, const pair* b, pair* c, __bf16* d) {
        c[T] = __builtin_elementwise_max(a[T] * b[T], a[T].yx); d[T] = (__bf16)(float)a[T].x;
    }"""
    import ml_dtypes

    (a, b), c, d = random(2, 256, 2, dtype="f2"), np.zeros((256, 2), "f2"), np.zeros(256, ml_dtypes.bfloat16)
    launch(a, b, c, d)
    assert_array_equal(c, np.maximum(a * b, a[:, ::-1]))
    assert_array_equal(d, a[:, 0].astype("f4").astype(d.dtype))


@case
def vectors(launch, wave):
    """K(const float4* x, const uchar4* pixels, float3* y, float2 scale) {
        float4 v = x[T] * scale.x + make_float4(pixels[T].x, pixels[T].y, pixels[T].z, pixels[T].w);
        y[T] = make_float3(v.x, v.y + scale.y, v.z - v.w);
    }"""
    x, pixels, y = random(256, 4), random(256, 4, dtype="u1"), np.zeros((256, 3), "f4")
    launch(x, pixels, y, (2.0, 7.0))
    v = 2 * x + pixels
    assert_allclose(y.T, [v[:, 0], v[:, 1] + 7, v[:, 2] - v[:, 3]], atol=1e-4)


@case
def histogram(launch, wave):
    """K(const unsigned char* x, unsigned* bins) {
        __shared__ unsigned own[256];
        own[T] = 0; __syncthreads();
        atomicAdd(&own[x[I]], 1); __syncthreads();
        if (own[T]) atomicAdd(&bins[T], own[T]);
    }"""
    x, bins = random(1024, dtype="u1"), np.zeros(256, "u4")
    launch(x, bins, grid=4)
    assert_array_equal(bins, np.bincount(x, minlength=256))


@case
def atomics(launch, wave):
    """K(const int* x, int* words, float* floats, double* sum) {
        atomicMax(words, x[I]); atomicXor(words + 1, x[I]); atomicInc((unsigned*)words + 2, 99);
        atomicCAS(words + 3, 0, 17);
        atomicMin(floats, (float)x[I]); unsafeAtomicAdd(floats + 1, (float)T); atomicAdd(sum, (double)x[I]);
    }"""
    x, words, floats, total = random(512, dtype="i4"), np.zeros(4, "i4"), np.zeros(2, "f4"), np.zeros(1)
    launch(x, words, floats, total, grid=2)
    assert [*words, *floats, *total] == [
        x.max(),
        np.bitwise_xor.reduce(x),
        12,
        17,
        np.float32(x.min()),
        65280,
        x.sum(),
    ]


@case
def last_block(launch, wave):
    """__device__ unsigned arrived;
    K(int* parts, int* total) {
        __shared__ bool last;
        if (T == 0) { parts[blockIdx.x] = blockIdx.x * blockIdx.x; __threadfence();
        last = atomicAdd(&arrived, 1) == gridDim.x - 1; __threadfence(); }
        __syncthreads();
        if (last && T < gridDim.x) atomicAdd(total, parts[T]);
    }"""
    total, arrived = np.zeros(1, "i4"), np.zeros(1, "u4")
    launch(np.zeros(9, "i4"), total, grid=9, symbols={"arrived": arrived})
    assert (total[0], arrived[0]) == (204, 9)


@case
def softmax(launch, wave):
    """template <class F> __device__ float across(float v, F f) {
        for (int d = warpSize / 2; d; d /= 2) v = f(v, __shfl_xor(v, d));
        return v;
    }
    K(const float* x, float* y, int n) {
        x += blockIdx.x * n; y += blockIdx.x * n; float most = -INFINITY, sum = 0;
        for (int i = T; i < n; i += warpSize) most = fmaxf(most, __ldg(x + i));
        most = across(most, [](float a, float b) { return fmaxf(a, b); });
        for (int i = T; i < n; i += warpSize) sum += y[i] = expf(x[i] - most);
        sum = across(sum, [](float a, float b) { return a + b; });
        for (int i = T; i < n; i += warpSize) y[i] /= sum;
    }"""
    x, y = random(3, 150), np.zeros((3, 150), "f4")
    launch(x, y, 150, grid=3, block=wave)
    assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


@case
def bitonic(launch, wave):
    """K(short* x) {
        __shared__ short s[256];
        s[T] = x[T];
        for (int k = 2; k <= 256; k *= 2) for (int j = k / 2; j; j /= 2) {
            __syncthreads();
            if ((T ^ j) > T && (s[T] > s[T ^ j]) == !(T & k)) { short v = s[T]; s[T] = s[T ^ j]; s[T ^ j] = v; }
        }
        __syncthreads();
        x[T] = s[T];
    }"""
    want = np.sort(x := random(256, dtype="i2"))
    launch(x)
    assert_array_equal(x, want)


@case
def stencil(launch, wave):
    """__constant__ float taps[3][3];
    K(const float* x, float* y, dim3 size) {
        int r = threadIdx.y + blockIdx.z * blockDim.y; float sum = 0;
        for (int i = 0; i < 3; i++) for (int j = 0; j < 3; j++) sum += taps[i][j] * x[(r + i) * size.x + T + j];
        y[r * (size.x - 2) + T] = sum;
    }"""
    x, taps, y = random(10, 22), random(3, 3), np.zeros((8, 20), "f4")
    launch(x, y, (22, 10, 1), grid=(1, 1, 2), block=(20, 4), symbols={"taps": taps})
    assert_allclose(y, sum(taps[i, j] * x[i : i + 8, j : j + 20] for i, j in np.ndindex(3, 3)), atol=1e-5)


@case
def batched(launch, wave):
    """K(const int* const* inputs, int** outputs) {
        outputs[blockIdx.x][T] = inputs[blockIdx.x][255 - T] + blockIdx.x;
    }"""
    inputs, outputs = (
        [random(256 + n, dtype="i2").astype("i4") for n in range(3)],
        list(np.zeros((3, 256), "i4")),
    )
    tables = [np.array([each.ctypes.data for each in arrays], "u8") for arrays in (inputs, outputs)]
    launch(*tables, grid=3, pointees=inputs + outputs)
    assert_array_equal(outputs, [each[255::-1] + n for n, each in enumerate(inputs)])


@case
def private_sort(launch, wave):
    """K(int (*x)[12], int n) {
        int own[12];
        memcpy(own, x[T], sizeof own);
        for (int i = 1; i < n; i++) for (int j = i; j && own[j - 1] > own[j]; j--) {
            int v = own[j]; own[j] = own[j - 1]; own[j - 1] = v;
        }
        memset(own + n, 0, 4 * (12 - n)); memcpy(x[T], own, sizeof own);
    }"""
    x = random(256, 12, dtype="i4")
    want = np.pad(np.sort(x[:, :10]), [(0, 0), (0, 2)])
    launch(x, 10)
    assert_array_equal(x, want)


@case
def calls(launch, wave):
    """struct Range { long low, high, steps[5]; };
    __device__ __noinline__ Range widen(Range r, int* by) { r.low -= *by; r.high += r.steps[*by % 5]; ++*by;
    return r; }
    __device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
    K(long* y) { int by = T; Range r = widen({0, 9, {1, 2, 3, 4, 5}}, &by);
    y[T] = r.high - r.low + by + 1000 * fibonacci(T % 8); }"""
    launch(y := np.zeros(256, "i8"))
    assert_array_equal(y, 11 + N % 5 + 2 * N + 1000 * np.array([0, 1, 1, 2, 3, 5, 8, 13])[N % 8])


@case
def virtual_calls(launch, wave):
    """struct Shape { int size; __device__ Shape(int size) : size(size) {} __device__ virtual int area() const = 0; };
    struct Square : Shape { using Shape::Shape; __device__ int area() const override { return size * size; } };
    struct Half : Shape { using Shape::Shape; __device__ int area() const override { return size * size / 2; } };
    __device__ __noinline__ int measure(const Shape& shape) { return shape.area(); }
    K(int* y) { Square a(T); Half b(T); y[T] = measure(T % 3 ? (Shape&)a : b); }"""
    launch(y := np.zeros(256, "i4"))
    assert_array_equal(y, np.where(N % 3, N * N, N * N // 2))


@case
def function_table(launch, wave):
    """__device__ int twice(int v) { return 2 * v; }
    __device__ int negate(int v) { return -v; }
    __device__ int (*table[])(int) = {twice, negate};
    K(int* y) { y[T] = table[T / 3 % 2](T); }"""
    launch(y := np.zeros(256, "i4"))
    assert_array_equal(y, np.where(N // 3 % 2, -N, 2 * N))


@case
def state_machine(launch, wave):
    """K(int* y) {
        static const char names[] = "zero-one-two";
        int steps = 0;
        for (unsigned long v = T + 1; v != 1; steps++) switch (v % 4) {
            case 0: v /= 4; steps++; break; case 2: v /= 2; break; default: v = 3 * v + 1;
        }
        y[T] = 256 * steps + names[T % 12];
    }"""

    def steps(v):
        return v != 1 and 1 + steps(3 * v + 1 if v % 2 else v // 2)

    launch(y := np.zeros(256, "i4"))
    assert y.tolist() == [256 * steps(t + 1) + b"zero-one-two"[t % 12] for t in range(256)]


@case
def wide_integers(launch, wave):
    """K(const unsigned long* x, unsigned long* y) {
        y[T] = (unsigned __int128)x[T] * x[255 - T] % 1000000007ul + x[T] / (T + 3);
    }"""
    x, y = random(256, dtype="u8"), np.zeros(256, "u8")
    launch(x, y)
    assert y.tolist() == [int(x[t]) * int(x[255 - t]) % 1000000007 + int(x[t]) // (t + 3) for t in range(256)]


@case
def either_memory(launch, wave):
    """__device__ __noinline__ void put(int* to, int v) { *to = v; }
    K(int* y) {
        __shared__ int s[256]; int own = 0;
        s[T] = 0; put(T % 3 == 0 ? &s[T] : T % 3 == 1 ? &own : &y[T], T);
        y[T] += 2 * s[T] + 3 * own;
    }"""
    launch(y := np.zeros(256, "i4"))
    assert_array_equal(y, N * np.array([2, 3, 1])[N % 3])


@case
def quantised(launch, wave):
    """struct Block { _Float16 scale; unsigned char codes[16]; };
    K(const Block* x, float* y) {
        const Block& b = x[T / 32]; y[T] = b.scale * ((b.codes[T % 16] >> T / 16 % 2 * 4 & 15) - 8.f);
    }"""
    x, y = np.zeros(8, [("scale", "f2"), ("codes", "u1", 16)]), np.zeros((8, 32), "f4")
    x["scale"], x["codes"] = random(8), random(8, 16, dtype="u1")
    launch(x, y)
    assert_array_equal(
        y, x["scale"][:, None].astype("f4") * (np.hstack([x["codes"] & 15, x["codes"] >> 4]) - 8.0)
    )


@case
def asserting(launch, wave):
    """K(int* y) { assert(y[T] >= 0 && "no negatives"); y[T] += T; }"""
    launch(y := np.ones(256, "i4"))
    assert_array_equal(y, N + 1)
    y[77] = -1
    assert "no negatives" in launch.fault(y)


@case
def printing(launch, wave):
    """K(const float* x) {
        if (T % 100 == 0) printf("%s %3d: %.2f %llx\\n", T ? "later" : "first", T, x[T], 1ull << 40);
    }"""
    words = [f"{'later' if t else 'first'} {t:3}: {t / 8:.2f} 10000000000" for t in (0, 100, 200)]
    assert launch.printed(N.astype("f4") / 8).splitlines() == words


@case
def waiting(launch, wave):
    """K(int* y) {
        __shared__ int s[256];
        int v = T; asm volatile("" : "+v"(v)); s[T] = v * v;
        asm volatile("s_nop %0" :: "n"(3) : "memory"); __syncthreads();
        __builtin_nontemporal_store(s[255 - T] + (clock64() < 0), y + T);
    }"""
    launch(y := np.zeros(256, "i4"))
    assert_array_equal(y, N[::-1] ** 2)
