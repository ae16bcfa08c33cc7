"""Reads an op as MLIR 23 or 24 spells it, and restates it as it is declared, which is MLIR 22's way.

The differences are the rows of `lanewise.dialects.newer`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Op
from lanewise.ir.declare import Declaration
from lanewise.ir.dialect import op_class
from lanewise.ir.fields import Attr, Field
from lanewise.ir.types import Type

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser

WHOLE = ""  # in `edits`, stands for all of the syntax


class Spelling(NamedTuple):
    """One difference from MLIR 22. An op takes every row whose `ops` pattern matches its mnemonic.

    `convert` also sees MLIR 22's generic form, which it must leave alone.
    """

    ops: str
    edits: Mapping[str, str] = {}  # pieces of the op's syntax, and what stands in their place
    fields: Mapping[str, Field] = {}  # those that are new, or of another kind
    hints: Mapping[str, Attr] = {}  # new attributes that the op means the same without
    unsupported: Mapping[str, Attr] = {}  # new attributes that Lanewise takes only at zero, their default
    convert: Callable[[Op, Builder], None] | None = None
    no_result: Type | None = None  # a result of this type stands for none


@cache
def spellings_of(name: str) -> list[Spelling]:
    dialect, _, mnemonic = name.partition(".")
    rows = import_module("lanewise.dialects.newer").SPELLINGS.get(dialect, ())
    return [row for row in rows if re.fullmatch(row.ops, mnemonic)]


@cache
def _newer_declaration(name: str) -> Declaration | None:
    cls = op_class(name)
    syntax, fields = cls.syntax or "", dict[str, Field]()
    for row in spellings_of(name):
        for old, new in row.edits.items():
            syntax = new if old == WHOLE else syntax.replace(old, new)
        fields |= {**row.fields, **row.hints, **row.unsupported}
    if not syntax or (syntax == cls.syntax and not fields):
        return None
    twin: type[Op] = type(cls.__name__, (cls,), {"__slots__": (), "syntax": syntax, **fields})
    twin.declaration = Declaration(twin)
    return twin.declaration


def newer_reader(cls: type[Op]) -> Callable[[Parser], Op] | None:
    """Reads the custom form of MLIR 23 and 24, if that differs. `restate` must follow."""
    declaration = _newer_declaration(cls.name)
    if declaration is None:
        return None

    def read(parser: Parser) -> Op:
        twin = declaration.read(parser)
        return cls(twin.operands, [result.type for result in twin.results], twin.attrs)

    return read


def restate(op: Op, block: Block) -> None:
    """In place. What the op then needs before it is added to `block`."""
    b = Builder(block, op.location)
    for row in spellings_of(op.name):
        for key, field in row.hints.items():
            op.attrs.pop(field.name or key, None)
        for key, field in row.unsupported.items():
            if (given := op.attrs.pop(name := field.name or key, None)) and given.value != 0:
                raise op.error(f"has the attribute '{name}', which Lanewise does not support")
        if row.convert:
            row.convert(op, b)


def has_spare_result(op: Op) -> bool:
    """Whether the op means the same without its result, if nothing uses that."""
    nothing = [row.no_result for row in spellings_of(op.name)]
    return op.declaration.has_spare_result or any(result.type in nothing for result in op.results)
