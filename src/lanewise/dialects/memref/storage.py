"""Allocations and globals."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.memref.base import ALIGNMENT, Named, memref
from lanewise.ir import attributes
from lanewise.ir.attributes import Attribute
from lanewise.ir.constraints import AnyMemRef, AnyRankMemRef
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Operand, Operands, Result
from lanewise.ir.kinds import ANY, STRING, SYMBOL, SYMBOL_NAME, UNIT, TypeOf
from lanewise.ir.symbols import Symbols
from lanewise.ir.syntax import DIRECTIVES
from lanewise.ir.types import MemRefType, TensorType, Type, index

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer


class Allocation(Named):
    allocates = True
    dynamic_sizes, symbol_operands = Operands(index), Operands(index)
    alignment = Attr(ALIGNMENT, optional=True)
    result = Result(AnyMemRef)
    syntax = "`(` $dynamic_sizes `)` (`` `[` $symbol_operands^ `]`)? attr-dict `:` type($result)"

    def verify(self) -> None:
        type = self.result.type
        if len(self.dynamic_sizes) != type.shape.count(None):
            raise self.error(f"needs a size for each '?' of {type}, but has {len(self.dynamic_sizes)}")
        if self.symbol_operands and not type.layout:
            raise self.error(f"has symbols in [], but {type} has no layout that takes them")


memref.table(
    Allocation,
    {
        "alloc": "New memory. In a kernel it must be in the workgroup space, and becomes LDS.",
        "alloca": "New memory that is private to the thread, until its function returns.",
    },
)


@memref.op("dealloc")
class Dealloc(Op):
    """Ends the use of an allocation."""

    memref = Operand(AnyRankMemRef)
    syntax = "$memref attr-dict `:` type($memref)"


def _read_contents(parser: Parser) -> tuple[Type, Attribute | None]:
    type = parser.type()
    if not parser.accept("="):
        return type, None
    uninitialized = parser.accept("uninitialized")
    return type, attributes.UNIT if uninitialized else parser.attribute(TensorType(type.shape, type.element))


def _show_contents(printer: Printer, type: Type, contents: Attribute | None) -> str:
    if contents is None:
        return type.text
    return (
        f"{type} = {'uninitialized' if contents is attributes.UNIT else contents.text.rpartition(' : ')[0]}"
    )


DIRECTIVES["GlobalContents"] = _read_contents, _show_contents


@memref.op("global")
class Global(Op):
    """Memory that lasts as long as the module, or in the workgroup space as long as a workgroup."""

    sym_name = Attr(SYMBOL_NAME)
    sym_visibility = Attr(STRING, optional=True)
    global_type = Attr(TypeOf[MemRefType](), name="type")
    initial_value = Attr(ANY, optional=True)
    constant = Attr(UNIT)
    alignment = Attr(ALIGNMENT, optional=True)
    syntax = """($sym_visibility^)? (`constant` $constant^)? $sym_name `:`
        custom<GlobalContents>($global_type, $initial_value) attr-dict"""

    def verify(self) -> None:
        type, contents = self.global_type, self.initial_value
        if not isinstance(type, MemRefType) or not type.is_static:
            raise self.error(f"needs a memref of fixed shape, not {type}")
        if (
            contents
            and contents is not attributes.UNIT
            and contents.type is not TensorType(type.shape, type.element)
        ):
            raise self.error(f"needs a dense constant of the shape and element type of {type}")


@memref.op("get_global", pure=True)
class GetGlobal(Op):
    """The memref of a global."""

    global_name = Attr(SYMBOL, name="name")
    result = Result(AnyMemRef)
    syntax = "$global_name `:` type($result) attr-dict"

    def verify_symbols(self, symbols: Symbols) -> None:
        found = symbols.lookup(self, self.global_name)
        if not isinstance(found, Global):
            raise self.error(f"names @{self.global_name}, which is no memref.global of this module")
        if found.global_type is not self.result.type:
            raise self.error(f"gives {self.result.type}, but @{self.global_name} is {found.global_type}")
