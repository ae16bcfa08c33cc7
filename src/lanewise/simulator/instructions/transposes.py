"""Transposed loads: each lane reads a run of items, and then items change lanes.

The layouts for gfx950 are those that Triton and rocRoller compile for; the others follow AMD's emulator, rocjitsu.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lanewise.simulator.emitter import Function, vec
from lanewise.simulator.meaning import Registers


class Transpose(NamedTuple):
    """Item n of lane l comes from lane `source(l, n)`, and is item `l % items` of what that lane read."""

    lanes: int
    bits: int
    items: int
    source: Callable[[int, int], int]

    @property
    def size(self) -> int:
        return self.bits * self.items // 8


def _in_groups_of_16(bits: int, items: int) -> Transpose:
    return Transpose(64, bits, items, lambda lane, n: lane & ~15 | lane % 16 // items + n * (16 // items))


_EIGHT_HALVES = Transpose(32, 16, 8, lambda lane, n: lane & ~7 | n)
_NIBBLES = Transpose(32, 4, 16, lambda lane, n: n % 8 + n // 8 * 16 + lane // 16 * 8)
_SIXES = Transpose(32, 6, 16, lambda lane, n: n % 4 + n // 4 * 8 + lane // 16 * 4)
TRANSPOSES = {
    "ds.read.tr16.b64": _in_groups_of_16(16, 4),
    "ds.read.tr8.b64": _in_groups_of_16(8, 8),
    "ds.read.tr4.b64": _in_groups_of_16(4, 16),
    "ds.read.tr6.b96": _in_groups_of_16(6, 16),
    "ds.load.tr16.b128": _EIGHT_HALVES,
    "ds.load.tr8.b64": Transpose(
        32, 8, 8, lambda lane, n: lane & ~15 | lane // 8 % 2 * 4 + n % 4 + n // 4 * 8
    ),
    "ds.load.tr6.b96": _SIXES,
    "ds.load.tr4.b64": _NIBBLES,
    "global.load.tr.b128": _EIGHT_HALVES,
    "global.load.tr.b64": Transpose(32, 8, 8, lambda lane, n: lane & ~7 | n),
    "global.load.tr6.b96": _SIXES,
    "global.load.tr4.b64": _NIBBLES,
}


def transpose(f: Function, r: Registers, name: str) -> None:
    lanes, bits, items, source = TRANSPOSES[name]
    loaded, result = r.operands[0], r.results[0]
    if r.lanes > lanes:  # Only the first half of the wave reads, and each half gets half of the items.
        half = range(items // 2)
        picks = [
            source(l % lanes, l // lanes * len(half) + n) * items + l % items
            for l in range(r.lanes)
            for n in half
        ]
        return result.write(loaded.part(0, lanes).read(f"i{bits}").shuffle(picks))
    if bits >= 8:  # These stay within 16 lanes.
        picks = [source(lane, n) * items + lane % items for lane in range(16) for n in range(items)]
        with f.loop(lanes, 16) as first:
            result.at(first).store(loaded.at(first).load(vec(f"i{bits}", 16 * items)).shuffle(picks))
        return
    sources, word = (
        f.table("i8", [source(lane, n) for lane in range(lanes) for n in range(items)]),
        f"i{bits * items}",
    )
    with f.loop(lanes) as lane:
        value = f.const(word, 0)
        for n in range(items):
            other = loaded.at((sources + (lane * items + n)).load("i8").to("i64")).load(word)
            value |= (other >> (lane % items * bits).to(word) & (1 << bits) - 1) << n * bits
        result.at(lane).store(value)
