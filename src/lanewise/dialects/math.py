"""The math dialect: elementary functions and bit counts, on scalars and vectors."""

from __future__ import annotations

from lanewise.dialects.arith import FASTMATH_SYNTAX, FastMath, FloatBinary, FloatUnary, bool_like
from lanewise.ir.constraints import FloatLike, IntegerOrIndexLike
from lanewise.ir.core import Op
from lanewise.ir.dialect import Dialect
from lanewise.ir.fields import Operand, Result

math = Dialect("math")

_CIRCULAR = {"sin": "sine", "cos": "cosine", "tan": "tangent"}
math.table(
    FloatUnary,
    {
        **{name: f"The {word}, of radians." for name, word in _CIRCULAR.items()},
        **{f"a{name}": f"The inverse {word}." for name, word in _CIRCULAR.items()},
        **{f"{name}h": f"The hyperbolic {word}." for name, word in _CIRCULAR.items()},
        **{f"a{name}h": f"The inverse hyperbolic {word}." for name, word in _CIRCULAR.items()},
        "absf": "Clears the sign.",
        "cbrt": "The cube root.",
        "ceil": "Rounds up to a whole number.",
        "erf": "The error function.",
        "erfc": "One minus the error function.",
        "exp": "e to this power.",
        "exp2": "2 to this power.",
        "expm1": "e to this power, minus one.",
        "floor": "Rounds down to a whole number.",
        "log": "The natural logarithm.",
        "log10": "The logarithm to base 10.",
        "log1p": "The natural logarithm of one plus this.",
        "log2": "The logarithm to base 2.",
        "round": "Rounds to the nearest whole number, ties away from zero.",
        "roundeven": "Rounds to the nearest whole number, ties to even.",
        "rsqrt": "One over the square root.",
        "sqrt": "The square root.",
        "trunc": "Rounds toward zero to a whole number.",
    },
)
math.table(
    FloatBinary,
    {
        "atan2": "The angle of the point with y = `lhs` and x = `rhs`.",
        "copysign": "`lhs` with the sign of `rhs`.",
        "powf": "`lhs` to the power `rhs`.",
    },
)


class IntegerUnary(Op):
    pure = True
    operand = Operand(IntegerOrIndexLike)
    result = Result(like=operand)
    syntax = "$operand attr-dict `:` type($result)"


math.table(
    IntegerUnary,
    {
        "absi": "The absolute value.",
        "ctlz": "The number of leading zero bits.",
        "cttz": "The number of trailing zero bits.",
        "ctpop": "The number of bits set.",
    },
)


class Classify(FastMath):
    operand = Operand(FloatLike)
    result = Result(infer=lambda op: bool_like(op.operand.type))
    syntax = "$operand attr-dict `:` type($operand)"


math.table(
    Classify,
    {
        "isfinite": "Whether it is neither infinite nor NaN.",
        "isinf": "Whether it is infinite.",
        "isnan": "Whether it is NaN.",
        "isnormal": "Whether it is finite, and neither zero nor subnormal.",
    },
)


@math.op("fma")
class Fma(FastMath):
    """`a * b + c`, rounded once."""

    a = Operand(FloatLike)
    b, c = Operand(like=a), Operand(like=a)
    result = Result(like=a)
    syntax = f"$a `,` $b `,` $c {FASTMATH_SYNTAX} `:` type($result)"


@math.op("clampf")
class Clamp(FastMath):
    """The value, kept between `min` and `max`."""

    value = Operand(FloatLike)
    min, max = Operand(like=value), Operand(like=value)
    result = Result(like=value)
    syntax = f"$value `to` ` ` `[` $min `,` $max `]` {FASTMATH_SYNTAX} `:` type($result)"


@math.op("sincos")
class SinCos(FastMath):
    """The sine and the cosine."""

    operand = Operand(FloatLike)
    sin, cos = Result(like=operand), Result(like=operand)
    syntax = f"$operand {FASTMATH_SYNTAX} `:` type($operand)"


@math.op("ipowi", pure=True)
class IntegerPower(Op):
    """A signed integer to a signed integer power."""

    lhs = Operand(IntegerOrIndexLike)
    rhs = Operand(like=lhs)
    result = Result(like=lhs)
    syntax = "$lhs `,` $rhs attr-dict `:` type($result)"


@math.op("fpowi")
class FloatPower(FastMath):
    """A float to a signed integer power."""

    lhs = Operand(FloatLike)
    rhs = Operand(IntegerOrIndexLike)
    result = Result(like=lhs)
    syntax = f"$lhs `,` $rhs {FASTMATH_SYNTAX} `:` type($lhs) `,` type($rhs)"

    def verify(self) -> None:
        if bool_like(self.lhs.type) is not bool_like(self.rhs.type):
            raise self.error(f"needs a power for each element of {self.lhs.type}, but has {self.rhs.type}")
