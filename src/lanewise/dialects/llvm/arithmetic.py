"""LLVM's instructions that compute: arithmetic, comparisons and casts."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from lanewise.dialects.llvm.attributes import FASTMATH, FLOAT_PREDICATE, INTEGER_PREDICATE, OVERFLOW
from lanewise.dialects.llvm.dialect import llvm
from lanewise.dialects.llvm.types import (
    Bools,
    Floats,
    Integers,
    LLVMValue,
    NonAggregate,
    Pointers,
    PointerType,
)
from lanewise.ir.constraints import Constraint
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Operand, Result
from lanewise.ir.kinds import UNIT
from lanewise.ir.types import Type, i1

_OVERFLOW_SYNTAX = "(`overflow` `` $overflow_flags^)?"


class FastMath(Op):
    fastmath_flags = Attr(FASTMATH, default=(), name="fastmathFlags")


class _Overflow(Op):
    overflow_flags = Attr(OVERFLOW, default=(), name="overflowFlags")


class IntegerBinary(Op):
    pure = True
    lhs = Operand(Integers)
    rhs = Operand(like=lhs)
    res = Result(like=lhs)
    syntax = "$lhs `,` $rhs attr-dict `:` type($res)"


class _Wrapping(IntegerBinary, _Overflow):
    syntax = f"$lhs `,` $rhs {_OVERFLOW_SYNTAX} attr-dict `:` type($res)"


class _Exact(IntegerBinary):
    is_exact = Attr(UNIT, name="isExact")
    syntax = f"(`exact` $is_exact^)? {IntegerBinary.syntax}"


class _Disjoint(IntegerBinary):
    is_disjoint = Attr(UNIT, name="isDisjoint")
    syntax = f"(`disjoint` $is_disjoint^)? {IntegerBinary.syntax}"


class FloatBinary(FastMath):
    pure = True
    lhs = Operand(Floats)
    rhs = Operand(like=lhs)
    res = Result(like=lhs)
    syntax = IntegerBinary.syntax


llvm.table(_Wrapping, {"add": "Integer sum.", "mul": "Integer product."}, commutative=True)
llvm.table(_Wrapping, {"sub": "Integer difference.", "shl": "Shift to the left."})
llvm.table(
    _Exact,
    {
        "sdiv": "Signed quotient, rounded toward zero.",
        "udiv": "Unsigned quotient.",
        "ashr": "Shift to the right that copies the sign.",
        "lshr": "Shift to the right that brings in zeros.",
    },
)
llvm.table(
    IntegerBinary,
    {
        "srem": "Signed remainder, with the sign of `lhs`.",
        "urem": "Unsigned remainder.",
        "and": "Bitwise and.",
        "xor": "Bitwise exclusive or.",
    },
)
llvm.table(_Disjoint, {"or": "Bitwise or."})
llvm.table(
    FloatBinary,
    {
        "fadd": "Float sum.",
        "fsub": "Float difference.",
        "fmul": "Float product.",
        "fdiv": "Float quotient.",
        "frem": "Float remainder, with the sign of `lhs`.",
    },
)


@llvm.op("fneg", pure=True)
class FNeg(FastMath):
    """Flips the sign bit."""

    operand = Operand(Floats)
    res = Result(like=operand)
    syntax = "$operand attr-dict `:` type($res)"


def bools_like_first_operand(op: Op) -> Type:
    return op.operands[0].type.with_element(i1)


@llvm.op("icmp", pure=True)
class ICmp(Op):
    """Compares integers or pointers."""

    predicate = Attr(INTEGER_PREDICATE)
    lhs = Operand(Integers | Pointers)
    rhs = Operand(like=lhs)
    res = Result(infer=bools_like_first_operand)
    syntax = "$predicate $lhs `,` $rhs attr-dict `:` type($lhs)"


@llvm.op("fcmp", pure=True)
class FCmp(FastMath):
    """Compares floats. With a NaN, a predicate that starts with o is false and one with u is true."""

    predicate = Attr(FLOAT_PREDICATE)
    lhs = Operand(Floats)
    rhs = Operand(like=lhs)
    res = Result(infer=bools_like_first_operand)
    syntax = ICmp.syntax


@llvm.op("select", pure=True)
class Select(FastMath):
    """One of two values; element by element when the condition is a vector."""

    condition = Operand(Bools)
    true_value = Operand(LLVMValue)
    false_value = Operand(like=true_value)
    res = Result(like=true_value)
    syntax = "$condition `,` $true_value `,` $false_value attr-dict `:` type($condition) `,` type($res)"

    def verify(self) -> None:
        if self.condition.type.shape not in ((), self.res.type.shape):
            raise self.error(f"cannot choose among {self.res.type} by a {self.condition.type}")


@llvm.op("freeze", pure=True)
class Freeze(Op):
    """Turns poison or undef into some fixed value, and leaves any other value as it is."""

    val = Operand(LLVMValue)
    res = Result(like=val)
    syntax = "$val attr-dict `:` type($val)"


class Cast(Op):
    pure = True
    arg = Operand()
    res = Result()
    syntax = "$arg attr-dict `:` type($arg) `to` type($res)"
    change: ClassVar[str] = ""

    def verify(self) -> None:
        source, result = self.operands[0].type, self.results[0].type
        if source.shape != result.shape:
            raise self.error(f"works element by element, so it cannot turn {source} into {result}")
        if self.change and not _CHANGES[self.change](source.element, result.element):
            raise self.error(f"needs a result that is {self.change}, but turns {source} into {result}")


_CHANGES: dict[str, Callable[[Type, Type], bool]] = {
    "wider": lambda source, result: result.bits > source.bits,
    "narrower": lambda source, result: result.bits < source.bits,
    "in another address space": lambda source, result: result is not source,
}


class _NonNegativeCast(Cast):
    non_neg = Attr(UNIT, name="nonNeg")
    syntax = f"(`nneg` $non_neg^)? {Cast.syntax}"


class _WrappingCast(Cast, _Overflow):
    syntax = f"$arg {_OVERFLOW_SYNTAX} attr-dict `:` type($arg) `to` type($res)"


CASTS: dict[str, tuple[type[Cast], Constraint, Constraint, str, str]] = {
    "trunc": (_WrappingCast, Integers, Integers, "narrower", "Keeps the low bits."),
    "zext": (_NonNegativeCast, Integers, Integers, "wider", "Widens with zeros."),
    "sext": (Cast, Integers, Integers, "wider", "Widens with copies of the sign."),
    "fptrunc": (Cast, Floats, Floats, "narrower", "Rounds to a narrower float."),
    "fpext": (Cast, Floats, Floats, "wider", "Widens a float."),
    "fptosi": (Cast, Floats, Integers, "", "Float to signed integer, rounded toward zero."),
    "fptoui": (Cast, Floats, Integers, "", "Float to unsigned integer, rounded toward zero."),
    "sitofp": (Cast, Integers, Floats, "", "Signed integer to the nearest float."),
    "uitofp": (_NonNegativeCast, Integers, Floats, "", "Unsigned integer to the nearest float."),
    "ptrtoint": (Cast, Pointers, Integers, "", "The bits of a pointer."),
    "inttoptr": (Cast, Integers, Pointers, "", "The pointer with these bits."),
    "addrspacecast": (
        Cast,
        Pointers,
        Pointers,
        "in another address space",
        "The same place in another space.",
    ),
}


def _define_cast(mnemonic: str) -> type[Op]:
    base, source, result, change, doc = CASTS[mnemonic]
    return llvm.define(mnemonic, base, doc, arg=Operand(source), res=Result(result), change=change)


llvm.family(CASTS, _define_cast)


@llvm.op("bitcast")
class Bitcast(Cast):
    """The same bits as another type."""

    arg = Operand(NonAggregate)
    res = Result(NonAggregate)

    def verify(self) -> None:
        source, result = self.operands[0].type, self.results[0].type
        if isinstance(source.element, PointerType) or isinstance(result.element, PointerType):
            if source.element is not result.element or source.count != result.count:
                help = "use llvm.addrspacecast, llvm.ptrtoint or llvm.inttoptr"
                raise self.error(f"cannot turn {source} into {result}", help=help)
        elif source.bits != result.bits:
            raise self.error(
                f"cannot turn the {source.bits} bits of {source} into the {result.bits} of {result}"
            )
