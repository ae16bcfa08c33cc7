"""MLIR's canonical form of an affine expression: a sum of multiples, in a fixed order."""

from __future__ import annotations

from math import gcd

from lanewise.ir.affine import AffineExpr, combine, number

Sum = dict[AffineExpr, int]  # the factor of each term
_ONE = number(1)
_MOST_TERMS = 32


class _NotLinear(Exception):
    pass


def as_sum(expression: AffineExpr) -> AffineExpr:
    """Dimensions first, then symbols, quotients as they appear, and the constant."""
    flattener = _Flattener()
    try:
        return flattener.join(flattener.terms(expression))
    except _NotLinear:
        return expression


def _added(left: Sum, right: Sum, times: int = 1) -> Sum:
    return {term: left.get(term, 0) + times * right.get(term, 0) for term in left | right}


class _Flattener:
    def __init__(self) -> None:
        self.quotients: dict[AffineExpr, int] = {}

    def terms(self, expression: AffineExpr) -> Sum:
        if not expression.right:
            return {_ONE: expression.left} if expression.kind == "constant" else {expression: 1}
        kind, left, amount = expression.kind, self.terms(expression.left), expression.right.constant
        if kind == "+":
            return _added(left, self.terms(expression.right))
        if amount is None or (kind != "*" and amount < 1) or len(self.quotients) > _MOST_TERMS:
            raise _NotLinear
        if kind == "*":
            return _added({}, left, amount)
        if kind == "mod":
            return _added(left, self.quotient("floordiv", left, amount), -amount)
        return self.quotient(kind, left, amount)

    def quotient(self, kind: str, dividend: Sum, divisor: int) -> Sum:
        common = gcd(divisor, *dividend.values())
        reduced = {term: factor // common for term, factor in dividend.items()}
        if common == divisor:
            return reduced
        quotient = combine(kind, self.join(reduced), number(divisor // common))
        self.quotients.setdefault(quotient, len(self.quotients))
        return {quotient: 1}

    def join(self, terms: Sum) -> AffineExpr:
        def rank(term: AffineExpr) -> tuple[int, int]:
            if term.kind in ("d", "s"):
                return "ds".index(term.kind), term.left
            return (3, 0) if term is _ONE else (2, self.quotients[term])

        total = number(0)
        for term in sorted(terms, key=rank):
            total = combine("+", total, combine("*", term, number(terms[term])))
        return total
