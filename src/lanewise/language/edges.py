"""Loads and stores of a run of elements that an array's edge may cut short."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.language.arithmetic import maximum, select
from lanewise.language.bitcasts import bitcast
from lanewise.language.context import inlined
from lanewise.language.dtypes import i32, u32, unsigned
from lanewise.language.ranges import Range, no_unroll
from lanewise.language.values import Index, Integer, LaneValue, span_of
from lanewise.language.vectors import arange, vector

if TYPE_CHECKING:
    from lanewise.language.arrays import Array


@inlined
def load_at_edge(array: Array, index: Index, values: LaneValue) -> LaneValue:
    count, words = values.length, as_words(values)
    if array.contains(*index, extent=(count or 1,)):
        words = as_words(array.read(index, count))
    elif count:
        for step in _steps_inside(array, index, count):
            words = _with_element(words, step, array.read((*index[:-1], index[-1] + step)))
    return words if words.dtype is array.dtype else bitcast(words, array.dtype)


def as_words(values: LaneValue) -> LaneValue:
    """Where paths meet, LLVM would give each narrow element a register of its own."""
    narrow = values.dtype.bits in (8, 16) and values.ir.type.bits % 32 == 0
    return vector(bitcast(values, u32)) if narrow else values


def _with_element(words: LaneValue, position: Integer, element: LaneValue) -> LaneValue:
    if words.dtype is element.dtype:
        return select(arange(len(words)) == position, element, words)
    narrow, per_word = unsigned(element.dtype), 32 // element.dtype.bits
    shift = position % per_word * narrow.bits
    repeated = u32(bitcast(element, narrow)) * (u32.span[1] // narrow.span[1])
    masks = select(arange(len(words)) == position // per_word, u32(narrow.max) << shift, 0)
    return words & ~masks | repeated & masks


@inlined
def store_at_edge(array: Array, index: Index, values: LaneValue) -> None:
    count = values.length
    if count and not array.is_contiguous:
        for step, value in enumerate(values):
            store_at_edge(array, (*index[:-1], index[-1] + step), value)
    elif array.contains(*index, extent=(count or 1,)):
        array.write(index, values)
    elif count:
        for inside in _steps_inside(array, index, count):
            array.write((*index[:-1], index[-1] + inside), values[inside])


@inlined
def _steps_inside(array: Array, index: Index, count: int) -> Range:
    """Which elements of a run lie inside. A loop over them keeps this rare path short."""
    start, size = index[-1], array.shape[-1]
    first: Integer = 0 if span_of(start)[0] >= 0 else maximum(-start, 0)
    return no_unroll(
        i32(first), i32(select(array.contains(*index[:-1], start + first), min(count, size - start), 0))
    )
