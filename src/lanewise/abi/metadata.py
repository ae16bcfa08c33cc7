"""A kernel's signature from a code object's metadata, which has only each argument's offset and size."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lanewise.abi.parameters import Kind, Parameter
from lanewise.abi.signature import KernelSignature, Slot, extent_of
from lanewise.ir.diagnostics import Error, Location, counted

_KINDS = {"global_buffer": Kind.POINTER, "by_value": Kind.BYTES}
_LARGEST_SEGMENT = 1 << 20


def signature_from_metadata(entry: Mapping[str, Any], location: Location) -> KernelSignature:
    """`entry` is one of `amdhsa.kernels`."""
    parameters, slots = list[Parameter](), list[Slot]()
    for row in entry.get(".args", ()):
        kind, offset, size = row[".value_kind"], row[".offset"], row[".size"]
        if (
            not (offset >= 0 and 0 < size <= _LARGEST_SEGMENT - offset)
            or kind == "global_buffer"
            and size != 8
        ):
            raise Error(f"'{entry['.name']}' has an argument of {size} bytes at offset {offset}", location)
        if not kind.startswith("hidden_"):
            type = counted(size, "byte") if kind == "by_value" else "pointer" if kind in _KINDS else kind
            name = row.get(".name") or f"arg{len(slots)}"
            parameters.append(Parameter(name, type, _KINDS.get(kind, Kind.UNSUPPORTED), size=size))
            slots.append(Slot(type, offset, size))
    return KernelSignature(
        entry[".name"],
        location,
        tuple(parameters),
        tuple(slots),
        foreign=True,
        block=extent_of(entry.get(".reqd_workgroup_size")),
        max_threads=entry[".max_flat_workgroup_size"],
    )
