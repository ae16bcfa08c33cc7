"""Takes a tuple apart as the struct or array that it is passed for."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np

from lanewise.abi.arrays import is_array
from lanewise.abi.parameters import Kind, Parameter
from lanewise.abi.values import Mismatch
from lanewise.ir.diagnostics import counted, listed
from lanewise.ir.limits import MAX_NESTING

_POINTER = Parameter("", "a pointer", Kind.POINTER, size=8)
_OWN_TYPES = "a NumPy scalar, such as np.int64(n) or np.float64(x), has its own size"


class Field(NamedTuple):
    """A number, a vector or a pointer, or else bytes that are copied as they are."""

    path: str  # such as [1][0]
    start: int
    parameter: Parameter
    value: object


def fields_of(parameter: Parameter, value: object, start: int = 0, path: str = "") -> Iterator[Field]:
    try:
        if parameter.kind == Kind.BYTES:
            yield from _filling(parameter.size, value, start)
        elif not parameter.members and parameter.kind != Kind.STRUCT:
            yield Field(path, start, parameter, as_coerced(parameter, value))
        elif (data := _own_bytes(parameter, value)) is not None:
            yield Field(path, start, parameter, data)
        else:
            for label, member, item in _members_with_items(parameter, value):
                yield from fields_of(member, item, start + member.start, path + label)
    except Mismatch as mismatch:
        mismatch.path = mismatch.path or path
        raise


def as_coerced(parameter: Parameter, value: object) -> object:
    """Clang passes a struct of one member as that member, and HIP's bf16 and fp8 are structs of an integer."""
    if parameter.kind not in (Kind.VALUE, Kind.POINTER):
        return value
    while isinstance(value, tuple) and len(value) == 1 and parameter.lanes != (1,):
        (value,) = value
    if _is_small_float(value) and parameter.type == f"i{8 * value.itemsize}":
        return int.from_bytes(value.tobytes(), "little")
    return value


def _is_small_float(value: object) -> TypeGuard[np.generic]:
    return isinstance(value, np.generic) and value.itemsize <= 2 and value.dtype.kind not in "biu"


def _own_bytes(parameter: Parameter, value: object) -> bytes | None:
    """For unions, bit fields and padding."""
    if isinstance(value, np.void | np.complexfloating):
        data = np.asarray(value).tobytes()
    elif isinstance(value, bytes | ctypes.Structure | ctypes.Union):
        data = bytes(value)
    else:
        return (
            bytes(parameter.size) if parameter.may_be_padding and type(value) is int and not value else None
        )
    if len(data) != parameter.size:
        raise Mismatch(f"has {counted(len(data), 'byte')}, but the kernel takes {parameter.size}")
    return data


def _members(parameter: Parameter, padding: bool) -> Sequence[Parameter]:
    if parameter.kind == Kind.ARRAY:
        (item,) = parameter.members
        return [item._replace(start=start) for start in range(0, parameter.size, item.size or 1)]
    return [member for member in parameter.members if padding or not member.may_be_padding]


def _spread(parameter: Parameter) -> Iterator[Parameter]:
    """Its members, with those of nested structs in their place, as a base class's are."""
    for member in _members(parameter, padding=False):
        if member.kind == Kind.STRUCT:
            yield from (inner._replace(start=member.start + inner.start) for inner in _spread(member))
        else:
            yield member


def _members_with_items(parameter: Parameter, value: object) -> list[tuple[str, Parameter, object]]:
    stated = _members(parameter, padding=False)
    if parameter.kind == Kind.ARRAY and isinstance(value, np.ndarray) and value.ndim:
        value = list(value)
    if isinstance(value, tuple | list):
        padded, spread = _members(parameter, padding=True), list(_spread(parameter))
        is_nested = any(isinstance(item, tuple | list | bytes) for item in value)
        for members in (stated, padded, spread) if is_nested else (stated, spread, padded):
            if len(members) == len(value):
                return [(f"[{position}]", *pair) for position, pair in enumerate(zip(members, value))]
    if len(stated) == 1:  # A wrapper, as HIP's float4 is several times over.
        return [("", stated[0], value)]
    given = f"has {len(value)}" if isinstance(value, tuple | list) else f"is of type {type(value).__name__}"
    types = listed(member.type for member in stated) if parameter.kind == Kind.STRUCT else ""
    raise Mismatch(
        f"must be a tuple of {counted(len(stated), 'value')}, but {given}", types and f"it holds {types}"
    )


# A code object says nothing of an argument but its size, so the value's own type decides.


def _filling(size: int, value: object, start: int) -> Iterator[Field]:
    if isinstance(value, int):
        yield Field("", start, _number(f"i{8 * size}", size), value)
    elif type(value) is float and size in (2, 4, 8):
        yield Field("", start, _number(f"f{8 * size}", size), value)
    else:
        fields, natural, _ = _as_in_c(value, "", 0)
        if max(natural, 1) != size:
            help = f"in a tuple, an int and a float have 4 bytes and an array is a pointer; {_OWN_TYPES}"
            raise Mismatch(f"has {counted(natural, 'byte')}, but the kernel takes {size}", help)
        yield from (field._replace(start=start + field.start) for field in fields)


def _number(type: str, size: int) -> Parameter:
    return Parameter("", type, Kind.VALUE, type, 8 * size, size=size)


def _as_in_c(value: object, path: str, depth: int) -> tuple[list[Field], int, int]:
    """The fields, the size and the alignment."""
    if not isinstance(value, tuple | list):
        field = _c_scalar(value, path)
        size = field.parameter.size
        return (
            [field],
            size,
            value.dtype.alignment if isinstance(value, np.generic) else min(size & -size, 8) or 1,
        )
    if depth > MAX_NESTING:
        raise Mismatch(f"nests more than {MAX_NESTING} levels deep")
    fields, end, widest = list[Field](), 0, 1
    for position, item in enumerate(value):
        inner, size, alignment = _as_in_c(item, f"{path}[{position}]", depth + 1)
        end += -end % alignment
        fields += [field._replace(start=end + field.start) for field in inner]
        end, widest = end + max(size, 1), max(widest, alignment)
    return fields, end + -end % widest, widest


def _c_scalar(value: object, path: str) -> Field:
    if isinstance(value, np.generic | bytes | ctypes.Structure | ctypes.Union):
        data = value.tobytes() if isinstance(value, np.generic) else bytes(value)
        return Field(path, 0, Parameter("", "bytes", Kind.BYTES, size=len(data)), data)
    if value is None or is_array(value):
        return Field(path, 0, _POINTER, value)
    type, size = (
        ("i8", 1) if isinstance(value, bool) else ("i32", 4) if isinstance(value, int) else ("f32", 4)
    )
    return Field(path, 0, _number(type, size), value)
