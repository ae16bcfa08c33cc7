"""A test as one writes it for a GPU. With Triton and torch installed: pytest --lanewise gfx942 test_softmax.py"""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    offsets, inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(x + offsets, mask=inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + offsets, powers / tl.sum(powers), mask=inside)


def test_softmax():
    x = torch.randn(32, 1000, device="cuda")
    out = torch.empty_like(x)
    softmax[(32,)](x, out, 1000, BLOCK=1024)
    torch.testing.assert_close(out, x.softmax(dim=1))
