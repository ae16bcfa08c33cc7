"""Dot products of the few values that are packed in one lane's registers."""

from __future__ import annotations

from functools import partial

from lanewise.hardware.chips import Feature
from lanewise.hardware.floats import FORMATS, FloatFormat
from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.instructions.formats import clamped_field, decode, field, shape_of
from lanewise.simulator.instructions.summation import RECIPES, Product, Step, alignment_exponent
from lanewise.simulator.instructions.uses import (
    Describe,
    expect_default_overflow,
    expect_sizes,
    immediate,
    wrong_types,
)
from lanewise.simulator.meaning import Helper, Meaning, Registers, Slot, Use, narrow

_LANES_AT_ONCE = 16


def _describe_integer(terms: int, signed: bool, use: Use) -> Meaning:
    expect_sizes(use, [4, 4, 4], [4])
    clamp = bool(immediate(use, 3, "clamp"))
    return Meaning(Helper(_integer_dot, (terms, (signed,) * 3, clamp)), operands=(0, 1, 2))


def _describe_mixed_signs(terms: int, use: Use) -> Meaning:
    expect_sizes(use, [1, 4, 1, 4, 4, 1], [4])
    signs = bool(use.constant(0)), bool(use.constant(2)), True
    return Meaning(Helper(_integer_dot, (terms, signs, bool(use.constant(5)))), operands=(1, 3, 4))


def _integer_dot(f: Function, r: Registers, terms: int, signed: tuple[bool, ...], clamp: bool) -> None:
    bits, wide = 32 // terms, "i64" if terms == 2 else "i32"

    def factor(word: Val, index: int, signed: bool) -> Val:
        value = (word << 32 - bits * (index + 1)).ashr(32 - bits) if signed else field([word], index, bits)
        return value.to(wide, signed)

    with f.loop(r.lanes, _LANES_AT_ONCE) as first:
        a, b, c = (slot.part(first, _LANES_AT_ONCE).read("i32") for slot in r.operands)
        products = [factor(a, index, signed[0]) * factor(b, index, signed[1]) for index in range(terms)]
        total = sum(products[1:], products[0]).to("i64", signed=True) + c.to("i64", signed[2])
        if clamp:
            total = clamped_field(total, 32, signed[2])
        r.results[0].part(first, _LANES_AT_ONCE).write(total.to("i32"))


def _describe_float(a: str, b: str, result: str, use: Use) -> Meaning:
    chip, size = use.target.chip, FORMATS[result].bits // 8
    types = dict(zip(("fp8", "bf8"), chip.fp8))
    if a not in types and a not in FORMATS:
        raise use.refusal(f"{chip} has no 8-bit floats")
    expect_sizes(use, [4, 4, size], [size])
    expect_default_overflow(use)
    if len(use.operands) > 4:
        raise wrong_types(use, "three operands and perhaps a clamp flag")
    if len(use.operands) == 4 and use.constant(3):
        raise use.refusal(
            "the sources do not settle what its clamp flag does", help="clamp the result instead"
        )
    # On RDNA3 and RDNA4, one of these is one step of a WMMA.
    recipe = (
        "rdna3"
        if Feature.WMMA_REPEATED in chip.has
        else "rdna4"
        if Feature.WMMA_SPREAD in chip.has
        else "unknown"
    )
    formats = tuple(FORMATS[types.get(name, name)] for name in (a, b, result))
    return Meaning(Helper(_float_dot, (recipe, *formats)), operands=(0, 1, 2))


def _float_dot(f: Function, r: Registers, name: str, a: FloatFormat, b: FloatFormat, d: FloatFormat) -> None:
    recipe = RECIPES[name]

    def factors(slot: Slot, format: FloatFormat) -> list[Val]:
        values = [decode(field([slot.read("i32")], i, format.bits), format) for i in range(32 // format.bits)]
        return [recipe.take(value, format) for value in values]

    with f.loop(r.lanes, _LANES_AT_ONCE) as first:
        left, right, c = (slot.part(first, _LANES_AT_ONCE) for slot in r.operands)
        products = [
            Product(
                x.to(recipe.element),
                y.to(recipe.element),
                (alignment_exponent(x, a), alignment_exponent(y, b)),
            )
            for x, y in zip(factors(left, a), factors(right, b))
        ]
        step = Step(
            products, recipe.take(decode(c.read(f"i{d.bits}"), d), d).to(recipe.element), a, d, careful=True
        )
        r.results[0].part(first, _LANES_AT_ONCE).write(narrow(recipe.add(step), shape_of(d)))


MEANINGS: dict[str, Describe] = {
    **{f"{sign}dot{n}": partial(_describe_integer, n, sign == "s") for sign in "su" for n in (2, 4, 8)},
    **{f"sudot{n}": partial(_describe_mixed_signs, n) for n in (4, 8)},
    "fdot2": partial(_describe_float, "f16", "f16", "f32"),
    "fdot2.f16.f16": partial(_describe_float, "f16", "f16", "f16"),
    "fdot2.bf16.bf16": partial(_describe_float, "bf16", "bf16", "bf16"),
    "fdot2.f32.bf16": partial(_describe_float, "bf16", "bf16", "f32"),
    "fdot2c.f32.bf16": partial(_describe_float, "bf16", "bf16", "f32"),
    **{
        f"dot4.f32.{a}.{b}": partial(_describe_float, a, b, "f32")
        for a in ("fp8", "bf8")
        for b in ("fp8", "bf8")
    },
}
