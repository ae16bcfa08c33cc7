"""Code objects and the instructions in them, as data: ELF, metadata, descriptors, line tables, the decoder."""
