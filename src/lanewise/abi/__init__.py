"""Kernel signatures, and checking and packing the arguments of a launch."""
