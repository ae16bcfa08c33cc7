"""Reports and pictures: what a kernel or an instruction does on the chip."""
