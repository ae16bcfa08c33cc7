"""The vector dialect: moving, reshaping and combining the elements of vectors."""

from lanewise.dialects.vector import combining, memory, shapes  # noqa: F401
