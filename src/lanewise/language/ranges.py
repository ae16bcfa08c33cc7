"""`range` as a loop that runs on the GPU."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn, TypeVar, overload

from lanewise.language.arithmetic import emit, select
from lanewise.language.context import current, refuse
from lanewise.language.conversion import common_type, convert, integer, to_type
from lanewise.language.dtypes import ValueType, i32, promote, unsigned
from lanewise.language.known_bits import alignment
from lanewise.language.values import (
    Integer,
    LaneValue,
    Number,
    Runtime,
    Truth,
    is_runtime,
    span_of,
)

T = TypeVar("T", bound=Number)


class Range(Runtime):
    def __init__(self, *bounds: Integer, stays_a_loop: bool = False) -> None:
        self.stays_a_loop = stays_a_loop
        if not 1 <= len(bounds) <= 3:
            raise refuse("range takes a stop, or a start, a stop and perhaps a step")
        bounds = tuple(integer(bound, "each bound of a range") for bound in bounds)
        self.start, self.stop, self.step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        if span_of(self.step) == (0, 0):
            raise refuse("the step of a range cannot be zero")
        dtype = common_type([self.start, self.stop, self.step], arithmetic=True).dtype
        self.type = ValueType(dtype if dtype.bits >= 32 else promote(dtype, i32) or dtype)

    def __repr__(self) -> str:
        return "a range whose bounds are known only when the kernel runs"

    def __iter__(self) -> Iterator[LaneValue]:
        raise refuse(f"{self} cannot be unrolled", help="use it directly in a for statement")

    def _by_direction(self, rising: Callable[[], T], falling: Callable[[], T]) -> T | LaneValue:
        low, high = span_of(self.step)
        return rising() if low > 0 else falling() if high < 0 else select(self.step > 0, rising(), falling())

    def has_any(self) -> Truth:
        ordered = self._by_direction(lambda: self.start < self.stop, lambda: self.start > self.stop)
        low, high = span_of(self.step)
        return ordered & (self.step != 0) if low <= 0 <= high else ordered

    def holds(self, number: Number) -> Truth:
        """`number in self`."""
        start, stop = self.start, self.stop
        between = self._by_direction(
            lambda: (start <= number) & (number < stop), lambda: (stop < number) & (number <= start)
        )
        return between & (number % self.step == start % self.step)

    def __reversed__(self) -> NoReturn:
        raise refuse(f"{self} cannot be reversed", help="count down, as in range(n - 1, -1, -1)")

    def first(self) -> LaneValue:
        return to_type(self.start, self.type)

    def member(self, counter: LaneValue) -> LaneValue:
        """The counter, with what is known of its span."""
        (first_low, first_high), (stop_low, stop_high) = span_of(self.start), span_of(self.stop)
        low, high = span_of(self.step)
        span = (
            first_low if low >= 0 else min(first_low, stop_low + 1),
            first_high if high <= 0 else max(first_low, stop_high - 1),
        )
        if not is_runtime((self.start, self.stop, self.step)):
            last = range(self.start, self.stop, self.step)[-1]
            span = min(first_low, last), max(first_low, last)
        elif low < 0 < high:
            span = min(first_low, stop_low), max(first_high, stop_high)
        current().alignments[counter.ir] = min(alignment(self.start), alignment(self.step))
        return LaneValue(counter.ir, counter.dtype, span)

    def continues_after(self, counter: LaneValue) -> LaneValue:
        """Compares the distance left with the step, if the next number could wrap around."""
        if span_of(self.step)[0] > 0 and span_of(counter)[1] + span_of(self.step)[1] <= counter.dtype.max:
            return counter + self.step < self.stop
        distance = self._by_direction(lambda: self.stop - counter, lambda: counter - self.stop)
        stride, wide = self._by_direction(lambda: self.step, lambda: -self.step), unsigned(counter.dtype)
        return convert(distance, wide) > convert(stride, wide)

    def after(self, counter: LaneValue) -> LaneValue:
        flags = "nsw" if counter.dtype.is_signed else "nuw"
        return emit("arith.addi", counter, to_type(self.step, self.type), overflow_flags=flags)


class Unrolled(Sequence[int]):
    """A range that `for` writes out."""

    def __init__(self, numbers: range) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, key: int) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> Unrolled: ...
    def __getitem__(self, key: int | slice) -> int | Unrolled:
        return Unrolled(self.numbers[key]) if isinstance(key, slice) else self.numbers[key]


def no_unroll(*bounds: Integer) -> Range:
    """As `range`, but LLVM leaves it a loop, however short. That keeps rare paths small."""
    return Range(*bounds, stays_a_loop=True)


def unroll(*given: int | range | Range) -> Unrolled:
    """As `range`, but the loop is written out at compile time, so that its counter is a Python int."""
    is_range = len(given) == 1 and isinstance(given[0], (range, Range))
    bounds = operator.attrgetter("start", "stop", "step")(given[0]) if is_range else given
    if is_runtime(bounds):
        raise refuse(
            "lw.unroll needs bounds that are known at compile time", help="use range() for this loop"
        )
    return Unrolled(range(*bounds))
