"""A launch's arguments as Triton's specialiser sees them, and as the compiled kernel takes them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from triton.runtime.jit import TensorWrapper

from lanewise.abi.arrays import describe_array, is_array
from lanewise.triton import internals

ArgumentType: TypeAlias = "str | tuple[ArgumentType, ...]"  # as Triton spells it, such as "*fp32"
_FLOATS = {"fp16": np.float16, "bf16": np.float32, "fp32": np.float32, "f32": np.float32, "fp64": np.float64}
_MAX_BUFFER_BYTES = 2**31 - 1


class HostArray:
    """An array as Triton's specialiser wants to see it, so that the kernel is specialised as on a GPU."""

    def __init__(self, original: object) -> None:
        self.original, self.array = original, describe_array(memory_of(original), None)
        self.dtype = original.dtype if isinstance(original, TensorWrapper) else self.array.dtype
        if isinstance(self.dtype, str) and self.dtype not in internals.ELEMENT_TYPES:
            raise TypeError(f"Triton has no type for an array of {self.dtype}")

    def data_ptr(self) -> int:
        return self.array.address

    def fits_a_buffer(self) -> bool:
        """Buffer offsets are unsigned, so they cannot reach what a negative stride puts before the pointer."""
        start, end = self.array.bounds()
        return start == self.array.address and end - start <= _MAX_BUFFER_BYTES


def is_tensor(value: object) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def memory_of(value: object) -> object:
    """Triton looks through `triton.reinterpret`, and writes to tensors behind autograd's back."""
    if isinstance(value, HostArray):
        return value.array.owner if isinstance(value.original, np.ndarray) else memory_of(value.original)
    if isinstance(value, TensorWrapper):
        return memory_of(value.base)
    return value.detach() if getattr(value, "requires_grad", False) and hasattr(value, "detach") else value


def _each_leaf(change: Callable[[object], object], value: object) -> object:
    if not isinstance(value, tuple):
        return change(value)
    make: Callable[[Iterable[object]], object] = getattr(value, "_make", tuple)
    return make(_each_leaf(change, item) for item in value)


def for_triton(value: object) -> object:
    def adapt(leaf: object) -> object:
        if isinstance(leaf, np.generic):
            return leaf.item()
        return HostArray(leaf) if is_array(leaf) or isinstance(leaf, TensorWrapper) else leaf

    return _each_leaf(adapt, value)


def from_triton(value: object) -> object:
    return _each_leaf(lambda leaf: leaf.original if isinstance(leaf, HostArray) else leaf, value)


def as_scalar(type: str, value: object) -> object:
    """As Triton's launcher converts it: a number becomes the parameter's float, or infinite if it is too large."""
    if type not in _FLOATS or not isinstance(value, (int, float)):
        return value
    with np.errstate(over="ignore"):
        number = np.array([value], _FLOATS[type])
    if type == "bf16":  # It keeps the upper half of the f32.
        import ml_dtypes

        number = number.view(ml_dtypes.bfloat16)[1:]
    return number[0]


def runtime_arguments(
    names: Iterable[object], types: Iterable[ArgumentType], values: Sequence[object]
) -> Iterator[tuple[str, str, object]]:
    """Name, type and value. Tuples and descriptors are spread out, and compiled-in constants are dropped."""
    for name, type, value in zip(names, types, values, strict=True):
        if isinstance(type, tuple):
            assert isinstance(value, Sequence)
            yield from runtime_arguments([f"{name}[{n}]" for n in range(len(type))], type, value)
        elif type.startswith("tensordesc"):
            base, *numbers = internals.descriptor_fields(value)
            yield str(name), "*", base
            yield from ((str(name), "i64", number) for number in numbers)
        elif type != "constexpr":
            yield str(name), type, value
