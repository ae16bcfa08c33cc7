"""Memory seen as vectors."""

from __future__ import annotations

from lanewise.dialects.vector.base import vector
from lanewise.ir.constraints import AnyMemRef
from lanewise.ir.core import Op
from lanewise.ir.fields import Operand, Result


@vector.op("type_cast", pure=True)
class TypeCast(Op):
    """The same memory, with dimensions moved between the memref and its vector elements."""

    source, result = Operand(AnyMemRef), Result(AnyMemRef)
    syntax = "$source attr-dict `:` type($source) `to` type($result)"

    def verify(self) -> None:
        types = source, result = self.source.type, self.result.type
        if any(type.layout or not type.is_static for type in types):
            raise self.error("needs memrefs of fixed shape, with no layout")
        if len({(type.shape + type.element.shape, type.element.element, type.space) for type in types}) > 1:
            raise self.error(
                f"keeps all dimensions, the scalar type and the space, so cannot make {result} of {source}"
            )
