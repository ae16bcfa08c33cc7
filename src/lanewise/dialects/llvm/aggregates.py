"""Ops on the parts of vectors, structs and arrays."""

from __future__ import annotations

from lanewise.dialects.llvm.dialect import llvm
from lanewise.dialects.llvm.types import Aggregate, Vector, member_type
from lanewise.ir.constraints import Signless
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Operand, Result
from lanewise.ir.kinds import IntArray
from lanewise.ir.limits import MAX_VECTOR_ELEMENTS
from lanewise.ir.types import Type, VectorType, i32, i64


def element_of_first_operand(op: Op) -> Type:
    return op.operands[0].type.element


@llvm.op("extractelement", pure=True)
class ExtractElement(Op):
    """One element of a vector."""

    vector = Operand(Vector)
    position = Operand(Signless)
    res = Result(infer=element_of_first_operand)
    syntax = "$vector `[` $position `:` type($position) `]` attr-dict `:` type($vector)"


@llvm.op("insertelement", pure=True)
class InsertElement(Op):
    """A vector with one element replaced."""

    vector = Operand(Vector)
    value = Operand(infer=element_of_first_operand)
    position = Operand(Signless)
    res = Result(like=vector)
    syntax = f"$value `,` {ExtractElement.syntax}"


@llvm.op("shufflevector", pure=True)
class ShuffleVector(Op):
    """Picks elements from two vectors laid end to end. A -1 in the mask gives poison."""

    v1 = Operand(Vector)
    v2 = Operand(like=v1)
    mask = Attr(IntArray(i32))
    res = Result(infer=lambda op: VectorType((len(op.mask),), op.v1.type.element))
    syntax = "$v1 `,` $v2 $mask attr-dict `:` type($v1)"

    def verify(self) -> None:
        mask, choices = self.mask, 2 * self.v1.type.count
        if not 0 < len(mask) <= MAX_VECTOR_ELEMENTS or min(mask) < -1 or max(mask) >= choices:
            raise self.error(
                f"needs a mask of 1 to {MAX_VECTOR_ELEMENTS} numbers, each from -1 to {choices - 1}"
            )


def _type_at_position(op: Op) -> Type:
    type: Type | None = op.operands[0].type
    position = op.attrs["position"].value
    for index in position:
        type = member_type(type, index)
    if type is None or not position:
        raise op.error(f"has the position {list(position)}, which is not in {op.operands[0].type}")
    return type


@llvm.op("extractvalue", pure=True)
class ExtractValue(Op):
    """A member of a struct or an array, which may be nested."""

    container = Operand(Aggregate)
    position = Attr(IntArray(i64))
    res = Result(infer=_type_at_position)
    syntax = "$container `` $position attr-dict `:` type($container)"


@llvm.op("insertvalue", pure=True)
class InsertValue(Op):
    """A struct or an array with one member replaced."""

    container = Operand(Aggregate)
    value = Operand(infer=_type_at_position)
    position = Attr(IntArray(i64))
    res = Result(like=container)
    syntax = f"$value `,` {ExtractValue.syntax}"
