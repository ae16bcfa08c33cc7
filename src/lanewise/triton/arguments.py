"""A launch's arguments as Triton's specialiser sees them, and as the compiled kernel takes them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from triton._utils import type_canonicalisation_dict
from triton.backends.driver import decompose_descriptor

from lanewise.abi.arrays import describe_array, is_array


class _Tensor:
    """An array as Triton's launcher wants to see it, so that the kernel is specialised as on a GPU."""

    def __init__(self, original: Any) -> None:
        self.original, self.array = original, describe_array(original, None)
        self.dtype = self.array.dtype
        if self.dtype not in type_canonicalisation_dict:
            raise TypeError(f"Triton has no type for an array of {self.dtype}")

    def data_ptr(self) -> int:
        return self.array.address

    def ptr_range(self) -> int:
        start, end = self.array.bounds()
        return end - start


def for_triton(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(for_triton, value))
    return _Tensor(value) if is_array(value) else value


def from_triton(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(from_triton, value))
    return value.original if isinstance(value, _Tensor) else value


def runtime_arguments(signature: dict[str, Any], values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Tuples and descriptors are spread out, and what Triton compiled in as a constant is dropped."""
    for name, type in signature.items():
        if isinstance(type, tuple):
            names = [f"{name}[{position}]" for position in range(len(type))]
            yield from runtime_arguments(dict(zip(names, type)), dict(zip(names, values[name])))
        elif type.startswith("tensordesc"):
            yield from ((name, part) for part in decompose_descriptor(values[name]))
        elif type != "constexpr":
            yield name, values[name]
