"""Passes over the IR, grouped by job, and the pipeline from a kernel to `llvm` and `rocdl`."""
