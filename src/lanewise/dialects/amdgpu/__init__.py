"""The amdgpu dialect: AMD GPU instructions on MLIR's own types. Importing it declares every op."""

from lanewise.dialects.amdgpu import buffers, conversions, cross_lane, lds, lds_barriers, matrix, tensor_dma

__all__ = ["buffers", "conversions", "cross_lane", "lds", "lds_barriers", "matrix", "tensor_dma"]
