"""What Python's builtins and `math` functions do when they meet run-time values."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from lanewise.language import functions
from lanewise.language.arithmetic import emit, maximum, minimum, where
from lanewise.language.arrays import Array
from lanewise.language.context import refuse
from lanewise.language.conversion import as_floats, convert, promoted
from lanewise.language.dtypes import boolean, computing, i32
from lanewise.language.printing import kernel_print
from lanewise.language.ranges import Range
from lanewise.language.values import FixedList, elementwise, is_runtime

# These only hold, count or hand on their arguments, or apply an operator to them.
PASS_THROUGH = (
    *(zip, tuple, partial, map, reduce, enumerate, reversed, isinstance, slice, dict, abs, sum, math.prod),
    *(getattr(operator, name) for name in operator.__all__),
)


def _extreme(beats: Callable[..., Any], of_integers: Callable[..., Any], *values: Any, **named: Any) -> Any:
    """As in Python, a later value wins only if it compares as better, which a NaN never does."""
    if named:
        raise refuse(f"in a kernel, min and max take no {next(iter(named))}=", help="compare with if")

    @elementwise
    def better(best: Any, other: Any) -> Any:
        best, other = promoted(best, other)
        return where(beats(other, best), other, best) if best.dtype.is_float else of_integers(best, other)

    return reduce(better, values if len(values) > 1 else values[0])


def _whole(rounded: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: (
        convert(rounded(value), i32) if value.dtype.is_float else convert(value, computing(value.dtype))
    )


def _round(value: Any, ndigits: Any = None) -> Any:
    if ndigits is not None:
        raise refuse("in a kernel, round takes no digits", help="write lw.rint(x * 100) / 100")
    return _whole(functions.rint)(value)


def _hypot(*sides: Any) -> Any:
    """Relative to the longest side, so that no square overflows."""
    lengths = [abs(side) for side in as_floats(*sides)]
    longest = reduce(maximum, lengths)
    unit = where((longest > 0) & functions.isfinite(longest), longest, 1.0)
    return where(
        functions.isinf(longest), longest, unit * functions.sqrt(sum((each / unit) ** 2 for each in lengths))
    )


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is not None:
        raise refuse("in a kernel, pow takes no modulus", help="multiply in a loop, with % at each step")
    return base**exp


def _log(value: Any) -> Any:
    return functions.log(value) if is_runtime(value) else math.log(value)


_VERSIONS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(math, name): function
        for name, function in vars(functions).items()
        if callable(getattr(math, name, None))
    },
    range: Range,
    len: lambda items: items.shape[0] if isinstance(items, Array) else len(items),
    max: partial(_extreme, operator.gt, maximum),
    min: partial(_extreme, operator.lt, minimum),
    any: lambda values: reduce(operator.or_, [convert(value, boolean) for value in values]),
    all: lambda values: reduce(operator.and_, [convert(value, boolean) for value in values]),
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
_ALWAYS: dict[Any, Callable[..., Any]] = {print: kernel_print, list: lambda items=(): FixedList(items)}


def kernel_version(function: Any, arguments: tuple[Any, ...]) -> Callable[..., Any] | None:
    if not isinstance(function, (type, type(len))):
        return None
    return _ALWAYS.get(function) or (_VERSIONS.get(function) if is_runtime(arguments) else None)
