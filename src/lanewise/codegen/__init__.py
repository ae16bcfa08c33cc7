"""From LLVM IR to code objects: LLVM, the device libraries, linking and metadata."""
