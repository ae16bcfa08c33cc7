"""Finds the parameters of a kernel that another tool lowered.

Such a kernel has only pointers and numbers. A memref descriptor is two pointers, an offset, and a size
and a stride per dimension, so the arguments given tell descriptors from raw pointers.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import takewhile

from lanewise.abi.parameters import Kind, Parameter

_INDEX_TYPES = ("i64", "i32", "8 bytes", "4 bytes")


@lru_cache(maxsize=256)
def group_descriptors(flat: tuple[Parameter, ...], is_array: tuple[bool, ...]) -> tuple[Parameter, ...]:
    """`flat` has one parameter per LLVM argument. If the arguments fit no grouping, it is returned as it is."""
    grouped: list[Parameter] = []
    slot = 0
    for position, array in enumerate(is_array):
        if slot == len(flat):
            return flat
        surplus = len(flat) - slot - (len(is_array) - position)
        numbers_next = len(list(takewhile(lambda other: not other, is_array[position + 1 :])))
        rank = _descriptor_rank(flat[slot:], numbers_next) if array and surplus > 0 else None
        name = f"arg{position}"
        if rank is None:
            grouped.append(flat[slot]._replace(name=name))
        else:
            # The layout is gone from the signature, but code for the usual one assumes a last stride of 1.
            strides = (None,) * (rank - 1) + (1,) if rank else ()
            description = f"memref descriptor of rank {rank}"
            grouped.append(
                Parameter(name, description, Kind.DESCRIPTOR, shape=(None,) * rank, strides=strides)
            )
        slot += grouped[-1].slot_count
    return tuple(grouped) if slot == len(flat) else flat


def _descriptor_rank(flat: tuple[Parameter, ...], numbers_next: int) -> int | None:
    if [parameter.kind for parameter in flat[:2]] != [Kind.POINTER, Kind.POINTER]:
        return None
    fields = len(list(takewhile(lambda parameter: parameter.kind != Kind.POINTER, flat[2:]))) - numbers_next
    if fields < 1 or fields % 2 == 0 or any(field.type not in _INDEX_TYPES for field in flat[2 : 2 + fields]):
        return None
    return fields // 2
