"""Writes arith ops as Python formulas."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ir.builder import Builder
from lanewise.ir.core import Value
from lanewise.ir.types import FloatType, IntegerType, Type


def _binary(on_integers: str, on_floats: str = "") -> Callable[[Term, Term | float], Term]:
    def build(self: Term, other: Term | float) -> Term:
        return self.apply(f"arith.{on_floats if self.is_float else on_integers}", other)

    return build


def _comparison(on_integers: str, on_floats: str) -> Callable[[Term, Term | float], Term]:
    def build(self: Term, other: Term | float) -> Term:
        if self.is_float:
            return self.apply("arith.cmpf", other, predicate=on_floats)
        return self.apply("arith.cmpi", other, predicate=on_integers)

    return build


class Term:
    """A scalar or vector value. Integers compare as signed, and `>>` fills with zeros."""

    __slots__ = ("b", "value")

    def __init__(self, b: Builder, value: Value) -> None:
        self.b, self.value = b, value

    @property
    def element(self) -> Type:
        return self.value.type.element

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, FloatType)

    def like(self, other: Term | float) -> Term:
        """A number as a constant of this type."""
        return other if isinstance(other, Term) else Term(self.b, self.b.constant(other, self.value.type))

    def apply(self, name: str, *others: Term | float, **fields: str | Type) -> Term:
        operands = [self.like(other).value for other in others]
        return Term(self.b, self.b.op(name, self.value, *operands, **fields))

    def cast(self, name: str, element: Type) -> Term:
        if element is self.element:
            return self
        return self.apply(f"arith.{name}", type=self.value.type.with_element(element))

    def resized(self, element: Type, signed: bool = False) -> Term:
        widening = "extsi" if signed else "extui"
        return self.cast("trunci" if element.bits < self.element.bits else widening, element)

    def code(self) -> Term:
        """The bits of a float."""
        return self.cast("bitcast", IntegerType(self.element.bits))

    def unless(self, condition: Term, other: Term | float) -> Term:
        """`other` where the condition holds, else this."""
        return condition.apply("arith.select", self.like(other), self)

    def __abs__(self) -> Term:
        return self.apply("math.absf" if self.is_float else "math.absi")

    __add__, __sub__, __mul__ = _binary("addi", "addf"), _binary("subi", "subf"), _binary("muli", "mulf")
    __and__, __or__, __xor__ = _binary("andi"), _binary("ori"), _binary("xori")
    __lshift__, __rshift__ = _binary("shli"), _binary("shrui")
    __lt__, __gt__ = _comparison("slt", "olt"), _comparison("sgt", "ogt")
    equals, differs = _comparison("eq", "oeq"), _comparison("ne", "one")
    at_least, at_most = _binary("maxsi", "maximumf"), _binary("minsi", "minimumf")
