"""Unpacks the inputs of a matrix instruction into arrays of host numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lanewise.hardware.floats import FORMATS, FloatFormat
from lanewise.simulator.emitter import Function, Val, vec
from lanewise.simulator.emitter import bits_of as width_of
from lanewise.simulator.instructions.formats import F32, absolute, bits_of, decode, field
from lanewise.simulator.instructions.matrix_variant import Source
from lanewise.simulator.instructions.summation import Extent, Recipe, alignment_exponent
from lanewise.simulator.meaning import Slot

_CHUNK = 32  # elements decoded at a time
_ROW = 16  # lanes read at a time


class Panel(NamedTuple):
    """An array of `length` elements. `offset(block, row or column, k)` is a sum of one term for each bit."""

    address: Val
    element: str
    length: int
    offset: Callable[[int, int, int], int]

    def at(self, offset: Val | int) -> Val:
        return self.address + offset * (width_of(self.element) // 8)

    def load(self, base: Val, offset: int = 0, count: int = 0) -> Val:
        return self._replace(address=self.at(base)).at(offset).load(vec(self.element, count))

    def beside(self, element: str) -> Panel:
        """A new array with the same order."""
        address = self.address.f.scratch(self.length * width_of(element) // 8)
        return self._replace(address=address, element=element)


class Factors(NamedTuple):
    values: Panel
    exponents: Panel | None
    extent: Extent | None


def format_of(type: str) -> FloatFormat | None:
    return FORMATS.get("tf32" if type == "xf32" else type)


def gather(slot: Slot, source: Source, blocks: int, strips: Sequence[Sequence[int]]) -> Panel:
    """A source's codes, with those of each strip of rows or columns side by side for each k."""
    height, element = len(strips[0]), f"i{max(8, source.width)}"
    order = {line: divmod(number, height) for number, line in enumerate(line for s in strips for line in s)}

    def index(block: int, line: int, k: int) -> int:
        strip, position = order[line]
        return ((block * len(strips) + strip) * source.depth + k) * height + position

    panel = Panel(slot.address, element, blocks * len(order) * source.depth, index).beside(element)
    words: dict[tuple[int, ...], list[Val]] = {}
    for block in range(blocks):
        for strip in strips:
            lanes = [source.place(block, line, 0)[0] for line in strip]
            for k in range(source.depth):
                lane, item = source.place(block, strip[0], k)
                key = tuple(other - lanes[0] + lane for other in lanes)
                if key not in words:
                    words[key] = _words(slot, key, max(32, source.width))
                panel.at(index(block, strip[0], k)).store(field(words[key], item, source.width).to(element))
    return panel


def _words(slot: Slot, lanes: Sequence[int], bits: int) -> list[Val]:
    """Each word of the operand, as a vector over `lanes`."""
    first, bits = min(lanes) // _ROW * _ROW, min(bits, slot.shape.size * 8)
    rows = slot.part(first, (max(lanes) // _ROW + 1) * _ROW - first).read(f"i{bits}")
    return [
        word.shuffle(lane - first for lane in lanes) for word in _unzip(rows, slot.shape.size * 8 // bits)
    ]


def _unzip(value: Val, ways: int) -> list[Val]:
    # Halving takes n log n of the host's two-input shuffles, where one wide shuffle for each way takes n^2.
    if ways % 2:
        return [value.shuffle(range(way, value.count, ways)) for way in range(ways)]
    even, odd = (_unzip(value.shuffle(range(first, value.count, 2)), ways // 2) for first in (0, 1))
    return [word for pair in zip(even, odd) for word in pair]


def in_place(slot: Slot, source: Source, blocks: int, lines: int) -> Panel:
    """A source's codes where they lie. They must be whole bytes."""

    def index(block: int, line: int, k: int) -> int:
        lane, item = source.place(block, line, k)
        return lane * slot.shape.size * 8 // source.width + item

    count = index(blocks - 1, lines - 1, source.depth - 1) + 1
    return Panel(slot.address, f"i{source.width}", count, index)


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
        size = bits_of(absolute(value))
        self._low.set(value.f.math("umin", self._low.get(), size - 1))  # zero wraps round to the top
        self._high.set(value.f.math("umax", self._high.get(), size))

    def extent(self, format: FloatFormat) -> Extent:
        low, high = self._low.get().reduce("umin"), self._high.get().reduce("umax")
        return Extent((low >> F32.mantissa_bits) - F32.bias, (high >> F32.mantissa_bits) - F32.bias, format)
