"""A lowered module that an earlier release wrote still opens, with its kernel's own parameters."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=["source", "machine code"])
def opened(request):
    return lambda name: (
        STORED / name if request.param == "source" else lw.compile(STORED / name, chip="gfx942")
    )


def test_a_python_kernels(opened):
    table = np.random.default_rng(0).integers(-99, 99, (3, 1000)).astype(np.float32)[:, :700]
    sums = np.zeros(3, np.float32)
    lw.simulate(opened("row_sums.mlir"), table, sums, chip="gfx942", grid=3)
    assert sums.tolist() == table.sum(axis=1).tolist()


def test_an_mlir_kernels(opened):
    a, b = np.random.default_rng(0).integers(-8, 8, (2, 64, 128)).astype(ml_dtypes.float8_e4m3fnuz)
    c = np.zeros((64, 64), np.float32)
    lw.simulate(opened("fp8_gemm.mlir"), 0.5, a, b, c, chip="gfx942", grid=1)
    assert np.array_equal(c, 0.5 * a.astype(float) @ b.astype(float).T)


def test_it_keeps_its_chip_and_its_parameters():
    with pytest.raises(lw.CompileError, match="gfx942"):
        lw.compile(STORED / "fp8_gemm.mlir", chip="gfx950")
    with pytest.raises(lw.Error, match="has dtype float64, but the kernel takes float32"):
        lw.simulate(STORED / "row_sums.mlir", np.zeros((1, 8)), np.zeros(1, "f4"), chip="gfx942", grid=1)
