"""Runs a whole MLIR program, host code and launches, as `mlir-runner` does on a machine with a GPU.

Host code is lowered like a kernel and simulated as one thread, so its accesses are checked like a kernel's.
It stops at each op that needs the runtime, and Python serves that request.
"""
