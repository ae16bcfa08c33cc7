"""MLIR's AMD GPU stack in Python: compile kernels to HSACO, and run them lane by lane on any CPU."""
