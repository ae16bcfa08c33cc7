"""Passes that simplify or rearrange a program, and leave it at its level."""
