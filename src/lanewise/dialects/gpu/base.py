"""What the ops of the gpu dialect share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lanewise.ir.attributes import ArrayAttr, Attribute, dictionary
from lanewise.ir.core import Argument, Op, Value
from lanewise.ir.dialect import Dialect
from lanewise.ir.functions import with_attributes
from lanewise.ir.types import MemRefType

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

gpu = Dialect("gpu", keeps_unknown_attributes=True)

ADDRESS_SPACE = gpu.enum("address_space", "global workgroup private constant", brackets=True)
GLOBAL, WORKGROUP, PRIVATE = map(ADDRESS_SPACE.wrap, ("global", "workgroup", "private"))


def read_attributions(parser: Parser, space: str, attrs: dict[str, Attribute]) -> list[Argument]:
    """`workgroup(%a: memref<...> {attrs})`: memory that comes as further arguments of the body."""
    if not parser.accept(space):
        return []
    pairs = parser.list_in("()", lambda: (parser.argument(), parser.attr_dict()))
    if any(each for _, each in pairs):
        attrs[f"{space}_attrib_attrs"] = ArrayAttr(tuple(dictionary(each) for _, each in pairs))
    return [argument for argument, _ in pairs]


def show_attributions(
    printer: Printer,
    space: str,
    arguments: Sequence[Value],
    attrs: Sequence[dict[str, Attribute]] | None = None,
) -> str:
    items = with_attributes([f"{printer.names[argument]} : {argument.type}" for argument in arguments], attrs)
    return f" {space}({', '.join(items)})" if items else ""


def check_attributions(op: Op, space: str, arguments: Sequence[Value]) -> None:
    for type in [argument.type for argument in arguments]:
        if not isinstance(type, MemRefType):
            raise op.error(f"needs a memref for {space} memory, not {type}")
        if type.space and ADDRESS_SPACE.accepts(type.space) and type.space.value != space:
            raise op.error(f"lists {type} as {space} memory")
