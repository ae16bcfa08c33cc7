"""The rules that lower the memref dialect to llvm."""
