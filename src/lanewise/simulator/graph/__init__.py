"""The simulator's own form of a kernel, and the passes over it."""
