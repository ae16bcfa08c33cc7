"""The memref dialect: allocation, access and views of memory."""

from lanewise.dialects.memref import access, hints, storage, views  # noqa: F401
