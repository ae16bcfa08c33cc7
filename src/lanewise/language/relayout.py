"""The same matrix in another layout: within each lane's registers if it can be, else by shuffles."""

from __future__ import annotations

from functools import cache

from lanewise.hardware.matrix_layout import ITEM, Bit, Bits, Layout
from lanewise.language.arithmetic import select
from lanewise.language.fragments import of_item
from lanewise.language.lanes import shuffle
from lanewise.language.threads import lane_id
from lanewise.language.tiling import Tiling
from lanewise.language.values import Fragment, Integer, LaneValue
from lanewise.language.vectors import vector


def _lanes(bits: Bits) -> list[Bit]:
    return sorted(bit for bit in bits if bit[0] == "lane")


def order_of_k(held: Layout, instruction: Layout) -> Bits | None:
    """The order along k in which a fragment feeds an instruction as it is, if there is one.

    A product is the same in any order of k, if A and B agree on it.
    """
    if held.row != instruction.row or _lanes(held.col) != _lanes(instruction.col):
        return None
    missing = max(len(instruction.col) - len(held.col), 0)
    return held.col + ITEM[held.items.bit_length() - 1 :][:missing]


def in_layout(fragment: Fragment, tiling: Tiling) -> tuple[LaneValue, ...]:
    if fragment.tiling == tiling:
        return fragment.parts
    again = fragment.reload(tiling) if fragment.reload else None
    return _moved(fragment, tiling) if again is None else again.parts


def _moved(fragment: Fragment, tiling: Tiling) -> tuple[LaneValue, ...]:
    """A bit of the lane number that picks among the source's registers costs a shuffle of each candidate."""
    old, new = fragment.tiling.layout, tiling.layout
    _, height, width = old.shape
    parts = dict(zip(fragment.tiling.origins(), fragment.parts))
    # Each bit of this lane's number is a bit of the source lane's, or picks by what it adds to the row and column.
    between_lanes: list[tuple[int, int]] = []
    picking: list[tuple[int, int, int]] = []
    for axis, (sources, targets) in enumerate(((old.row, new.row), (old.col, new.col))):
        for position, (of, bit) in enumerate(targets):
            if of == "lane" and position < len(sources) and sources[position][0] == "lane":
                between_lanes.append((bit, sources[position][1]))
            elif of == "lane":
                picking.append((bit, (1 - axis) << position, axis << position))
    in_place = _lanes(old.row + old.col) == [("lane", b) for a, b in sorted(between_lanes) if a == b]
    partner: Integer = sum((lane_id() >> own & 1) << other for own, other in between_lanes)

    @cache
    def part_from(top: int, left: int, lane: int) -> LaneValue:
        return parts[top, left] if in_place else shuffle(parts[top, left], partner | lane)

    def candidate(top: int, left: int) -> LaneValue:
        elements = []
        for item in range(new.items):
            row, col = top + of_item(item, new.row).__index__(), left + of_item(item, new.col).__index__()
            lane, source = old.place(row % height, col % width)
            elements.append(part_from(row - row % height, col - col % width, lane)[source])
        return vector(elements)

    def chosen(top: int, left: int, choices: list[tuple[int, int, int]]) -> LaneValue:
        if not choices:
            return candidate(top, left)
        (bit, down, along), *others = choices
        return select(
            lane_id() >> bit & 1, chosen(top + down, left + along, others), chosen(top, left, others)
        )

    return tuple(chosen(top, left, picking) for top, left in tiling.origins())
