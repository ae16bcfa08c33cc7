"""Finds HIP's runtime library. A process must have only one: a second knows none of the first's memory or streams."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from glob import escape, glob

from lanewise.cache import package_directory
from lanewise.hardware.rocm import SYSTEM_ROCM
from lanewise.ir.diagnostics import Error

SIMULATE_INSTEAD = "lw.simulate runs the kernel on the CPU"
_STEM = "libamdhip64"
_WHEELS = ("torch", "_rocm_sdk_core")  # PyTorch has its own copy, or from ROCm 7 on may take AMD's wheel's.
_NAMES = (f"{_STEM}.so", f"{_STEM}.so.7", f"{_STEM}.so.6")


def open_library() -> tuple[str, ctypes.CDLL]:
    """The copy that is loaded already, or else the one that PyTorch would load, or else ROCm's."""
    wheels = [os.path.realpath(folder) + os.sep for folder in map(package_directory, _WHEELS) if folder]
    if loaded := sorted(_loaded(), key=lambda path: not path.startswith(tuple(wheels))):
        return loaded[0], _load(loaded[0], os.RTLD_NOLOAD)
    roots = filter(None, [*wheels, os.environ.get("ROCM_PATH"), SYSTEM_ROCM, os.environ.get("CONDA_PREFIX")])
    for path in (path for root in roots for path in sorted(glob(f"{escape(root)}/lib/{_STEM}.so*"))):
        return path, _load(path)
    for name in _NAMES:
        try:
            return name, ctypes.CDLL(name)
        except OSError:
            continue
    raise Error(
        f"a launch on a GPU needs HIP's runtime, {_STEM}.so, and none was found",
        note=SIMULATE_INSTEAD,
        help="install PyTorch's build for ROCm, or install ROCm and set ROCM_PATH if it is not in /opt/rocm",
    )


def _loaded() -> Iterator[str]:
    """A wheel may have added a hash to its copy's name."""
    if os.path.exists("/proc/self/maps"):
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            paths = (line.split(None, 5)[-1].rstrip("\n").removesuffix(" (deleted)") for line in maps)
            yield from (path for path in paths if os.path.basename(path).startswith(_STEM))


def _load(path: str, mode: int = ctypes.DEFAULT_MODE) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path, mode)
    except OSError as error:
        raise Error(
            f"no AMD GPU can be used, as HIP's runtime did not load: {error}",
            note=SIMULATE_INSTEAD,
            help=f"reinstall what {path} came with",
        ) from None
