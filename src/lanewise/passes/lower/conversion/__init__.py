"""What the lowerings to the llvm dialect share: types, building blocks and memref descriptors."""
