"""Python's operators on a kernel's values, with Python's meaning."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from functools import reduce

from lanewise.dialects.cf import ONLY_SIMULATED
from lanewise.ir.attributes import UNIT, Attribute
from lanewise.ir.types import Type
from lanewise.language.context import builder, current, refuse
from lanewise.language.conversion import (
    as_floats,
    common_length,
    common_type,
    convert,
    number,
    promoted,
    to_type,
)
from lanewise.language.dtypes import ValueType, boolean, unsigned
from lanewise.language.values import (
    Elementwise,
    LaneValue,
    Number,
    Numeric,
    Span,
    Truth,
    describe,
    elementwise,
    span_of,
)

Binary = Callable[[Number, Number], LaneValue]
_LONGEST_PRODUCT = 64  # a constant power up to this is multiplied out


def emit(
    name: str, *operands: LaneValue, span: Span | None = None, **fields: Attribute | Type | int | str | None
) -> LaneValue:
    """An op whose result has the type of its first operand, or is a boolean."""
    ir = builder().op(name, *[operand.ir for operand in operands], **fields)
    return LaneValue(ir, boolean if ir.type.element is boolean.ir else operands[0].dtype, span)


def require(condition: Truth, message: str, only_simulated: bool = False) -> None:
    """Stops the kernel unless the condition holds, in every element. A compiled kernel can leave out the test."""
    if condition is False:
        raise refuse(message)
    if isinstance(condition, LaneValue):
        holds = reduce(operator.and_, condition) if condition.length else condition
        builder().cf.assert_(holds.ir, msg=message, attrs={ONLY_SIMULATED: UNIT} if only_simulated else None)


def by_sign(stem: str, *operands: LaneValue) -> str:
    """The signed or unsigned op. Where no operand can be negative they agree, and unsigned is cheaper."""
    return f"arith.{stem}{'s' if any(span_of(operand)[0] < 0 for operand in operands) else 'u'}i"


def _corners(function: Callable[[int, int], int], left: LaneValue, right: LaneValue) -> Span | None:
    """The span of a result that is monotonic in each operand, unless it can wrap."""
    corners = [function(a, b) for a in span_of(left) for b in span_of(right)]
    low, high = min(corners), max(corners)
    return (low, high) if left.dtype.min <= low and high <= left.dtype.max else None


def _ring(stem: str) -> Binary:
    def apply(left: Number, right: Number) -> LaneValue:
        left, right = promoted(left, right)
        if left.dtype.is_float:
            return emit(f"arith.{stem}f", left, right)
        if span_of(right) == (stem == "mul",) * 2:
            return left
        span = _corners(getattr(operator, stem), left, right)
        flags = ("nsw" if left.dtype.is_signed else "nuw") if span else None
        return emit(f"arith.{stem}i", left, right, span=span, overflow_flags=flags)

    return apply


def _divisor(value: Number) -> Number:
    if not isinstance(value := number(value), LaneValue) and value == 0:
        raise refuse("division by zero")
    return value


def _harmless(left: LaneValue, right: LaneValue) -> LaneValue:
    """The divisor, or 1 where LLVM would assume that the division never happens, and drop the tests around it."""
    low, high = span_of(right)
    if low == 0:
        return maximum(right, 1)
    if low < 0 <= high:
        right = select(right == 0, 1, right)
    if low <= -1 <= high and span_of(left)[0] == left.dtype.min:
        right = select((left == left.dtype.min) & (right == -1), 1, right)
    return right


def _true_divide(left: Number, right: Number) -> LaneValue:
    return emit("arith.divf", *as_floats(left, right))


def _power_of_two(value: LaneValue) -> int | None:
    low, high = span_of(value)
    return low if low == high and low > 0 and low.bit_count() == 1 else None


def _floor_divide(left: Number, right: Number) -> LaneValue:
    left, right = promoted(left, _divisor(right))
    if left.dtype.is_float:
        # As Python does: rounding left / right first would sometimes cross a whole number.
        rest = emit("arith.remf", left, right)
        whole = emit("math.round", (left - rest) / right) - convert(_opposed(rest, right), left.dtype)
        return select(
            right == 0, left / right, select(whole == 0, emit("math.copysign", whole, left / right), whole)
        )
    if power := _power_of_two(right):
        return _shift_right(left, power.bit_length() - 1)
    right = _harmless(left, right)
    span = _corners(operator.floordiv, left, right) if span_of(right)[0] > 0 else None
    name = by_sign("div", left, right)
    return emit("arith.floordivsi" if name == "arith.divsi" else name, left, right, span=span)


def _opposed(rest: LaneValue, divisor: LaneValue) -> LaneValue:
    """Where C's remainder differs from Python's, which has the divisor's sign."""
    return (rest != 0) & ((rest < 0) != (divisor < 0))


def _modulo(left: Number, right: Number) -> LaneValue:
    left, right = promoted(left, _divisor(right))
    if left.dtype.is_float:
        rest = emit("arith.remf", left, right)
        return emit("math.copysign", select(_opposed(rest, right), rest + right, rest), right)
    if power := _power_of_two(right):
        return _bitwise("and")(left, power - 1)
    right = _harmless(left, right)
    name, (low, high) = by_sign("rem", left, right), span_of(right)
    rest = emit(name, left, right)
    result = select(_opposed(rest, right), rest + right, rest) if name == "arith.remsi" else rest
    return LaneValue(result.ir, result.dtype, (0, high - 1) if low >= 0 else None)


def _power(base: Number, exponent: Number) -> LaneValue:
    exponent = number(exponent)
    if isinstance(exponent, int) and exponent < 0:
        return 1.0 / _power(as_floats(base)[0], -exponent)
    if isinstance(exponent, int) and exponent <= _LONGEST_PRODUCT:
        (base,) = promoted(base)
        if exponent < 2:
            return base if exponent else to_type(1, base.type)
        half = _power(base, exponent // 2)
        return half * half * base if exponent % 2 else half * half
    base, exponent = promoted(base, exponent)
    if not base.dtype.is_float and span_of(exponent)[0] < 0:
        require(exponent >= 0, "an integer to a negative power is no integer; write lw.f32(base) ** exponent")
    return emit("math.powf" if base.dtype.is_float else "math.ipowi", base, exponent)


def _integers(symbol: str, *values: Number, arithmetic: bool = True) -> list[LaneValue]:
    found = promoted(*values, arithmetic=arithmetic)
    if found[0].dtype.is_float:
        raise refuse(
            f"'{symbol}' takes integers, not {describe(found[0])}",
            help="lw.bitcast(x, lw.i32) gives the bits",
        )
    return found


def _bitwise(stem: str) -> Binary:
    def apply(left: Number, right: Number) -> LaneValue:
        left, right = _integers({"and": "&", "or": "|", "xor": "^"}[stem], left, right, arithmetic=False)
        if stem != "and" and span_of(right) == (0, 0):
            return left
        highs = [high for low, high in (span_of(left), span_of(right)) if low >= 0]
        if stem == "and":
            span = (0, min(highs)) if highs else None
        else:
            span = (0, (1 << max(highs).bit_length()) - 1) if len(highs) == 2 else None
        return emit(f"arith.{stem}i", left, right, span=span)

    return apply


def _shift(left: Number, right: Number, symbol: str) -> LaneValue:
    """The result has the type of the left side. The chip would use only the count's low bits."""
    if not isinstance(right, LaneValue) and right < 0:
        raise refuse("a shift count cannot be negative")
    (value,), (count,) = _integers(symbol, left), _integers(symbol, right)
    type = ValueType(value.dtype, common_length([value, count]))
    name = "arith.shli" if symbol == "<<" else by_sign("shr", value)
    low, high = span_of(count)
    if low >= 0 and high < value.dtype.bits:
        value, count = to_type(value, type), to_type(count, type)
        span = _corners(operator.lshift if symbol == "<<" else operator.rshift, value, count)
        return emit(name, value, count, span=span) if high else value
    within = convert(count, unsigned(count.dtype)) < value.dtype.bits
    shifted = emit(name, to_type(value, type), to_type(select(within, count, value.dtype.bits - 1), type))
    return shifted if name == "arith.shrsi" else select(within, shifted, 0)


def _shift_right(left: Number, right: Number) -> LaneValue:
    return _shift(left, right, ">>")


def _comparison(relation: str) -> Binary:
    def apply(left: Number, right: Number) -> LaneValue:
        left, right = promoted(left, right)
        if left.dtype.is_float:
            return emit("arith.cmpf", left, right, predicate="une" if relation == "ne" else f"o{relation}")
        sign = "" if relation in ("eq", "ne") else "s" if left.dtype.is_signed else "u"
        return emit("arith.cmpi", left, right, predicate=sign + relation)

    return apply


def _negate(value: Number) -> LaneValue:
    (value,) = promoted(value)
    return emit("arith.negf", value) if value.dtype.is_float else 0 - value


def _absolute(value: Number) -> LaneValue:
    (value,) = promoted(value)
    if value.dtype.is_float:
        return emit("math.absf", value)
    return emit("math.absi", value) if span_of(value)[0] < 0 else value


def _invert(value: Number) -> LaneValue:
    """On booleans it is `not`, as in NumPy."""
    (value,) = _integers("~", value, arithmetic=False)
    return value ^ to_type(-1, value.type)


@elementwise
def where(condition: Number, chosen: Number, otherwise: Number) -> Number:
    """For each element, `chosen` if the condition holds, else `otherwise`. Both are always computed."""
    condition, chosen, otherwise = number(condition), number(chosen), number(otherwise)
    if not any(isinstance(each, LaneValue) for each in (condition, chosen, otherwise)):
        return chosen if condition else otherwise
    return select(condition, chosen, otherwise)


def select(condition: Number, chosen: Number, otherwise: Number) -> LaneValue:
    """`where`, as a run-time value."""
    if not isinstance(condition, LaneValue):
        return to_type(chosen if condition else otherwise, common_type([chosen, otherwise]))
    condition = convert(condition, boolean)
    type = common_type([condition, chosen, otherwise])
    chosen, otherwise = to_type(chosen, type), to_type(otherwise, type)
    ends = () if type.dtype.is_float else (*span_of(chosen), *span_of(otherwise))
    ir = builder().arith.select(condition.ir, chosen.ir, otherwise.ir)
    return LaneValue(ir, type.dtype, (min(ends), max(ends)) if ends else None)


def _extreme(stem: str, choose: Callable[[int, int], int]) -> Elementwise[[Number, Number], LaneValue]:
    @elementwise
    def apply(left: Number, right: Number) -> LaneValue:
        left, right = promoted(left, right)
        if left.dtype.is_float:
            return emit(f"arith.{stem}numf", left, right)
        return emit(by_sign(stem, left, right), left, right, span=_corners(choose, left, right))

    apply.__doc__ = f"The {stem}imum, for each element. If one float is NaN, the other."
    return apply


maximum, minimum = _extreme("max", max), _extreme("min", min)


def _shared(function: Binary) -> Binary:
    """Gives the same result again for the same operands, whose own repeats are then found too."""

    def apply(left: Number, right: Number) -> LaneValue:
        key = function, _identity(left), _identity(right)
        return current().once_here(key, lambda: function(left, right))

    return apply


def _identity(value: Number) -> Hashable:
    return (value.ir, value.dtype, value.span) if isinstance(value, LaneValue) else repr(number(value))


_BINARY = {
    **{stem: _ring(stem) for stem in ("add", "sub", "mul")},
    **{stem: _bitwise(stem) for stem in ("and", "or", "xor")},
    "truediv": _true_divide,
    "floordiv": _floor_divide,
    "mod": _modulo,
    "pow": _power,
    "lshift": lambda left, right: _shift(left, right, "<<"),
    "rshift": _shift_right,
}
_OTHERS: dict[str, Callable[..., LaneValue]] = {
    **{relation: _comparison(relation) for relation in ("eq", "ne", "lt", "le", "gt", "ge")},
    "neg": _negate,
    "pos": lambda value: promoted(value)[0],
    "abs": _absolute,
    "invert": _invert,
}


def _reflected(function: Binary) -> Binary:
    return lambda right, left: function(left, right)


_BINARY = {name: _shared(function) for name, function in _BINARY.items()}
for _name, _function in (_BINARY | _OTHERS).items():
    setattr(Numeric, f"__{_name}__", elementwise(_function))
for _name, _function in _BINARY.items():
    setattr(Numeric, f"__r{_name}__", elementwise(_reflected(_function)))
