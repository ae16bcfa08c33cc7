"""`lw.verify`: runs a kernel from its source and as machine code, and compares the results."""
