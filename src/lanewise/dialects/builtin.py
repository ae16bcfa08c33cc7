"""The builtin dialect: modules, conversion casts, and the float types."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.hardware.floats import FORMATS
from lanewise.ir.attributes import spell_symbol
from lanewise.ir.core import Block, Op
from lanewise.ir.dialect import Dialect
from lanewise.ir.fields import Attr, Body, Operands, Results
from lanewise.ir.kinds import STRING, SYMBOL_NAME
from lanewise.ir.types import FloatType

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

builtin = Dialect("builtin")

FLOATS = {name: FloatType(format) for name, format in FORMATS.items()}
f16, bf16, f32, f64 = (FLOATS[name] for name in ("f16", "bf16", "f32", "f64"))
builtin.type_readers.update({name: lambda parser, type=type: type for name, type in FLOATS.items()})


@builtin.op("module", isolated=True, symbol_table=True, default_dialect="builtin")
class Module(Op):
    """The outermost op of a program. `str(module)` is its text."""

    sym_name = Attr(SYMBOL_NAME, optional=True)
    sym_visibility = Attr(STRING, optional=True)
    body = Body(single_block=True)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        name = parser.symbol() if parser.peek().startswith("@") else None
        attrs, body = parser.keyword_attr_dict(), parser.region()
        return cls.build(
            attrs=attrs, body=body if body.blocks else Block(), **({"sym_name": name} if name else {})
        )

    def show(self, printer: Printer) -> str:
        name = f" {spell_symbol(self.sym_name)}" if self.sym_name else ""
        return f"{name}{printer.attr_dict(self, ['sym_name'], keyword=True)} {printer.region(self.body)}"


@builtin.op("unrealized_conversion_cast", pure=True)
class UnrealizedConversionCast(Op):
    """Stands between two types while a lowering is half done."""

    inputs = Operands()
    outputs = Results()
    syntax = "($inputs^ `:` type($inputs))? `to` type($outputs) attr-dict"
