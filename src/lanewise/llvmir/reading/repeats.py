"""Unrolled code repeats a few instructions with other names, so each of those is read only once."""

from __future__ import annotations

import re
from collections.abc import Mapping

from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import Location
from lanewise.ir.types import Type

_MOST_TOKENS = 160
_split_at_names = re.compile(r"\n%(.*)").split


def spelling_at(tokens: list[str], start: int) -> tuple[tuple[str, ...], list[str], int] | None:
    """An instruction's form, which is the text between its names; those names; and where its `!dbg` is.

    Without a `!dbg` of its own this spans several instructions, and nothing is ever learnt of that.
    """
    try:
        end = tokens.index("!dbg", start, start + _MOST_TOKENS)
    except ValueError:
        return None
    parts = _split_at_names("\n".join(tokens[start:end]))
    return tuple(parts[::2]), parts[1::2], end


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
