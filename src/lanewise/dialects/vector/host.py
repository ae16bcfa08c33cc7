"""Ops that only host code has."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.vector.base import vector
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, OptionalOperand
from lanewise.ir.kinds import STRING

if TYPE_CHECKING:
    from lanewise.ir.printer import Printer

_PUNCTUATION = vector.enum("punctuation", "no_punctuation newline comma open close", brackets=True)


@vector.op("print")
class Print(Op):
    """Prints on the host. A kernel prints with `gpu.printf`."""

    source = OptionalOperand()
    punctuation = Attr(_PUNCTUATION, default="newline")
    text = Attr(STRING, optional=True, name="stringLiteral")
    syntax = "($source^ `:` type($source))? oilist(`str` $text | `punctuation` $punctuation) attr-dict"

    def show(self, printer: Printer) -> str | None:
        """With nothing after its name, it would take the next op's result for its operand."""
        return super().show(printer) or " punctuation <newline>"
