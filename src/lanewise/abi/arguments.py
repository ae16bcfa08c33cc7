"""Checks a launch's arguments and packs them, for the simulator and for a real GPU alike."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from operator import mul
from typing import NamedTuple

import numpy as np

from lanewise.abi.arrays import Array, describe_array, is_array
from lanewise.abi.foreign import group_descriptors
from lanewise.abi.memrefs import fit_memref
from lanewise.abi.names import find_symbol, short_name
from lanewise.abi.parameters import Kind, Parameter, Symbol
from lanewise.abi.signature import KernelSignature, Slot
from lanewise.abi.structs import as_coerced, fields_of
from lanewise.abi.values import Mismatch, dtypes_for, value_bits
from lanewise.ir.diagnostics import Error, counted, listed
from lanewise.ir.limits import MAX_BUFFER_BYTES

_PASSABLE = "a kernel can take numbers, 1-D vectors, structs, and pointers and ranked, strided memrefs in global memory"
_CHECKED_ELEMENTS = (
    "i32",
    "i64",
    "f32",
    "f64",
)  # C++ also holds bytes and small floats in narrower integers.


class Buffer(NamedTuple):
    """The memory of one array."""

    name: str  # as a message has it
    places: tuple[int, ...]  # the offsets at which the arguments hold a pointer to it
    start: int
    end: int
    array: Array


class Packed(NamedTuple):
    data: bytes  # the explicit part of the kernel argument segment
    buffers: list[Buffer]
    pointees: list[Buffer]  # those that the kernel reaches by their own addresses
    symbols: dict[Symbol, Buffer]


class Pointer(NamedTuple):
    name: str
    allocation: object  # an array
    offset: int


class Slots(NamedTuple):
    """Arguments that host code has lowered already, in place of all others: the bytes of each, or a pointer."""

    values: Sequence[bytes | Pointer]
    with_bare_pointers: Sequence[bytes | Pointer]

    def packed(self, signature: KernelSignature) -> Packed:
        values = next((each for each in self if len(each) == len(signature.slots)), self.values)
        sizes = [len(value) if isinstance(value, bytes) else 8 for value in values]
        if len(sizes) != len(signature.slots) or any(a < b.size for a, b in zip(sizes, signature.slots)):
            takes = ", ".join(slot.type for slot in signature.slots)
            raise Error(f"the launch's arguments do not fit {signature}, which takes ({takes})")
        data, buffers = bytearray(signature.size), dict[int, Buffer]()
        for value, (_, place, size) in zip(values, signature.slots):
            if isinstance(value, Pointer):
                array = describe_array(value.allocation, None)
                known = buffers.get(array.address) or Buffer(value.name, (), *array.bounds(), array)
                buffers[array.address] = known._replace(places=(*known.places, place))
                value = ((array.address + value.offset) % 2**64).to_bytes(8, "little")
            data[place : place + size] = value[:size]
        return Packed(bytes(data), list(buffers.values()), [], {})


def pack(
    signature: KernelSignature,
    args: Sequence[object],
    stream: int | None = None,
    pointees: Sequence[object] | Mapping[str, object] = (),
    symbols: Mapping[str, object] | None = None,
) -> Packed:
    """Arrays must be in host memory, or, when a GPU's `stream` is given, in device memory."""
    if args and isinstance(args[0], Slots):
        return args[0].packed(signature)
    if not isinstance(pointees, list | tuple | Mapping):
        raise Error(f"pointees must be a list of arrays, but is of type {type(pointees).__name__}")
    packer = _Packer(signature.size, stream, takes_addresses=stream is not None or bool(pointees))
    slot = 0
    for position, (parameter, value) in enumerate(zip(_parameters_for(signature, args), args)):
        try:
            if signature.foreign:
                value = as_coerced(parameter, value)
            packer.argument(position, parameter, value, signature.slots[slot:], signature.size_bits)
        except Mismatch as mismatch:
            raise mismatch.error(
                f"argument {position} of {signature} ({parameter})", signature.location
            ) from None
        slot += parameter.slot_count
    named = (
        pointees
        if isinstance(pointees, Mapping)
        else {f"pointees[{n}]": each for n, each in enumerate(pointees)}
    )
    reached = [_pointee(signature, name, each, stream) for name, each in named.items()]
    given = _symbols(signature, {} if symbols is None else symbols, stream, reached)
    return Packed(bytes(packer.data), packer.buffers, reached, given)


def _parameters_for(signature: KernelSignature, args: Sequence[object]) -> tuple[Parameter, ...]:
    parameters, help = signature.parameters, None
    if len(args) != len(parameters) and signature.foreign:
        parameters = group_descriptors(parameters, tuple([is_array(value) for value in args]))
        help = (
            "one array can also stand for a whole memref descriptor: two pointers, offset, sizes and strides"
        )
    if len(args) != len(parameters):
        raise Error(
            f"{signature} takes {counted(len(parameters), 'argument')}, but was given {len(args)}",
            signature.location,
            note=f"its signature is ({', '.join(map(str, parameters))})",
            help=help,
        )
    return parameters


class _Packer:
    def __init__(self, size: int, stream: int | None, takes_addresses: bool) -> None:
        self.data, self.buffers = bytearray(size), list[Buffer]()
        self.stream, self.highest_address = stream, 2**64 - 1 if takes_addresses else 0

    def argument(
        self, position: int, parameter: Parameter, value: object, slots: Sequence[Slot], size_bits: int
    ) -> None:
        """`slots` start with the parameter's own."""
        name = f"argument {position} ('{parameter.name}')"
        if parameter.kind == Kind.VALUE:
            self._put(slots[0].offset, slots[0].size, value_bits(parameter, value))
        elif parameter.kind in (Kind.DESCRIPTOR, Kind.BARE):
            self._memref(name, parameter, _checked_array(value, self.stream), slots, size_bits)
        elif parameter.kind == Kind.POINTER:
            self._pointer(name, value, slots[0].offset)
        else:
            self.value(name, parameter, value, slots[0].offset)

    def value(self, name: str, parameter: Parameter, value: object, offset: int) -> None:
        for path, start, part, item in fields_of(parameter, value, offset):
            try:
                if part.kind == Kind.POINTER:
                    self._pointer(f"member {path} of {name}" if path else name, item, start)
                elif part.kind == Kind.VALUE:
                    self._put(start, part.size, value_bits(part, item))
                elif part.kind != Kind.UNSUPPORTED and isinstance(item, bytes):
                    self.data[start : start + part.size] = item
                else:
                    raise Mismatch("cannot be passed from Python", _PASSABLE)
            except Mismatch as mismatch:
                mismatch.path = path
                raise

    def _put(self, offset: int, size: int, number: int) -> None:
        self.data[offset : offset + size] = number.to_bytes(size, "little", signed=number < 0)

    def _pointer(self, name: str, value: object, offset: int) -> None:
        if is_array(value):
            array = _checked_array(value, self.stream)
            self._put(offset, 8, array.address)
            self.buffers.append(Buffer(name, (offset,), *array.bounds(), array))
        elif isinstance(value, int | np.integer) and 0 <= int(value) <= self.highest_address:
            self._put(offset, 8, int(value))
        elif value is not None:
            allowed = (
                "an array or None" if self.stream is None else "a device array, a device address or None"
            )
            raise Mismatch(f"must be {allowed}, but is of type {type(value).__name__}")

    def _memref(
        self, name: str, parameter: Parameter, array: Array, slots: Sequence[Slot], bits: int
    ) -> None:
        if array.shape and max(array.shape) >> bits - 1:
            raise Mismatch(
                f"has shape {array.shape}, but the kernel holds each size in an i{bits}",
                "reshape it to more dimensions, or launch once for each part of it",
            )
        pointer, layout = fit_memref(parameter, array)
        if parameter.is_buffer and self.stream is not None:  # The simulator faults at the op instead.
            _check_buffer_span(array)
        fields = (pointer, pointer, *layout) if parameter.kind == Kind.DESCRIPTOR else (pointer,)
        for (_, offset, size), field in zip(slots, fields):
            try:
                self._put(offset, size, field)
            except OverflowError:
                raise Mismatch(
                    f"has a size or stride of {field}, which does not fit the {8 * size}-bit indices"
                ) from None
        places = tuple([slot.offset for slot in slots[: min(len(fields), 2)]])
        self.buffers.append(Buffer(name, places, *array.bounds(), array))


def _check_buffer_span(array: Array) -> None:
    span = max(map(mul, array.shape, array.strides), default=0)
    if span > MAX_BUFFER_BYTES and 0 not in array.shape:
        raise Mismatch(
            f"spans {span:,} bytes, but the kernel makes a buffer of it, which must be smaller than 4 GiB",
            "launch once for each part of it, or use plain loads and stores",
        )


def _any_array(value: object, stream: int | None) -> Array:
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
    if array.address % min(array.item_bytes & -array.item_bytes or 1, 8):
        raise Mismatch(f"is not aligned to its {array.item_bytes}-byte elements", "pass a copy of it")
    return array


def _checked_array(value: object, stream: int | None) -> Array:
    array = _any_array(value, stream)
    if not array.on_device and stream is not None:
        raise Mismatch("is in the host's memory", "a launch takes device arrays, such as tensor.to('cuda')")
    return array


def _pointee(signature: KernelSignature, name: str, value: object, stream: int | None) -> Buffer:
    try:
        array = _checked_array(value, stream)
    except Mismatch as mismatch:
        raise mismatch.error(name, signature.location) from None
    return Buffer(name, (), *array.bounds(), array)


def _symbols(
    signature: KernelSignature, values: Mapping[str, object], stream: int | None, pointees: list[Buffer]
) -> dict[Symbol, Buffer]:
    """Arrays that a value points to are added to `pointees`."""
    if not isinstance(values, Mapping):
        raise Error(f"symbols must be a dict from names to arrays, but is of type {type(values).__name__}")
    known, given = {symbol.name: symbol for symbol in signature.symbols}, dict[Symbol, Buffer]()
    for key, value in values.items():
        symbol = known[find_symbol(key, known, "settable global", signature.location)]
        name = f"symbols[{key!r}]"
        if symbol in given:
            raise Error(f"{name} names the same global as {given[symbol].name}", signature.location)
        try:
            if symbol.contents:
                array = _contents(name, symbol.contents, value, stream, pointees)
                given[symbol] = Buffer(name, (), *array.bounds(), array)
        except Mismatch as mismatch:
            raise mismatch.error(name, signature.location) from None
    return given


def _contents(
    name: str, contents: Parameter, value: object, stream: int | None, pointees: list[Buffer]
) -> Array:
    if not is_array(value):
        packer = _Packer(contents.size, stream, takes_addresses=True)
        packer.value(name, contents, value, 0)
        pointees += [buffer._replace(places=()) for buffer in packer.buffers]
        return describe_array(np.array(packer.data, np.uint8), stream)
    array, scalar = _any_array(value, stream), contents
    start, end = array.bounds()
    if not array.is_dense():
        raise Mismatch("is not contiguous", "pass np.ascontiguousarray(array) or tensor.contiguous()")
    while scalar.kind == Kind.ARRAY:
        (scalar,) = scalar.members
    if scalar.element in _CHECKED_ELEMENTS and array.dtype not in (
        fit := dtypes_for(scalar.element, scalar.bits)
    ):
        raise Mismatch(f"has dtype {array.dtype}, but the global holds {listed(fit, 'or')}")
    if 0 < contents.size < end - start:
        raise Mismatch(f"has {end - start} bytes, but the global has {contents.size}: it is {contents.type}")
    return array


def check_set(signature: KernelSignature, given: Collection[str]) -> None:
    for symbol in signature.symbols:
        if symbol.must_be_set and symbol.name not in given:
            name = short_name(symbol.name)
            raise Error(
                f"{signature} uses '{name}', which only the host can give a value",
                signature.location,
                help=f"pass symbols={{{name!r}: array}}, or --symbol {name}=FILE.npy to a command",
            )
