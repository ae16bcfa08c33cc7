"""One element of a matrix product as each chip rounds it, in exact fractions. All inputs are finite.

This follows the published recipes step by step, and shares nothing with the simulator's vector code.
"""

import math
from fractions import Fraction

TWO = Fraction(2)
# Mantissa bits, and the exponents of the smallest normal and of the largest number.
F16, F32, F64 = (10, -14, 15), (23, -126, 127), (52, -1022, 1023)


class Overflow(Exception):
    """The sum is no longer finite."""


def exponent(x, lowest=-(10**6)):
    if not x:
        return lowest
    guess = abs(x.numerator).bit_length() - x.denominator.bit_length()
    return max(lowest, guess - (abs(x) < TWO**guess))


def cut(x, place, to_integer=math.floor):
    return to_integer(x / TWO**place) * TWO**place


def nearest(x, format=F32):
    bits, lowest, highest = format
    rounded = cut(x, exponent(x, lowest) - bits, round)
    if abs(rounded) >= TWO ** (highest + 1):
        raise Overflow
    return rounded


def flushed(x, lowest=-126):
    return x if abs(x) >= TWO**lowest else Fraction(0)


class Term:
    """A product. `lowest` gives each factor's smallest normal exponent."""

    def __init__(self, a, b, lowest):
        self.a, self.b, self.lowest = Fraction(a), Fraction(b), lowest
        self.value = self.a * self.b
        self.negative = math.copysign(1, a) != math.copysign(1, b)
        self.exponent = exponent(self.a, lowest[0]) + exponent(self.b, lowest[1]) if self.value else -1000


def fused(terms, c, result):
    for term in terms:
        c = nearest(c + term.value, result)
    return c


def cdna1(terms, c, result):
    return nearest(c + sum(term.value for term in terms))


def cdna2(terms, c, result):
    def step(x):
        return flushed(nearest(x))

    p = [step(flushed(term.a, term.lowest[0]) * flushed(term.b, term.lowest[1])) for term in terms]
    total = step(p[0] + p[1]) if len(p) == 2 else step(step(p[0] + p[1]) + step(p[2] + p[3]))
    return step(flushed(c) + total)


def _aligned(terms, to_integer):
    top = max(term.exponent for term in terms)
    return sum(cut(term.value, top - 24, to_integer) for term in terms), top


def _cdna3_total(total, top, c):
    largest = max(top, exponent(c, -126))
    total = cut(total, largest - 32) + cut(c, largest - 24)
    return nearest(cut(total, exponent(total, -126) - 31))


def cdna3(terms, c, result):
    if any(abs(term.value) >= TWO**128 for term in terms):
        raise Overflow
    return _cdna3_total(*_aligned(terms, math.trunc), c)


def cdna3_fp8(terms, c, result):
    (even, even_top), (odd, odd_top) = _aligned(terms[::2], math.trunc), _aligned(terms[1::2], math.trunc)
    top = max(even_top, odd_top)
    kept = c if exponent(c, -126) >= top - 25 else Fraction(0)
    return _cdna3_total(cut(even, top - 24) + cut(odd, top - 24), top, kept)


def rdna3(terms, c, result):
    """`c` is a float, since the sign of its zero counts."""
    negative, c = math.copysign(1, c) < 0, flushed(Fraction(c))
    # Subnormal bf16 factors are flushed, and no f16 is that small.
    live = [term for term in terms if flushed(term.a) and flushed(term.b)]
    if not c and not live:
        return Fraction(0)
    places = [term.exponent - 24 for term in live] + [exponent(term.value) - 26 for term in live]
    unit = TWO ** max(*places, exponent(c, -14 if result is F16 else -1000) - 26, -1000)
    total = math.floor(abs(c) / unit)
    for term in terms:
        size = math.floor(abs(term.value) / unit) if term in live else 0
        total += size if term.negative == negative else -size - 1
    total *= -unit if negative else unit
    return nearest(total, F16) if result is F16 else flushed(nearest(total, (23, -1000, 127)))


def rdna4(terms, c, result, together=2):
    sums = [_aligned(terms[start : start + together], math.floor) for start in range(0, len(terms), together)]
    place = max(*(top - 24 for _, top in sums), exponent(c, result[1]) - 26)
    kept = 0 if abs(c) < TWO**place and place > result[1] else cut(c, place)
    return nearest(kept + sum(cut(total, place) for total, _ in sums), result)


def rdna4_fp8(terms, c, result):
    return rdna4(terms, c, result, together=4)


def sum_in_f64(terms, c, result):
    return nearest(fused(terms, c, F64), result)


def dot(recipe, group, a, b, c, lowest, result="f32"):
    """The sum as a float, or None if it overflows on the way."""
    terms = [Term(x, y, lowest) for x, y in zip(a, b)]
    try:
        for start in range(0, len(terms), group):
            c = recipe(
                terms[start : start + group],
                c if recipe is rdna3 else Fraction(c),
                {"f16": F16, "f64": F64}.get(result, F32),
            )
            if result == "bf16":
                c = cut(c, exponent(c, -126) - 7, math.trunc)
    except Overflow:
        return None
    return float(c)
