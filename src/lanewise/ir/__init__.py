"""Types, attributes, ops, text in and out, verification, rewriting and diagnostics."""
