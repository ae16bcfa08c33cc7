"""Arrays in global memory, LDS and private memory: indexing, views, and access at ragged edges."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from math import prod
from types import EllipsisType
from typing import Any, NamedTuple, NoReturn, Self, TypeVar, overload

from lanewise.dialects.amdgpu.common import FAT_RAW_BUFFER
from lanewise.ir.attributes import StridedLayout
from lanewise.ir.core import Argument, Value
from lanewise.ir.diagnostics import counted
from lanewise.ir.types import MemRefType, ranked
from lanewise.language.arithmetic import maximum, minimum, require
from lanewise.language.context import builder, refuse
from lanewise.language.conversion import (
    common_length,
    convert,
    element_type,
    fitted,
    integer,
    number,
    to_type,
)
from lanewise.language.dtypes import DType, ValueType, boolean, i32, i64, unsigned
from lanewise.language.edges import load_at_edge, store_at_edge
from lanewise.language.slices import clipped, distance
from lanewise.language.values import (
    Composite,
    Fragment,
    Index,
    Integer,
    LaneValue,
    Number,
    Numeric,
    Operand,
    Truth,
    describe,
    elementwise,
    is_runtime,
    span_of,
)
from lanewise.language.vectors import as_index, checked_length, vector

T = TypeVar("T")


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


def _annotation(parameters: DType | tuple[DType, int], strided: bool) -> ArrayType:
    # What is wrong with it is reported later, at the line of the kernel that uses it.
    if isinstance(parameters, tuple) and len(parameters) == 2:
        return ArrayType(*parameters, strided)
    return ArrayType(parameters, 1, strided)


Subscript = Integer | Fragment | slice | EllipsisType


class Array(Composite[Integer]):
    """`lw.Array[lw.f16, 2]` is a 2-D array argument whose last stride is 1.

    In a kernel an array is a view of a memref. For each of the memref's dimensions, `parts` holds where the view
    starts, and then for each its size.
    """

    def __class_getitem__(cls, parameters: DType | tuple[DType, int]) -> ArrayType:
        return _annotation(parameters, strided=False)

    def __init__(self, memref: Value, dtype: DType, name: str, sizes: Index) -> None:
        self.memref, self.dtype, self.name, self.whole_shape = memref, dtype, name, tuple(sizes)
        self.axes = tuple(range(len(sizes)))  # the memref's dimension behind each of the view's
        self.parts = (*[0] * len(sizes), *sizes)
        self.nontemporal = False
        self.unnamed: Argument | None = None  # new memory, until a variable holds it

    def christen(self, name: str) -> None:
        """Errors and faults call new memory by the first variable that holds it."""
        if self.unnamed:
            self.name = self.unnamed.name = name
            self.unnamed = None

    @property
    def frame(self) -> Hashable:
        return self.memref, self.axes, self.nontemporal

    def __repr__(self) -> str:
        return f"the {self.ndim}-D array {self.name}"

    @property
    def advice(self) -> str:  # type: ignore[override]
        return f"index it, as in x[{', '.join('ijklmn'[: self.ndim])}]"

    @property
    def type(self) -> MemRefType:
        return ranked(self.memref.type)

    @property
    def is_buffer(self) -> bool:
        return self.type.space is FAT_RAW_BUFFER

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its memref, in the same order."""
        whole = range(len(self.whole_shape))
        return self.axes == tuple(whole) and all(map(self._is_all_of, whole))

    def _is_all_of(self, axis: int) -> bool:
        start, size, whole = (
            self.starts[axis],
            self.parts[len(self.whole_shape) + axis],
            self.whole_shape[axis],
        )
        return span_of(start) == (0, 0) and (size is whole or distance(size, whole) == 0)

    @property
    def starts(self) -> list[Integer]:
        """The memref's index of the first element."""
        return list(self.parts[: len(self.whole_shape)])

    @property
    def shape(self) -> tuple[Integer, ...]:
        return tuple(self.parts[len(self.whole_shape) + axis] for axis in self.axes)

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def size(self) -> Integer:
        most, limit = prod(span_of(size)[1] for size in self.shape), i32.span[1]
        if most > limit and is_runtime(self.shape):
            capped = reduce(lambda count, size: minimum(i64(count) * size, limit + 1), self.shape)
            require(
                capped <= limit, f"the size of {self.name} is 2**31 or more; multiply its shape as lw.i64"
            )
        return reduce(operator.mul, self.shape)

    def __iter__(self) -> NoReturn:
        raise refuse(f"cannot loop over {self} itself", help="write `for i in range(len(x))`")

    # Views.

    @property
    def T(self) -> Self:
        """The view with the dimensions in reverse order."""
        view = self.with_parts(self.parts)
        view.axes = self.axes[::-1]
        return view

    def window(self, dimension: int, start: Integer, size: Integer | None = None) -> Self:
        """The view of `size` indices from `start` on, which must be inside. Without a size, the dimension goes."""
        axis, parts = self.axes[dimension], list(self.parts)
        parts[axis] = _moved(parts[axis], start)
        if size is not None:
            parts[len(self.whole_shape) + axis] = size
        view = self.with_parts(parts)
        view.axes = tuple(each for each in self.axes if each != axis or size is not None)
        return view

    def _view(self, key: Sequence[Subscript]) -> Self:
        view = self
        for dimension, each in reversed(list(enumerate(key))):
            size = self.shape[dimension]
            if not isinstance(each, slice):
                position = integer(self._from_end(each, size), "an index")
                self._check_within_view(dimension, position)
                view = view.window(dimension, position)
            elif any(part is not None for part in (each.start, each.stop, each.step)):
                view = view.window(dimension, *clipped(each, size))
        return view

    def reshape(self, *shape: Integer | Sequence[Integer]) -> Array:
        """The same elements in row-major order, which must have no gaps between them. One size may be -1."""
        from lanewise.language.views import reshaped

        return reshaped(self, as_subscripts(shape[0]) if len(shape) == 1 else shape)

    def view(self, dtype: DType) -> Array:
        """The same bytes as another type. The last dimension changes to suit."""
        from lanewise.language.views import retyped

        return retyped(self, element_type(dtype))

    # Plain access. Outside the array it is a bug, which the simulator reports.

    def __getitem__(self, key: Subscript | tuple[Subscript, ...]) -> Any:
        """A view, an element, a vector or a fragment, as the key and the rank decide."""
        subscripts, is_view = self._subscripts_in(key)
        if is_view:
            return self._view(subscripts)
        index, count = self._parse(subscripts)
        return for_each(lambda *at: self.read(self.checked(at, count), count), *index)

    def __setitem__(self, key: Subscript | tuple[Subscript, ...], value: Operand) -> None:
        subscripts, is_view = self._subscripts_in(key)
        if is_view:
            raise refuse(
                f"a store to {self} takes {counted(self.ndim, 'subscript')}, and only the last can be a slice",
                help="lw.copy fills a whole tile",
            )
        index, count = self._parse(subscripts)
        if count is None and any(map(is_several, index)):
            for_each(lambda item, *at: self.write(self.checked(at), self.storable(item, None)), value, *index)
        else:
            self.write(self.checked(index, count), self.storable(value, count))

    def _subscripts_in(self, key: Subscript | tuple[Subscript, ...]) -> tuple[list[Subscript], bool]:
        """The subscripts, and whether they ask for a view."""
        given = list(key) if isinstance(key, tuple) else [key]
        dots = [position for position, each in enumerate(given) if each is ...][:1]
        for position in dots:
            given[position : position + 1] = [slice(None)] * (self.ndim - len(given) + 1)
        if len(given) > self.ndim:
            raise refuse(f"{self} takes {counted(self.ndim, 'subscript')}, but has {len(given)}")
        slices = [position for position, each in enumerate(given) if isinstance(each, slice)]
        return given, len(given) < self.ndim or bool(slices and (dots or slices[0] < self.ndim - 1))

    def _parse(self, key: list[Subscript]) -> tuple[list[Operand], int | None]:
        """The index of the first element, and how many follow along the last dimension."""
        count = None
        if any(isinstance(each, Numeric) and is_several(each) and each.dtype is boolean for each in key):
            raise refuse("a mask cannot pick elements, as their number would vary", help="use lw.where")
        if isinstance(last := key[-1], slice):
            size = self.shape[-1]
            start = 0 if last.start is None else integer(self._from_end(last.start, size), "an index")
            stop = size if last.stop is None else integer(self._from_end(last.stop, size), "an index")
            if (length := distance(start, stop)) is None or last.step is not None:
                raise refuse(
                    "a slice gives a vector, so its length must be known at compile time",
                    help="write x[i : i + 4], or x[..., i:j] for a view",
                )
            key, count = [*key[:-1], start], checked_length(length)
        return [self._from_end(each, size) for each, size in zip(key, self.shape)], count

    def _from_end(self, position: Subscript, size: Integer) -> Operand:
        found = position if isinstance(position, Fragment) else number(position)
        return found + size if isinstance(found, int) and found < 0 and not self.is_buffer else found

    def checked(self, index: Sequence[object], count: int | None = None) -> Index:
        """An index that the user wrote, for a run of `count` elements."""
        found = self._whole_numbers(index)
        for dimension, position in enumerate(found):
            self._check_within_view(dimension, position, count if count and dimension == self.ndim - 1 else 1)
        return found

    def _check_within_view(self, dimension: int, start: Integer, count: int = 1) -> None:
        """The simulator itself knows only the memref's sizes."""
        if not (self._is_all_of(self.axes[dimension]) or self.is_buffer):
            message = f"the index is outside dimension {dimension} of this view of {self.name}"
            require(_within(start, count, self.shape[dimension]), message, only_simulated=True)

    def _whole_numbers(self, index: Sequence[object]) -> Index:
        if len(index) != self.ndim:
            raise refuse(f"{self} takes {counted(self.ndim, 'subscript')}, but has {len(index)}")
        return [integer(each, "an index") for each in index]

    def place(self, index: Index) -> list[Integer]:
        """The memref's own index for an index into this view."""
        placed = self.starts
        for axis, position in zip(self.axes, self._whole_numbers(index)):
            placed[axis] = _moved(placed[axis], position)
        for axis, (position, size) in enumerate(zip(placed, self.whole_shape)):
            if isinstance(position, int) and isinstance(size, int) and not 0 <= position < size:
                raise refuse(f"index {position} is outside dimension {axis} of {self}, whose size is {size}")
        return placed

    def locate(self, index: Index) -> tuple[Value, list[Value]]:
        """The memref and the subscripts for an op that accesses an element."""
        return self.memref, list(map(as_index, self.place(index)))

    def longest_access(self, start: Integer, count: int) -> int:
        """How many elements one access can take of a run along the last dimension."""
        return count if self.is_contiguous else 1

    @property
    def is_contiguous(self) -> bool:
        """Whether a run along the last dimension is one access. Types below a byte take a byte each."""
        innermost = self.axes[-1] == len(self.whole_shape) - 1
        return innermost and self.dtype.bits >= 8 and self.type.has_contiguous_rows

    def read(self, index: Index, count: int | None = None) -> LaneValue:
        if count and ((width := self.longest_access(index[-1], count)) < count or not self.is_contiguous):
            starts = [(*index[:-1], index[-1] + step) for step in range(0, count, width)]
            return vector([self.read(start, width if width > 1 else None) for start in starts])
        b, place, hint = builder(), self.locate(index), self.nontemporal
        if count is None:
            return LaneValue(b.memref.load(*place, nontemporal=hint), self.dtype)
        return LaneValue(b.vector.load(*place, nontemporal=hint, type=self.dtype[count].ir), self.dtype)

    def write(self, index: Index, value: LaneValue) -> None:
        count = value.length or 0
        width = count and self.longest_access(index[-1], count)
        if not count or (width == count and self.is_contiguous):
            name = "vector.store" if count else "memref.store"
            builder().op(name, value.ir, *self.locate(index), nontemporal=self.nontemporal)
        else:
            for step in range(0, count, width):
                self.write(
                    (*index[:-1], index[-1] + step), value[step : step + width] if width > 1 else value[step]
                )

    def storable(self, given: Operand, count: int | None) -> LaneValue:
        value = fitted(given, self.dtype, self.name)
        if value.length not in (None, count):
            place = "one element" if count is None else f"a slice of {count}"
            raise refuse(
                f"cannot store {describe(value)} in {place}",
                help=f"write {self.name}[{'j, ' * (self.ndim - 1)}i : i + {value.length}] = value",
            )
        return to_type(value, ValueType(self.dtype, count))

    # Access at ragged edges.

    def contains(self, *index: Integer, extent: Sequence[int] = ()) -> Truth:
        """Whether an element lies inside; with `extent`, a block of these sizes in the last dimensions."""
        counts = (*[1] * self.ndim, *extent)[-self.ndim :]
        return all_of(map(_within, self._whole_numbers(index), counts, self.shape))

    @overload
    def load(self, *index: Integer, count: int | None = None, fill: Number = 0) -> LaneValue: ...
    @overload
    def load(self, *index: Integer | Fragment, fill: Number = 0) -> LaneValue | Fragment: ...
    def load(self, *index: Integer | Fragment, count: int | None = None, fill: Number = 0) -> Operand:
        """An element, or a vector of `count` along the last dimension. What lies outside the array is `fill`."""
        filling = self.storable(fill, None if count is None else checked_length(count))
        return for_each(lambda *at: load_at_edge(self, at, filling), *index)

    def store(self, *index_and_value: Operand) -> None:
        """`x.store(i, j, value)` writes an element or a vector, and leaves out what lies outside the array."""
        *index, value = index_and_value
        if any(map(is_several, index)):
            for_each(lambda item, *at: self.store(*at, item), value, *index)
        else:
            store_at_edge(self, self._whole_numbers(index), fitted(value, self.dtype, self.name))


class Strided(Array):
    """`lw.Strided[lw.f16, 2]` is an array argument with any strides, such as a transposed view."""

    def __class_getitem__(cls, parameters: DType | tuple[DType, int]) -> ArrayType:
        return _annotation(parameters, strided=True)


def _moved(start: Integer, by: Integer) -> Integer:
    """In 32 bits or more, which a narrow index would not have."""
    if isinstance(start, int) and not start:
        return by
    return start + (i32(by) if isinstance(by, LaneValue) and by.dtype.bits < 32 else by)


def all_of(tests: Iterable[Truth]) -> Truth:
    """A Python bool where the compile-time tests decide."""
    open_tests: list[Truth] = [test for test in tests if test is not True]
    return False if any(test is False for test in open_tests) else reduce(operator.and_, open_tests or [True])


def _within(start: Integer, count: int, size: Integer) -> Truth:
    low, high = span_of(start)
    fits = high + count <= span_of(size)[0]
    if isinstance(start, LaneValue) and low < 0 and not fits and start.dtype.bits >= 32:
        # Without its sign a negative start is huge, so one comparison tests both ends.
        starts = size if count == 1 else maximum(size - (count - 1), 0)
        return convert(start, unsigned(start.dtype)) < convert(starts, unsigned(start.dtype))
    return all_of([low >= 0 or start >= 0, fits or start <= size - count])


def as_array(value: object) -> Array:
    if not isinstance(value, Array):
        raise refuse(
            f"expected an array, but got {describe(value)}",
            help="pass the array and the index apart: f(x, i, ...)",
        )
    return value


def two_dimensional(value: object, what: str) -> Array:
    if not isinstance(value, Array) or value.ndim != 2:
        raise refuse(
            f"{what} needs a 2-D array, not {describe(value)}", help="fix the leading indices, as in x[batch]"
        )
    return value


def as_subscripts(index: T | Sequence[T]) -> tuple[T, ...]:
    return tuple(index) if isinstance(index, Sequence) else (index,)


def is_several(value: object) -> bool:
    return isinstance(value, Fragment) or (isinstance(value, LaneValue) and value.length is not None)


@elementwise
def for_each(function: Callable[..., LaneValue | None], *given: object) -> Any:
    """Applies a function of scalars to each element, where an index is a vector or a fragment."""
    values = tuple(map(number, given))
    length = common_length([value for value in values if isinstance(value, LaneValue)])
    if length is None:
        return function(*values)
    columns = [
        value if isinstance(value, LaneValue) and value.length else [value] * length for value in values
    ]
    results = [result for result in map(function, *columns) if result is not None]
    return vector(results) if results else None
