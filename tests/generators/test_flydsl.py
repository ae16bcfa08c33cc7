"""Kernels that FlyDSL 0.5 generates compile and give NumPy's answer, from its MLIR and from its LLVM IR."""

from typing import NamedTuple

import ml_dtypes as ml
import numpy as np
import pytest
from support import optional
from support.outside import check_files, generate, random, some


class Problem(NamedTuple):
    kernel: str
    inputs: list
    want: np.ndarray
    grid: object
    block: int
    error: float = 1e-5
    arguments: tuple = ()


def gated(dtype):
    x, y = random(0, (5, 300), dtype), random(1, (5, 300), dtype)
    gate = x.astype("f8")
    return Problem(
        "gated", [x, y], (gate / (1 + np.exp(-gate)) * np.tanh(y.astype("f8"))).astype("f4"), (3, 5), 128
    )


def normalise():
    x, weights = random(0, (6, 256), "f4"), random(1, 256, "f4")
    return Problem("normalise", [x, weights], x / np.sqrt(np.cumsum(x * x, 1) + 1) * weights, 6, 256)


def wave_sums():
    x, y = random(0, (4, 32), "i4"), random(1, (4, 32), "i4")
    want = x.cumsum(1, "i4") - x + y.max(1, keepdims=True)
    return Problem("wave_sums", [x.ravel(), y.ravel()], want.ravel(), 1, 128, 0)


def sort():
    x, y = random(0, 128, "i4"), random(1, 128, "i4")
    return Problem("sort", [x, y], np.sort(np.concatenate([x, y])), 1, 128, 0)


def histogram():
    x, weights = random(0, 1000, "i4"), random(1, 1000, "f4")
    return Problem("histogram", [x, weights], np.bincount(x & 15, weights).astype("f4") + 77, 2, 64)


def matmul(unit, shape, element, dtype, k):
    a, b = random(0, (64, k), dtype), random(1, (96, k), dtype)
    want = (a.astype("f8") @ b.astype("f8").T).astype("f4")
    return Problem(
        "matmul", [a, b], want, (2, 3), 256 if unit == "MFMA" else 128, 2e-4, (unit, shape, element, k)
    )


# By name, which ends in the chip: the problem and its arguments.
CASES = {
    "matmul_f16-gfx942": (matmul, "MFMA", (16, 16, 16), "Float16", "f2", 64),
    "matmul_f32-gfx90a": (matmul, "MFMA", (16, 16, 4), "Float32", "f4", 12),
    "matmul_bf16-gfx950": (matmul, "MFMA", (16, 16, 32), "BFloat16", ml.bfloat16, 96),
    "matmul_fnuz-gfx942": (matmul, "MFMA", (16, 16, 32), "Float8E4M3FNUZ", ml.float8_e4m3fnuz, 64),
    "matmul_f16-gfx1100": (matmul, "WMMA", (16, 16, 16), "Float16", "f2", 32),
    "matmul_bf16-gfx1201": (matmul, "WMMA", (16, 16, 16), "BFloat16", ml.bfloat16, 48),
    "matmul_f16-gfx1250": (matmul, "WMMA", (16, 16, 32), "Float16", "f2", 64),
    "gated_bf16-gfx942": (gated, ml.bfloat16),
    "gated_f16-gfx1151": (gated, "f2"),
    "normalise-gfx950": (normalise,),
    "normalise-gfx1201": (normalise,),
    "wave_sums-gfx942": (wave_sums,),
    "wave_sums-gfx1100": (wave_sums,),
    "sort-gfx90a": (sort,),
    "sort-gfx1201": (sort,),
    "histogram-gfx950": (histogram,),
}


def as_tensor(array):
    """A pointer, then a struct of the sizes and of each stride but the last, in elements."""
    strides = tuple(stride // array.itemsize for stride in array.strides[:-1])
    return [array, (array.shape, strides) if strides else (array.shape,)]


@pytest.mark.parametrize("name", some(CASES, every=5))
def test_kernel_gives_numpys_answer(name, tmp_path):
    optional("torch")
    (make, *arguments), chip = CASES[name], name.split("-")[1]
    kernel, inputs, want, grid, block, error, arguments = make(*arguments)
    tensors = [(array.shape, array.dtype.name) for array in (*inputs, want)]
    names = generate(
        "flydsl", tmp_path, kernel=kernel, arguments=arguments, tensors=tensors, block=block, chip=chip
    )
    assert len(names) == 2

    def as_arguments(out):
        return [part for array in (*inputs, out) for part in as_tensor(array)]

    check_files([tmp_path / name for name in names], chip, as_arguments, want, error, grid=grid, block=block)
