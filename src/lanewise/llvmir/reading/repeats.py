"""Unrolled code repeats a few instructions with other names, so each of those is read only once."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import Location
from lanewise.ir.types import Type

_MOST_TOKENS = 160


class Spelling(NamedTuple):
    """An instruction from its opcode to its `!dbg`."""

    form: tuple[str, ...]  # its tokens, with "%" for each name
    names: list[str]
    end: int  # where its `!dbg` is


def spelling_at(tokens: list[str], start: int) -> Spelling | None:
    """It may span several instructions, if this one has no `!dbg`. Then nothing is ever learnt of it."""
    try:
        end = tokens.index("!dbg", start, start + _MOST_TOKENS)
    except ValueError:
        return None
    form, names = tokens[start:end], []
    for position, token in enumerate(form):
        if token[:1] == "%":
            names.append(token[1:])
            form[position] = "%"
    return Spelling(tuple(form), names, end)


class Pattern:
    """What one form was read as."""

    def __init__(self, op: Op, named: list[Value]) -> None:
        self.kind, self.operands, self.attrs = type(op), list(op.operands), dict(op.attrs)
        self.types = [result.type for result in op.results]
        self.slots: list[tuple[int, Type]] = [(op.operands.index(value), value.type) for value in named]

    @staticmethod
    def of(op: Op, names: list[str], values: Mapping[str, Value]) -> Pattern | None:
        """None unless each name is exactly one operand."""
        named = [values[name] for name in names if name in values]
        fits = len(set(named)) == len(names) and all(op.operands.count(value) == 1 for value in named)
        return Pattern(op, named) if fits and not op.terminator else None

    def repeat(self, names: list[str], values: Mapping[str, Value], location: Location) -> Op | None:
        """None if a name is not yet defined or has another type, which the full reader deals with."""
        operands = self.operands.copy()
        for name, (position, type) in zip(names, self.slots):
            value = values.get(name)
            if value is None or value.type is not type:
                return None
            operands[position] = value
        return self.kind(operands, self.types, self.attrs.copy(), location=location)
