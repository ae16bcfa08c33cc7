"""Runs a launch: its memory, the scheduling of its waves, and the host's threads."""
