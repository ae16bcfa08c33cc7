"""Kernels that Wave 3.9 generates compile and give NumPy's answer, from its MLIR and from its LLVM IR."""

import ml_dtypes as ml
import numpy as np
import pytest
from support import optional
from support.outside import attention, check_files, generate, random, some


def matmul(shape, dtype="float16", **_):
    m, n, k = shape
    a, b = random(0, (m, k), getattr(ml, dtype, dtype)), random(1, (n, k), getattr(ml, dtype, dtype))
    return [a, b], a.astype("f8") @ b.astype("f8").T, 2e-4


def transposed_matmul(shape, **_):
    inputs, want, error = matmul(shape)
    return [each.T.copy() for each in inputs], want, error


def flash_attention(shape, is_causal=False, **_):
    heads, queries, keys, depth = shape
    q, k, v = (
        random(seed, (heads, length, depth), "f2") for seed, length in enumerate((queries, keys, keys))
    )
    return [q, k, v], attention(q, k, v, depth**-0.5, is_causal), 3e-3


def convolution(shape):
    images, height, width, channels, size, _, filters, stride = shape
    x, w = (
        random(0, (images, height, width, channels), "f2"),
        random(1, (size, size, channels, filters), "f2"),
    )
    windows = np.lib.stride_tricks.sliding_window_view(x.astype("f8"), (size, size), (1, 2))
    return [x, w], np.einsum("nhwcij,ijcf->nhwf", windows[:, ::stride, ::stride], w), 2e-4


def mxfp4(shape, **_):
    """A has one scale for each row."""
    (m, n, k), rng = shape, np.random.default_rng(0)
    a, b = rng.integers(0, 256, (m, k // 2), "u1"), rng.integers(0, 256, (n, k // 2), "u1")
    a_scales, b_scales = rng.integers(125, 130, m, "u1"), rng.integers(125, 130, (n, k // 32), "u1")
    x, y = (np.dstack([v & 15, v >> 4]).view(ml.float4_e2m1fn).reshape(-1, k).astype("f8") for v in (a, b))
    want = (x * 2 ** (a_scales[:, None] - 127.0)) @ (y * np.repeat(2 ** (b_scales - 127.0), 32, 1)).T
    return [a, a_scales, b, b_scales], want, 2e-4


ANSWERS = {"matmul": matmul, "transposed_matmul": transposed_matmul, "attention": flash_attention}
ANSWERS |= {"convolution": convolution, "mxfp4": mxfp4}
SMALL, LARGE, WIDE = "F32_16x16x16_F16", "F32_32x32x8_F16", "F32_16x16x32_F16"
RDNA4 = {"mma": "RDNA4_WAVE32_F32_16x16x16_F16", "threads_per_wave": 32}
PREFETCH = {"schedule": "PREFETCH", "use_scheduling_barriers": True}

# By name, which ends in the chip: the template, its arguments, and Wave's options.
CASES = {
    "matmul_dynamic-gfx942": ("matmul", {"shape": (100, 70, 200), "mma": SMALL, "dynamic": True}, {}),
    "matmul-gfx90a": ("matmul", {"shape": (192, 64, 96), "mma": LARGE}, {"waves_per_eu": 2}),
    "matmul-gfx908": (
        "matmul",
        {"shape": (64, 128, 64), "mma": SMALL},
        {"denorm_fp_math_f32": "preserve-sign"},
    ),
    "matmul_bf16-gfx950": (
        "matmul",
        {"shape": (90, 130, 160), "mma": "F32_32x32x16_BF16", "dtype": "bfloat16"},
        {"use_buffer_ops": True},
    ),
    "matmul_dma-gfx950": (
        "matmul",
        {"shape": (128, 128, 256), "mma": WIDE, "block_shape": (64, 64, 64)},
        {"use_global_to_shared": True},
    ),
    "matmul_dma-gfx942": (
        "matmul",
        {"shape": (64, 128, 128), "mma": SMALL, "block_shape": (64, 64, 64)},
        {"use_global_to_shared": True, "use_buffer_ops": True},
    ),
    "matmul_prefetch-gfx950": (
        "matmul",
        {"shape": (256, 256, 512), "mma": SMALL, "block_shape": (128, 256, 64), "waves_per_block": (4, 2)},
        PREFETCH,
    ),
    "matmul_modulo-gfx942": ("matmul", {"shape": (128, 64, 320), "mma": LARGE}, {"schedule": "MODULO"}),
    "matmul_checked-gfx942": ("matmul", {"shape": (64, 128, 96), "mma": SMALL}, {"use_bound_check": True}),
    "matmul_odd-gfx1200": ("matmul", {"shape": (75, 130, 88), **RDNA4}, {"use_buffer_ops": True}),
    "matmul-gfx1250": (
        "matmul",
        {"shape": (128, 64, 128), "mma": "GFX1250_F32_16x16x32_F16", "threads_per_wave": 32},
        {},
    ),
    "matmul_transposed-gfx950": ("transposed_matmul", {"shape": (128, 64, 128), "mma": SMALL}, {}),
    "attention-gfx942": ("attention", {"shape": (3, 128, 192, 64), "mma": LARGE}, {"use_fast_math": True}),
    "attention_causal-gfx90a": (
        "attention",
        {"shape": (1, 200, 200, 64), "mma": SMALL, "is_causal": True},
        {},
    ),
    "convolution-gfx942": ("convolution", {"shape": (2, 11, 11, 8, 3, 3, 40, 2)}, {}),
    "mxfp4-gfx950": ("mxfp4", {"shape": (64, 96, 512), "mma": "F32_16x16x128_F8F6F4"}, {}),
}


@pytest.mark.parametrize("name", some(CASES, every=6))
def test_kernel_gives_numpys_answer(name, tmp_path):
    optional("torch")
    (template, arguments, options), chip = CASES[name], name.split("-")[1]
    launch = generate("wave", tmp_path, template=template, chip=chip, options=options, **arguments)
    inputs, want, error = ANSWERS[template](**arguments)
    sizes = arguments["shape"] if arguments.get("dynamic") else ()
    want, (llvm_ir,) = want.astype("f4", order="C"), tmp_path.glob("*.optimized.ll")
    # The MLIR states its block size. IREE passes an index as two words.
    check_files(
        [tmp_path / "kernel.mlir"], chip, lambda out: [*inputs, out, *sizes], want, error, grid=launch["grid"]
    )
    words = [word for size in sizes for word in (size, 0)]
    check_files([llvm_ir], chip, lambda out: [*inputs, out, *words], want, error, **launch)
