"""Simulated GEMMs on one thread, as a fraction of NumPy's one-thread sgemm."""

import ml_dtypes
import numpy as np
from harness import HOST, again_without_avx512, best_time, row, run_each, shared
from threadpoolctl import threadpool_limits

import lanewise as lw

SIZE = 1024

# One wave computes a tile of 2 x 2 instructions, straight from global memory. B is [N, K].
GEMM = """
gpu.module @kernels {{
  gpu.func @gemm(%A: memref<?x?x{type}>, %B: memref<?x?x{type}>, %C: memref<?x?xf32>) kernel {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %step = arith.constant {k} : index
    %items = arith.constant {items} : index
    %zero = arith.constant dense<0.0> : {d}
    %K = memref.dim %A, %c1 : memref<?x?x{type}>
    %t = gpu.thread_id x
    %bx = gpu.block_id x
    %by = gpu.block_id y
    {lines}
    %acc:4 = scf.for %k = %c0 to %K step %step iter_args(%c00 = %zero, %c01 = %zero, %c10 = %zero, %c11 = %zero)
        -> ({d}, {d}, {d}, {d}) {{
      %own = affine.apply affine_map<(k)[t] -> (k + {first_k})>(%k)[%t]
      {loads}
      {products}
      scf.yield %d00, %d01, %d10, %d11 : {d}, {d}, {d}, {d}
    }}
    scf.for %r = %c0 to %items step %c1 {{
      {stores}
    }}
    gpu.return
  }}
}}
"""
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz}


def gemm_text(kind, m, k, type):
    """`kind` is mfma, or RDNA3's wmma."""
    held, items = (m * k // 64, m * m // 64) if kind == "mfma" else (k, 8)
    first_k = f"(t floordiv {m}) * {held}" if kind == "mfma" else "0"
    d_row = (
        f"(r floordiv 4) * {256 // m} + (t floordiv {m}) * 4 + r mod 4"
        if kind == "mfma"
        else "r * 2 + t floordiv 16"
    )
    a, d = f"vector<{held}x{type}>", f"vector<{items}xf32>"
    modifiers = "blgp = none" if kind == "mfma" else ""
    lines, loads, products, stores = [], [], [], []
    for i in range(2):
        for name, block in ("a", "by"), ("b", "bx"):
            line = f"affine_map<()[b, t] -> ((b * 2 + {i}) * {m} + t mod {m})>"
            lines.append(f"%{name}_line{i} = affine.apply {line}()[%{block}, %t]")
            loads.append(
                f"%{name}{i} = vector.load %{name.upper()}[%{name}_line{i}, %own] : memref<?x?x{type}>, {a}"
            )
        stores.append(
            f"%row{i} = affine.apply affine_map<(r)[b, t] -> ((b * 2 + {i}) * {m} + {d_row})>(%r)[%by, %t]"
        )
        for j in range(2):
            products.append(
                f"%d{i}{j} = amdgpu.{kind} {m}x{m}x{k} %a{i} * %b{j} + %c{i}{j} {modifiers} : {a}, {a}, {d}"
            )
            stores.append(f"%v{i}{j} = vector.extract %acc#{2 * i + j}[%r] : f32 from {d}")
            stores.append(f"memref.store %v{i}{j}, %C[%row{i}, %b_line{j}] : memref<?x?xf32>")
    blocks = {"lines": lines, "loads": loads, "products": products, "stores": stores}
    return GEMM.format(
        type=type,
        k=k,
        items=items,
        d=d,
        first_k=first_k,
        **{name: "\n".join(text) for name, text in blocks.items()},
    )


def measure(work, kernel, type, chip, tile, block, fast_target=None, exact_target=None):
    a, b = np.random.default_rng(0).normal(size=(2, SIZE, SIZE)).astype(DTYPES[type])
    wide_a, wide_b, c = a.astype(np.float32), b.astype(np.float32), np.zeros((SIZE, SIZE), np.float32)
    launch = {"chip": chip, "grid": (SIZE // tile,) * 2, "block": block, "threads": 1}
    for fast, target in (True, fast_target), (False, exact_target):
        seconds = best_time(
            lambda fast=fast: lw.simulate(kernel, a, b, c, fast=fast, **launch), 7 if fast else 3
        )
        np.testing.assert_allclose(c, wide_a @ wide_b.T, atol=0.01)
        peer = best_time(lambda: wide_a @ wide_b.T, 9)
        mode = "fast=True" if fast else "default"
        row(
            f"{work}, {chip}, {mode} / sgemm{HOST}",
            peer / seconds,
            at_least=target,
            detail=f"{2e-9 * SIZE**3 / seconds:.1f} GFLOP/s",
        )


def tiled_gemms():
    tiled = shared("kernels/gemm_mfma.mlir")
    for chip in "gfx942", "gfx90a", "gfx950":
        measure("gemm_mfma", tiled, "f16", chip, 64, 256, fast_target=0.25, exact_target=0.04)
    measure("gemm_wmma", shared("kernels/gemm_wmma.mlir"), "f16", "gfx1100", 16, 32, fast_target=0.2)


def other_instructions():
    for kind, m, k, type in (
        ("mfma", 32, 8, "f16"),
        ("mfma", 16, 16, "bf16"),
        ("mfma", 16, 32, "f8E4M3FNUZ"),
        ("wmma", 16, 16, "f16"),
    ):
        chip, wave = ("gfx942", 64) if kind == "mfma" else ("gfx1100", 32)
        kernel = lw.parse(gemm_text(kind, m, k, type))
        measure(f"{m}x{m}x{k} {type} {kind.upper()} GEMM", kernel, type, chip, 2 * m, wave, fast_target=0.2)


if __name__ == "__main__":
    with threadpool_limits(1):
        run_each(tiled_gemms, other_instructions)
    again_without_avx512()
