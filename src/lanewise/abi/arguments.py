"""Checks a launch's arguments and packs them, for the simulator and for a real GPU alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from lanewise.abi.arrays import Array, describe_array, is_array
from lanewise.abi.foreign import group_descriptors
from lanewise.abi.memrefs import fit_memref
from lanewise.abi.signature import KernelSignature, Kind, Parameter
from lanewise.abi.values import Mismatch, value_bits
from lanewise.ir.diagnostics import Error


class Buffer(NamedTuple):
    """The memory of one array argument."""

    position: int  # among the caller's arguments
    name: str
    slot: int  # the LLVM argument that holds its (aligned) pointer
    start: int
    end: int
    writable: bool
    owner: object  # keeps the memory alive
    gaps: tuple[int, int]
    item_bytes: int


class Packed(NamedTuple):
    data: bytes  # the explicit part of the kernel argument segment
    buffers: list[Buffer]


def pack(signature: KernelSignature, args: Sequence[Any], stream: int | None = None) -> Packed:
    """Arrays must be in host memory, or, when a GPU's `stream` is given, in device memory."""
    parameters = _parameters_for(signature, args)
    fields: list[int] = []
    buffers = []
    for position, (parameter, value) in enumerate(zip(parameters, args)):
        try:
            if parameter.kind == Kind.VALUE:
                fields.append(value_bits(parameter, value))
            elif parameter.kind == Kind.POINTER and not is_array(value):
                fields.append(_address(value, stream))
            else:
                array = _array(parameter, value, stream)
                _check_sizes(array, signature.size_bits)
                slot = len(fields) + (parameter.kind == Kind.DESCRIPTOR)
                fields += _array_fields(parameter, array)
                facts = *array.bounds(), array.writable, array.owner, array.gaps(), array.item_bytes
                buffers.append(Buffer(position, parameter.name, slot, *facts))
        except Mismatch as mismatch:
            raise Error(
                f"argument {position} of '{signature.name}' ({parameter}) {mismatch.problem}",
                signature.location,
                help=mismatch.help,
            ) from None
    return Packed(_lay_out(signature, fields), buffers)


def _parameters_for(signature: KernelSignature, args: Sequence[Any]) -> tuple[Parameter, ...]:
    parameters, help = signature.parameters, None
    if len(args) != len(parameters) and signature.foreign:
        parameters = group_descriptors(parameters, tuple([is_array(value) for value in args]))
        help = (
            "one array can also stand for a whole memref descriptor: two pointers, offset, sizes and strides"
        )
    if len(args) != len(parameters):
        raise Error(
            f"'{signature.name}' takes {len(parameters)} argument{'s' * (len(parameters) != 1)}, "
            f"but was given {len(args)}",
            signature.location,
            note=f"its signature is ({', '.join(map(str, parameters))})",
            help=help,
        )
    return parameters


def _address(value: object, stream: int | None) -> int:
    if value is None:
        return 0
    if stream is not None and type(value) is int and 0 <= value < 1 << 64:
        return value
    allowed = "an array or None" if stream is None else "a device array, a device address or None"
    raise Mismatch(f"must be {allowed}, but is of type {type(value).__name__}")


def _array(parameter: Parameter, value: object, stream: int | None) -> Array:
    if parameter.kind == Kind.UNSUPPORTED:
        raise Mismatch(
            "cannot be passed from Python",
            "a kernel can take numbers, 1-D vectors, and pointers and ranked, strided memrefs in global memory",
        )
    if not is_array(value):
        raise Mismatch(
            f"must be an array, but is of type {type(value).__name__}",
            "pass a NumPy array or a DLPack tensor",
        )
    try:
        array = describe_array(value, stream)
    except (BufferError, RuntimeError, ValueError) as refusal:
        raise Mismatch(f"cannot be used in place: {refusal}") from None
    if array.on_device and stream is None:
        raise Mismatch("is in a GPU's memory", "the simulator takes host arrays, such as tensor.cpu()")
    if not array.on_device and stream is not None:
        raise Mismatch("is in the host's memory", "a launch takes device arrays, such as tensor.to('cuda')")
    if array.address % min(array.item_bytes or 1, 8):
        raise Mismatch(f"is not aligned to its {array.item_bytes}-byte elements", "pass a copy of it")
    return array


def _check_sizes(array: Array, bits: int) -> None:
    if array.shape and max(array.shape) >> bits - 1:
        raise Mismatch(
            f"has shape {array.shape}, but the kernel holds each size in an i{bits}",
            "reshape it to more dimensions, or launch once for each part of it",
        )


def _array_fields(parameter: Parameter, array: Array) -> tuple[int, ...]:
    if parameter.kind == Kind.POINTER:
        return (array.address,)
    pointer, layout = fit_memref(parameter, array)
    return (pointer, pointer, *layout) if parameter.kind == Kind.DESCRIPTOR else (pointer,)


def _lay_out(signature: KernelSignature, fields: list[int]) -> bytes:
    data = bytearray(signature.size)
    try:
        for (_, offset, size), field in zip(signature.slots, fields):
            data[offset : offset + size] = field.to_bytes(size, "little", signed=field < 0)
    except OverflowError:
        problem = f"an array's size or stride of {field} does not fit the {8 * size}-bit indices"
        raise Error(f"{problem} of '{signature.name}'", signature.location) from None
    return bytes(data)
