"""Rewrites that give the right bits where the chip has no instruction, or MLIR picks an inexact one."""
