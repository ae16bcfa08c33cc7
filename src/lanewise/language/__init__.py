"""Kernels written in Python: functions are read as source and traced, for one chip, into IR."""
