"""Keeps kernels away from the patterns that LLVM 22 compiles wrongly. `table.py` lists them."""
