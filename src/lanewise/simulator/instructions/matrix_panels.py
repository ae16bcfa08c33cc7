"""Unpacks the inputs of a matrix instruction into arrays of host numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, product
from typing import NamedTuple

from lanewise.hardware.floats import E5M3, FORMATS, FloatFormat
from lanewise.simulator.emitter import Function, Val, bits_of, vec
from lanewise.simulator.instructions.formats import F32, absolute, as_bits, decode, field
from lanewise.simulator.instructions.matrix_variant import Source
from lanewise.simulator.instructions.summation import Extent, Recipe, alignment_exponent
from lanewise.simulator.meaning import Slot

_CHUNK = 32  # elements decoded at a time


class Panel(NamedTuple):
    """An array of `length` elements. `offset(block, row or column, k)` is a sum of one term for each bit."""

    address: Val
    element: str
    length: int
    offset: Callable[[int, int, int], int]

    def at(self, offset: Val | int) -> Val:
        return self.address + offset * (bits_of(self.element) // 8)

    def load(self, base: Val, offset: int = 0, count: int = 0) -> Val:
        return self._replace(address=self.at(base)).at(offset).load(vec(self.element, count))

    def beside(self, element: str) -> Panel:
        """A new array with the same order."""
        address = self.address.f.scratch(self.length * bits_of(element) // 8)
        return self._replace(address=address, element=element)


class Factors(NamedTuple):
    values: Panel
    exponents: Panel | None
    extent: Extent | None


def format_of(type: str) -> FloatFormat | None:
    return E5M3 if type == E5M3.name else FORMATS.get("tf32" if type == "xf32" else type)


def gather(slot: Slot, source: Source, blocks: int, strips: Sequence[Sequence[int]]) -> Panel:
    """A source's codes, with those of each strip of rows or columns side by side for each k."""
    f, height, element = slot.address.f, len(strips[0]), f"i{max(8, source.width)}"
    order = {line: divmod(number, height) for number, line in enumerate(chain(*strips))}
    # Along k, several lanes hold the same items each. The panel takes them lane by lane.
    places = [source.place(0, 0, k) for k in range(source.depth)]
    k_in_lane = {lane: k for k, (lane, _) in enumerate(places)}
    lanes, items = list(k_in_lane), sorted({item for _, item in places})

    def offset(block: int, line: int, k: int) -> int:
        (strip, position), (lane, item) = order[line], places[k]
        piece = (block * len(strips) + strip) * len(lanes) + lanes.index(lane)
        return (piece * len(items) + items.index(item)) * height + position

    panel = Panel(slot.address, element, blocks * len(order) * source.depth, offset).beside(element)
    pieces = list(product(range(blocks), strips, lanes))
    starts = [source.place(block, strip[0], k_in_lane[lane])[0] for block, strip, lane in pieces]
    pattern = [source.place(0, line, 0)[0] - places[0][0] for line in strips[0]]
    with f.loop(len(pieces)) as piece:
        words = _words(slot.part(look_up(piece, starts), max(pattern) + 1), max(32, source.width))
        words = [word.shuffle(pattern) for word in words]
        target = panel._replace(address=panel.at(piece * (len(items) * height)))
        for number, item in enumerate(items):
            target.at(number * height).store(field(words, item, source.width).to(element))
    return panel


def look_up(number: Val, values: Iterable[int]) -> Val:
    return (number.f.table("i64", values) + number * 8).load("i64")


def _words(slot: Slot, bits: int) -> list[Val]:
    """Each word of the operand, as a vector over the lanes."""
    bits = min(bits, slot.shape.size * 8)
    return _unzip(slot.read(f"i{bits}"), slot.shape.size * 8 // bits)


def _unzip(value: Val, ways: int) -> list[Val]:
    # Halving takes n log n of the host's two-input shuffles, where one wide shuffle for each way takes n^2.
    if ways % 2:
        return [value.shuffle(range(way, value.count, ways)) for way in range(ways)]
    even, odd = (_unzip(value.shuffle(range(first, value.count, 2)), ways // 2) for first in (0, 1))
    return [word for pair in zip(even, odd) for word in pair]


def in_place(slot: Slot, source: Source, blocks: int, lines: int) -> Panel:
    """A source's codes where they lie. They must be whole bytes."""

    def offset(block: int, line: int, k: int) -> int:
        lane, item = source.place(block, line, k)
        return lane * slot.shape.size * 8 // source.width + item

    length = offset(blocks - 1, lines - 1, source.depth - 1) + 1
    return Panel(slot.address, f"i{source.width}", length, offset)


def decoded(codes: Panel, source: Source, recipe: Recipe) -> Factors:
    f, format = codes.address.f, format_of(source.type)
    values = codes.beside(recipe.element)
    exponents = codes.beside("i32") if recipe.aligns else None
    chunk = min(_CHUNK, codes.length)
    bounds = Bounds(f, chunk) if recipe.is_ordinary else None
    with f.loop(codes.length, chunk, unroll=2) as offset:
        value = _numbers(codes.load(offset, count=chunk), source, format)
        value = recipe.take(value, format or F32)
        values.at(offset).store(value.to(recipe.element))
        if format and exponents:
            exponents.at(offset).store(alignment_exponent(value, format))
        if bounds:
            bounds.include(value)
    return Factors(values, exponents, bounds.extent(format) if bounds and format else None)


def _numbers(codes: Val, source: Source, format: FloatFormat | None) -> Val:
    if format:
        return -decode(codes, format) if source.sign else decode(codes, format)
    spare = codes.bits - source.width
    return ((codes << spare).ashr(spare) if source.sign else codes).to("float", signed=source.sign)


class Bounds:
    """The smallest non-zero and the largest magnitude among vectors of f32."""

    def __init__(self, f: Function, count: int) -> None:
        self._low, self._high = (f.variable(f.const(vec("i32", count), start)) for start in (-1, 0))

    def include(self, value: Val) -> None:
        size = as_bits(absolute(value))
        self._low.set(value.f.math("umin", self._low.get(), size - 1))  # zero wraps round to the top
        self._high.set(value.f.math("umax", self._high.get(), size))

    def extent(self, format: FloatFormat) -> Extent:
        low, high = self._low.get().reduce("umin"), self._high.get().reduce("umax")
        return Extent((low >> F32.mantissa_bits) - F32.bias, (high >> F32.mantissa_bits) - F32.bias, format)
