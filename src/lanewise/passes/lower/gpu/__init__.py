"""The rules that lower the gpu dialect to rocdl."""
