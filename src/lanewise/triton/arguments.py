"""A launch's arguments as Triton's specialiser sees them, and as the compiled kernel takes them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from triton._utils import type_canonicalisation_dict
from triton.backends.driver import decompose_descriptor
from triton.runtime.jit import TensorWrapper

from lanewise.abi.arrays import describe_array, is_array

_MAX_BUFFER_BYTES = 2**31 - 1


def _memory_of(value: Any) -> Any:
    """Triton looks through `triton.reinterpret`, and writes to tensors behind autograd's back."""
    value = value.base if isinstance(value, TensorWrapper) else value
    return value.detach() if getattr(value, "requires_grad", False) else value


class Tensor:
    """An array as Triton's launcher wants to see it, so that the kernel is specialised as on a GPU."""

    def __init__(self, original: Any) -> None:
        self.memory = _memory_of(original)
        self.array = describe_array(self.memory, None)
        self.dtype = original.dtype if isinstance(original, TensorWrapper) else self.array.dtype

    def data_ptr(self) -> int:
        return self.array.address

    def fits_a_buffer(self) -> bool:
        """Buffer offsets are unsigned, so they cannot reach what a negative stride puts before the pointer."""
        start, end = self.array.bounds()
        return start == self.array.address and end - start <= _MAX_BUFFER_BYTES


def for_triton(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(for_triton, value))
    if isinstance(value, TensorWrapper):
        return Tensor(value)
    if not is_array(value):
        return value
    if (tensor := Tensor(value)).dtype not in type_canonicalisation_dict:
        raise TypeError(f"Triton has no type for an array of {tensor.dtype}")
    return tensor


def from_triton(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(from_triton, value))
    return value.memory if isinstance(value, Tensor) else value


def runtime_arguments(signature: dict[str, Any], values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Tuples and descriptors are spread out, and what Triton compiled in as a constant is dropped."""
    for name, type in signature.items():
        if isinstance(type, tuple):
            names = [f"{name}[{position}]" for position in range(len(type))]
            yield from runtime_arguments(dict(zip(names, type)), dict(zip(names, values[name])))
        elif type.startswith("tensordesc"):
            yield from ((name, _memory_of(part)) for part in decompose_descriptor(values[name]))
        elif type != "constexpr":
            yield name, values[name]
