"""One description of any array that a caller can pass: NumPy, DLPack or a device array."""

from __future__ import annotations

from functools import lru_cache
from math import gcd
from typing import NamedTuple

import numpy as np


class Relocated(np.ndarray):
    """A copy that stands in for a pointee, and answers to the original's addresses."""

    moved_by = 0


class Array(NamedTuple):
    address: int  # of the element whose indices are all zero
    dtype: str  # as NumPy and ml_dtypes name it
    item_bytes: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    writable: bool
    on_device: bool
    owner: object  # keeps the memory alive
    device: int | None = None  # which GPU, if it says
    stream: int | None = None  # on which work may still be producing it, if the launch has to wait for that
    exporter: object = None  # the tensor, if `owner` is only its capsule
    moved_by: int = 0  # from where pointers in memory say that it is

    def bounds(self) -> tuple[int, int]:
        """The lowest address that belongs to the array, and the one past its highest."""
        start, end = self.address, self.address + self.item_bytes
        for size, stride in zip(self.shape, self.strides):
            if size == 0:
                return self.address, self.address
            if stride < 0:
                start += (size - 1) * stride
            else:
                end += (size - 1) * stride
        return start, end

    def storage(self) -> tuple[int, int]:
        """The bounds of the allocation that it is a view of, as far as NumPy or PyTorch tell."""
        whole, holder = self.bounds(), self.owner if self.exporter is None else self.exporter
        while isinstance(base := getattr(holder, "base", None), np.ndarray) or hasattr(base, "base"):
            holder = base
        holder = base if hasattr(base, "untyped_storage") else holder
        if isinstance(holder, np.ndarray):
            whole = np.lib.array_utils.byte_bounds(holder)
        elif hasattr(holder, "untyped_storage"):
            start = (storage := holder.untyped_storage()).data_ptr()
            whole = start, start + storage.nbytes()
        return whole if whole[0] <= self.bounds()[0] and self.bounds()[1] <= whole[1] else self.bounds()

    def is_dense(self) -> bool:
        pairs = zip(self.strides, dense_strides(self.shape, self.item_bytes))
        return all(stride == dense or size < 2 for size, (stride, dense) in zip(self.shape, pairs))

    def gaps(self) -> tuple[int, int]:
        """A pitch and a width: only the first `width` bytes of each `pitch` can be the array's. Or zeros."""
        return _gaps(self.shape, self.strides, self.item_bytes)


@lru_cache(maxsize=256)
def _gaps(shape: tuple[int, ...], strides: tuple[int, ...], width: int) -> tuple[int, int]:
    axes = sorted([(abs(stride), size) for stride, size in zip(strides, shape) if size > 1])
    for position, (stride, size) in enumerate(axes):
        if stride > width:
            pitch = gcd(*[stride for stride, _ in axes[position:]])
            return (pitch, width) if pitch > width else (0, 0)
        width += (size - 1) * stride
    return 0, 0


@lru_cache(maxsize=256)
def dense_strides(shape: tuple[int, ...], item_bytes: int) -> tuple[int, ...]:
    """Row-major, in bytes."""
    strides = []
    for size in reversed(shape):
        strides.append(item_bytes)
        item_bytes *= size
    return tuple(reversed(strides))


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def describe_array(value: object, stream: int | None) -> Array:
    """Raises BufferError when the value's library will not share it. `stream` is the GPU's, if any."""
    if isinstance(value, np.ndarray):
        facts = _dtype_name(value.dtype), value.itemsize, value.shape, value.strides, value.flags.writeable
        return Array(value.ctypes.data, *facts, False, value, moved_by=getattr(value, "moved_by", 0))
    if hasattr(value, "__dlpack__"):
        from lanewise.abi.dlpack import read_dlpack

        return read_dlpack(value, stream)
    interface = getattr(value, "__cuda_array_interface__", {})
    try:
        dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
        address, read_only = interface["data"]
    except (KeyError, TypeError) as error:
        raise BufferError(f"its __cuda_array_interface__ is malformed: {error}") from None
    if interface.get("mask") is not None:
        raise BufferError("it is a masked array")
    strides = tuple(interface.get("strides") or dense_strides(shape, dtype.itemsize))
    facts = _dtype_name(dtype), dtype.itemsize, shape, strides, not read_only
    return Array(address, *facts, True, value, stream=interface.get("stream"))


@lru_cache(maxsize=128)
def _dtype_name(dtype: np.dtype[np.generic]) -> str:
    if dtype.hasobject:
        raise BufferError("its elements are Python objects")
    if not dtype.isnative:
        raise BufferError("its bytes are in big-endian order")
    return dtype.name
