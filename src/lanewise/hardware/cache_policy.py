"""The cache policy of a memory instruction, as the last operand of LLVM's intrinsics holds it."""

from __future__ import annotations

from lanewise.hardware.chips import Chip, Feature

_GLC, _SC1 = 1, 1 << 4
_SCOPE_SHIFT, _DEVICE_SCOPE = 3, 2


def is_device_coherent(chip: Chip, policy: int, writes: bool) -> bool:
    """Whether the policy takes the access past the caches that only some workgroups share."""
    if Feature.SCOPE_FIELD in chip.has:
        return policy >> _SCOPE_SHIFT & 3 >= _DEVICE_SCOPE
    if Feature.SCOPE_BITS in chip.has:
        return bool(policy & _SC1)
    return bool(policy & _GLC) and not writes


def has_scopes(chip: Chip) -> bool:
    """Whether the policy of each atomic load and store in global memory says that it is one."""
    return Feature.SCOPE_FIELD in chip.has or Feature.SCOPE_BITS in chip.has


def writes_back(chip: Chip) -> bool:
    """Whether a store that is complete still needs `buffer_wbl2` before the whole device sees it."""
    return Feature.SCOPE_BITS in chip.has
