"""Triton's kernels in the simulator: compiled by Triton for the chip, without a GPU, then run lane by lane."""

from importlib.util import find_spec

from lanewise.ir.diagnostics import Error

if not find_spec("triton"):
    raise Error("lanewise.triton needs Triton 3.9", help='install it with: pip install "triton==3.9.*"')

from lanewise.triton.launch import simulate

__all__ = ["simulate"]
