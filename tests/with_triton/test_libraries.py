"""Libraries from PyPI, called as on a GPU and compared with plain torch in f64."""

import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import missing

pytestmark = pytest.mark.slow

# They look for their GPU once, as they are imported, so each chip needs a process.
LIGER = """
import torch
import torch.nn.functional as F
from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

torch.manual_seed(0)
leaves = [torch.randn(*shape, device="cuda") for shape in [(24, 200), (200,), (24, 200), (300, 200)]]
labels = torch.randint(300, (24,), device="cuda")

def fused(x, scale, gate, head):
    hidden = LigerSiLUMulFunction.apply(gate, LigerRMSNormFunction.apply(x, scale, 1e-6))
    return LigerFusedLinearCrossEntropyFunction.apply(hidden, head / 16, labels)[0]

def plain(x, scale, gate, head):
    return F.cross_entropy(F.silu(gate) * F.rms_norm(x, (200,), scale, 1e-6) @ head.T / 16, labels)
"""

FLA = """
import torch
from fla.ops.simple_gla import chunk_simple_gla

torch.manual_seed(0)
leaves = [*torch.randn(3, 1, 100, 2, 32, device="cuda") / 4, -torch.rand(1, 100, 2, device="cuda") / 8]

def fused(q, k, v, decay):
    return chunk_simple_gla(q, k, v, decay, scale=1.0)[0].square().mean()

def plain(q, k, v, decay):
    total = decay.cumsum(1).mT
    weights = (total[..., None] - total[..., None, :]).exp().tril() * torch.einsum("bihd,bjhd->bhij", q, k)
    return torch.einsum("bhij,bjhd->bihd", weights, v).square().mean()
"""

COMPARISON = """
def loss_and_gradients(function, dtype):
    inputs = [leaf.to(dtype, copy=True).requires_grad_() for leaf in leaves]
    loss = function(*inputs)
    return loss, *torch.autograd.grad(loss, inputs)

for ours, exact in zip(loss_and_gradients(fused, torch.float32), loss_and_gradients(plain, torch.float64)):
    assert (ours - exact).norm() < 5e-3 * exact.norm()

from lanewise.triton.state import current
assert current().tally.launches >= 5
"""


@pytest.mark.parametrize(
    ("library", "program", "chip"),
    [("liger_kernel", LIGER, "gfx950"), ("liger_kernel", LIGER, "gfx1100"), ("fla", FLA, "gfx942")],
    ids=["liger-gfx950", "liger-gfx1100", "fla-gfx942"],
)
def test_forward_and_backward(library, program, chip, tmp_path):
    find_spec(library) or missing(library)
    (file := tmp_path / "train.py").write_text(program + COMPARISON)
    command = [sys.executable, "-m", "lanewise.triton", "--chip", chip, file]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
