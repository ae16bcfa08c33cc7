"""Folds and canonical forms of arith ops."""

from __future__ import annotations

import operator
from collections.abc import Callable
from math import copysign, fmod, isfinite, isnan, nan

from lanewise.dialects.arith import (
    Cast,
    CompareFloats,
    CompareIntegers,
    ExtendFloat,
    FloatBinary,
    FloatUnary,
    IndexCast,
    IntegerBinary,
    Select,
    TruncateFloat,
)
from lanewise.ir.attributes import DenseElementsAttr, FloatAttr, dense_codes, from_code, wrap_integer
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import FloatType, IntegerType, float_format, i1
from lanewise.passes.transform.folding.constants import evaluate, uniform, uniform_integers

folds, patterns = RuleSet(), RuleSet()


def unsigned(number: int, bits: int) -> int:
    return number & (1 << bits) - 1


def signed(number: int, bits: int) -> int:
    return unsigned(number, bits) - (number >> bits - 1 & 1) * (1 << bits)


def _quotient(x: int, y: int) -> int:
    return abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)


def _by_sign(number: float) -> tuple[float, float]:
    return number, copysign(1, number)


def _each_named(*mnemonics: str) -> list[str]:
    return [f"arith.{mnemonic}" for mnemonic in mnemonics]


# How each op reads its operands, and what it does with them.
_ON_INTEGERS: dict[str, tuple[Callable[[int, int], int], Callable[[int, int], int]]] = {
    "arith.addi": (signed, operator.add),
    "arith.subi": (signed, operator.sub),
    "arith.muli": (signed, operator.mul),
    "arith.andi": (signed, operator.and_),
    "arith.ori": (signed, operator.or_),
    "arith.xori": (signed, operator.xor),
    "arith.divsi": (signed, _quotient),
    "arith.divui": (unsigned, operator.floordiv),
    "arith.floordivsi": (signed, operator.floordiv),
    "arith.ceildivsi": (signed, lambda x, y: -(-x // y)),
    "arith.ceildivui": (unsigned, lambda x, y: -(-x // y)),
    "arith.remsi": (signed, lambda x, y: x - y * _quotient(x, y)),
    "arith.remui": (unsigned, operator.mod),
    "arith.maxsi": (signed, max),
    "arith.maxui": (unsigned, max),
    "arith.minsi": (signed, min),
    "arith.minui": (unsigned, min),
    "arith.shli": (unsigned, operator.lshift),
    "arith.shrui": (unsigned, operator.rshift),
    "arith.shrsi": (signed, operator.rshift),
}
# Worked out in f64, which has digits enough that rounding again is harmless.
_ON_FLOATS: dict[str, Callable[..., float]] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "arith.remf": fmod,
    "arith.negf": operator.neg,
    **dict.fromkeys(_each_named("maximumf", "maxnumf"), lambda *pair: max(pair, key=_by_sign)),
    **dict.fromkeys(_each_named("minimumf", "minnumf"), lambda *pair: min(pair, key=_by_sign)),
}
_SHIFTS = _each_named("shli", "shrui", "shrsi")
_DIVISIONS = _each_named("divsi", "divui", "floordivsi", "ceildivsi", "ceildivui")
_EXTREMES = _each_named("maxsi", "maxui", "minsi", "minui", "maximumf", "minimumf", "maxnumf", "minnumf")
# The right operand that leaves the left as it is, and the one that decides the result.
_NEUTRAL: dict[str, float] = {
    **dict.fromkeys(_each_named("addi", "subi", "ori", "xori", "maxui") + _SHIFTS, 0),
    **dict.fromkeys(["arith.muli", *_DIVISIONS], 1),
    **{"arith.andi": -1, "arith.minui": -1},
    **{"arith.addf": -0.0, "arith.subf": 0.0, "arith.mulf": 1.0, "arith.divf": 1.0},
}
_DECIDING = {
    "arith.muli": {0: 0},
    "arith.andi": {0: 0},
    "arith.ori": {-1: -1},
    "arith.minui": {0: 0},
    "arith.maxui": {-1: -1},
    "arith.remsi": {1: 0},
    "arith.remui": {1: 0},
}
_RELATIONS: dict[str, Callable[[float, float], bool]] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


@folds.rule
def compute_integers(op: IntegerBinary, b: Builder) -> Value | None:
    (read, compute), bits = _ON_INTEGERS[op.name], op.result.type.element.bits

    def one(x: int, y: int) -> int | None:
        if op.name not in _SHIFTS:
            return compute(read(x, bits), read(y, bits))
        return compute(read(x, bits), unsigned(y, bits)) if unsigned(y, bits) < bits else None

    return evaluate(op, b, one) if bits else None


@folds.named(*_ON_FLOATS)
def compute_floats(op: FloatBinary | FloatUnary, b: Builder) -> Value | None:
    return evaluate(op, b, lambda *row: nan if any(map(isnan, row)) else _ON_FLOATS[op.name](*row))


@folds.named(*_ON_INTEGERS, *_ON_FLOATS)
def use_identity(op: Op, b: Builder) -> Value | Op | None:
    if isinstance(op, FloatUnary):
        inner = op.operand.owner
        return inner.operand if isinstance(inner, FloatUnary) and inner.name == op.name else None
    lhs, rhs = op.operands
    if op.commutative and lhs.owner.is_constant and not rhs.owner.is_constant:
        op.operands = [rhs, lhs]
        return use_identity(op, b) or op
    if lhs is rhs and op.name in (*_EXTREMES, "arith.andi", "arith.ori"):
        return lhs
    if lhs is rhs and op.name in ("arith.subi", "arith.xori"):
        return b.constant(0, lhs.type)
    if (known := uniform(rhs)) is None:
        return None
    if op.name in _NEUTRAL and _is(known, _NEUTRAL[op.name], lhs):
        return lhs
    decided = [result for number, result in _DECIDING.get(op.name, {}).items() if _is(known, number, lhs)]
    return b.constant(decided[0], lhs.type) if decided else None


def _is(known: float, number: float, like: Value) -> bool:
    if isinstance(known, float):
        return _by_sign(known) == _by_sign(number)
    return known == wrap_integer(int(number), like.type.element)


_UNDONE_BY = {"arith.addi": "arith.subi", "arith.subi": "arith.addi", "arith.xori": "arith.xori"}


@folds.named(*_UNDONE_BY)
def cancel_operand(op: IntegerBinary, b: Builder) -> Value | None:
    for first, second in (op.operands, op.operands[::-1])[: 1 + op.commutative]:
        inner = first.owner
        if isinstance(inner, IntegerBinary) and inner.name == _UNDONE_BY[op.name]:
            if inner.rhs is second:
                return inner.lhs
            if inner.commutative and inner.lhs is second:
                return inner.rhs
    return None


@folds.rule
def compare_integers(op: CompareIntegers, b: Builder) -> Value | Op | None:
    (lhs, rhs), predicate = op.operands, op.predicate
    holds, read = _RELATIONS[predicate[-2:]], unsigned if predicate[0] == "u" else signed
    if lhs is rhs:
        return b.constant(holds(0, 0), op.result.type)
    if lhs.owner.is_constant and not rhs.owner.is_constant:
        op.operands = [rhs, lhs]
        op.predicate = predicate[:-2] + _MIRRORED.get(predicate[-2:], predicate[-2:])
        return op
    bits = lhs.type.element.bits
    return evaluate(op, b, lambda x, y: holds(read(x, bits), read(y, bits))) if bits else None


@folds.rule
def compare_floats(op: CompareFloats, b: Builder) -> Value | None:
    predicate = op.predicate

    def holds(x: float, y: float) -> bool:
        if isnan(x) or isnan(y):
            return predicate[0] == "u" or predicate == "true"
        return (
            _RELATIONS[predicate[1:]](x, y) if predicate[1:] in _RELATIONS else predicate in ("ord", "true")
        )

    return evaluate(op, b, holds)


@folds.rule
def choose(op: Select, b: Builder) -> Value | None:
    condition, yes, no = op.operands
    if yes is no or no.owner.name == "ub.poison":
        return yes
    if yes.owner.name == "ub.poison":
        return no
    if (known := uniform(condition)) is not None:
        return yes if known else no
    if yes.type is condition.type and (uniform(yes), uniform(no)) == (1, 0):
        return condition
    test = condition.owner
    if (
        isinstance(test, CompareIntegers)
        and test.predicate in ("eq", "ne")
        and set(test.operands) == {yes, no}
    ):
        return no if test.predicate == "eq" else yes
    return evaluate(op, b, lambda holds, x, y: x if holds else y)


_SIGNED_CASTS = _each_named("extsi", "trunci", "index_cast", "sitofp")
_UNSIGNED_CASTS = _each_named("extui", "index_castui", "uitofp")


@folds.named(*_SIGNED_CASTS, *_UNSIGNED_CASTS)
def convert_integer(op: Cast, b: Builder) -> Value | None:
    read, bits = signed if op.name in _SIGNED_CASTS else unsigned, op.input.type.element.bits
    element = op.result.type.element
    if not bits or (isinstance(element, FloatType) and element.bits > 64):
        return None
    if isinstance(element, FloatType):
        return evaluate(op, b, lambda x: element.format.round(read(x, bits)))
    return evaluate(op, b, lambda x: read(x, bits))


@folds.named("arith.fptosi", "arith.fptoui")
def convert_to_integer(op: Cast, b: Builder) -> Value | None:
    read, bits = signed if op.name == "arith.fptosi" else unsigned, op.result.type.element.bits
    return evaluate(op, b, lambda x: int(x) if isfinite(x) and read(int(x), bits) == int(x) else None)


@folds.rule
def convert_float(op: ExtendFloat | TruncateFloat, b: Builder) -> Value | None:
    """As in MLIR, only a constant that the new type holds exactly."""
    format = float_format(op.result.type)
    return evaluate(op, b, lambda x: x if format.round(x) == x else None)


@folds.named("arith.bitcast")
def reinterpret(op: Cast, b: Builder) -> Value | None:
    source, type = op.input, op.result.type
    if source.type is type:
        return source
    if isinstance(source.owner, Cast) and source.owner.name == op.name:
        return b.arith.bitcast(source.owner.input, type=type)
    known, element = source.constant, type.element

    def recode(code: int) -> int:
        return (
            wrap_integer(code, element) if isinstance(element, IntegerType) else unsigned(code, element.bits)
        )

    if isinstance(known, DenseElementsAttr):
        return b.constant(dense_codes(map(recode, known.codes), type), type)
    if known is None:
        return None
    return b.constant(
        from_code(recode(known.code if isinstance(known, FloatAttr) else known.value), type), type
    )


# The casts that each one can take the place of, when it comes after them.
_ABSORBS = {
    "arith.extsi": ("arith.extsi",),
    "arith.extui": ("arith.extui",),
    "arith.trunci": ("arith.trunci", "arith.extsi", "arith.extui"),
    "arith.truncf": ("arith.extf",),
}


@folds.named(*_ABSORBS)
def merge_casts(op: Cast, b: Builder) -> Value | Op | None:
    inner, type = op.input.owner, op.result.type
    if not isinstance(inner, Cast) or inner.name not in _ABSORBS[op.name]:
        return None
    source = inner.input
    if source.type is type:
        return source
    if op.name == "arith.truncf":
        # Only where the widening lost nothing, as it may between two unusual formats.
        before, between = float_format(source.type), float_format(op.input.type)
        exact = (
            before.exponent_bits <= between.exponent_bits and before.mantissa_bits <= between.mantissa_bits
        )
        if not exact or source.type.bits <= type.bits:
            return None
        op.operands = [source]
        return op
    return b.op("arith.trunci" if source.type.bits > type.bits else inner.name, source, type=type)


@patterns.rule
def skip_round_trip(op: IndexCast, b: Builder) -> Value | None:
    inner = op.input.owner
    if not isinstance(inner, IndexCast) or inner.name != op.name or inner.input.type is not op.result.type:
        return None
    return inner.input if op.input.type.bits >= op.result.type.bits else None


@patterns.named("arith.addi", "arith.subi", "arith.muli")
def gather_constants(op: IntegerBinary, b: Builder) -> Value | None:
    """(x + 1) + 2 is x + 3, and so on."""
    inner, type = op.lhs.owner, op.result.type
    family = ("arith.muli",) if op.name == "arith.muli" else ("arith.addi", "arith.subi")
    if not isinstance(inner, IntegerBinary) or inner.name not in family:
        return None
    if not (amounts := uniform_integers([inner.rhs, op.rhs])):
        return None
    if op.name == "arith.muli":
        return b.arith.muli(inner.lhs, b.constant(amounts[0] * amounts[1], type))
    total = sum(
        -amount if each.name == "arith.subi" else amount for each, amount in zip((inner, op), amounts)
    )
    if inner.name == op.name == "arith.subi":
        return b.arith.subi(inner.lhs, b.constant(-total, type))
    return b.arith.addi(inner.lhs, b.constant(total, type))


_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


def negated(condition: Value) -> Value | None:
    """The value that this one is the `not` of."""
    maker = condition.owner
    if not isinstance(maker, IntegerBinary) or maker.name != "arith.xori":
        return None
    return maker.lhs if condition.type.element is i1 and uniform(maker.rhs) == 1 else None


@patterns.named("arith.xori")
def invert_comparison(op: IntegerBinary, b: Builder) -> Value | None:
    if not (inverted := negated(op.result)) or not isinstance(test := inverted.owner, CompareIntegers):
        return None
    return b.arith.cmpi(*test.operands, predicate=test.predicate[:-2] + _OPPOSITES[test.predicate[-2:]])


@patterns.rule
def swap_choices(op: Select, b: Builder) -> Value | None:
    condition = negated(op.condition)
    return condition and b.arith.select(condition, op.false_value, op.true_value)


@patterns.rule
def skip_repeated_choice(op: Select, b: Builder) -> Value | None:
    """A choice that the same condition selected is already decided."""
    choices = [
        value.owner.operands[side]
        if isinstance(value.owner, Select) and value.owner.condition is op.condition
        else value
        for side, value in enumerate(op.operands[1:], 1)
    ]
    return None if choices == op.operands[1:] else b.arith.select(op.condition, *choices)
