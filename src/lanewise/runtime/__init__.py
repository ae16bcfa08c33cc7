"""Launching code objects on a GPU through HIP."""
