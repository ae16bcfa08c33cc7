"""The llvm dialect: LLVM IR as MLIR ops. Importing the package declares them all."""

from lanewise.dialects.llvm import aggregates, branches, calls, intrinsics, memory

__all__ = ["aggregates", "branches", "calls", "intrinsics", "memory"]
