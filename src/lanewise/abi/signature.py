"""What a kernel takes, as plain data that outlives its module and goes into the cache."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from lanewise.abi.names import kernel_symbol, short_name
from lanewise.abi.parameters import Parameter, Symbol
from lanewise.hardware.chips import MAX_WORKGROUP_SIZE
from lanewise.ir.diagnostics import UNKNOWN, Location, QuotedLocation

T = TypeVar("T")
Extent = tuple[int, int, int]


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
    symbols: tuple[Symbol, ...] = ()
    foreign: bool = False  # lowered by another tool, so there is one parameter per slot
    block: Extent | None = None
    grid: Extent | None = None
    min_threads: int = 1
    max_threads: int = MAX_WORKGROUP_SIZE
    size_bits: int = 64  # of the signed integers in which the kernel holds the sizes of its arrays

    def __str__(self) -> str:
        """Its name, for a message."""
        return f"'{short_name(self.name)}'"

    @property
    def size(self) -> int:
        return max([offset + size for _, offset, size in self.slots], default=0)

    def to_plain(self) -> tuple[object, ...]:
        """The same in types that `marshal` takes."""
        place = self.location
        quote = None if type(place) is Location else place.source_line()
        location = None if place is UNKNOWN else (place.file, place.line, place.column, quote)
        parameters = [parameter.to_plain() for parameter in self.parameters]
        symbols = [(name, contents and contents.to_plain(), *rest) for name, contents, *rest in self.symbols]
        return self.name, location, parameters, list(map(tuple, self.slots)), symbols, *self[5:]

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> KernelSignature:
        name, place, parameters, slots, symbols, *rest = plain
        location = UNKNOWN
        if place is not None:
            location = Location(*place[:3]) if place[3] is None else QuotedLocation(*place)
        return cls(
            name,
            location,
            tuple(map(Parameter.from_plain, parameters)),
            tuple(map(Slot._make, slots)),
            tuple(
                [Symbol(key, held and Parameter.from_plain(held), *flags) for key, held, *flags in symbols]
            ),
            *rest,
        )


def extent_of(sizes: object) -> Extent | None:
    match sizes:
        case [int(x), int(y), int(z)]:
            return x, y, z
    return None


def pick_kernel(kernels: Mapping[str, T], name: str | None, location: Location | None = None) -> T:
    return kernels[kernel_symbol(kernels, name, location)]
