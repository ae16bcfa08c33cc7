"""Where AMD's bitcode is found, and the settings that it expects the compiler to define."""

from __future__ import annotations

import os
import sys

from lanewise import cache
from lanewise.codegen.job import CODE_OBJECT_VERSION
from lanewise.hardware.chips import Chip
from lanewise.hardware.rocm import SYSTEM_ROCM

LIBRARIES = {"__ocml_": "ocml.bc", "__ockl_": "ockl.bc"}  # by the prefix of their functions
INSTALL_COMMAND = 'pip install "triton<3.10"'


def folders() -> tuple[str, ...]:
    """Those that hold a device library, in order of preference."""
    places = [
        (os.environ.get("ROCM_PATH"), "amdgcn/bitcode"),
        (SYSTEM_ROCM, "amdgcn/bitcode"),
        (os.environ.get("CONDA_PREFIX"), "lib/amdgcn/bitcode"),
        (sys.prefix, "lib/amdgcn/bitcode"),
        (cache.package_directory("triton"), "backends/amd/lib"),
    ]
    candidates = dict.fromkeys(os.path.abspath(os.path.join(root, folder)) for root, folder in places if root)
    return tuple(folder for folder in candidates if any(identities([folder])))


def identities(folders: list[str] | tuple[str, ...]) -> tuple[object, ...]:
    """What changes when any library in these folders does."""
    paths = [os.path.join(folder, file) for folder in folders for file in LIBRARIES.values()]
    return tuple(map(cache.file_identity, paths))


def library_of(symbol: str) -> str | None:
    return next((file for prefix, file in LIBRARIES.items() if symbol.startswith(prefix)), None)


def control_constants(
    chip: Chip,
    wave: int,
    *,
    flush_denormals: bool = False,
    finite_only: bool = False,
    unsafe_math: bool = False,
    exact_sqrt: bool = True,
    abi_version: int = CODE_OBJECT_VERSION,
) -> tuple[tuple[str, int, int], ...]:
    """Name, bits and value of each."""
    major, minor, stepping = chip.version
    return (
        ("__oclc_ISA_version", 32, 1000 * major + 100 * minor + stepping),
        ("__oclc_ABI_version", 32, abi_version),
        ("__oclc_wavefrontsize64", 8, wave == 64),
        ("__oclc_wavefrontsize_log2", 32, wave.bit_length() - 1),
        ("__oclc_daz_opt", 8, flush_denormals),
        ("__oclc_finite_only_opt", 8, finite_only),
        ("__oclc_unsafe_math_opt", 8, unsafe_math),
        ("__oclc_correctly_rounded_sqrt32", 8, exact_sqrt),
    )
