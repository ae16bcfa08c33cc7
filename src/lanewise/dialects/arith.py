"""The arith dialect: integer and float arithmetic on scalars and vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from lanewise.ir.attributes import IntegerAttr
from lanewise.ir.constraints import (
    AnyFloat,
    BoolLike,
    Constraint,
    FloatLike,
    IntegerLike,
    IntegerOrIndexLike,
    Signless,
    scalar_or_vector,
)
from lanewise.ir.core import Op
from lanewise.ir.dialect import Dialect
from lanewise.ir.fields import Attr, Operand, Result
from lanewise.ir.kinds import NUMBERS, UNIT, Enum
from lanewise.ir.syntax import DIRECTIVES
from lanewise.ir.types import Type, i1, i32, index

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser

arith = Dialect("arith")

_FASTMATH_BITS = {"reassoc": 1, "nnan": 2, "ninf": 4, "nsz": 8, "arcp": 16, "contract": 32, "afn": 64}
FASTMATH = arith.flags("fastmath", {"none": 0, **_FASTMATH_BITS, "fast": 127}, separator=",")
OVERFLOW = arith.flags("overflow", "none nsw nuw", separator=", ")
ROUNDING = Enum("to_nearest_even downward upward toward_zero to_nearest_away", i32)
INTEGER_PREDICATE = Enum("eq ne slt sle sgt sge ult ule ugt uge")
FLOAT_PREDICATE = Enum("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true")

FASTMATH_SYNTAX = "(`fastmath` `` $fastmath^)? attr-dict"
_OVERFLOW_SYNTAX = "(`overflow` `` $overflow_flags^)? attr-dict"
_CAST_TYPES = "`:` type($input) `to` type($result)"


def bool_like(type: Type) -> Type:
    return type.with_element(i1)


class FastMath(Op):
    pure = True
    fastmath = Attr(FASTMATH, default="none")


class _Overflow(Op):
    overflow_flags = Attr(OVERFLOW, default="none", name="overflowFlags")


@arith.op("constant", pure=True, is_constant=True)
class Constant(Op):
    """A number, or a vector of numbers."""

    value = Attr(NUMBERS)
    result = Result(infer=lambda op: op.value.type)
    syntax = "attr-dict $value"

    def verify(self) -> None:
        if getattr(self.results[0].type, "signedness", ""):
            raise self.error(f"needs a signless integer type, not {self.results[0].type}")

    def result_names(self) -> Sequence[str]:
        value = self.attrs["value"]
        if not isinstance(value, IntegerAttr):
            return ("cst",)
        return (
            value.text
            if value.type is i1
            else f"c{value.value}" + (f"_{value.type}" if value.type is not index else ""),
        )


class IntegerBinary(Op):
    pure = True
    lhs = Operand(IntegerOrIndexLike)
    rhs = Operand(like=lhs)
    result = Result(like=lhs)
    syntax = "$lhs `,` $rhs attr-dict `:` type($result)"


class _Wrapping(IntegerBinary, _Overflow):
    syntax = f"$lhs `,` $rhs {_OVERFLOW_SYNTAX} `:` type($result)"


class _Exact(IntegerBinary):
    is_exact = Attr(UNIT, name="isExact")
    syntax = "$lhs `,` $rhs (`exact` $is_exact^)? attr-dict `:` type($result)"


arith.table(_Wrapping, {"addi": "The sum, wrapped.", "muli": "The product, wrapped."}, commutative=True)
arith.table(_Wrapping, {"subi": "The difference, wrapped.", "shli": "Shifts left."})
arith.table(
    _Exact,
    {
        "divsi": "The signed quotient, rounded toward zero.",
        "divui": "The unsigned quotient, rounded down.",
        "shrsi": "Shifts right, copying the sign.",
        "shrui": "Shifts right, filling with zeros.",
    },
)
arith.table(
    IntegerBinary,
    {
        "ceildivsi": "The signed quotient, rounded up.",
        "ceildivui": "The unsigned quotient, rounded up.",
        "floordivsi": "The signed quotient, rounded down.",
        "remsi": "The signed remainder, which has the sign of `lhs`.",
        "remui": "The unsigned remainder.",
    },
)
arith.table(
    IntegerBinary,
    {
        "andi": "Bitwise and.",
        "ori": "Bitwise or.",
        "xori": "Bitwise exclusive or.",
        "maxsi": "The larger, as signed integers.",
        "maxui": "The larger, as unsigned integers.",
        "minsi": "The smaller, as signed integers.",
        "minui": "The smaller, as unsigned integers.",
    },
    commutative=True,
)


class _Extended(Op):
    pure = commutative = True


@arith.op("addui_extended")
class AddExtended(_Extended):
    """The unsigned sum and its carry."""

    lhs = Operand(IntegerOrIndexLike)
    rhs = Operand(like=lhs)
    sum = Result(like=lhs)
    overflow = Result(infer=lambda op: bool_like(op.lhs.type))
    syntax = "$lhs `,` $rhs attr-dict `:` type($sum) `,` type($overflow)"


@arith.op("subui_extended", newer=True, pure=True)
class SubtractExtended(Op):
    """The unsigned difference and its borrow."""

    lhs = Operand(IntegerOrIndexLike)
    rhs = Operand(like=lhs)
    diff = Result(like=lhs)
    borrow = Result(infer=lambda op: bool_like(op.lhs.type))
    syntax = "$lhs `,` $rhs attr-dict `:` type($diff) `,` type($borrow)"


class MultiplyExtended(_Extended):
    lhs = Operand(IntegerOrIndexLike)
    rhs = Operand(like=lhs)
    low = Result(like=lhs)
    high = Result(like=low)
    syntax = "$lhs `,` $rhs attr-dict `:` type($lhs)"


arith.table(
    MultiplyExtended,
    {
        "mulsi_extended": "Both halves of the signed product.",
        "mului_extended": "Both halves of the unsigned product.",
    },
)


class FloatUnary(FastMath):
    operand = Operand(FloatLike)
    result = Result(like=operand)
    syntax = f"$operand {FASTMATH_SYNTAX} `:` type($result)"


class FloatBinary(FastMath):
    lhs = Operand(FloatLike)
    rhs = Operand(like=lhs)
    result = Result(like=lhs)
    syntax = f"$lhs `,` $rhs {FASTMATH_SYNTAX} `:` type($result)"


arith.table(FloatUnary, {"negf": "Flips the sign."})


@arith.op("flush_denormals", newer=True)
class FlushDenormals(FastMath):
    """A subnormal number becomes the zero of its sign. Any other stays as it is."""

    operand = Operand(FloatLike)
    result = Result(like=operand)
    syntax = FloatUnary.syntax


arith.table(
    FloatBinary,
    {
        "subf": "The difference.",
        "divf": "The quotient.",
        "remf": "The remainder, which has the sign of `lhs`.",
    },
)
arith.table(
    FloatBinary,
    {
        "addf": "The sum.",
        "mulf": "The product.",
        "maximumf": "The larger; NaN if either is NaN.",
        "minimumf": "The smaller; NaN if either is NaN.",
        "maxnumf": "The larger; the other if one is NaN.",
        "minnumf": "The smaller; the other if one is NaN.",
    },
    commutative=True,
)
arith.table(
    FloatBinary,
    {
        "maximumnumf": "The larger; the other if one is NaN, even a signalling one. -0 is below +0.",
        "minimumnumf": "The smaller; the other if one is NaN, even a signalling one. -0 is below +0.",
    },
    commutative=True,
    newer=True,
)


@arith.op("cmpi", pure=True)
class CompareIntegers(Op):
    """Compares integers."""

    predicate = Attr(INTEGER_PREDICATE)
    lhs = Operand(IntegerOrIndexLike)
    rhs = Operand(like=lhs)
    result = Result(infer=lambda op: bool_like(op.operands[0].type))
    syntax = "$predicate `,` $lhs `,` $rhs attr-dict `:` type($lhs)"


@arith.op("cmpf")
class CompareFloats(FastMath):
    """Compares floats. With a NaN, a predicate that starts with `o` is false, and one with `u` true."""

    predicate = Attr(FLOAT_PREDICATE)
    lhs = Operand(FloatLike)
    rhs = Operand(like=lhs)
    result = Result(infer=lambda op: bool_like(op.operands[0].type))
    syntax = f"$predicate `,` $lhs `,` $rhs {FASTMATH_SYNTAX} `:` type($lhs)"


@arith.op("select", pure=True)
class Select(Op):
    """`true_value` where the condition holds, else `false_value`."""

    condition = Operand(BoolLike)
    true_value = Operand()
    false_value = Operand(like=true_value)
    result = Result(like=true_value)
    syntax = """$condition `,` $true_value `,` $false_value attr-dict
        `:` custom<SelectTypes>(type($condition), type($result))"""

    def verify(self) -> None:
        if self.condition.type not in (i1, bool_like(self.result.type)):
            raise self.error(f"cannot choose among {self.result.type} by {self.condition.type}")


def _read_select_types(parser: Parser) -> tuple[Type, Type]:
    first = parser.type()
    return (first, parser.type()) if parser.accept(",") else (i1, first)


DIRECTIVES["SelectTypes"] = (
    _read_select_types,
    lambda printer, condition, result: result.text if condition is i1 else f"{condition}, {result}",
)


class Cast(Op):
    """`widens` is 1 if the result is wider, -1 if it is narrower, 0 if as wide, and None if either."""

    pure = True
    widens: ClassVar[int | None] = None
    input: Operand
    result: Result
    syntax = f"$input attr-dict {_CAST_TYPES}"

    def verify(self) -> None:
        source, target = self.operands[0].type, self.results[0].type
        if source.with_element(target.element) is not target:
            raise self.error(f"keeps the shape, so cannot make {target} of {source}")
        growth = target.element.bits - source.element.bits
        if self.widens not in (None, (growth > 0) - (growth < 0)):
            wanted = {1: "wider than", -1: "narrower than", 0: "as wide as"}[self.widens or 0]
            raise self.error(f"needs a result {wanted} {source}, but has {target}")


class IndexCast(Cast):
    def verify(self) -> None:
        super().verify()
        if (self.operands[0].type.element is index) == (self.results[0].type.element is index):
            raise self.error("converts between index and an integer type")


class FloatCast(Cast, FastMath):
    pass


class ScalingCast(FloatCast):
    input = Operand(FloatLike)
    scale = Operand(FloatLike)
    result = Result(FloatLike)

    def verify(self) -> None:
        super().verify()
        if self.input.type.with_element(self.scale.type.element) is not self.scale.type:
            raise self.error(
                f"needs a scale for each element of {self.input.type}, but has {self.scale.type}"
            )


def _cast(
    name: str, source: Constraint, target: Constraint, doc: str, base: type[Op] = Cast, **more: int
) -> None:
    arith.family(
        [name], lambda _: arith.define(name, base, doc, input=Operand(source), result=Result(target), **more)
    )


_Number = scalar_or_vector(Signless, AnyFloat)
_SCALED_TYPES = "`:` type($input) `,` type($scale) `to` type($result)"
_cast("extsi", IntegerLike, IntegerLike, "Widens, copying the sign.", widens=1)
_cast("extui", IntegerLike, IntegerLike, "Widens with zeros.", widens=1)
_cast("sitofp", IntegerLike, FloatLike, "The float nearest to a signed integer.")
_cast("uitofp", IntegerLike, FloatLike, "The float nearest to an unsigned integer.")
_cast("fptosi", FloatLike, IntegerLike, "A float as a signed integer, rounded toward zero.")
_cast("fptoui", FloatLike, IntegerLike, "A float as an unsigned integer, rounded toward zero.")
_cast("bitcast", _Number, _Number, "The same bits as another type.", widens=0)
_cast("index_cast", IntegerOrIndexLike, IntegerOrIndexLike, "To or from index, as signed.", IndexCast)
_cast("index_castui", IntegerOrIndexLike, IntegerOrIndexLike, "To or from index, as unsigned.", IndexCast)


@arith.op("trunci", widens=-1)
class TruncateInteger(Cast, _Overflow):
    """Keeps the low bits."""

    input = Operand(IntegerLike)
    result = Result(IntegerLike)
    syntax = f"$input {_OVERFLOW_SYNTAX} {_CAST_TYPES}"


@arith.op("extf", widens=1)
class ExtendFloat(FloatCast):
    """The same number in a wider float type."""

    input = Operand(FloatLike)
    result = Result(FloatLike)
    syntax = f"$input {FASTMATH_SYNTAX} {_CAST_TYPES}"


@arith.op("truncf", widens=-1)
class TruncateFloat(FloatCast):
    """Rounds to a narrower float type; to nearest even unless a mode is given."""

    input = Operand(FloatLike)
    roundingmode = Attr(ROUNDING, optional=True)
    result = Result(FloatLike)
    syntax = f"$input ($roundingmode^)? {FASTMATH_SYNTAX} {_CAST_TYPES}"


@arith.op("convertf", newer=True, widens=0)
class ConvertFloat(FloatCast):
    """Rounds to another float type of the same width; to nearest even unless a mode is given."""

    input = Operand(FloatLike)
    roundingmode = Attr(ROUNDING, optional=True)
    result = Result(FloatLike)
    syntax = TruncateFloat.syntax

    def verify(self) -> None:
        super().verify()
        if self.input.type is self.result.type:
            raise self.error(f"needs a result of another type than {self.input.type}")


@arith.op("scaling_extf", widens=1)
class ScalingExtend(ScalingCast):
    """Widens, and multiplies by the scale, of which only the exponent counts."""

    syntax = f"$input `,` $scale {FASTMATH_SYNTAX} {_SCALED_TYPES}"


@arith.op("scaling_truncf", widens=-1)
class ScalingTruncate(ScalingCast):
    """Divides by the scale, of which only the exponent counts, and rounds to a narrower type."""

    roundingmode = Attr(ROUNDING, optional=True)
    syntax = f"$input `,` $scale ($roundingmode^)? {FASTMATH_SYNTAX} {_SCALED_TYPES}"
