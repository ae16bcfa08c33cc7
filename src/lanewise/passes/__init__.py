"""Passes over the IR, one per file, and the pipeline from a kernel to `llvm` and `rocdl`."""
