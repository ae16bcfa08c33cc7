"""A kernel made ready for the host: all that a launch needs, as plain data that the disk cache takes."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

from lanewise.abi.signature import KernelSignature
from lanewise.hardware.chips import MAX_WORKGROUP_SIZE
from lanewise.ir.diagnostics import UNKNOWN, Location, QuotedLocation

REQUEST = "__lanewise_request"  # what host code calls, and the label of such a site
IMPLICIT_SIZE = 256
# The labels of sites that print: a whole message, a part of one, or whatever the host call buffer holds.
MESSAGE, MESSAGE_PART, HOST_CALL = "print", "append", "host call"
STRING_PART = 8  # in place of the number of a part's values


class Role(IntEnum):
    """How a kernel may use an array. These are bits, and plain ints hold several: flags are slow to combine."""

    READ = 1
    WRITTEN = 2
    OBSERVED = 4  # by an atomic whose result it looks at
    SKIMMED = 8  # by a load whose value may be dropped
    TARGETED = 16  # by a store whose address is known to come from it
    EXPOSED = 32  # by an access that can race: any but an atomic of the whole device


class Site(NamedTuple):
    """A place that can fault, print or be counted."""

    location: Location
    label: str
    words: int
    """How many indices it checks, or values it prints."""
    kind: str
    """That of the fault which its label words, if it does."""


class Allocation(NamedTuple):
    """Memory that the kernel declares."""

    name: str
    space: int
    size: int
    data: bytes = b""
    writable: bool = True
    filled: str = ""
    """What the launch provides: "dynamic" or "each group" for the size, or else the name of a block of data.

    The lanes' "stack" is the simulator's own, and far larger than a kernel needs.
    """
    skipped: int = 0
    """How many bytes of that data come before it."""
    symbol: str | None = None
    """Its name, under which `symbols=` may put an array in its place."""
    members: tuple[tuple[str, int], ...] = ()
    """The symbols within it, with their offsets. Their arrays are copied in before the launch and out after it."""


class Unit(NamedTuple):
    """A module of host code."""

    name: str
    """By which kernels share it. The kernel's own has none."""
    image: bytes
    source: str
    """Its LLVM IR, for as long as the image is only a draft."""


class Plan(NamedTuple):
    signature: KernelSignature
    units: list[Unit]
    frame_size: int
    weight: int
    sites: list[tuple[Any, ...]]
    allocations: list[Allocation]
    roles: dict[tuple[int, ...], int]
    """The `Role` of accesses, by their origins as `graph.origins` gives them."""
    is_compiled: bool
    observes: bool
    has_undefined: bool
    """It may meet undefined data other than by a race."""
    polls: bool
    prints: bool
    compiled_threads: int = MAX_WORKGROUP_SIZE
    """The largest block that LLVM would compile it for."""
    hidden_arguments: tuple[tuple[str, int, int], ...] | None = None
    """Only for machine code, whose waves keep all their lanes: the kind, offset and size of each."""

    def site(self, number: int) -> Site:
        place, *rest = self.sites[number]
        return Site(_location(place), *rest)

    def to_plain(self) -> tuple[Any, ...]:
        allocations = [(name, int(space), *rest) for name, space, *rest in self.allocations]
        fields = self._asdict() | {"signature": self.signature.to_plain(), "allocations": allocations}
        fields["units"] = list(map(tuple, self.units))
        return tuple(fields.values())

    @classmethod
    def from_plain(cls, plain: tuple[Any, ...]) -> Plan:
        plan = cls(KernelSignature.from_plain(plain[0]), *plain[1:])
        units, allocations = map(Unit._make, plan.units), map(Allocation._make, plan.allocations)
        return plan._replace(units=list(units), allocations=list(allocations))


def plain_location(place: Location | None) -> tuple[Any, ...] | None:
    if place is None or place is UNKNOWN:
        return None
    quote = None if type(place) is Location else place.source_line()
    return place.file, place.line, place.column, quote, plain_location(place.caller)


def _location(plain: tuple[Any, ...] | None) -> Location:
    if plain is None:
        return UNKNOWN
    file, line, column, quote, outer = plain
    caller = _location(outer) if outer else None
    return (
        Location(file, line, column, caller)
        if quote is None
        else QuotedLocation(file, line, column, quote, caller)
    )
