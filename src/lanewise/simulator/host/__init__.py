"""Writes a graph as host LLVM IR, and compiles that."""
