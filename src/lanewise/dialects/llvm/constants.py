"""Ops that stand for constants."""

from __future__ import annotations

from collections.abc import Iterable

from lanewise.dialects.llvm.dialect import llvm
from lanewise.dialects.llvm.types import ArrayType, LLVMValue, StructType, member_type
from lanewise.ir import attributes
from lanewise.ir.attributes import ArrayAttr, Attribute, DenseElementsAttr, FloatAttr, IntegerAttr, StringAttr
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, Value
from lanewise.ir.fields import Attr, Result
from lanewise.ir.kinds import ANY
from lanewise.ir.types import FloatType, IntegerType, Type, i8


@llvm.op("mlir.constant", pure=True, is_constant=True)
class Constant(Op):
    """A number, or several. An integer is wrapped to the result's width; a float may give its bits."""

    value = Attr(ANY)
    res = Result(LLVMValue)
    syntax = "`(` $value `)` attr-dict `:` type($res)"

    def verify(self) -> None:
        value, type = self.attrs["value"], self.results[0].type
        if value.type is not type:
            check_constant(self, value, type)


class Placeholder(Op):
    res = Result(LLVMValue)
    syntax = "attr-dict `:` type($res)"


llvm.table(
    Placeholder,
    {
        "mlir.zero": "The value of any type whose bits are all zero.",
        "mlir.undef": "A value that may be different at each use.",
        "mlir.poison": "A value that must not decide anything.",
    },
    pure=True,
)


def constant(b: Builder, value: float | Iterable[float] | Attribute, type: Type) -> Value:
    """For a vector type, one number is splat and several are its elements."""
    attribute = value if isinstance(value, Attribute) else attributes.constant(value, type)
    return b.create(Constant, value=attribute, type=type)


def scalars_in(type: Type) -> tuple[int, Type]:
    """How many scalars nested arrays and vectors hold, and of which type."""
    count = 1
    while isinstance(type, ArrayType):
        count, type = count * type.length, type.item
    return count * type.count, type.element


def check_constant(op: Op, value: Attribute, type: Type) -> None:
    if not _fits(value, type):
        raise op.error(f"has the value {value.text:.100}, which is no constant of type {type}")


def _fits(value: Attribute, type: Type | None) -> bool:
    if type is None:
        return False
    if isinstance(value, IntegerAttr | FloatAttr):
        return _scalar_fits(value.type, type)
    if isinstance(value, DenseElementsAttr):
        count, element = scalars_in(type)
        return type is not element and count == value.type.count and _scalar_fits(value.type.element, element)
    if isinstance(value, StringAttr):
        return type is ArrayType(len(value.data), i8)
    if isinstance(value, ArrayAttr) and isinstance(type, ArrayType | StructType):
        length = type.length if isinstance(type, ArrayType) else len(type.members)
        return length == len(value.value) and all(
            _fits(item, member_type(type, position)) for position, item in enumerate(value.value)
        )
    return False


def _scalar_fits(given: Type, wanted: Type) -> bool:
    if isinstance(given, FloatType):
        return wanted is given or wanted is IntegerType(given.bits)
    return isinstance(wanted, IntegerType)
