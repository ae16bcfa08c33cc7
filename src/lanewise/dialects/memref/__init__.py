"""The memref dialect: allocation, access and views of memory."""

from lanewise.dialects.memref import access, storage, views  # noqa: F401
