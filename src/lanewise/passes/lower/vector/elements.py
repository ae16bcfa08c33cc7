"""Picks elements out of vectors of any shape, with as few shuffles as their rows allow."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from lanewise.ir.core import Value
from lanewise.ir.types import Type, VectorType, i64, row_major_strides
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter, Position, row_positions

POISON = -1
_MOST_BLENDS = 16  # Each has a mask as long as the result, so smaller parts go in element by element.


def strides_of(type: Type) -> tuple[int, ...]:
    return row_major_strides(type.shape)


def lattice(sizes: Sequence[int], strides: Sequence[int], start: int = 0) -> list[int]:
    """`start` plus each sum of an index times its stride, in row-major order of the indices."""
    points = [start]
    for size, stride in zip(sizes, strides):
        points = [point + step * stride for point in points for step in range(size)]
    return points


class Elements:
    """The elements of some vectors, given as they were before lowering, numbered through in row-major order."""

    def __init__(self, b: LlvmRewriter, *vectors: Value) -> None:
        self.b = b
        self._places: list[tuple[Value, Position]] = []
        self._starts = [0]
        self._rows: dict[int, Value] = {}
        for each in vectors:
            lowered, length = b.lowered(each), (each.type.shape or (1,))[-1]
            for position in row_positions(each.type):
                self._places.append((lowered, position))
                self._starts.append(self._starts[-1] + length)

    def _row(self, number: int) -> Value:
        if number not in self._rows:
            whole, position = self._places[number]
            self._rows[number] = self.b.member(whole, *position)
        return self._rows[number]

    def _locate(self, pick: int) -> tuple[int, int]:
        number = bisect_right(self._starts, pick) - 1
        return number, pick - self._starts[number]

    def at(self, pick: int) -> Value:
        number, column = self._locate(pick)
        return self.b.element(self._row(number), column, i64)

    def gather(self, picks: Sequence[int], type: Type) -> Value:
        """The lowered vector or scalar of this type whose elements are those picked."""
        if not isinstance(type, VectorType):
            return self.at(picks[0])
        row_type = self.b.row_type(type)
        length, built = row_type.count, {}
        wanted = [tuple(picks[start : start + length]) for start in range(0, len(picks), length)]
        for each in dict.fromkeys(wanted):
            built[each] = self._gather_row(each, row_type)
        return self.b.from_rows([built[each] for each in wanted], type)

    def _gather_row(self, picks: Sequence[int], type: Type) -> Value:
        b = self.b
        sources: dict[int, dict[int, int]] = {}  # for each row that is read, the column for each place
        for place, pick in enumerate(picks):
            if pick != POISON:
                number, column = self._locate(pick)
                sources.setdefault(number, {})[place] = column
        parts = [(self._row(number), columns) for number, columns in sources.items()]
        if len(parts) == 2 and parts[0][0].type is parts[1][0].type:
            (first, low), (second, high) = parts
            columns = low | {place: column + first.type.count for place, column in high.items()}
            return b.shuffle(first, second, [columns.get(place, POISON) for place in range(len(picks))])
        result = None
        for row, columns in sorted(parts, key=lambda part: -len(part[1])):
            result = self._blend(result, row, columns, type)
        return result or b.poison(type)

    def _blend(self, result: Value | None, row: Value, columns: dict[int, int], type: Type) -> Value:
        b, places = self.b, range(type.count)
        if result and len(columns) <= max(1, type.count // _MOST_BLENDS):
            for place, column in columns.items():
                result = b.with_element(result, b.element(row, column, i64), place, i64)
            return result
        if row.type is not type or any(place != column for place, column in columns.items()):
            row = b.shuffle(row, row, [columns.get(place, POISON) for place in places])
        if not result:
            return row
        return b.shuffle(
            row, result, [place if place in columns else place + len(places) for place in places]
        )
