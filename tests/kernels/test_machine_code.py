"""The library as machine code on each family of chips, and the main loops of GEMM and attention."""

import numpy as np
import pytest
from support.library import seeded, wide

import lanewise as lw
from lanewise import kernels

pytestmark = pytest.mark.slow
FAMILIES = [
    "gfx906",
    "gfx908",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx1030",
    "gfx1100",
    "gfx1151",
    "gfx1201",
    "gfx1250",
]


def normal(*shape):
    return seeded(shape).normal(size=shape).astype(np.float16)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize("chip", FAMILIES)
def test_machine_code_gives_numpys_answer(chip):
    compiled, x = {"chip": chip, "machine_code": True}, normal(140, 328)
    np.testing.assert_allclose(kernels.softmax(x, **compiled), softmax(wide(x)), atol=1e-4)
    norms = np.sqrt((wide(x) ** 2).mean(-1, keepdims=True))
    np.testing.assert_allclose(kernels.rms_norm(x, **compiled), x / norms, atol=4e-3)
    quantized = kernels.quantize_mxfp4(x, **compiled)
    assert all(map(np.array_equal, quantized, kernels.quantize_mxfp4(x, chip=chip)))
    rounded = wide(kernels.dequantize_mxfp4(*quantized, **compiled))
    assert np.array_equal(rounded, kernels.dequantize_mxfp4(*quantized, chip=chip))
    if chip in ("gfx950", "gfx1250"):
        longer = [np.tile(each[:, : each.shape[1] // 10 * 10], 3) for each in quantized]
        product = kernels.matmul_mxfp4(*longer, *longer, **compiled)
        np.testing.assert_allclose(product, 3 * rounded[:, :320] @ rounded[:, :320].T, atol=1e-2)
    if chip not in ("gfx906", "gfx1030"):
        b, (q, k, v) = normal(328, 136), normal(3, 270, 128)
        np.testing.assert_allclose(kernels.matmul(x, b, **compiled), wide(x) @ wide(b), atol=2e-3)
        scores = np.where(np.tri(270), wide(q) @ wide(k).T * 128**-0.5, -np.inf)
        attended = kernels.flash_attention(q, k, v, causal=True, **compiled)
        np.testing.assert_allclose(attended, softmax(scores) @ wide(v), atol=3e-3)


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1201"])
@pytest.mark.parametrize("job", ["A @ B", "A @ B.T", "attention"])
def test_a_main_loop_has_nothing_to_mend(job, chip):
    """No spills, no bank conflicts, and loads that are in flight across the products."""
    if job == "attention":
        launch = kernels.flash_attention_kernel(lw.f16, 128), *normal(4, 1, 1, 128, 128), 1.0
    else:
        kernel = kernels.matmul_kernel(lw.f16, transposed_b=job == "A @ B.T")
        launch = kernel, *normal(2, 128, 128), np.zeros((128, 128), np.float32)
    (report,) = lw.analyze(*launch, chip=chip, grid=1).kernels.values()
    loop = min(report.loops, key=lambda loop: loop.per_matrix_instruction)
    assert [finding for finding in loop.findings if finding.remedy] == []
    assert report.resources.spills == 0 and report.occupancy.waves >= 2
    assert (
        sum(each.lds_cycles for each in report.counts)
        == sum(each.ideal_lds_cycles for each in report.counts)
        > 0
    )
    assert report.listing.mix["global memory"] and (" lds" in str(report.listing)) == (chip == "gfx950")
