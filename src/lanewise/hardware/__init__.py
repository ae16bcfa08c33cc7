"""Facts about AMD GPUs as tables: chips, float formats, matrix instructions and lane permutations."""
