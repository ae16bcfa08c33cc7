"""The gpu dialect: kernels, their launch, and what threads do together."""

from lanewise.dialects.gpu import launch, modules, threads  # noqa: F401
