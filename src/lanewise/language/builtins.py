"""What Python's builtins and `math` functions do when they meet run-time values."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from types import BuiltinFunctionType
from typing import Any

from lanewise.language import functions
from lanewise.language.arithmetic import Binary, emit, maximum, minimum, select
from lanewise.language.arrays import Array
from lanewise.language.context import inlined, refuse
from lanewise.language.conversion import as_floats, convert, promoted
from lanewise.language.dtypes import boolean, computing, i32
from lanewise.language.iterators import Cursor
from lanewise.language.printing import kernel_print
from lanewise.language.ranges import Range
from lanewise.language.values import (
    FixedList,
    LaneValue,
    Number,
    Numeric,
    Operand,
    Truth,
    elementwise,
    is_runtime,
)

Function = Callable[..., object]

_CHANGING = {
    "setitem",
    "delitem",
    "is_",
    "is_not",
    "call",
    "attrgetter",
    "itemgetter",
    "methodcaller",
    "getitem",
}
_OPERATORS = [
    getattr(operator, name)
    for name in operator.__all__
    if name not in _CHANGING and not (name[0] == "i" and {name[1:], f"{name[1:]}_"} & {*operator.__all__})
]
# These may be given a function, which they call.
HIGHER_ORDER = {map, filter, reduce, *(each for each in vars(itertools).values() if isinstance(each, type))}
# These only hold, count or hand on their arguments, or apply an operator to them.
PASS_THROUGH = {
    *(zip, tuple, partial, enumerate, reversed, iter, next, isinstance, slice, dict, abs, sum, math.prod),
    *HIGHER_ORDER,
    *_OPERATORS,
}


def _extreme(
    beats: Callable[[LaneValue, LaneValue], LaneValue], of_integers: Binary, *values: Any, **named: object
) -> Operand:
    """As in Python, a later value wins only if it compares as better, which a NaN never does."""
    if named:
        raise refuse(f"in a kernel, min and max take no {next(iter(named))}=", help="compare with if")

    @elementwise
    def better(best: Number, other: Number) -> LaneValue:
        best, other = promoted(best, other)
        return select(beats(other, best), other, best) if best.dtype.is_float else of_integers(best, other)

    return reduce(better, values if len(values) > 1 else values[0])


def truth(value: object) -> Truth:
    return convert(value, boolean) if isinstance(value, LaneValue) and value.length is None else bool(value)


@inlined
def first_with(wanted: bool, items: Iterable[object]) -> bool:
    """`any` and `all` of an iterator, which computes no item after the one that decides."""
    for item in items:
        if truth(item) == wanted:
            return wanted
    return not wanted


def _any_or_all(wanted: bool, items: Iterable[Number]) -> Truth:
    if isinstance(items, Cursor):
        return first_with(wanted, items)
    return reduce(operator.or_ if wanted else operator.and_, [convert(item, boolean) for item in items])


def _whole(rounded: Callable[[LaneValue], LaneValue]) -> Callable[[LaneValue], LaneValue]:
    return lambda value: (
        convert(rounded(value), i32) if value.dtype.is_float else convert(value, computing(value.dtype))
    )


def _round(value: LaneValue, ndigits: object = None) -> LaneValue:
    if ndigits is not None:
        raise refuse("in a kernel, round takes no digits", help="write lw.rint(x * 100) / 100")
    return _whole(functions.rint)(value)


def _hypot(*sides: Number) -> LaneValue:
    """Relative to the longest side, so that no square overflows."""
    lengths = [abs(side) for side in as_floats(*sides)]
    longest = reduce(maximum, lengths)
    unit = select((longest > 0) & functions.isfinite(longest), longest, 1.0)
    return select(
        functions.isinf(longest), longest, unit * functions.sqrt(sum((each / unit) ** 2 for each in lengths))
    )


def _pow(base: Number, exp: Number, mod: object = None) -> Number:
    if mod is not None:
        raise refuse("in a kernel, pow takes no modulus", help="multiply in a loop, with % at each step")
    return base**exp


def _log(value: Number) -> Number:
    return functions.log(value) if isinstance(value, Numeric) else math.log(value)


_VERSIONS: dict[Function, Function] = {
    **{
        getattr(math, name): function
        for name, function in vars(functions).items()
        if callable(getattr(math, name, None))
    },
    range: Range,
    len: lambda items: items.shape[0] if isinstance(items, Array) else len(items),
    max: partial(_extreme, operator.gt, maximum),
    min: partial(_extreme, operator.lt, minimum),
    any: partial(_any_or_all, True),
    all: partial(_any_or_all, False),
    divmod: lambda left, right: (left // right, left % right),
    pow: _pow,
    bool: boolean,
    float: elementwise(lambda value: as_floats(value)[0]),
    int: _whole(lambda value: value),
    round: _round,
    math.floor: _whole(functions.floor),
    math.ceil: _whole(functions.ceil),
    math.trunc: _whole(lambda value: value),
    math.log: lambda value, base=None: functions.log(value) if base is None else _log(value) / _log(base),
    math.fmod: elementwise(lambda left, right: emit("arith.remf", *as_floats(left, right))),
    math.hypot: _hypot,
    math.degrees: lambda value: value * math.degrees(1),
    math.radians: lambda value: value * math.radians(1),
    math.fabs: elementwise(lambda value: abs(as_floats(value)[0])),
    math.pow: lambda base, exponent: operator.pow(*as_floats(base, exponent)),
}
_ALWAYS: dict[Function, Function] = {print: kernel_print, list: lambda items=(): FixedList(items)}


def kernel_version(function: object, arguments: tuple[object, ...]) -> Function | None:
    if not isinstance(function, (type, BuiltinFunctionType)):
        return None
    stops_early = function in (any, all) and any(isinstance(each, Cursor) for each in arguments)
    return _ALWAYS.get(function) or (
        _VERSIONS.get(function) if stops_early or is_runtime(arguments) else None
    )


def is_pure(function: object) -> bool:
    """Whether a builtin is known to change nothing, and to read nothing but its arguments."""
    return isinstance(function, (type, BuiltinFunctionType)) and (
        function in PASS_THROUGH or function in _VERSIONS or function.__module__ == "math"
    )
