"""The reference kernels and the outside ones, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from support import shared

import lanewise as lw

rng = np.random.default_rng(0)
both_modes = pytest.mark.parametrize("fast", [False, True])


def outside(name):
    return shared(f"conformance/kernels/{name}.mlir")


def assert_product(c, a, b):
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.astype(np.float32).T, rtol=1e-4, atol=2e-3)


@both_modes
def test_saxpy(fast):
    x, y = rng.integers(-99, 99, (2, 1000)).astype(np.float32)
    expected = 2.5 * x + y
    lw.simulate(shared("kernels/saxpy.mlir"), 2.5, x, y, chip="gfx1100", grid=4, fast=fast)
    np.testing.assert_array_equal(y, expected)


@both_modes
def test_softmax(fast):
    x, y = rng.standard_normal((2, 7, 333), np.float32)
    lw.simulate(shared("kernels/softmax.mlir"), x, y, chip="gfx942", grid=7, fast=fast)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


@both_modes
def test_quantize(fast):
    x, q = rng.standard_normal(2048, np.float32), np.zeros(2048, ml_dtypes.float8_e4m3fnuz)
    lw.simulate(shared("kernels/quantize_fp8.mlir"), 3.0, x, q, chip="gfx942", grid=2, fast=fast)
    assert q.tobytes() == (3 * x).astype(q.dtype).tobytes()


@both_modes
@pytest.mark.parametrize(
    ("name", "chip", "tile"), [("gemm_mfma", "gfx942", 64), ("gemm_wmma", "gfx1100", 16)]
)
def test_gemm(name, chip, tile, fast):
    a, b = (rng.standard_normal((rows, 96)).astype(np.float16) for rows in (128, 192))
    c = np.zeros((128, 192), np.float32)
    lw.simulate(
        shared(f"kernels/{name}.mlir"), a, b, c, chip=chip, grid=(192 // tile, 128 // tile), fast=fast
    )
    assert_product(c, a, b)


def test_the_sdxl_gemm_at_full_size():
    a, b = (rng.standard_normal((rows, 1280)).astype(np.float16) for rows in (2048, 1280))
    c = np.zeros((2048, 1280), np.float32)
    lw.simulate(outside("sdxl_tk_gemm_fused_2048x1280x1280_bias0"), a, b, c, chip="gfx942", grid=(32, 20))
    assert_product(c, a, b)


def test_the_mxfp4_gemm():
    def operand():
        codes = rng.integers(0, 16, (128, 10240), np.uint8)
        scales = rng.integers(125, 129, (128, 320), np.uint8)
        values = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32) * np.repeat(
            2.0 ** (scales - 127.0), 32, 1
        )
        return codes[:, ::2] | codes[:, 1::2] << 4, scales, values

    (*left, a), (*right, b) = operand(), operand()
    c, kernel = np.zeros((128, 10240), np.float32), outside("wave_scaled_mma_mxfp4_water_e2e_wave_lowered")
    lw.simulate(kernel, *left, *right, c, chip="gfx950", grid=(4, 4))
    assert_product(c[:, :128], a, b)


def test_the_pipelined_gemm_races_until_it_gets_a_barrier():
    a, b = (rng.standard_normal((rows, 511)).astype(ml_dtypes.bfloat16) for rows in (64, 128))
    c, racy = np.zeros((64, 128), np.float32), outside("wave_lowered_gemm_pipelined")
    with pytest.raises(lw.KernelFault, match="LDS race") as caught:
        lw.simulate(racy, a, b, c, chip="gfx950", grid=(1, 2))
    places = caught.value.location, caught.value.related[0][0]
    assert {"vector.store" in place.source_line() for place in places} == {True, False}
    mended = lw.parse(racy.read_text().replace("scf.yield", "amdgpu.lds_barrier\nscf.yield"))
    lw.simulate(mended, a, b, c, chip="gfx950", grid=(1, 2))
    assert_product(c, a, b)
