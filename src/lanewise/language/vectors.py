"""Short vectors, held in a lane's registers."""

from __future__ import annotations

from collections.abc import Iterable

from lanewise.ir.attributes import DYNAMIC
from lanewise.ir.core import Value
from lanewise.ir.limits import MAX_VECTOR_ELEMENTS
from lanewise.ir.types import index
from lanewise.language.arithmetic import require, select
from lanewise.language.context import builder, current, refuse
from lanewise.language.conversion import common_type, convert, element_type, fitted, integer, number, to_type
from lanewise.language.dtypes import DType, ValueType, f32, i32
from lanewise.language.values import Integer, LaneValue, Number, describe, span_of


def as_index(value: Integer) -> Value:
    """An integer as IR's index type."""
    low, high = span_of(value)
    if low == high or isinstance(value, int):
        return current().constant(low, index)
    name = "arith.index_cast" if low < 0 else "arith.index_castui"
    return current().once_here((name, value.ir), lambda: builder().op(name, value.ir, type=index))


def checked_length(length: object) -> int:
    if not hasattr(length, "__index__") or not 0 < length.__index__() <= MAX_VECTOR_ELEMENTS:
        raise refuse(f"a vector has 1 to {MAX_VECTOR_ELEMENTS} elements, not {describe(length)}")
    return length.__index__()


def full(length: int, value: Number, dtype: DType | None = None) -> LaneValue:
    """A vector with one value in every element."""
    value = number(value) if dtype is None else convert(value, dtype)
    if (found := common_type([value])).length:
        raise refuse(f"a vector is filled with a scalar, not with {describe(value)}")
    return to_type(value, found.dtype[checked_length(length)])


def zeros(length: int, dtype: DType = f32) -> LaneValue:
    """A vector of zeros."""
    return to_type(0, element_type(dtype)[checked_length(length)])


def arange(length: int, dtype: DType = i32) -> LaneValue:
    """The vector 0, 1, 2 and so on."""
    type = element_type(dtype)[checked_length(length)]
    return LaneValue(current().constant(range(length), type.ir), dtype)


def vector(*given: Number | Iterable[Number]) -> LaneValue:
    """The scalars and vectors given, or those of one list, joined end to end."""
    listed = given[0] if len(given) == 1 and not isinstance(given[0], (LaneValue, int, float)) else given
    parts = tuple(map(number, listed))
    checked_length(len(parts))
    scalars = [
        LaneValue(current().constant(0, p.dtype.ir), p.dtype) if isinstance(p, LaneValue) else p
        for p in parts
    ]
    dtype = common_type(scalars).dtype
    pieces, b = [convert(part, dtype) for part in parts], builder()
    if any((piece.length or 1) == 1 for piece in pieces):
        elements = [each.ir for piece in pieces for each in (piece if piece.length else [piece])]
        return LaneValue(b.vector.from_elements(elements, type=dtype[len(elements)].ir), dtype)
    if len(pieces) == 1:
        return pieces[0]
    first, second = vector(pieces[: len(pieces) // 2]), vector(pieces[len(pieces) // 2 :])
    return LaneValue(b.vector.shuffle(first.ir, second.ir, mask=range(len(first) + len(second))), dtype)


def _position(whole: LaneValue, key: object) -> tuple[list[Value], list[int]]:
    """The run-time and the fixed part of an op's position."""
    key, length = integer(key, "an index"), len(whole)
    if isinstance(key, int):
        if not -length <= key < length:
            raise refuse(f"{describe(whole)} has no element {key}")
        return [], [key % length]
    low, high = span_of(key)
    if low < -length or high >= length:
        require(
            (key >= -length) & (key < length),
            f"the index is outside this vector of {length}",
            only_simulated=True,
        )
    return [as_index(select(key < 0, key + length, key) if low < 0 else key)], [DYNAMIC]


def _picked(whole: LaneValue, key: slice) -> range:
    if not (picked := range(len(whole))[key]):
        raise refuse(f"this slice of {describe(whole)} is empty")
    return picked


def part_of(whole: LaneValue, key: Integer | slice) -> LaneValue:
    len(whole)
    if not isinstance(key, slice):
        dynamic, static = _position(whole, key)
        ir = builder().vector.extract(whole.ir, dynamic, static_position=static, type=whole.dtype.ir)
    elif (picked := _picked(whole, key)) == range(len(whole)):
        return whole
    else:
        ir = builder().vector.shuffle(whole.ir, whole.ir, mask=picked)
    return LaneValue(ir, whole.dtype)


def with_part(whole: LaneValue, key: object, part: object) -> LaneValue:
    """A copy with an element or a slice replaced."""
    length, part = len(whole), fitted(part, whole.dtype, "this vector")
    picked = _picked(whole, key) if isinstance(key, slice) else None
    if part.length not in (None, picked and len(picked)):
        raise refuse(f"{describe(part)} does not fit this part of {describe(whole)}")
    if picked is None:
        dynamic, static = _position(whole, key)
        return LaneValue(
            builder().vector.insert(part.ir, whole.ir, dynamic, static_position=static), whole.dtype
        )
    mask = [length + picked.index(position) if position in picked else position for position in range(length)]
    filling = to_type(part, ValueType(whole.dtype, len(picked)))
    return LaneValue(builder().vector.shuffle(whole.ir, filling.ir, mask=mask), whole.dtype)
