"""How each chip adds a group of products to an accumulator, and what it rounds on the way.

A step works on vectors of independent sums. It is written once and built twice: for ordinary numbers, where
every intermediate fits f32 or i32, and with `careful` set, in f64, for any others.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from lanewise.hardware.floats import FloatFormat
from lanewise.simulator.emitter import Val
from lanewise.simulator.instructions.formats import (
    F16,
    F32,
    F64,
    absolute,
    as_bits,
    exponent_of,
    flush,
    is_finite,
    power_of_two,
    shape_of,
)
from lanewise.simulator.meaning import narrow, widen

_KEPT = 24  # bits that an aligned product keeps below the group's largest exponent
_NO_EXPONENT = -1000  # that of a zero factor, so that its product never sets the alignment
_ORDINARY = 32  # ordinary factors lie within 2^±32, and ordinary accumulators within 2^±64


class Product(NamedTuple):
    a: Val
    b: Val
    exponents: tuple[Val, ...] = ()
    """The two factors' `alignment_exponent`, for recipes that align."""


class Step(NamedTuple):
    products: Sequence[Product]
    c: Val
    inputs: FloatFormat = F32
    result: FloatFormat = F32
    careful: bool = False

    @property
    def element(self) -> str:
        return "double" if self.careful else "float"

    def exact(self, product: Product) -> Val:
        return product.a.to(self.element) * product.b.to(self.element)

    def power(self, exponent: Val) -> Val:
        return power_of_two(exponent, self.element)


class Extent(NamedTuple):
    """The exponents of an operand's smallest non-zero number and of its largest; NaN's is above all."""

    low: Val
    high: Val
    format: FloatFormat


class Recipe(NamedTuple):
    add: Callable[[Step], Val]
    is_ordinary: Callable[[Extent, Extent, Extent], Val] | None = None
    """Given A, B and C, whether the step can do without `careful`. None if it always can."""
    aligns: bool = False
    take: Callable[[Val, FloatFormat], Val] = lambda value, format: value
    """What becomes of A, B and C on their way in."""
    element: str = "float"
    """The host type of the factors and of the running sum."""


def alignment_exponent(value: Val, format: FloatFormat) -> Val:
    """The exponent that a factor's own format stores, given the factor as f32."""
    exponent = value.f.math("smax", exponent_of(value), format.min_exponent)
    return value.cmp("oeq", 0.0).select(_NO_EXPONENT, exponent)


def _add_in_order(step: Step, operation: str = "fmuladd") -> Val:
    return reduce(lambda total, p: total.f.math(operation, p.a, p.b, total), step.products, step.c)


def _fuse_in_order(step: Step) -> Val:
    return _add_in_order(step, "fma")


def _is_moderate(a: Extent, b: Extent, c: Extent) -> Val:
    limits = (a, _ORDINARY), (b, _ORDINARY), (c, 2 * _ORDINARY)
    return reduce(Val.__and__, (x.low.cmp("sge", -limit) & x.high.cmp("slt", limit) for x, limit in limits))


def _unless_special(step: Step, result: Val, overflow: float = math.inf) -> Val:
    """`result`, or what IEEE arithmetic gives where a term is NaN or at least `overflow`."""
    if not step.careful:
        return result
    total = step.c.to("double")
    for product in map(step.exact, step.products):
        total += absolute(product).cmp("oge", overflow).select(product * math.inf, product)
    return is_finite(total).select(result, total.to("float"))


# CDNA1: the exact sum, rounded once.


def _fits_f64(a: Extent, b: Extent, c: Extent) -> Val:
    """Whether the bits of every partial sum span no more than f64 holds."""
    f = c.low.f
    last_bit = a.low + b.low - (a.format.mantissa_bits + b.format.mantissa_bits)
    last_bit = f.math("smin", last_bit, c.low - F32.mantissa_bits)
    first_bit = f.math("smax", a.high + b.high + 6, c.high + 1)  # up to 16 products, each under 4 units
    return _is_moderate(a, b, c) & (first_bit - last_bit).cmp("slt", F64.mantissa_bits)


def _add_exactly(step: Step) -> Val:
    terms = [step.c.to("double"), *(step.exact(product).to("double") for product in step.products)]
    total = _sum_to_odd(terms) if step.careful else reduce(Val.__add__, terms)
    return _unless_special(step, (total + 0.0).to("float"))


def _two_sum(a: Val, b: Val) -> tuple[Val, Val]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _sum_to_odd(terms: Sequence[Val]) -> Val:
    """The exact sum as an f64 whose last bit is set if any were lost, so that it can be rounded again."""
    parts: list[Val] = []  # they add up to the terms so far, smallest first, and share no bits (Shewchuk)
    for term in terms:
        for index, part in enumerate(parts):
            term, parts[index] = _two_sum(term, part)
        parts.append(term)
    total, lost = parts[-1], parts[-1].f.const(parts[-1].type, 0.0)
    for part in reversed(parts[:-1]):
        still_exact = lost.cmp("oeq", 0.0)
        more, error = _two_sum(total, part)
        total, lost = still_exact.select(more, total), still_exact.select(error, lost)
    inexact = lost.cmp("one", 0.0)
    overshot = inexact & (as_bits(lost) ^ as_bits(total)).cmp("slt", 0)
    return (as_bits(total) - overshot.to("i64") | inexact.to("i64")).view("double")


# CDNA2: a tree of f32 operations that flush subnormals.


def _flush_to_positive(value: Val, format: FloatFormat) -> Val:
    return flush(value, format, keep_sign=False)


def _add_as_tree(step: Step) -> Val:
    def settle(value: Val) -> Val:
        return flush(value) if step.careful else value

    terms = [settle(product.a * product.b) for product in step.products]
    while len(terms) > 1:
        terms = [settle(left + right) for left, right in zip(terms[::2], terms[1::2])]
    return settle(step.c + terms[0])


# The later chips line their terms up as integers, and drop what falls off the end.


class _Aligned(NamedTuple):
    """The number `units` * 2^(`top` - 24)."""

    units: Val
    top: Val

    def floored_to(self, top: Val) -> Val:
        return self.units.ashr(top.f.math("umin", top - self.top, 31))


def _top_exponent(step: Step, products: Sequence[Product]) -> Val:
    """The largest exponent among non-zero products, or else one below all that the step can meet."""
    top = step.c.f.const("i32", -400 if step.careful else -100)
    for product in products:
        top = top.f.math("smax", top, product.exponents[0] + product.exponents[1])
    return top


def _truncated(value: Val) -> Val:
    return value.cast("fptosi", "i32")


def _floored(value: Val) -> Val:
    return _truncated(value.f.math("floor", value))


def _align(step: Step, products: Sequence[Product], cut: Callable[[Val], Val]) -> _Aligned:
    top = _top_exponent(step, products)
    scale = step.power(_KEPT - top)
    return _Aligned(reduce(Val.__add__, (cut(step.exact(product) * scale) for product in products)), top)


def _add_cdna3(step: Step) -> Val:
    return _finish_cdna3(step, _align(step, step.products, _truncated))


def _add_cdna3_even_and_odd(step: Step) -> Val:
    even, odd = (_align(step, step.products[first::2], _truncated) for first in (0, 1))
    top = step.c.f.math("smax", even.top, odd.top)
    if step.careful:
        # The reference vectors drop an infinite or NaN C as if its exponent were -1. Only bf8 gets that far.
        dropped = ~is_finite(step.c) & top.cmp("sgt", _KEPT)
        step = step._replace(c=dropped.select(0.0, step.c))
    return _finish_cdna3(step, _Aligned(even.floored_to(top) + odd.floored_to(top), top), drop_far_c=True)


def _finish_cdna3(step: Step, dot: _Aligned, drop_far_c: bool = False) -> Val:
    """The sum is a whole number of units and 8 bits of fraction, of which its highest 32 bits are kept."""
    f, c_exponent = step.c.f, exponent_of(step.c)
    if step.careful:
        c_exponent = f.math("smax", c_exponent, F32.min_exponent)
    top = f.math("smax", dot.top, c_exponent)
    c = _floored(step.c.to(step.element) * step.power(_KEPT - top))
    if drop_far_c:
        c = (top - c_exponent).cmp("sgt", _KEPT + 1).select(0, c)
    distance = f.math("umin", top - dot.top, 31)  # From there on, the products cannot move C.
    whole = dot.units.ashr(distance) + c
    lowest_bits = f.math("fshl", whole, f.math("fshr", dot.units, 0, distance), 8)
    spare = f.intrinsic("ctlz", whole ^ whole.ashr(31) | 1, f.const("i1", 1))
    low, high = lowest_bits & 0xFFFF & ~(0xFF >> spare), whole & ~0xFF
    total = f.math("fmuladd", low.to(step.element, signed=True), 2.0**-8, high.to(step.element, signed=True))
    total *= step.power(top - _KEPT)
    if step.careful:
        unit = 2.0 ** (F32.min_exponent - 31)
        subnormal = absolute(total).cmp("olt", 2.0**F32.min_exponent)
        total = subnormal.select(f.math("floor", total * (1 / unit)) * unit, total)
    return _unless_special(step, total.to("float"), overflow=2.0**128)


def _rdna_top(step: Step, product_top: Val) -> Val:
    """C keeps two bits more than the products. An f16 accumulator aligns by the exponent that it stores."""
    lowest = (F16 if step.result is F16 else F32).min_exponent
    return step.c.f.math("smax", product_top, step.c.f.math("smax", exponent_of(step.c), lowest) - 2)


def _add_rdna3(step: Step) -> Val:
    f, c = step.c.f, step.c
    top = _rdna_top(step, _top_exponent(step, step.products))
    # Terms are counted with C's sign as positive, and the others are complemented rather than negated.
    sign = f.math("copysign", 1.0, c).to(step.element)
    scale = step.power(_KEPT - top) * sign
    units = _truncated(c.to(step.element) * scale)
    for product in step.products:
        term = step.exact(product) * scale
        units += _truncated(term) + as_bits(term).ashr(term.bits - 1).to("i32")
    unit = step.power(top - _KEPT) * sign
    if step.result is F16:
        return _round_rdna(step, units, unit)
    total = units.to("float", signed=True).to(step.element) * unit
    # Among ordinary numbers, only a sum of zeros comes out below 2^-110.
    tiny = absolute(total).cmp("olt", 2.0 ** (F32.min_exponent if step.careful else -110))
    return _unless_special(step, _cut_to_result(step, tiny.select(0.0, total).to("float")))


def _add_rdna4(step: Step) -> Val:
    f, size = step.c.f, 4 if step.inputs.bits == 8 else 2
    groups = [step.products[start : start + size] for start in range(0, len(step.products), size)]
    sums = [_align(step, group, _floored) for group in groups]
    top = _rdna_top(step, reduce(lambda a, b: f.math("smax", a, b), (part.top for part in sums)))
    c = step.c.to(step.element) * step.power(_KEPT - top)
    lowest = (F16 if step.result is F16 else F32).min_exponent
    vanishes = absolute(c).cmp("olt", 1.0) & top.cmp("sgt", lowest + _KEPT)
    units = reduce(Val.__add__, (part.floored_to(top) for part in sums), vanishes.select(0, _floored(c)))
    return _round_rdna(step, units, step.power(top - _KEPT))


def _round_rdna(step: Step, units: Val, unit: Val) -> Val:
    if step.result is F16:
        total = widen(
            narrow(units.to("double", signed=True) * unit.to("double"), shape_of(F16)), shape_of(F16)
        )
    else:
        total = (units.to(step.element, signed=True) * unit).to("float")
    return _unless_special(step, _cut_to_result(step, total + 0.0))


def _cut_to_result(step: Step, total: Val) -> Val:
    """A bf16 accumulator keeps the top half of each step's f32 result."""
    return (as_bits(total) & 0xFFFF0000).view("float") if step.result.name == "bf16" else total


def _flush_unless_f16(value: Val, format: FloatFormat) -> Val:
    return value if format is F16 else flush(value, format)


def in_order(inputs: FloatFormat) -> Recipe:
    """One fused multiply-add for each product."""
    # Products of the narrow formats are exact, so hosts without FMA may multiply and then add.
    add = _fuse_in_order if inputs.exponent_bits >= F32.exponent_bits else _add_in_order
    return Recipe(add, element="double" if inputs is F64 else "float")


# By the names of `hardware.matrix_forms.Rounding`. Its "fma" and "integer" are `in_order`.
RECIPES = {
    "cdna1": Recipe(_add_exactly, _fits_f64),
    "cdna2": Recipe(_add_as_tree, _is_moderate, take=_flush_to_positive),
    "cdna3": Recipe(_add_cdna3, _is_moderate, aligns=True),
    "cdna3_fp8": Recipe(_add_cdna3_even_and_odd, _is_moderate, aligns=True),
    "rdna3": Recipe(_add_rdna3, _is_moderate, aligns=True, take=_flush_unless_f16),
    "rdna4": Recipe(_add_rdna4, _is_moderate, aligns=True),
    # No capture shows what these chips do. The model sums in f64, and its user rounds once.
    "unknown": Recipe(_add_in_order, element="double"),
}
