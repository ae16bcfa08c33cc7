"""What checks are made of, and the books that several of them read."""
