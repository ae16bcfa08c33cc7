"""Pieces of syntax that several dialects use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from lanewise.ir.attributes import DYNAMIC
from lanewise.ir.core import Op, Value
from lanewise.ir.syntax import DIRECTIVES
from lanewise.ir.types import i64

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer


def mixed(static: Sequence[int], dynamic: Iterable[Value], marker: int = DYNAMIC) -> list[int | Value]:
    """A list such as `[4, %n]`, as ints and values, from the attribute and the operands that hold it."""
    values = iter(dynamic)
    return [next(values) if item == marker else item for item in static]


def unmixed(items: Sequence[int | Value], marker: int = DYNAMIC) -> tuple[list[Value], list[int]]:
    """The operands and the attribute for a list of ints and values."""
    static = [marker if isinstance(item, Value) else item for item in items]
    return [item for item in items if isinstance(item, Value)], static


def check_mixed(
    op: Op, what: str, static: Sequence[int], dynamic: Sequence[Value], count: int | None = None
) -> None:
    if count is not None and len(static) != count:
        raise op.error(f"needs {count} {what}, but has {len(static)}")
    if static.count(DYNAMIC) != len(dynamic):
        raise op.error(f"has {static.count(DYNAMIC)} dynamic {what}, but {len(dynamic)} values for them")


def read_index_list(parser: Parser, brackets: str = "[]") -> tuple[list[Value], list[int]]:
    return unmixed(
        parser.list_in(brackets, lambda: parser.operand() if parser.peek()[:1] == "%" else parser.number(i64))
    )


def show_index_list(
    printer: Printer, dynamic: list[Value], static: Sequence[int], brackets: str = "[]"
) -> str:
    items = mixed(static, dynamic)
    text = ", ".join([printer.names[item] if isinstance(item, Value) else str(item) for item in items])
    return brackets[0] + text + brackets[1]


DIRECTIVES["DynamicIndexList"] = read_index_list, show_index_list

# For a terminator that MLIR writes with its attributes after its value.
VALUES_FIRST = "($values^)? attr-dict (`:` type($values)^)?"
