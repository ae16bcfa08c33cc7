"""Matrix products, on tiles that a workgroup shares through LDS."""

from functools import cache, partial
from itertools import product
from typing import Any

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from lanewise.ir.diagnostics import Error, listed
from lanewise.kernels import host
from lanewise.kernels.tiles import fetch, has_large_fragments, multiply_tiles, stash
from lanewise.target import find_chip

TILE = 128  # rows and columns of the result for one workgroup
STEP_BYTES = 128  # of each row of A and B in one step: a cache line
THREADS = 256
FP8 = (lw.f8e4m3fnuz, lw.f8e5m2fnuz, lw.f8e4m3fn, lw.f8e5m2)
INPUTS = (lw.f16, lw.bf16, *FP8, lw.i8)


def wave_tile() -> Any:
    """The rows, columns, first row and first column of this wave's part of the tile."""
    rows, columns = TILE // 2, TILE * 2 * lw.wave_size() // THREADS
    return rows, columns, lw.wave_id() % 2 * rows, lw.wave_id() // 2 * columns


def pipeline(tiles: Any, sources: Any, rows: Any, acc: Any, multiply: Any) -> Any:
    """Moves each tile along these rows of its source, and gives `acc = multiply(acc)` after the last step."""
    for step in range(host.ceil_div(sources[0].shape[1], tiles[0].shape[1]) + 1):
        # This step's loads are in flight during the last step's product.
        loaded = [
            fetch(tile, source, row, step * tile.shape[1]) for tile, source, row in zip(tiles, sources, rows)
        ]
        if step > 0:
            acc = multiply(acc)
            lw.lds_barrier()
        for each in loaded:
            stash(each)
        lw.lds_barrier()
    return acc


def matmul_kernel(
    dtype: Any, out: Any = None, *, transposed_a: bool = False, transposed_b: bool = False
) -> lw.Kernel:
    """`C = A @ B`, on a grid of (N / 128, M / 128), rounded up. A transposed input is [K, M], or [N, K]."""
    dtype = host.element_type(dtype, INPUTS, "the inputs' type")
    return _kernel(dtype, result_type(dtype, out), bool(transposed_a), bool(transposed_b))


def result_type(inputs: lw.DType, wanted: Any) -> lw.DType:
    allowed = host.FLOATS if inputs.is_float else (lw.i32,)
    return allowed[0] if wanted is None else host.element_type(wanted, allowed, "the result's type")


@cache
def _kernel(dtype: lw.DType, out: lw.DType, transposed_a: bool, transposed_b: bool) -> lw.Kernel:
    depth = STEP_BYTES * 8 // dtype.bits

    @lw.kernel(block=THREADS)
    def matmul(A: lw.Array[dtype, 2], B: lw.Array[dtype, 2], C: lw.Array[out, 2]) -> None:
        rows, columns, wave_m, wave_n = wave_tile()
        mma = lw.matrix(rows, columns, 16 if has_large_fragments() else depth // 2, a=dtype)
        tile_a = lw.lds((TILE, depth), dtype, swizzle=True)
        tile_b = lw.lds((TILE, depth), dtype, swizzle=True)

        multiply = partial(multiply_tiles, mma, tile_a, wave_m, tile_b, wave_n)

        m, n = lw.block_id.y * TILE, lw.block_id.x * TILE
        a, b, c = A.T if transposed_a else A, B if transposed_b else B.T, C
        if not has_large_fragments():  # A lane has runs down a column, so C.T = B.T @ A.T has wide stores.
            a, b, c, m, n = b, a, c.T, n, m
        acc = pipeline((tile_a, tile_b), (a, b), (m, n), mma.zeros(), multiply)
        mma.store(c, m + wave_m, n + wave_n, out(acc))

    return matmul


def grid_for(result: Any) -> tuple[int, int]:
    return host.ceil_div(result.shape[-1], TILE), host.ceil_div(result.shape[-2], TILE)


def require_instruction(dtype: lw.DType, chip: str, among: Any = INPUTS, scaled: bool = False) -> None:
    """Refuses a chip that cannot multiply this type, and says what it can, and which chips can."""

    def has(chip: str, dtype: lw.DType) -> bool:
        return bool(lw.matrix(TILE, TILE, TILE, a=dtype, scaled=scaled).instruction(chip))

    if not has(find_chip(chip).name, dtype):
        usable = [each.numpy for each in among if has(chip, each)]
        raise Error(
            f"{chip} has no matrix instruction for {dtype.numpy}",
            help=f"use {listed([name for name in CHIPS if has(name, dtype)], 'or')}"
            + (f"; on {chip}, use {listed(usable, 'or')}" if usable else ""),
        )


def matmul(a: Any, b: Any, *, chip: str, dtype: Any = None, **options: Any) -> Any:
    """`a @ b`, simulated. The result is float32 or int32, as it is summed, unless `dtype` says otherwise."""
    a, kind = host.operand(a, "a", INPUTS)
    b, _ = host.operand(b, "b, like a,", [kind])
    require_instruction(kind, chip)
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if left.shape[-1] != right.shape[-2]:
        raise Error(
            f"cannot multiply: {host.shapes(a=a, b=b)}", help="a is [..., M, K], and b is [..., K, N]"
        )
    left, right = host.broadcast({"a": left, "b": right}, kept=2)
    turned = [each.strides[-1] != each.itemsize == each.strides[-2] for each in (left, right)]
    kernel = matmul_kernel(kind, dtype, transposed_a=turned[0], transposed_b=turned[1])
    c = host.empty((*left.shape[:-1], right.shape[-1]), result_type(kind, dtype))
    for batch in product(*map(range, c.shape[:-2])):
        inputs = [
            host.unit_stride(each[batch].T if turn else each[batch])
            for each, turn in zip((left, right), turned)
        ]
        host.launch(kernel, *inputs, c[batch], chip=chip, grid=grid_for(c), options=options)
    return c[..., 0 if a.ndim == 1 else slice(None), 0 if b.ndim == 1 else slice(None)][()]
