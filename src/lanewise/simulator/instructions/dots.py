"""Dot products of the few values that are packed in one lane's registers."""

from __future__ import annotations

from lanewise.hardware.chips import Feature
from lanewise.hardware.floats import FORMATS, FloatFormat
from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.graph.nodes import Call, Node
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.float_modes import expect_default_overflow
from lanewise.simulator.instructions.formats import clamped_field, decode, field, flush, shape_of
from lanewise.simulator.instructions.helper_calls import call_helper
from lanewise.simulator.instructions.instruction import (
    Instruction,
    Refusal,
)
from lanewise.simulator.instructions.registry import meanings
from lanewise.simulator.instructions.summation import RECIPES, Product, Step, alignment_exponent
from lanewise.simulator.meaning import Helper, Registers, Slot, narrow

_LANES_AT_ONCE = 16


@meanings({f"amdgcn.{sign}dot{terms}": (terms, sign == "s") for sign in "su" for terms in (2, 4, 8)})
def integer_dot(b: Builder, i: Instruction, form: tuple[int, bool]) -> Node:
    i.expect_sizes([4, 4, 4], [4])
    terms, signed = form
    return call_helper(
        b, i, Call(Helper(_integer_dot, (terms, (signed,) * 3, bool(i.immediate(3))))), (0, 1, 2)
    )


@meanings({"amdgcn.sudot4": 4, "amdgcn.sudot8": 8})
def dot_of_mixed_signs(b: Builder, i: Instruction, terms: int) -> Node:
    i.expect_sizes([None, 4, None, 4, 4, None], [4])
    signs = bool(i.immediate(0)), bool(i.immediate(2)), True
    return call_helper(b, i, Call(Helper(_integer_dot, (terms, signs, bool(i.immediate(5))))), (1, 3, 4))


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


@meanings(
    {
        "amdgcn.fdot2": ("f16", "f16", "f32"),
        "amdgcn.fdot2.f16.f16": ("f16", "f16", "f16"),
        "amdgcn.fdot2.bf16.bf16": ("bf16", "bf16", "bf16"),
        "amdgcn.fdot2.f32.bf16 amdgcn.fdot2c.f32.bf16": ("bf16", "bf16", "f32"),
        **{f"amdgcn.dot4.f32.{x}.{y}": (x, y, "f32") for x in ("fp8", "bf8") for y in ("fp8", "bf8")},
    }
)
def float_dot(b: Builder, i: Instruction, names: tuple[str, str, str]) -> Node:
    chip, size = b.target.chip, FORMATS[names[2]].bits // 8
    types = dict(zip(("fp8", "bf8"), chip.fp8))
    if names[0] not in types and names[0] not in FORMATS:
        raise Refusal(f"{chip} has no 8-bit floats")
    i.expect_sizes([4, 4, size], [size])
    expect_default_overflow(b, i)
    if len(i.operands) > 4:
        raise i.wrong_types("three operands and perhaps a clamp flag")
    # The flag changes nothing: AMD's library always sets it, and gives the same sum in software.
    # On RDNA3 and RDNA4, one of these is one step of a WMMA.
    recipe = chip.summation if Feature.WMMA in chip.has else "unknown"
    formats = tuple(FORMATS[types.get(name, name)] for name in names)
    flushes = Feature.SUMS_AS_TREE in chip.has  # as its MFMAs do
    if names[2] == "bf16" and recipe == "rdna3":  # No capture covers it, so it rounds as its manual says.
        recipe, flushes = "unknown", True
    return call_helper(b, i, Call(Helper(_float_dot, (recipe, flushes, *formats))), (0, 1, 2))


def _float_dot(
    f: Function, r: Registers, name: str, flushes: bool, a: FloatFormat, b: FloatFormat, d: FloatFormat
) -> None:
    recipe = RECIPES[name]

    def take(value: Val, format: FloatFormat) -> Val:
        return flush(value, format, keep_sign=False) if flushes else recipe.take(value, format)

    def result_of(total: Val) -> Val:
        if name == "rdna4" and d is FORMATS["bf16"]:  # It truncates, as measured on a gfx1200.
            return (total.view("i32") >> 16).to("i16")
        rounded = narrow(total, shape_of(d))
        return narrow(flush(decode(rounded.view(f"i{d.bits}"), d)), shape_of(d)) if flushes else rounded

    def factors(slot: Slot, format: FloatFormat) -> list[Val]:
        values = [decode(field([slot.read("i32")], i, format.bits), format) for i in range(32 // format.bits)]
        return [take(value, format) for value in values]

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
        step = Step(products, take(decode(c.read(f"i{d.bits}"), d), d).to(recipe.element), a, d, careful=True)
        r.results[0].part(first, _LANES_AT_ONCE).write(result_of(recipe.add(step)))
