"""The rocdl dialect: one op for each of LLVM's AMDGPU intrinsics that MLIR wraps."""

from lanewise.dialects.rocdl.ops import op_for_intrinsic, rocdl

__all__ = ["op_for_intrinsic", "rocdl"]
