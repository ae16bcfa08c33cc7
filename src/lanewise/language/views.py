"""An array's memory seen anew: in another shape, as another type, or through a buffer descriptor."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from lanewise.ir.attributes import DYNAMIC, StridedLayout
from lanewise.ir.core import Value
from lanewise.ir.types import MemRefType, Type, ranked
from lanewise.language.arithmetic import maximum, minimum, require, select
from lanewise.language.arrays import Array, all_of, as_array
from lanewise.language.context import builder, refuse
from lanewise.language.conversion import integer
from lanewise.language.dtypes import DType, i32, i64
from lanewise.language.swizzling import SwizzledArray, unswizzled
from lanewise.language.values import Index, Integer, LaneValue
from lanewise.language.vectors import as_index


class Memory(NamedTuple):
    """Where a view's elements are. The offset and the strides count elements, in 64 bits."""

    base: Value
    offset: Integer
    shape: Index
    strides: Index

    def reach(self) -> tuple[Integer, Integer]:
        """How far the lowest element lies before the first, and how many there are from it to the highest."""
        spans = [i64(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        before, count = -sum(minimum(span, 0) for span in spans), 1 + sum(abs(span) for span in spans)
        return before, select(all_of(size > 0 for size in self.shape), i64(count), 0)


def wide(number: Integer) -> Integer:
    return number if isinstance(number, int) else i64(number)


def memory_of(array: Array) -> Memory:
    b, rank = builder(), array.type.rank
    base, offset, *extents = b.memref.extract_strided_metadata(array.memref).results
    known_strides, known_offset = array.type.strides_and_offset or ((), None)
    first, *strides = (
        LaneValue(b.arith.index_cast(value, type=i64.ir), i64) if known is None else known
        for value, known in zip((offset, *extents[rank:]), (known_offset, *known_strides))
    )
    first = sum((wide(start) * stride for start, stride in zip(array.starts, strides)), first)
    return Memory(base, first, array.shape, [strides[axis] for axis in array.axes])


def _known(numbers: Index) -> list[int | None]:
    return [number if isinstance(number, int) else None for number in numbers]


def _memref(memory: Memory, element: Type) -> Value:
    b, base, space = builder(), memory.base, ranked(memory.base.type).space
    if base.type.element is not element:  # No op of MLIR does this, but the descriptor is the same.
        (base,) = b.builtin.unrealized_conversion_cast(
            [base], types=[MemRefType((), element, None, space)]
        ).results
    lists = [memory.offset], memory.shape, memory.strides
    offsets, sizes, strides = (
        [DYNAMIC if each is None else each for each in _known(given)] for given in lists
    )
    layout = StridedLayout(tuple(_known(memory.strides)), _known([memory.offset])[0])
    return b.memref.reinterpret_cast(
        base,
        *([as_index(each) for each in given if not isinstance(each, int)] for given in lists),
        static_offsets=offsets,
        static_sizes=sizes,
        static_strides=strides,
        type=MemRefType(tuple(_known(memory.shape)), element, layout, space),
    )


def _array(like: Array, memory: Memory, dtype: DType) -> Array:
    array = Array(_memref(memory, dtype.ir), dtype, like.name, memory.shape)
    array.nontemporal = like.nontemporal
    return array


def nontemporal(array: Array) -> Array:
    """The view whose loads and stores tell the caches not to keep the data."""
    view = as_array(array).with_parts(array.parts)
    view.nontemporal = True
    return view


# Buffers.


def flat_buffer(array: Array, base: Value, offset: Integer, count: Integer) -> Array:
    """A descriptor of `count` elements of an array's memory, from `offset` on."""
    flat = _memref(Memory(base, offset, [count], [1]), array.dtype.ir)
    size = i64(count * element_bytes(array.dtype))
    cast = builder().amdgpu.fat_raw_buffer_cast(flat, size.ir, reset_offset=True)
    found = Array(cast, array.dtype, array.name, [count])
    found.nontemporal = array.nontemporal
    return found


def element_bytes(dtype: DType) -> int:
    return max(dtype.bits // 8, 1)


def buffer(array: Array) -> Array:
    """The array behind a buffer descriptor: before and past its bytes, loads give zero and stores are dropped."""
    if as_array(array).is_buffer and array.is_whole:
        return array
    if array.type.space:
        raise refuse(f"a buffer is made of an argument or a view of one, not of {array}")
    memory = memory_of(array)
    before, count = memory.reach()
    # Offsets have 32 bits on every chip.
    fits = count < (1 << 32) // element_bytes(array.dtype)
    require(fits, f"a buffer must be smaller than 4 GiB: take a view of {array.name} first")
    flat = memory_of(flat_buffer(array, memory.base, memory.offset - before, count))
    return _array(array, memory._replace(base=flat.base, offset=before), array.dtype)


# Other shapes and types.


def reshaped(array: Array, given: Sequence[object]) -> Array:
    memory, count = memory_of(unswizzled(array)), _product(array.shape)
    sizes = [integer(size, "a size") for size in given]
    free = [axis for axis, size in enumerate(sizes) if isinstance(size, int) and size == -1]
    if len(free) == 1:
        others = _product(sizes[: free[0]] + sizes[free[0] + 1 :])
        sizes[free[0]] = count // (max(others, 1) if isinstance(others, int) else maximum(others, 1))
    fitting = [_product(sizes) == count, *((size >= 0) & (size <= i32.span[1]) for size in sizes)]
    require(all_of([bool(sizes), *fitting]), f"{array} does not have the elements for this shape")
    dense = zip(memory.shape, memory.strides, _dense_strides(array.shape))
    gapless = all_of((stride == wanted) | (size <= 1) | (count == 0) for size, stride, wanted in dense)
    require(gapless, f"only elements in row-major order with no gaps can be reshaped, and {array} has others")
    shape = list(map(_narrow, sizes))
    return _array(array, memory._replace(shape=shape, strides=_dense_strides(shape)), array.dtype)


def _narrow(size: Integer) -> Integer:
    return size if isinstance(size, int) else maximum(i32(size), 0)


def _product(sizes: Index) -> Integer:
    return reduce(operator.mul, map(wide, sizes), 1)


def _dense_strides(shape: Index) -> Index:
    return [_product(shape[axis + 1 :]) for axis in range(len(shape))]


def retyped(array: Array, dtype: DType) -> Array:
    if min(array.dtype.bits, dtype.bits) < 8:
        raise refuse(
            "in an array, a type below 8 bits takes a byte each", help="view it as lw.u8, and lw.bitcast"
        )
    if array.dtype.bits != dtype.bits and not array.is_contiguous:
        raise refuse(f"the last stride of {array} must be 1 for a type of another width")
    if isinstance(array, SwizzledArray):
        return _retyped_tile(array, dtype)
    return _array(array, _in_units_of(dtype, array, memory_of(array)), dtype)


def _rescaled(count: Integer, array: Array, dtype: DType) -> Integer:
    old, new = array.dtype.bits, dtype.bits
    if new > old:
        require(count % (new // old) == 0, f"the rows of {array} are no whole number of {dtype.name}")
    return count // (new // old) if new > old else wide(count) * (old // new)


def _in_units_of(dtype: DType, array: Array, memory: Memory) -> Memory:
    if dtype.bits == array.dtype.bits:
        return memory
    offset, size, *strides = (
        _rescaled(each, array, dtype) for each in (memory.offset, memory.shape[-1], *memory.strides[:-1])
    )
    if dtype.bits < array.dtype.bits:
        require(size <= i32.span[1], f"as {dtype.name}, a row of {array} has 2**31 elements or more")
    return Memory(memory.base, offset, [*memory.shape[:-1], _narrow(size)], [*strides, 1])


def _retyped_tile(tile: SwizzledArray, dtype: DType) -> Array:
    """The swizzle needs the whole tile's indices, so the view is made again of the whole."""
    if dtype.bits > 8 * tile.piece_bytes:
        raise refuse(f"{dtype.name} is wider than the pieces of {tile}")
    whole = retyped(Array(tile.memref, tile.dtype, tile.name, tile.whole_shape), dtype)
    view = tile.with_parts(tile.parts)
    if dtype.bits != tile.dtype.bits:
        start, size = (_narrow(_rescaled(each, tile, dtype)) for each in (tile.starts[-1], tile.shape[-1]))
        view = view.window(-1, start - tile.starts[-1], size)
    view.memref, view.dtype, view.whole_shape = whole.memref, dtype, whole.whole_shape
    return view
