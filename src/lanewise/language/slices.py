"""The start and length of a slice such as `k : k + 8`, whose ends are known only when the kernel runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from lanewise.ir.core import Op, Value
from lanewise.language.arithmetic import maximum, minimum, select
from lanewise.language.context import refuse
from lanewise.language.conversion import integer
from lanewise.language.dtypes import i32
from lanewise.language.values import Integer, LaneValue, is_runtime, span_of

_DEEPEST = 8
_SIGNS = {"arith.addi": (1, 1), "arith.subi": (1, -1), "arith.extsi": (1,), "arith.extui": (1,)}


def clipped(key: slice, size: Integer) -> tuple[Integer, Integer]:
    """The start and length of a slice of `size` items, by Python's rules."""
    if key.step is not None and (is_runtime(key.step) or key.step != 1):
        raise refuse("a view takes no step", help="index it with the step, as in x[2 * i]")
    start, stop = (
        default if end is None else _clipped_end(integer(end, "an index"), size)
        for end, default in ((key.start, 0), (key.stop, size))
    )
    length = distance(start, stop)
    return start, maximum(stop - start, 0) if length is None else max(length, 0)


def _clipped_end(end: Integer, size: Integer) -> Integer:
    low, high = span_of(end)
    if isinstance(end, int) and isinstance(size, int):
        return slice(end).indices(size)[1]
    if low >= 0 and high <= span_of(size)[0]:
        return end
    inside = select(end < 0, maximum(end + size, 0), maximum(end, 0)) if low < 0 else end
    return i32(minimum(inside, size))


def distance(start: Integer, stop: Integer) -> int | None:
    """`stop - start`, if it is the same whatever values they have."""
    terms: Counter[Hashable] = Counter()
    for end, sign in ((start, -1), (stop, 1)):
        _add_terms(end.ir if isinstance(end, LaneValue) else end, sign, terms, _DEEPEST)
    constant = terms.pop(None, 0)
    return None if any(terms.values()) else constant


def _add_terms(value: Value | int, factor: int, terms: Counter[Hashable], depth: int) -> None:
    if isinstance(value, int):
        terms[None] += factor * value
        return
    op = value.owner
    if value.constant:
        terms[None] += factor * value.constant.value
    elif depth and isinstance(op, Op) and op.name in _SIGNS:
        for operand, sign in zip(op.operands, _SIGNS[op.name]):
            _add_terms(operand, factor * sign, terms, depth - 1)
    elif (
        depth
        and isinstance(op, Op)
        and op.name == "arith.muli"
        and any(each.constant for each in op.operands)
    ):
        other, scale = sorted(op.operands, key=lambda each: bool(each.constant))
        assert scale.constant
        _add_terms(other, factor * scale.constant.value, terms, depth - 1)
    else:
        terms[_expression(value, _DEEPEST)] += factor


def _expression(value: Value, depth: int) -> Hashable:
    """Equal for two values that are computed alike."""
    op = value.owner
    if not depth or not isinstance(op, Op) or not op.pure or op.convergent:
        return value
    return (
        op.name,
        value.type,
        *op.attrs.items(),
        *(_expression(operand, depth - 1) for operand in op.operands),
    )
