"""Each op, declared once."""
