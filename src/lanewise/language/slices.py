"""The length of a slice such as `k : k + 8`, whose ends are known only when the kernel runs."""

from __future__ import annotations

from collections import Counter
from typing import Any

from lanewise.ir.core import Op, Value
from lanewise.language.values import LaneValue

_DEEPEST = 8
_SIGNS = {"arith.addi": (1, 1), "arith.subi": (1, -1), "arith.extsi": (1,), "arith.extui": (1,)}


def distance(start: Any, stop: Any) -> int | None:
    """`stop - start`, if it is the same whatever values they have."""
    terms: Counter[Any] = Counter()
    for end, sign in ((start, -1), (stop, 1)):
        _add_terms(end.ir if isinstance(end, LaneValue) else end, sign, terms, _DEEPEST)
    constant = terms.pop(None, 0)
    return None if any(terms.values()) else constant


def _add_terms(value: Value | int, factor: int, terms: Counter[Any], depth: int) -> None:
    if isinstance(value, int) or value.constant:
        terms[None] += factor * (value if isinstance(value, int) else value.constant.value)
        return
    op = value.owner
    if depth and op.name in _SIGNS:
        for operand, sign in zip(op.operands, _SIGNS[op.name]):
            _add_terms(operand, factor * sign, terms, depth - 1)
    elif depth and op.name == "arith.muli" and (op.lhs.constant or op.rhs.constant):
        scale, other = (op.lhs, op.rhs) if op.lhs.constant else (op.rhs, op.lhs)
        _add_terms(other, factor * scale.constant.value, terms, depth - 1)
    else:
        terms[_expression(value, _DEEPEST)] += factor


def _expression(value: Value, depth: int) -> Any:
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
