"""Lifts machine code. All lanes stay on in the graph, every branch is uniform, and EXEC is a value."""
