"""Changing the type of a value: on request, by promotion, and on the way into an array."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite
from types import FunctionType

from lanewise.dialects.arith import ROUNDING
from lanewise.ir.diagnostics import listed
from lanewise.language.context import builder, current, refuse
from lanewise.language.dtypes import (
    DType,
    Literal,
    ValueType,
    boolean,
    common_dtype,
    computing,
    f32,
    f64,
    holds,
    takes_literal,
)
from lanewise.language.values import (
    FixedList,
    Integer,
    LaneValue,
    Number,
    Runtime,
    describe,
    elementwise,
    span_of,
)


def number(value: object) -> Number:
    """A scalar or vector, or a Python number. A NumPy number counts as Python's."""
    if isinstance(value, LaneValue) or type(value) is int or type(value) is float or type(value) is bool:
        return value
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        return value.item()
    if isinstance(value, (int, float)):
        return value + 0
    raise not_a_number(value)


def not_a_number(value: object) -> Exception:
    advice = value.advice if isinstance(value, Runtime) else None
    if isinstance(value, FunctionType):
        advice = "call it, with ()"
    elif isinstance(value, (tuple, list, FixedList)) or hasattr(value, "__array__"):
        advice = "lw.vector(...) makes a vector of its items"
    return refuse(f"expected a number, but got {describe(value)}", help=advice)


def element_type(dtype: object) -> DType:
    if not isinstance(dtype, DType):
        raise refuse(
            f"expected an element type, but got {describe(dtype)}", help="write one such as lw.f32 or lw.i32"
        )
    return dtype


def literal(value: Literal, type: ValueType) -> LaneValue:
    dtype = type.dtype
    if not dtype.is_float:
        if not isfinite(value):
            raise refuse(f"{value} is no integer")
        value = (
            bool(value)
            if dtype is boolean
            else (int(value) - dtype.span[0]) % (1 << dtype.bits) + dtype.span[0]
        )
    span = None if dtype.is_float else (int(value), int(value))
    return LaneValue(current().constant(value, type.ir), dtype, span)


@elementwise
def convert(value: Number, dtype: DType, rounding: str | None = None) -> LaneValue:
    value, dtype = number(value), element_type(dtype)
    if rounding is not None and rounding not in ROUNDING.cases:
        raise refuse(f"{rounding!r} is no rounding mode", help=f"use {listed(ROUNDING.cases, 'or')}")
    if not isinstance(value, LaneValue):
        if not rounding:
            return literal(value, ValueType(dtype))
        value = literal(value, ValueType(f64))
    if rounding and not (value.dtype.is_float and dtype.is_float):
        raise refuse(
            "a rounding mode is for one float type to another", help="use lw.floor, lw.ceil or lw.rint"
        )
    if value.dtype is dtype:
        return value
    if dtype is boolean:
        return value != 0
    floats = value.dtype.is_float and dtype.is_float
    return _between_floats(value, dtype, rounding) if floats else _cast(value, dtype)


def _emit(name: str, value: LaneValue, dtype: DType, **fields: str | None) -> LaneValue:
    return LaneValue(
        builder().op(f"arith.{name}", value.ir, type=value.ir.type.with_element(dtype.ir), **fields), dtype
    )


def _between_floats(value: LaneValue, dtype: DType, rounding: str | None) -> LaneValue:
    if holds(dtype, value.dtype):
        return _emit("extf", value, dtype)
    if value.dtype.bits <= dtype.bits:
        value = _emit("extf", value, f32)
    return _emit("truncf", value, dtype, roundingmode=rounding)


def _cast(value: LaneValue, dtype: DType) -> LaneValue:
    source = value.dtype
    if source.is_float:
        return _emit("fptosi" if dtype.is_signed else "fptoui", convert(value, computing(source)), dtype)
    if dtype.is_float:
        return _emit("sitofp" if source.is_signed else "uitofp", value, dtype)
    low, high = span_of(value)
    name = "trunci" if dtype.bits < source.bits else "extsi" if low < 0 else "extui"
    ir = value.ir if dtype.bits == source.bits else _emit(name, value, dtype).ir
    return LaneValue(ir, dtype, (low, high) if dtype.min <= low and high <= dtype.max else None)


def to_type(value: Number, type: ValueType) -> LaneValue:
    """Converts, and repeats a scalar to fill a vector."""
    if not isinstance(value, LaneValue):
        return literal(value, type)
    if value.dtype is not type.dtype:
        value = convert(value, type.dtype)
    if value.length == type.length:
        return value
    return LaneValue(builder().vector.broadcast(value.ir, type=type.ir), type.dtype, value.span)


def common_length(values: Sequence[LaneValue]) -> int | None:
    lengths = {value.length for value in values} - {None}
    if len(lengths) > 1:
        raise refuse(f"cannot pair up {listed(map(describe, values))}: the lengths differ")
    return next(iter(lengths), None)


def common_type(values: Sequence[Number], arithmetic: bool = False) -> ValueType:
    typed = [value for value in values if isinstance(value, LaneValue)]
    dtypes = [
        computing(value.dtype) if arithmetic and value.dtype is not boolean else value.dtype
        for value in typed
    ]
    dtype = common_dtype(dtypes, [value for value in values if not isinstance(value, LaneValue)])
    if dtype is None:
        raise refuse(f"no type holds {listed(map(describe, values))}", help="convert one, as in lw.i64(x)")
    return ValueType(computing(dtype) if arithmetic else dtype, common_length(typed))


def promoted(*values: Number, arithmetic: bool = True) -> list[LaneValue]:
    """The values in the one type that they have in common."""
    values = tuple(map(number, values))
    type = common_type(values, arithmetic)
    return [to_type(value, type) for value in values]


def as_floats(*values: Number) -> list[LaneValue]:
    """As `promoted`, but integers become f32, or f64 if they have 64 bits."""
    values = tuple(map(number, values))
    dtype, length = common_type(values, arithmetic=True)
    floating = dtype if dtype.is_float else f64 if dtype.bits == 64 else f32
    return [to_type(value, ValueType(floating, length)) for value in values]


def fitted(value: object, dtype: DType, place: str) -> LaneValue:
    """The value as `dtype`, where that needs no thought: a literal that fits, a widening, an integer as a float."""
    value = number(value)
    if isinstance(value, LaneValue):
        source = value.dtype
        fits = (
            dtype.is_float and dtype.bits >= 16 if dtype.is_float != source.is_float else holds(dtype, source)
        )
    else:
        fits = takes_literal(dtype, value) or (dtype is boolean and value in (0, 1))
    if not fits:
        raise refuse(
            f"{place} takes {dtype.name}, but this is {describe(value)}", help=f"write {dtype}(value)"
        )
    return convert(value, dtype)


def integer(value: object, what: str) -> Integer:
    """A Python int, or an integer scalar."""
    value = number(value)
    if isinstance(value, float) or (isinstance(value, LaneValue) and (value.length or value.dtype.is_float)):
        raise refuse(
            f"{what} is an integer, not {describe(value)}", help="divide with //, or write lw.i32(x)"
        )
    return value
