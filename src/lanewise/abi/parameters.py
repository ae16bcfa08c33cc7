"""What each of a launch's values must be."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple


class Kind:
    VALUE = "value"  # a number, or a vector of numbers
    POINTER = "pointer"  # a raw pointer, which any array fits
    DESCRIPTOR = "descriptor"  # a memref: two pointers, offset, sizes and strides
    BARE = "bare"  # a memref as one pointer
    STRUCT = "struct"
    ARRAY = "array"  # by value: `shape[0]` of its one member
    BYTES = "bytes"  # of a code object, whose metadata gives only the size
    UNSUPPORTED = "unsupported"


class Parameter(NamedTuple):
    """None stands for a dynamic size, stride or offset."""

    name: str
    type: str
    kind: str
    element: str = ""  # the scalar type, where it is known
    bits: int = 0
    lanes: tuple[int, ...] = ()  # the shape of a vector of those scalars
    shape: tuple[int | None, ...] = ()
    strides: tuple[int | None, ...] | None = None  # None for the dense, row-major layout
    offset: int | None = None
    size: int = 0  # in bytes, of all but a memref
    start: int = 0  # of a member, in its struct
    may_be_padding: bool = False
    is_buffer: bool = False  # a memref that the kernel reaches through one buffer descriptor
    members: tuple[Parameter, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}: {self.type}"

    @property
    def slot_count(self) -> int:
        return 3 + 2 * len(self.shape) if self.kind == Kind.DESCRIPTOR else 1

    def to_plain(self) -> tuple[object, ...]:
        return *self[:-1], [member.to_plain() for member in self.members]

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> Parameter:
        return cls._make([*plain[:-1], tuple(map(cls.from_plain, plain[-1]))])


class Symbol(NamedTuple):
    """A global that the host can name."""

    name: str
    contents: Parameter | None = None  # None if it was left out, as the chosen kernel does not use it
    is_constant: bool = False
    must_be_set: bool = False


def padded_bytes(bits: int, lanes: tuple[int, ...]) -> int:
    """The distance between two such values in memory: LLVM pads the last dimension to a power of two."""
    row = -(-bits * prod(lanes[-1:]) // 8)
    return prod(lanes[:-1]) << (row - 1).bit_length()
