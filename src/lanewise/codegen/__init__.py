"""From LLVM IR to code objects: LLVM, the device libraries, linking and metadata."""

BACKEND = "lanewise.codegen.backend"  # what a worker imports; here, so that naming it loads nothing
