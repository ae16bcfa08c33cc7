"""The gpu dialect: kernels, their launch, and what threads do together."""

from lanewise.dialects.gpu import host, launch, modules, threads  # noqa: F401
