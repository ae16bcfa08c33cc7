"""Turn a kernel, in whatever form it comes, into the simulator's graph."""
