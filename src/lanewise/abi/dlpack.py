"""Reads DLPack capsules. NumPy's own reader knows neither bf16 and fp8 nor GPU memory."""

from __future__ import annotations

import ctypes
import struct
from typing import Protocol

from lanewise.abi.arrays import Array, dense_strides

# From dlpack.h. A DLTensor is data, device type and id, rank, type code, bits, lanes, shape, strides, offset.
_TENSOR = struct.Struct("=QiiiBBHQQQ")
_VERSIONED_HEADER = struct.Struct("=IIQQQ")
_READ_ONLY, _COPIED = 1, 2
_CPU, _ROCM, _ROCM_PINNED_HOST = 1, 10, 11
_TYPE_CODES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    5: "complex{}",
    6: "bool",
    7: "float8_e3m4",
    8: "float8_e4m3",
    9: "float8_e4m3b11fnuz",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Exporter(Protocol):
    def __dlpack__(self, **options: object) -> object: ...


def read_dlpack(value: Exporter, stream: int | None) -> Array:
    capsule = _export(value, stream)
    name = _capsule_name(capsule)
    pointer, flags = _capsule_pointer(capsule, name), 0
    if name == b"dltensor_versioned":
        flags = _VERSIONED_HEADER.unpack(ctypes.string_at(pointer, _VERSIONED_HEADER.size))[-1]
        pointer += _VERSIONED_HEADER.size
    if flags & _COPIED:
        raise BufferError("its library gave a copy, in which the kernel's results would be lost")
    fields = _TENSOR.unpack(ctypes.string_at(pointer, _TENSOR.size))
    data, device, number, rank, code, bits, lanes, shape_pointer, strides_pointer, offset = fields
    if device not in (_CPU, _ROCM, _ROCM_PINNED_HOST):
        raise BufferError("it is neither in the host's memory nor in an AMD GPU's")
    dtype, item_bytes = _element(code, bits, lanes)
    shape = _integers(shape_pointer, rank)
    if strides_pointer:
        strides = tuple([stride * item_bytes for stride in _integers(strides_pointer, rank)])
    else:
        strides = dense_strides(shape, item_bytes)
    # The capsule is left unconsumed, so dropping it releases the tensor.
    writable = not flags & _READ_ONLY
    return Array(
        data + offset,
        dtype,
        item_bytes,
        shape,
        strides,
        writable,
        device == _ROCM,
        capsule,
        number if device == _ROCM else None,
        exporter=value,
    )


def _export(value: Exporter, stream: int | None) -> object:
    if getattr(value, "requires_grad", False):
        raise BufferError("autograd would not see what the kernel writes; pass its .detach()")
    if hasattr(value, "is_neg") and value.is_neg():  # PyTorch exports such a view without its sign.
        raise BufferError("its elements are negated lazily; pass its .resolve_neg()")
    # Naming the stream makes it wait for the work that is still producing the tensor.
    options = {"stream": stream} if stream is not None and _device_kind(value) == _ROCM else {}
    try:
        return value.__dlpack__(max_version=(1, 1), **options)
    except TypeError:  # The standard's way to tell that a producer predates DLPack 1.0.
        return value.__dlpack__(**options)


def _device_kind(value: object) -> int:
    return value.__dlpack_device__()[0] if hasattr(value, "__dlpack_device__") else _CPU


def _element(code: int, bits: int, lanes: int) -> tuple[str, int]:
    if bits < 8 and bits * lanes == 8:
        return "uint8", 1  # Packed values, such as torch.float4_e2m1fn_x2.
    if lanes != 1 or code not in _TYPE_CODES or bits % 8:
        raise BufferError(f"its elements are of an unknown kind (DLPack code {code}, {lanes} x {bits} bits)")
    return _TYPE_CODES[code].format(bits), bits // 8


def _integers(pointer: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"={count}q", ctypes.string_at(pointer, 8 * count)) if count else ()
