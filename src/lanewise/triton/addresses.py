"""Finds the tensors that a kernel reaches through `data_ptr()` values."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lanewise.abi.arrays import describe_array, is_array

# Where 64-bit systems put a process's heap and mappings.
_LOWEST, _HIGHEST = 1 << 16, 1 << 48


def bytes_at(start: int, end: int, owner: object) -> NDArray[np.uint8]:
    """Host memory as an array, which keeps `owner` alive."""
    memory = (ctypes.c_uint8 * (end - start)).from_address(start)
    vars(memory)["owner"] = owner
    return np.frombuffer(memoryview(memory), np.uint8)


def reached_from(values: Sequence[object]) -> list[NDArray[np.uint8]]:
    """The storage of each tensor whose address is among `values`, in their arrays, or in a storage so found."""
    if "torch" not in sys.modules or not (addresses := _addresses_in(values)).size:
        return []
    from lanewise.triton.pytorch.memory import live_storages

    storages, found = live_storages(), []
    starts = np.array([storage.data_ptr() for storage in storages], np.uint64)
    ends = starts + np.array([storage.nbytes() for storage in storages], np.uint64)
    unseen = np.ones(len(storages), bool)
    while addresses.size:
        holds = unseen & (np.searchsorted(addresses, starts) < np.searchsorted(addresses, ends))
        unseen &= ~holds
        new = [bytes_at(int(starts[n]), int(ends[n]), storages[n]) for n in np.flatnonzero(holds)]
        found += new
        addresses = _addresses_in(new)
    return found


def _addresses_in(values: Sequence[object]) -> NDArray[np.uint64]:
    """Sorted. Any aligned word counts, as tables of structs are often built as bytes."""
    words = [
        np.array([value for value in values if type(value) is int and _LOWEST <= value < _HIGHEST], "u8")
    ]
    for value in filter(is_array, values):
        array = describe_array(value, None)
        start, end = array.bounds()
        start += -start % 8
        if "int" in array.dtype and end - start >= 8:
            held = bytes_at(start, end - end % 8, array).view(np.uint64)
            words.append(held[(held >= _LOWEST) & (held < _HIGHEST)])
    return np.sort(np.concatenate(words))
