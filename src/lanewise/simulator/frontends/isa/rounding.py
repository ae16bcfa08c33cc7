"""Rows under the float modes that only machine code can ask for: directed rounding, and flushing one way."""

from __future__ import annotations

import re
from collections.abc import Sequence

from lanewise.machine_code import descriptor
from lanewise.simulator.frontends.isa.machine import Machine, mode_field
from lanewise.simulator.frontends.isa.terms import SHAPES, Row, Term
from lanewise.simulator.instructions.instruction import Refusal

_UP, _DOWN = 1, 2  # 0 is to nearest, and 3 toward zero
_FLUSHES_RESULTS, _FLUSHES_SOURCES = 1, 2
_ROUNDS = re.compile(
    r"(add|sub|subrev|mul|fma|mad|ldexp|mul_dx9_zero|fma_dx9_zero)_b?f\d+|cvt_(f16|f32)_([iuf]\d+)"
)


def compute_in_mode(m: Machine, name: str, row: Row, sources: Sequence[Term]) -> Term:
    if SHAPES[row.result].kind == "int" and not any(source.is_float for source in sources):
        return row.compute(*sources)
    mode = m.follow_float_mode()

    def flushed(term: Term, setting: int) -> Term:
        is_flushed = term.is_float and mode_field(mode, descriptor.SUBNORMALS, term.width) == setting
        return term.flushed() if is_flushed else term

    sources = [flushed(source, _FLUSHES_SOURCES) for source in sources]
    direction = mode_field(mode, descriptor.ROUNDING, SHAPES[row.result].bits)
    if direction and (match := _ROUNDS.fullmatch(name)):
        return flushed(_directed(match[1] or "cvt", sources, row.result, direction), _FLUSHES_RESULTS)
    return flushed(row.compute(*sources), _FLUSHES_RESULTS)


def _directed(operation: str, sources: Sequence[Term], type: str, direction: int) -> Term:
    """The nearest number, moved one step if the exact result lies on the wrong side of it."""
    value, error = _exactly(operation, [source.to("f64") for source in sources], type, direction)
    flushing, value.b.flushed = value.b.flushed, set()
    nearest = value.to(type)
    excess = value - nearest.to("f64") + error
    is_negative = nearest.view(f"i{nearest.width}").compare("lt", 0)
    above, below = excess.compare("ogt", 0), excess.compare("olt", 0)
    outwards, inwards = is_negative.choose(below, above), is_negative.choose(above, below)
    away = {_UP: ~is_negative, _DOWN: is_negative}.get(direction, is_negative.like(0))
    result = (nearest.bits + (outwards & away) - (inwards & ~away)).view(type)
    value.b.flushed = flushing
    return result.flushed() if result.width in flushing else result


def _exactly(operation: str, sources: Sequence[Term], type: str, direction: int) -> tuple[Term, Term]:
    """The result as an f64, and what that lacks. Products of narrower floats are exact there."""
    a, *rest = sources
    if operation == "cvt":
        return a, a.like(0)
    if operation == "mul":
        return (product := a * rest[0]), a.apply("fma", rest[0], -product)
    if operation not in ("add", "sub", "subrev", "fma") or (operation, type) == ("fma", "f64"):
        raise Refusal("it has no model of it with directed rounding")
    x, y = (a * rest[0], rest[1]) if operation == "fma" else (a, rest[0])
    x, y = -x if operation == "subrev" else x, -y if operation == "sub" else y
    total = -(-x - y) if direction == _DOWN else x + y  # Rounding down, a sum that cancels is -0.
    taken = total - x
    return total, x - (total - taken) + (y - taken)
