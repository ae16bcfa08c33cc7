"""How the per-lane part of an address is spread. It is measured once, so that scalar tests can clear a wave."""

from __future__ import annotations

from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.graph.nodes import raw
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import as_mask

# The lowest value, the distance to the highest, the step from lane 0 to lane 1, the lanes that do not follow
# their neighbour by that step, a number for the pattern, all the bits of the distances, and each lane's
# distance from the lowest.
FOOTPRINT = raw(6)
LOWEST, SPAN, STEP, BREAKS, PATTERN, SPACING, DISTANCES = 0, 8, 16, 24, 32, 40, 64
WIDEST_SPAN = 1 << 31
TOO_FAR = 1 << 62
_MIXER = 0x9E3779B1


def measure(f: Function, r: Registers) -> None:
    values, result = r.operands[0].read(), r.results[0].address
    lowest = values.reduce("smin")
    span, distances = (values.reduce("smax") - lowest).to("i64"), (values - lowest).to("i32")
    steps = distances - distances.shuffle([0, *range(r.lanes - 1)])
    (result + LOWEST).store(lowest.to("i64"))
    (result + SPAN).store(span.cmp("ult", WIDEST_SPAN).select(span, TOO_FAR))
    (result + STEP).store(steps[1].to("i64"))
    (result + BREAKS).store(as_mask(steps.cmp("ne", steps[1])) & ~1)
    (result + PATTERN).store(span.any().select(_pattern(distances), 0))
    (result + SPACING).store(distances.reduce("or").to("i64"))
    (result + DISTANCES).store(distances)


def _pattern(distances: Val) -> Val:
    """An odd number of 16 bits. It stays the same if a constant is added to each address, or xor-ed into it."""
    f, last = distances.f, distances.count - 1
    pairs = [(end, end ^ 1 << bit) for end in (0, last) for bit in range(last.bit_length())]
    ends, neighbours = (distances.shuffle(side) for side in zip(*pairs))
    gaps = f.intrinsic("abs", ends - neighbours, f.const("i1", 0))
    mixed = (gaps * f.const("i32", [pow(_MIXER, 1 + n, 1 << 32) for n in range(len(pairs))])).reduce("add")
    return ((mixed ^ mixed >> 15) * _MIXER >> 16 | 1).to("i64")
