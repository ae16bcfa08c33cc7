"""How the intrinsics of LLVM 23 and 24 differ from LLVM 22's, whose form the ops keep."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from lanewise.dialects.llvm.intrinsic_call import Intrinsic
from lanewise.ir.attributes import FALSE, Attribute, IntegerAttr, integer
from lanewise.ir.types import IntegerType, Type, i1, i64
from lanewise.llvmir.reading.constants import Operand

if TYPE_CHECKING:
    from lanewise.llvmir.reading.body import BodyReader


class CallArgument(NamedTuple):
    operand: Operand
    type: Type
    attrs: dict[str, Attribute]


def _widen_buffer_size(r: BodyReader, arguments: list[CallArgument]) -> list[CallArgument]:
    """The size may have any integer type, and is unsigned."""
    if len(arguments) != 4 or not isinstance((size := arguments[2]).type, IntegerType) or size.type is i64:
        return arguments
    wide: Operand
    if isinstance(size.operand, IntegerAttr):
        wide = integer(size.operand.value % (1 << size.type.bits), i64)
    else:
        cast = "llvm.zext" if size.type.bits < 64 else "llvm.trunc"
        wide = r.b.op(cast, r.constants.value(size.operand, size.type), type=i64)
    return [*arguments[:2], CallArgument(wide, i64, {}), arguments[3]]


_CHANGES: dict[str, Callable[[BodyReader, list[CallArgument]], list[CallArgument]]] = {
    "llvm.amdgcn.make.buffer.rsrc": _widen_buffer_size,
}


def as_in_llvm_22(r: BodyReader, intrinsic: Intrinsic, arguments: list[CallArgument]) -> list[CallArgument]:
    if change := _CHANGES.get(intrinsic.name):
        return change(r, arguments)
    # gfx1250's float matrix instructions lost the flags that negate A and B.
    signs = [position for position, key in intrinsic.immediates if key in ("signA", "signB")]
    arguments = list(arguments)
    if arguments and arguments[0].type is not i1:
        for position in sorted(signs):
            arguments.insert(position, CallArgument(FALSE, i1, {}))
    return arguments
