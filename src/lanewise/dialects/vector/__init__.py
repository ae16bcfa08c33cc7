"""The vector dialect: moving, reshaping and combining the elements of vectors."""

from lanewise.dialects.vector import combining, masking, memory, shapes  # noqa: F401
