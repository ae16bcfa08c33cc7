"""What a kernel must satisfy on one chip, before lowering and after it."""
