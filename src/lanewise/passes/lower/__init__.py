"""Lowerings to the llvm and rocdl dialects. One with many rules has a folder, named for its dialect."""
