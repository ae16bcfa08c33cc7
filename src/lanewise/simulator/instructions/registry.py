"""Finds the meaning of an op, an intrinsic or a device-library function by its name."""

from __future__ import annotations

import re
from importlib import import_module

from lanewise.dialects.llvm.intrinsic_call import stems
from lanewise.simulator.instructions.uses import Describe

# Each module has a table MEANINGS, and is imported when a name first points to it.
_AMDGCN_FAMILIES = (
    (re.compile(r"mfma|smfmac|wmma|swmmac"), "matrix"),
    (re.compile(r"cvt\."), "conversions"),
    (re.compile(r"[a-z]*dot"), "dots"),
    (
        re.compile(r"ds\.|permlane|read|writelane|(inverse\.)?ballot|mbcnt|(update|mov)\.dpp|wave\."),
        "cross_lane",
    ),
    (re.compile(""), "scalar"),
)
_AMDGCN = re.compile(r"(?:rocdl|llvm\.amdgcn)\.(.+)")
_LIBRARY = re.compile(r"llvm\.intr\.(\w+)|__ocml_(\w+)_f(?:16|32|64)")


def find_meaning(name: str) -> Describe | None:
    """rocdl ops and amdgcn intrinsics share their meanings, and so do LLVM's math intrinsics and OCML."""
    if library := _LIBRARY.fullmatch(name):
        return _table("math_functions").get(library[1] or library[2])
    if not (amdgcn := _AMDGCN.fullmatch(name)):
        return None
    key = amdgcn[1].replace("_", ".")
    table = _table(next(module for pattern, module in _AMDGCN_FAMILIES if pattern.match(key)))
    return next((table[stem] for stem in stems(key) if stem in table), None)


def _table(module: str) -> dict[str, Describe]:
    return import_module(f"{__package__}.{module}").MEANINGS
