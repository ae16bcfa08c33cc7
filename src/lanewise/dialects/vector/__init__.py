"""The vector dialect: moving, reshaping and combining the elements of vectors."""

from lanewise.dialects.vector import combining, host, masking, memory, shapes, views  # noqa: F401
