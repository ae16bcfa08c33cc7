"""Affine expressions and maps."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import gcd
from typing import Any

from lanewise.ir.attributes import Attribute, wrap_integer
from lanewise.ir.interned import Interned, lazy
from lanewise.ir.types import i64

OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "*": operator.mul,
    "mod": operator.mod,
    "floordiv": operator.floordiv,
    "ceildiv": lambda left, right: -(-left // right),
}


class AffineExpr(Interned):
    """`kind` is one of OPERATORS, or "d", "s" or "constant" with the position or value in `left`."""

    kind: str
    left: Any
    right: Any = None

    @property
    def constant(self) -> int | None:
        return self.left if self.kind == "constant" else None

    @lazy
    def depth(self) -> int:
        return 1 + max(self.left.depth, self.right.depth) if self.right else 0

    @lazy
    def leaves(self) -> frozenset[AffineExpr]:
        """The dimensions and symbols that it uses."""
        if self.right:
            return self.left.leaves | self.right.leaves
        return frozenset() if self.kind == "constant" else frozenset([self])

    @lazy
    def uses_dimension(self) -> bool:
        return self.left.uses_dimension or self.right.uses_dimension if self.right else self.kind == "d"

    @lazy
    def divisor(self) -> int:
        """A number that divides every value of it."""
        if not self.right:
            return abs(self.left) if self.kind == "constant" else 1
        if self.kind == "*":
            return self.left.divisor * self.right.divisor
        if self.kind in ("+", "mod"):
            return gcd(self.left.divisor, self.right.divisor)
        amount = self.right.constant
        return self.left.divisor // abs(amount) if amount and self.left.divisor % amount == 0 else 1

    def substitute(self, dims: Sequence[AffineExpr], symbols: Sequence[AffineExpr]) -> AffineExpr:
        if self.right:
            return combine(
                self.kind, self.left.substitute(dims, symbols), self.right.substitute(dims, symbols)
            )
        return self if self.kind == "constant" else (dims if self.kind == "d" else symbols)[self.left]

    def spell(self) -> str:
        return self.spell_with(lambda leaf: f"{leaf.kind}{leaf.left}")

    def spell_with(self, name: Callable[[AffineExpr], str], tight: bool = False) -> str:
        if not self.right:
            return str(self.left) if self.kind == "constant" else name(self)
        left, right = self.left, self.right
        if self.kind == "+":
            text = f"{left.spell_with(name)} {right._spell_as_addend(name)}"
        elif self.kind == "*" and right.constant == -1:
            text = f"-{left.spell_with(name, True)}"
        else:
            text = f"{left.spell_with(name, True)} {self.kind} {right.spell_with(name, True)}"
        return f"({text})" if tight else text

    def _spell_as_addend(self, name: Callable[[AffineExpr], str]) -> str:
        if self.kind == "constant" and self.left < 0:
            return f"- {-self.left}"
        if self.kind == "*" and self.right.constant == -1:
            return f"- {self.left.spell_with(name, self.left.kind == '+')}"
        if self.kind == "*" and (self.right.constant or 0) < 0:
            return f"- {self.left.spell_with(name, True)} * {-self.right.constant}"
        return f"+ {self.spell_with(name)}"


def dim(position: int) -> AffineExpr:
    return AffineExpr("d", position)


def symbol(position: int) -> AffineExpr:
    return AffineExpr("s", position)


def number(value: int) -> AffineExpr:
    return AffineExpr("constant", wrap_integer(value, i64))


def combine(kind: str, left: AffineExpr, right: AffineExpr) -> AffineExpr:
    """`left kind right`, simplified as MLIR does when it builds an expression."""
    commutes = kind in ("+", "*")
    if commutes and (left.kind == "constant" or (right.uses_dimension and not left.uses_dimension)):
        left, right = right, left
    amount = right.constant
    if amount is not None and (commutes or amount > 0):
        if left.kind == "constant":
            return number(OPERATORS[kind](left.left, amount))
        if simpler := _with_constant(kind, left, amount):
            return simpler
    elif commutes:
        if kind == "+" and (simpler := _merged_terms(left, right)):
            return simpler
        if left.kind == kind and left.right.constant is not None:
            return combine(kind, combine(kind, left.left, right), left.right)
        if left.kind == right.kind and not left.right and left.left > right.left:
            left, right = right, left
    return AffineExpr(kind, left, right)


def _with_constant(kind: str, left: AffineExpr, amount: int) -> AffineExpr | None:
    right, inner = number(amount), left.right and left.right.constant
    if (kind, amount) == ("*", 0) or (kind == "mod" and left.divisor % amount == 0):
        return number(0)
    if amount == (0 if kind == "+" else 1):
        return left
    if kind in ("+", "*"):
        merges = left.kind == kind and inner is not None
        return combine(kind, left.left, number(OPERATORS[kind](inner, amount))) if merges else None
    if inner and inner % amount == 0 and (left.kind == "*" or (left.kind == kind == "mod" and inner > 0)):
        return combine(left.kind, left.left, right if kind == "mod" else number(inner // amount))
    if (
        left.kind == "+"
        and kind != "ceildiv"
        and 0 in (left.left.divisor % amount, left.right.divisor % amount)
    ):
        return combine("+", combine(kind, left.left, right), combine(kind, left.right, right))
    return None


def _scaled(term: AffineExpr) -> tuple[AffineExpr, int]:
    factor = term.right.constant if term.kind == "*" else None
    return (term, 1) if factor is None else (term.left, factor)


def _merged_terms(left: AffineExpr, right: AffineExpr) -> AffineExpr | None:
    """Two multiples of one expression, or what a floordiv leaves over."""
    (first, times), (second, more) = _scaled(left), _scaled(right)
    if first is second:
        return combine("*", first, number(times + more))
    if second.kind == "floordiv" and second.left is left and second.right.constant == -more > 0:
        return combine("mod", left, second.right)
    return None


class AffineMap(Attribute):
    dims: int
    symbols: int
    results: tuple[AffineExpr, ...]

    @staticmethod
    def identity(rank: int) -> AffineMap:
        return AffineMap(rank, 0, tuple(map(dim, range(rank))))

    @property
    def inputs(self) -> int:
        return self.dims + self.symbols

    def evaluate(self, operands: Sequence[int]) -> list[int | None]:
        """The results at these dimensions and symbols; None where one divides by zero or less."""
        numbers = list(map(number, operands))
        return [
            result.substitute(numbers[: self.dims], numbers[self.dims :]).constant for result in self.results
        ]

    def strides_and_offset(self) -> tuple[tuple[int | None, ...], int | None] | None:
        """This map as the layout of a memref, if it is linear in the dimensions."""
        if len(self.results) != 1 or (terms := _linear_terms(self.results[0])) is None:
            return None
        return tuple(terms.get(position, 0) for position in range(self.dims)), terms.get(None, 0)

    def spell(self) -> str:
        return f"affine_map<{spell_inputs(self.dims, self.symbols)} -> ({', '.join(map(str, self.results))})>"


class IntegerSet(Attribute):
    """Each constraint is an expression, with "==" or ">=" against zero."""

    dims: int
    symbols: int
    constraints: tuple[tuple[AffineExpr, str], ...]

    def spell(self) -> str:
        constraints = ", ".join(f"{expression} {relation} 0" for expression, relation in self.constraints)
        return f"affine_set<{spell_inputs(self.dims, self.symbols)} : ({constraints})>"


@lru_cache(maxsize=64)
def spell_inputs(dims: int, symbols: int) -> str:
    text = f"({', '.join(f'd{n}' for n in range(dims))})"
    return text + (f"[{', '.join(f's{n}' for n in range(symbols))}]" if symbols else "")


def _linear_terms(expression: AffineExpr) -> dict[int | None, int | None] | None:
    """Each dimension's coefficient, and under None the rest. A coefficient with a symbol in it is None."""
    if not expression.uses_dimension:
        return {None: expression.constant}
    if expression.kind == "d":
        return {expression.left: 1}
    if expression.kind not in ("+", "*"):
        return None
    left, right = _linear_terms(expression.left), _linear_terms(expression.right)
    if left is None or right is None:
        return None
    if expression.kind == "+":
        pairs = {key: (left.get(key, 0), right.get(key, 0)) for key in left | right}
    else:
        terms, factor = (left, right) if list(right) == [None] else (right, left)
        pairs = {key: (term, factor.get(None)) for key, term in terms.items()}
    apply = OPERATORS[expression.kind]
    return {key: None if a is None or b is None else apply(a, b) for key, (a, b) in pairs.items()}
