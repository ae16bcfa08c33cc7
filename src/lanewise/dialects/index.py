"""The index dialect: arithmetic on the index type alone."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.constraints import AnyInteger
from lanewise.ir.core import Op
from lanewise.ir.dialect import Dialect
from lanewise.ir.fields import Attr, Operand, Result
from lanewise.ir.kinds import BOOL
from lanewise.ir.types import i1, index

dialect = Dialect("index")

# Each binary op, with the arith op that does the same.
ARITH_TWINS = {
    **{name: f"{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{
        name + sign: f"{name}{sign}i"
        for name in ("div", "ceildiv", "rem", "max", "min", "shr")
        for sign in "su"
    },
    "floordivs": "floordivsi",
}


class Binary(Op):
    pure = True
    lhs, rhs = Operand(index), Operand(index)
    result = Result(index)
    syntax = "$lhs `,` $rhs attr-dict"


dialect.table(Binary, {name: f"As `arith.{twin}`." for name, twin in ARITH_TWINS.items()})


class Cast(Op):
    pure = True
    input = Operand(AnyInteger | index)
    result = Result(AnyInteger | index)
    syntax = "$input attr-dict `:` type($input) `to` type($result)"

    def verify(self) -> None:
        if (self.input.type is index) == (self.result.type is index):
            raise self.error("converts between index and an integer type")


dialect.table(Cast, {"casts": "As `arith.index_cast`.", "castu": "As `arith.index_castui`."})


@dialect.op("cmp", pure=True)
class Compare(Op):
    """As `arith.cmpi`."""

    pred = Attr(dialect.enum("cmp_predicate", "eq ne slt sle sgt sge ult ule ugt uge"))
    lhs, rhs = Operand(index), Operand(index)
    result = Result(i1)
    syntax = "$pred `(` $lhs `,` $rhs `)` attr-dict"


@dialect.op("constant", pure=True, is_constant=True)
class Constant(Op):
    """A constant index."""

    value = Attr(index)
    result = Result(index)
    syntax = "attr-dict $value"

    def result_names(self) -> Sequence[str]:
        return (f"idx{self.value}",)


@dialect.op("bool.constant", pure=True, is_constant=True)
class BoolConstant(Op):
    """True or false."""

    value = Attr(BOOL)
    result = Result(i1)
    syntax = "attr-dict $value"

    def result_names(self) -> Sequence[str]:
        return (self.attrs["value"].text,)


@dialect.op("sizeof", pure=True)
class SizeOf(Op):
    """The number of bits in an index."""

    result = Result(index)
    syntax = "attr-dict"
