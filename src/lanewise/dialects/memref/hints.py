"""Ops that only tell the compiler something about memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.func import ReturnLike
from lanewise.dialects.memref.base import check_indices, memref
from lanewise.dialects.scf import Structured, types_of
from lanewise.ir.constraints import AnyMemRef
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Body, Operand, Operands, Results
from lanewise.ir.kinds import BOOL, Int
from lanewise.ir.syntax import DIRECTIVES
from lanewise.ir.types import i32, index

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer


def _add_choice(name: str, no: str, yes: str) -> None:
    """A directive for a truth value that is written as one of two words."""

    def read(parser: Parser) -> tuple[bool]:
        if parser.peek() not in (no, yes):
            raise parser.expected(f"{no} or {yes}")
        return (parser.take() == yes,)

    DIRECTIVES[name] = read, lambda printer, chosen: yes if chosen else no


_add_choice("ReadOrWrite", "read", "write")
_add_choice("Cache", "instr", "data")
PREFETCH_HINTS = (
    "`,` custom<ReadOrWrite>($is_write) `,` `locality` `<` $locality `>` `,` custom<Cache>($is_data)"
)


class PrefetchHints(Op):
    is_write, is_data = Attr(BOOL, name="isWrite"), Attr(BOOL, name="isDataCache")
    locality = Attr(Int(i32, range(4)), name="localityHint")


@memref.op("prefetch")
class Prefetch(PrefetchHints):
    """Says that an element will soon be used. In a kernel it does nothing."""

    memref, indices = Operand(AnyMemRef), Operands(index)
    syntax = f"$memref `[` $indices `]` {PREFETCH_HINTS} attr-dict `:` type($memref)"

    def verify(self) -> None:
        check_indices(self, self.memref.type, self.indices)


@memref.op("distinct_objects", pure=True)
class DistinctObjects(Op):
    """The same views, with the promise that they share no memory."""

    sources = Operands(AnyMemRef)
    outputs = Results(infer=lambda op: types_of(op.sources))
    syntax = "$sources attr-dict `:` type($sources)"


_SCOPE_END = "memref.alloca_scope.return"


@memref.op("alloca_scope")
class AllocaScope(Structured):
    """Runs its region, at whose end the memory of each `memref.alloca` inside is given up."""

    outputs = Results()
    body = Body(ends_with=_SCOPE_END)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        types = parser.arrow_types()
        return cls.build(types=types, body=parser.region((), _SCOPE_END), attrs=parser.attr_dict())

    def show(self, printer: Printer) -> str:
        types = f" -> ({printer.types(self.results)})" if self.results else ""
        return f" {types}{self.show_body(printer, self.body)}{printer.attr_dict(self)}"

    def verify(self) -> None:
        self.check_yields(self.regions)


@memref.op("alloca_scope.return", parents=("memref.alloca_scope",))
class AllocaScopeReturn(ReturnLike):
    """Ends the scope, with its values."""
