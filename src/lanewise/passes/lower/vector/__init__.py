"""The rules that lower the vector dialect to llvm."""
