"""Ready kernels. Each has a function that makes the kernel, and one that simulates it on NumPy arrays."""

from lanewise.kernels.attention import flash_attention, flash_attention_kernel
from lanewise.kernels.block_scaled import matmul_block_scaled, matmul_block_scaled_kernel
from lanewise.kernels.gemm import matmul, matmul_kernel
from lanewise.kernels.mxfp4 import (
    dequantize_mxfp4,
    dequantize_mxfp4_kernel,
    matmul_mxfp4,
    matmul_mxfp4_kernel,
    quantize_mxfp4,
    quantize_mxfp4_kernel,
)
from lanewise.kernels.paged import paged_attention, paged_attention_kernel
from lanewise.kernels.rows import rms_norm, rms_norm_kernel, softmax, softmax_kernel

__all__ = [
    "dequantize_mxfp4",
    "dequantize_mxfp4_kernel",
    "flash_attention",
    "flash_attention_kernel",
    "matmul",
    "matmul_block_scaled",
    "matmul_block_scaled_kernel",
    "matmul_kernel",
    "matmul_mxfp4",
    "matmul_mxfp4_kernel",
    "paged_attention",
    "paged_attention_kernel",
    "quantize_mxfp4",
    "quantize_mxfp4_kernel",
    "rms_norm",
    "rms_norm_kernel",
    "softmax",
    "softmax_kernel",
]
