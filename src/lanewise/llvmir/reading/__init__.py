"""The parts of the LLVM IR reader."""
