"""Turns a kernel of llvm and rocdl ops into the simulator's graph."""
