"""Arrays in global memory, LDS and private memory: indexing, views, and access at ragged edges."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from numbers import Integral
from typing import Any, NamedTuple

from lanewise.ir.attributes import StridedLayout
from lanewise.ir.core import Argument, Value
from lanewise.ir.diagnostics import counted
from lanewise.ir.types import MemRefType
from lanewise.language.arithmetic import maximum, where
from lanewise.language.bitcasts import bitcast
from lanewise.language.context import builder, inlined, refuse
from lanewise.language.conversion import common_length, convert, fitted, integer, number, to_type
from lanewise.language.dtypes import DType, ValueType, boolean, i32, u32, unsigned
from lanewise.language.ranges import no_unroll
from lanewise.language.slices import distance
from lanewise.language.values import Composite, FixedList, Fragment, LaneValue, describe, elementwise, span_of
from lanewise.language.vectors import arange, as_index, checked_length, vector


class ArrayType(NamedTuple):
    dtype: DType
    rank: int
    strided: bool  # even the last stride is free

    @property
    def ir(self) -> MemRefType:
        strides = (None,) * (self.rank - 1) + (None if self.strided else 1,)
        return MemRefType(
            (None,) * self.rank, self.dtype.ir, None if strides == (1,) else StridedLayout(strides)
        )


def _annotation(parameters: Any, strided: bool) -> Any:
    dtype, rank = parameters if isinstance(parameters, tuple) and len(parameters) == 2 else (parameters, 1)
    # What is wrong with it is reported later, at the line of the kernel that uses it.
    return ArrayType(dtype, rank, strided)


class Strided:
    """`lw.Strided[lw.f16, 2]` is an array argument with any strides, such as a transposed view."""

    def __class_getitem__(cls, parameters: Any) -> Any:
        return _annotation(parameters, strided=True)


class Array(Composite):
    """`lw.Array[lw.f16, 2]` is a 2-D array argument whose last stride is 1.

    In a kernel an array is a memref, with the indices (`parts`) of the dimensions that a view has fixed.
    """

    def __class_getitem__(cls, parameters: Any) -> Any:
        return _annotation(parameters, strided=False)

    def __init__(self, memref: Value, dtype: DType, name: str, sizes: Sequence[Any]) -> None:
        self.memref, self.dtype, self.name, self._sizes = memref, dtype, name, tuple(sizes)
        self.axes, self.parts = tuple(range(len(sizes))), ()  # the memref's dimensions, fixed ones first
        self.is_buffer = False
        self.unnamed: Argument | None = None  # new memory, until a variable holds it

    def christen(self, name: str) -> None:
        """Errors and faults call new memory by the first variable that holds it."""
        if self.unnamed:
            self.name = self.unnamed.name = name
            self.unnamed = None

    @property
    def frame(self) -> Any:
        return self.memref, self.axes, len(self.parts)

    def __repr__(self) -> str:
        return f"the {self.ndim}-D array {self.name}"

    @property
    def advice(self) -> str:  # type: ignore[override]
        return f"index it, as in x[{', '.join('ijklmn'[: self.ndim])}]"

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(self._sizes[axis] for axis in self.axes[len(self.parts) :])

    @property
    def ndim(self) -> int:
        return len(self.axes) - len(self.parts)

    @property
    def size(self) -> Any:
        return reduce(operator.mul, self.shape)

    @property
    def T(self) -> Array:
        """The view with the dimensions in reverse order."""
        view, fixed = self.with_parts(self.parts), len(self.parts)
        view.axes = self.axes[:fixed] + self.axes[fixed:][::-1]
        return view

    def __iter__(self) -> Iterator[Any]:
        raise refuse(f"cannot loop over {self} itself", help="write `for i in range(len(x))`")

    # Plain access. Outside the array it is a bug, which the simulator reports.

    def __getitem__(self, key: Any) -> Any:
        index, count = self._parse(key)
        if len(index) < self.ndim and count is None:
            return self.with_parts((*self.parts, *(integer(each, "an index") for each in index)))
        return for_each(lambda *at: self.read(at, count), *index)

    def __setitem__(self, key: Any, value: Any) -> None:
        index, count = self._parse(key)
        if count is None and any(map(is_several, index)):
            for_each(lambda item, *at: self.write(at, self.storable(item, None)), value, *index)
        else:
            self.write(index, self.storable(value, count))

    def _parse(self, key: Any) -> tuple[list[Any], int | None]:
        """The index of the first element, and how many follow along the last dimension."""
        index, count = list(key) if isinstance(key, tuple) else [key], None
        if len(index) > self.ndim or any(isinstance(each, slice) for each in index[: self.ndim - 1]):
            raise refuse(f"{self} takes {counted(self.ndim, 'subscript')}, and only the last can be a slice")
        if any(is_several(each) and each.dtype is boolean for each in index):
            raise refuse("a mask cannot pick elements, as their number would vary", help="use lw.where")
        if index and isinstance(last := index[-1], slice):
            start, stop = (self._from_end(end, self.shape[-1]) for end in (last.start, last.stop))
            index[-1] = start = 0 if start is None else integer(start, "an index")
            count = distance(start, self.shape[-1] if stop is None else integer(stop, "an index"))
            if count is None or last.step is not None:
                raise refuse(
                    "a slice gives a vector, so its length must be known at compile time",
                    help="write x[i : i + 4]",
                )
            count = checked_length(count)
        return [self._from_end(each, size) for each, size in zip(index, self.shape)], count

    def _from_end(self, position: Any, size: Any) -> Any:
        from_end = isinstance(position, Integral) and int(position) < 0 and not self.is_buffer
        return position + size if from_end else position

    def subscripts(self, index: Sequence[Any]) -> list[Value]:
        """The memref's own indices for an index into this view."""
        if len(index) != self.ndim:
            raise refuse(f"{self} takes {counted(self.ndim, 'subscript')}, but has {len(index)}")
        placed = dict(zip(self.axes, (*self.parts, *(integer(each, "an index") for each in index))))
        for axis, size in enumerate(self._sizes):
            if isinstance(placed[axis], int) and isinstance(size, int) and not 0 <= placed[axis] < size:
                raise refuse(
                    f"index {placed[axis]} is outside dimension {axis} of {self}, whose size is {size}"
                )
        return [as_index(each) for each in self._in_memory([placed[axis] for axis in range(len(placed))])]

    def _in_memory(self, index: list[Any]) -> list[Any]:
        return index

    def _longest_access(self, start: Any, count: int) -> int:
        """How many elements one access can take of a run along the last dimension."""
        return count if self.is_contiguous else 1

    @property
    def is_contiguous(self) -> bool:
        """Whether a run along the last dimension is one access. Types below a byte take a byte each."""
        innermost = self.axes[-1] == len(self.axes) - 1
        return innermost and self.dtype.bits >= 8 and self.memref.type.has_contiguous_rows

    def read(self, index: Sequence[Any], count: int | None = None) -> Any:
        if count is None:
            return LaneValue(builder().memref.load(self.memref, self.subscripts(index)), self.dtype)
        if (width := self._longest_access(index[-1], count)) < count or not self.is_contiguous:
            starts = [(*index[:-1], index[-1] + step) for step in range(0, count, width)]
            return vector([self.read(start, width if width > 1 else None) for start in starts])
        return LaneValue(
            builder().vector.load(self.memref, self.subscripts(index), type=self.dtype[count].ir), self.dtype
        )

    def write(self, index: Sequence[Any], value: LaneValue) -> None:
        count = value.length or 0
        width = count and self._longest_access(index[-1], count)
        if not count or (width == count and self.is_contiguous):
            builder().op(
                "vector.store" if value.length else "memref.store",
                value.ir,
                self.memref,
                self.subscripts(index),
            )
        else:
            for step in range(0, count, width):
                self.write(
                    (*index[:-1], index[-1] + step), value[step : step + width] if width > 1 else value[step]
                )

    def storable(self, value: Any, count: int | None) -> LaneValue:
        value = fitted(value, self.dtype, self.name)
        if value.length not in (None, count):
            place = "one element" if count is None else f"a slice of {count}"
            raise refuse(
                f"cannot store {describe(value)} in {place}",
                help=f"write {self.name}[..., i : i + {value.length}] = value",
            )
        return to_type(value, ValueType(self.dtype, count))

    # Access at ragged edges.

    def contains(self, *index: Any, extent: Sequence[int] = ()) -> Any:
        """Whether an element lies inside; with `extent`, a block of these sizes in the last dimensions."""
        if len(index) != self.ndim:
            raise refuse(f"{self} takes {counted(self.ndim, 'subscript')}, but has {len(index)}")
        tests = []
        for start, size, count in zip(index, self.shape, (*[1] * self.ndim, *extent)[-self.ndim :]):
            low, high = span_of(start := integer(start, "an index"))
            fits = high + count <= span_of(size)[0]
            if isinstance(start, LaneValue) and low < 0 and not fits and start.dtype.bits >= 32:
                # Without its sign a negative start is huge, so one comparison tests both ends.
                starts = size if count == 1 else maximum(size - (count - 1), 0)
                tests.append(convert(start, unsigned(start.dtype)) < convert(starts, unsigned(start.dtype)))
            else:
                tests += [low >= 0 or start >= 0, fits or start <= size - count]
        if any(test is False for test in tests):
            return False
        return reduce(operator.and_, [test for test in tests if test is not True] or [True])

    def load(self, *index: Any, count: int | None = None, fill: Any = 0) -> Any:
        """An element, or a vector of `count` along the last dimension. What lies outside the array is `fill`."""
        filling = self.storable(fill, None if count is None else checked_length(count))
        return for_each(lambda *at: _load_at_edge(self, at, filling), *index)

    def store(self, *index_and_value: Any) -> None:
        """`x.store(i, j, value)` writes an element or a vector, and leaves out what lies outside the array."""
        *index, value = index_and_value
        if any(map(is_several, index)):
            for_each(lambda item, *at: self.store(*at, item), value, *index)
        else:
            _store_at_edge(self, tuple(index), fitted(value, self.dtype, self.name))


def as_array(value: object) -> Array:
    if not isinstance(value, Array):
        raise refuse(
            f"expected an array, but got {describe(value)}",
            help="pass the array and the index apart: f(x, i, ...)",
        )
    return value


def as_subscripts(index: Any) -> tuple[Any, ...]:
    return tuple(index) if isinstance(index, (tuple, FixedList)) else (index,)


def is_several(value: Any) -> bool:
    return isinstance(value, Fragment) or (isinstance(value, LaneValue) and value.length is not None)


@elementwise
def for_each(function: Any, *values: Any) -> Any:
    """Applies a function of scalars to each element, where an index is a vector or a fragment."""
    values = tuple(map(number, values))
    length = common_length([value for value in values if isinstance(value, LaneValue)])
    if length is None:
        return function(*values)
    results = [
        function(*(value[n] if is_several(value) else value for value in values)) for n in range(length)
    ]
    return None if results[0] is None else vector(results)


@inlined
def _load_at_edge(array: Array, index: tuple[Any, ...], values: Any) -> Any:
    count, words = values.length, _as_words(values)
    if array.contains(*index, extent=(count or 1,)):
        words = _as_words(array.read(index, count))
    elif count:
        for step in _steps_inside(array, index, count):
            words = _with_element(words, step, array.read((*index[:-1], index[-1] + step)))
    return words if words.dtype is array.dtype else bitcast(words, array.dtype)


def _as_words(values: LaneValue) -> Any:
    """Where paths meet, LLVM would give each narrow element a register of its own."""
    narrow = values.dtype.bits in (8, 16) and values.ir.type.bits % 32 == 0
    return vector(bitcast(values, u32)) if narrow else values


def _with_element(words: Any, position: Any, element: LaneValue) -> Any:
    if words.dtype is element.dtype:
        return where(arange(len(words)) == position, element, words)
    narrow, per_word = unsigned(element.dtype), 32 // element.dtype.bits
    shift, repeated = (
        position % per_word * narrow.bits,
        u32(bitcast(element, narrow)) * (u32.max // narrow.max),
    )
    masks = where(arange(len(words)) == position // per_word, u32(narrow.max) << shift, 0)
    return words & ~masks | repeated & masks


@inlined
def _store_at_edge(array: Array, index: tuple[Any, ...], values: Any) -> None:
    count = values.length
    if count and not array.is_contiguous:
        for step, value in enumerate(values):
            _store_at_edge(array, (*index[:-1], index[-1] + step), value)
    elif array.contains(*index, extent=(count or 1,)):
        array.write(index, values)
    elif count:
        for step in _steps_inside(array, index, count):
            array.write((*index[:-1], index[-1] + step), values[step])


@inlined
def _steps_inside(array: Array, index: tuple[Any, ...], count: int) -> Any:
    """Which elements of a run lie inside. A loop over them keeps this rare path short."""
    start, size = index[-1], array.shape[-1]
    first = 0 if span_of(start)[0] >= 0 else max(0, -start)
    return no_unroll(
        i32(first), i32(where(array.contains(*index[:-1], start + first), min(count, size - start), 0))
    )
