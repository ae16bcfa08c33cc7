"""What a kernel takes, as plain data that outlives its module and goes into the cache."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, TypeVar

from lanewise.abi.names import kernel_symbol
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import UNKNOWN, Location, QuotedLocation
from lanewise.ir.types import MemRefType, Type, UnrankedMemRefType, index

T = TypeVar("T")
Extent = tuple[int, int, int]

_DEFAULT_MAX_THREADS = 1024
_POINTER = "!llvm.ptr"
_HOST_POINTERS = (_POINTER, f"{_POINTER}<1>", f"{_POINTER}<4>")  # generic, global and constant memory


class Kind:
    VALUE = "value"  # a number, or a vector of numbers
    POINTER = "pointer"  # a raw pointer, which any array fits
    DESCRIPTOR = "descriptor"  # a memref: two pointers, offset, sizes and strides
    BARE = "bare"  # a memref as one pointer
    UNSUPPORTED = "unsupported"


class Parameter(NamedTuple):
    """What one of the caller's arguments must be. None stands for a dynamic size, stride or offset."""

    name: str
    type: str
    kind: str
    element: str = ""  # the scalar type, where it is known
    bits: int = 0
    lanes: tuple[int, ...] = ()  # the shape of a vector of those scalars
    shape: tuple[int | None, ...] = ()
    strides: tuple[int | None, ...] | None = None  # None for the dense, row-major layout
    offset: int | None = None

    def __str__(self) -> str:
        return f"{self.name}: {self.type}"

    @property
    def slot_count(self) -> int:
        return 3 + 2 * len(self.shape) if self.kind == Kind.DESCRIPTOR else 1


class Slot(NamedTuple):
    """Where one LLVM argument lies in the kernel argument segment."""

    type: str
    offset: int
    size: int


class KernelSignature(NamedTuple):
    name: str
    location: Location
    parameters: tuple[Parameter, ...]
    slots: tuple[Slot, ...]
    foreign: bool  # lowered by another tool, so there is one parameter per slot
    block: Extent | None
    grid: Extent | None
    min_threads: int
    max_threads: int
    size_bits: int  # of the signed integers in which the kernel holds the sizes of its arrays

    @property
    def size(self) -> int:
        return self.slots[-1].offset + self.slots[-1].size if self.slots else 0

    def to_plain(self) -> tuple[Any, ...]:
        """The same in types that `marshal` takes."""
        place = self.location
        quote = None if type(place) is Location else place.source_line()
        location = None if place is UNKNOWN else (place.file, place.line, place.column, quote)
        return self.name, location, list(map(tuple, self.parameters)), list(map(tuple, self.slots)), *self[4:]

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> KernelSignature:
        name, place, parameters, slots, *rest = plain
        location = UNKNOWN
        if place is not None:
            location = Location(*place[:3]) if place[3] is None else QuotedLocation(*place)
        return cls(
            name, location, tuple(map(Parameter._make, parameters)), tuple(map(Slot._make, slots)), *rest
        )


def padded_bytes(bits: int, lanes: tuple[int, ...]) -> int:
    """The distance between two such values in memory: LLVM pads the last dimension to a power of two."""
    row = -(-bits * prod(lanes[-1:]) // 8)
    return prod(lanes[:-1]) << (row - 1).bit_length()


def kernel_functions(module: Op) -> dict[str, Op]:
    """The kernels of a lowered module, by name."""
    found: dict[str, Op] = {}
    for op in module.regions[0].entry.ops:
        if op.symbol_table:
            found |= kernel_functions(op)
        elif op.name == "llvm.func" and op.regions[0].blocks and _is_kernel(op):
            found[op.sym_name] = op
    return found


def _is_kernel(function: Op) -> bool:
    return "rocdl.kernel" in function.attrs or function.c_conv == "amdgpu_kernelcc"


def pick_kernel(kernels: Mapping[str, T], name: str | None, location: Location | None = None) -> T:
    return kernels[kernel_symbol(kernels, name, location)]


def read_signature(function: Op) -> KernelSignature:
    """The signature of a kernel's `llvm.func`."""
    try:
        return _read_signature(function)
    except (AttributeError, IndexError, TypeError):  # Nothing verifies the attributes that it reads.
        raise function.error("has a malformed `lanewise.*` or block size attribute") from None


def _read_signature(function: Op) -> KernelSignature:
    attrs = {name: attribute.value for name, attribute in function.attrs.items()}
    types = [argument.type for argument in function.regions[0].entry.args]
    flat = [_flat_parameter(f"arg{position}", type) for position, type in enumerate(types)]
    for position, extra in enumerate(attrs.get("arg_attrs", ())[: len(flat)]):
        if "llvm.byref" in extra.value or "llvm.byval" in extra.value:  # Data in the segment itself.
            flat[position] = flat[position]._replace(kind=Kind.UNSUPPORTED)
    original = _original_parameters(attrs, flat)
    return KernelSignature(
        attrs["sym_name"],
        function.location,
        tuple(flat if original is None else original),
        _slots(types),
        original is None,
        _extent(attrs.get("rocdl.reqd_work_group_size") or attrs.get("gpu.known_block_size")),
        _extent(attrs.get("gpu.known_grid_size")),
        *_thread_range(attrs),
        32 if "lanewise.narrow_sizes" in attrs else 64,
    )


def _flat_parameter(name: str, type: Type) -> Parameter:
    if type.text in _HOST_POINTERS:
        return Parameter(name, type.text, Kind.POINTER)
    if type.bits and type.rank <= 1:
        return Parameter(name, type.text, Kind.VALUE, *_element_fields(type))
    return Parameter(name, type.text, Kind.UNSUPPORTED)


def _element_fields(type: Type) -> tuple[str, int, tuple[int, ...]]:
    return "i64" if type.element is index else type.element.text, type.element.bits, type.shape


def _original_parameters(attrs: dict[str, Any], flat: list[Parameter]) -> list[Parameter] | None:
    """The parameters that the kernel had before lowering, if it says so and that fits its arguments."""
    types = getattr(attrs.get("lanewise.signature"), "inputs", None)
    if types is None:
        return None
    names = [str(name.value) for name in attrs.get("lanewise.arg_names", ())]
    memref_kind = Kind.BARE if "lanewise.bare_pointers" in attrs else Kind.DESCRIPTOR
    parameters, slot = [], 0
    for position, type in enumerate(types):
        name = position < len(names) and names[position] or f"arg{position}"
        if isinstance(type, MemRefType):
            parameter = _memref_parameter(name, type, memref_kind)
            count = parameter.slot_count
            if slot >= len(flat) or flat[slot].kind != Kind.POINTER or not parameter.element:
                parameter = parameter._replace(kind=Kind.UNSUPPORTED)
        else:
            parameter = _flat_parameter(name, type)
            count = 2 if isinstance(type, UnrankedMemRefType) else 1
        parameters.append(parameter)
        slot += count
    return parameters if slot == len(flat) else None


def _memref_parameter(name: str, type: MemRefType, kind: str) -> Parameter:
    parameter = Parameter(name, type.text, kind, shape=type.shape)
    if type.strides_and_offset is None or not type.element.bits:
        return parameter
    strides, offset = type.strides_and_offset
    element, bits, lanes = _element_fields(type.element)
    return parameter._replace(
        element=element, bits=bits, lanes=lanes, strides=type.layout and strides, offset=offset
    )


def _slots(types: list[Type]) -> tuple[Slot, ...]:
    slots, offset = [], 0
    for type in types:
        size = padded_bytes(type.element.bits, type.shape) if type.bits else 8
        offset += -offset % size
        slots.append(Slot(type.text, offset, size))
        offset += size
    return tuple(slots)


def _extent(sizes: Any) -> Any:
    return tuple(map(operator.index, sizes)) if isinstance(sizes, tuple) and len(sizes) == 3 else None


def _thread_range(attrs: dict[str, Any]) -> tuple[int, int]:
    stated = attrs.get("rocdl.flat_work_group_size") or attrs.get("rocdl.max_flat_work_group_size")
    for entry in attrs.get("passthrough", ()):
        if isinstance(entry.value, tuple) and entry.value[0].value == "amdgpu-flat-work-group-size":
            stated = entry.value[-1].value
    least, _, most = (word.strip() for word in str(stated).rpartition(","))
    return (
        max(1, int(least)) if least.isdecimal() else 1,
        int(most) if most.isdecimal() else _DEFAULT_MAX_THREADS,
    )
