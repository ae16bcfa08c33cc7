"""Runs llvm + rocdl kernels on the CPU, lane by lane."""
