"""LLVM IR text, out and in."""
