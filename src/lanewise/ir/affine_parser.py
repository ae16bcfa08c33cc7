"""Reads affine expressions, maps and sets."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from lanewise.ir.affine import AffineExpr, AffineMap, IntegerSet, combine, dim, number, symbol
from lanewise.ir.lexer import TokenReader
from lanewise.ir.limits import MAX_AFFINE_DEPTH

Leaf = Callable[[], AffineExpr]  # reads a dimension or symbol


def affine_expression(reader: TokenReader, leaf: Leaf) -> AffineExpr:
    total = _product(reader, leaf)
    while (sign := reader.tokens[reader.position]) in ("+", "-"):
        reader.position += 1
        term = _product(reader, leaf)
        total = _bounded(reader, combine("+", total, term if sign == "+" else combine("*", term, number(-1))))
    return total


def _product(reader: TokenReader, leaf: Leaf) -> AffineExpr:
    left = _factor(reader, leaf)
    while (kind := reader.tokens[at := reader.position]) in ("*", "mod", "floordiv", "ceildiv"):
        reader.position += 1
        right = _factor(reader, leaf)
        if right.uses_dimension and (kind != "*" or left.uses_dimension):
            raise reader.error(
                f"this '{kind}' is not affine: a factor or divisor must be a constant or symbol", at
            )
        left = _bounded(reader, combine(kind, left, right))
    return left


def _factor(reader: TokenReader, leaf: Leaf) -> AffineExpr:
    token = reader.tokens[reader.position]
    if token[:1].isdigit():
        if (literal := reader.integer()) > 1 << 63:
            raise reader.error("this constant does not fit an index", reader.position - 1)
        return number(literal)
    if token not in ("(", "-"):
        return leaf()
    reader.deeper()
    reader.position += 1
    if token == "(":
        value = affine_expression(reader, leaf)
        reader.expect(")")
    else:
        value = combine("*", _factor(reader, leaf), number(-1))
    reader.depth -= 1
    return value


def _bounded(reader: TokenReader, expression: AffineExpr) -> AffineExpr:
    if expression.depth > MAX_AFFINE_DEPTH:
        raise reader.error(
            f"this expression is more than {MAX_AFFINE_DEPTH} operations deep, which is the limit"
        )
    return expression


def _inputs(reader: TokenReader) -> tuple[int, int, Leaf]:
    reader.expect("<")
    dims = reader.list_in("()", reader.keyword)
    symbols = reader.list_in("[]", reader.keyword) if reader.peek() == "[" else []
    named = _leaves_by_name(tuple(dims), tuple(symbols))
    if len(named) < len(dims) + len(symbols):
        raise reader.error("two dimensions or symbols have the same name", reader.position - 1)

    def leaf() -> AffineExpr:
        if not (found := named.get(reader.tokens[reader.position])):
            raise reader.expected("a constant, or one of the map's dimensions or symbols")
        reader.position += 1
        return found

    return len(dims), len(symbols), leaf


@lru_cache(maxsize=64)
def _leaves_by_name(dims: tuple[str, ...], symbols: tuple[str, ...]) -> dict[str, AffineExpr]:
    return {name: dim(n) for n, name in enumerate(dims)} | {name: symbol(n) for n, name in enumerate(symbols)}


def affine_map(reader: TokenReader) -> AffineMap:
    dims, symbols, leaf = _inputs(reader)
    reader.expect("->")
    results = reader.list_in("()", lambda: affine_expression(reader, leaf))
    reader.expect(">")
    return AffineMap(dims, symbols, tuple(results))


def affine_set(reader: TokenReader) -> IntegerSet:
    dims, symbols, leaf = _inputs(reader)

    def constraint() -> tuple[AffineExpr, str]:
        left = affine_expression(reader, leaf)
        if reader.peek() not in ("<", ">", "=") or reader.peek(1) != "=":
            raise reader.expected("'>=', '<=' or '=='")
        relation = reader.take() + reader.take()
        right = affine_expression(reader, leaf)
        if relation == "<=":
            left, right, relation = right, left, ">="
        return combine("+", left, combine("*", right, number(-1))), relation

    reader.expect(":")
    constraints = reader.list_in("()", constraint)
    reader.expect(">")
    return IntegerSet(dims, symbols, tuple(constraints))
