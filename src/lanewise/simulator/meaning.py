"""How an instruction that only maps registers to registers tells the simulator what it does.

A value is a slot in its wave's frame: lane 0's elements, then lane 1's, and so on, with no gaps. The work
is done by a helper, a function over whole slots that is compiled once and shared by all kernels.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

from lanewise.simulator.emitter import Function, Val, vec
from lanewise.simulator.state import InsertionPoint

_FLOAT_TYPES = {16: "half", 32: "float", 64: "double"}


class Shape(NamedTuple):
    """The type of one lane's value: `count` elements of kind "int", "float" or "bfloat"."""

    kind: str
    bits: int
    count: int = 1  # type: ignore[assignment]

    @property
    def element_size(self) -> int:
        """Bytes per element. Odd widths, i1 among them, are zero-extended to a power of two."""
        return 1 << (self.bits - 1 >> 3).bit_length() if self.bits else 1

    @property
    def size(self) -> int:
        return self.count << (self.bits - 1 >> 3).bit_length() if self.bits else self.count

    @property
    def element(self) -> str:
        """The host type that holds an element. Hosts lack bf16 arithmetic, so bf16 is held as i16."""
        return _FLOAT_TYPES[self.bits] if self.kind == "float" else f"i{self.element_size * 8}"

    def __str__(self) -> str:
        name = {"int": "i", "float": "f", "bfloat": "bf"}[self.kind] + str(self.bits)
        return name if self.count == 1 else f"vector<{self.count}x{name}>"


class Slot(NamedTuple):
    """A value of all `lanes` lanes. `address` is aligned to 32 bytes, and reading 64 past its end is safe."""

    address: Val
    shape: Shape
    lanes: int

    def read(self, element: str = "") -> Val:
        """All lanes' elements as one flat vector, viewed as `element` if given."""
        value = self.address.load(vec(self.shape.element, self.lanes * self.shape.count))
        return value.view(element) if element else value

    def write(self, value: Val) -> None:
        self.address.store(value)

    def at(self, lane: Val | int) -> Val:
        return self.address + lane * self.shape.size

    def part(self, first_lane: Val | int, lanes: int) -> Slot:
        return Slot(self.at(first_lane), self.shape, lanes)


class Registers(NamedTuple):
    """What a helper works on. `exec` is an i64 whose bit n says that lane n is on."""

    lanes: int
    exec: Val
    operands: list[Slot]
    results: list[Slot]
    shadows: list[Slot]
    """In a shadow helper, the operands' shadows; `results` are then the results' shadows."""

    def active(self) -> Val:
        """The exec mask as a vector of i1."""
        return self.exec.to(f"i{self.lanes}").bitcast(vec("i1", self.lanes))

    def fail(self, lanes: Val) -> None:
        """Fault with the meaning's `fault` at the first of these lanes, given as an i64 mask."""
        InsertionPoint(lanes.f).fault_in(lanes, "")


class Helper(NamedTuple):
    """`build(f, registers, *static)` writes the body. Its name and `repr(static)` identify it on disk."""

    build: Callable[..., None]
    static: tuple[Hashable, ...] = ()

    def write(self, f: Function, registers: Registers) -> None:
        self.build(f, registers, *self.static)


def widen(value: Val, shape: Shape) -> Val:
    """f16 and bf16 elements as f32, exactly. Others stay as they are."""
    if shape.kind == "bfloat":
        return (value.to("i32") << 16).view("float")
    return value.to("float") if shape.element == "half" else value


def narrow(value: Val, shape: Shape) -> Val:
    """f32 or f64 elements as `shape`'s float type, rounded once to nearest even."""
    if shape.bits > 16:
        return value.to(shape.element)
    if value.element == "double":
        value = _round_to_odd(value)
    if shape.kind == "float":
        return value.to("half")
    bits = value.view("i32")
    rounded = bits + 0x7FFF + ((bits >> 16) & 1)
    return (value.cmp("uno", value).select(bits | 0x400000, rounded) >> 16).to("i16")


def _round_to_odd(value: Val) -> Val:
    """f64 to f32 with a sticky last bit, so that a second rounding gives what a single one would."""
    nearest = value.to("float")
    back = nearest.to("double")
    overshot = value.f.math("fabs", back).cmp("ogt", value.f.math("fabs", value))
    return ((nearest.view("i32") - overshot.to("i32")) | back.cmp("one", value).to("i32")).view("float")
