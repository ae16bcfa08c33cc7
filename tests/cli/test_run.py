"""`lanewise run`: arguments from the command line, and files written back."""

import ml_dtypes
import numpy as np
import pytest

from lanewise.cli.main import main

SCALE = """
gpu.module @kernels {
  gpu.func @scale(%a: f32, %x: memref<?xf32>, %y: memref<?xTYPE>) kernel {
    %i = gpu.global_id x
    %value = memref.load %x[%i] : memref<?xf32>
    %product = arith.mulf %value, %a : f32
    %narrow = arith.truncf %product : f32 to TYPE
    memref.store %narrow, %y[%i] : memref<?xTYPE>
    gpu.return
  }
}
"""
X = np.arange(1, 65, dtype=np.float32)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, y, type="f16"):
        (tmp_path / "my kernel.mlir").write_text(SCALE.replace("TYPE", type))
        np.save("x.npy", X)
        np.save("y.npy", y)
        return main(["run", "my kernel.mlir", "--chip", "gfx942", "--block", "64", *line.split()])

    return run


@pytest.mark.parametrize("number", ["3", "-2.5", "-1e-3", "-.5", "-inf"])
def test_numbers_and_files_go_anywhere_among_the_flags(run, number):
    assert run(f"{number} x.npy --grid 1 y.npy", np.zeros(64, np.float16)) == 0
    assert np.array_equal(np.load("y.npy"), (X * np.float32(number)).astype(np.float16))


@pytest.mark.parametrize(
    ("type", "dtype"), [("bf16", ml_dtypes.bfloat16), ("f8E4M3FNUZ", ml_dtypes.float8_e4m3fnuz)]
)
def test_small_floats_come_back_from_their_files(run, type, dtype):
    assert run("--grid 1 0.3 x.npy y.npy", np.zeros(64, dtype), type) == 0
    assert np.array_equal(np.load("y.npy").view(dtype), (X * np.float32(0.3)).astype(dtype))


def test_other_types_of_that_width_must_be_named(run, capsys):
    assert run("--grid 1 2 x.npy y.npy", np.zeros(64, np.uint16), "bf16") == 1
    assert "has dtype uint16, but the kernel takes bfloat16" in capsys.readouterr().err
    assert run("--grid 1 2 x.npy y.npy", np.zeros(64, ml_dtypes.bfloat16), "f16") == 1
    assert run("--grid 1 2 x.npy y.npy:bfloat16", np.zeros(64, np.uint16), "bf16") == 0
    assert np.array_equal(np.load("y.npy").view(ml_dtypes.bfloat16), 2 * X)


def test_the_type_that_numpy_cannot_load_gets_advice_that_works(run, capsys):
    y = np.zeros(64, ml_dtypes.float8_e5m2)
    assert run("--grid 1 2 x.npy y.npy", y, "f8E5M2") == 1
    assert "array.view('V1')" in capsys.readouterr().err
    assert run("--grid 1 2 x.npy y.npy", y.view("V1"), "f8E5M2") == 0
    assert np.array_equal(np.load("y.npy").view(y.dtype), (2 * X).astype(y.dtype))


def test_after_a_fault_no_file_is_written(run, capsys):
    assert run("--grid 2 --threads 1 2 x.npy y.npy", np.zeros(64, np.float16)) == 1
    assert "my kernel.mlir:5:" in capsys.readouterr().err
    assert not np.load("y.npy").any()
