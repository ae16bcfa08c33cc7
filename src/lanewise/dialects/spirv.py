"""Just the functions of the spirv dialect, which a gpu.module may hold. Passes work on the ops inside them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.func import FunctionReturn
from lanewise.ir.attributes import quote, spell_symbol
from lanewise.ir.core import Op, Region
from lanewise.ir.dialect import Dialect
from lanewise.ir.directives import VALUES_FIRST
from lanewise.ir.fields import Attr
from lanewise.ir.functions import SIGNATURE_ATTRIBUTES, FunctionLike, Signature, show_signature
from lanewise.ir.types import FunctionType

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

spirv = Dialect("spirv")
CONTROL = spirv.flags("function_control", "None Inline DontInline Pure Const")


@spirv.op("func")
class Func(FunctionLike):
    """A function. It cannot be compiled or simulated."""

    function_control = Attr(CONTROL)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        name, signature, control = parser.symbol(), Signature(parser), parser.string().split("|")
        if not set(control) <= set(CONTROL.cases):
            raise parser.error(f"a function's control is {CONTROL.summary}")
        attrs = signature.attrs | parser.keyword_attr_dict()
        body = parser.region(signature.arguments, needs_block=True) if parser.peek() == "{" else Region()
        return cls.build(
            sym_name=name, function_type=signature.type, function_control=control, attrs=attrs, body=body
        )

    def show(self, printer: Printer) -> str:
        control = quote("|".join(sorted(self.function_control)) or "None")
        attrs = printer.attr_dict(self, [*SIGNATURE_ATTRIBUTES, "function_control"], keyword=True)
        body = f" {printer.region(self.body, entry_label=False)}" if self.body.blocks else ""
        return f" {spell_symbol(self.sym_name)}{show_signature(self, printer)} {control}{attrs}{body}"

    def verify(self) -> None:
        if not isinstance(self.function_type, FunctionType):
            raise self.error(f"needs a function type, not {self.function_type}")
        self.verify_signature()


spirv.table(
    FunctionReturn,
    {"Return": "Leaves the function.", "ReturnValue": "Leaves it with a result."},
    parents=("spirv.func",),
    syntax=VALUES_FIRST,
)
