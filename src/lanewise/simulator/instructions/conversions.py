"""Conversions to and from fp8, fp6 and fp4: packed, scaled and stochastic."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from lanewise.hardware.floats import E5M3, FORMATS, FloatFormat
from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.graph.nodes import Call, Node
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.formats import (
    absolute,
    as_bits,
    clamped_field,
    decode,
    encode,
    is_finite,
    pack,
    shape_of,
    unpack,
)
from lanewise.simulator.instructions.helper_calls import call_helper
from lanewise.simulator.instructions.instruction import (
    Instruction,
    Refusal,
)
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.meaning import Helper, Registers, Slot, narrow

_SMALL_TYPES = {"fp6": "f6E2M3FN", "bf6": "f6E3M2FN", "fp4": "f4E2M1FN"}
_SCALE = FORMATS["f8E8M0FNU"]
_VALUES_AT_ONCE = 64
_WIDE_TYPES = ("f32", "f16", "bf16")


class _Form(NamedTuple):
    """`operands` names the role of each: those of `_Conversion.registers`, and then the immediates."""

    small: str
    wide: str
    values: int
    narrows: bool
    operands: str


def _forms(small: str, wide: str) -> Iterator[tuple[str, _Form]]:
    def widening(name: str, values: int, operands: str) -> tuple[str, _Form]:
        return f"amdgcn.cvt.{name}{wide}.{small}", _Form(small, wide, values, False, operands)

    def narrowing(name: str, values: int, operands: str) -> tuple[str, _Form]:
        return f"amdgcn.cvt.{name}{small}.{wide}", _Form(small, wide, values, True, operands)

    many = 16 if small in ("fp6", "bf6") else 8
    yield widening(f"scale.pk{many}.", many, "x scale scale_select")
    for values in (16, 32) if many == 16 else (8,):
        yield narrowing(f"scalef32.sr.pk{values}.", values, "x seed scale")
        if (values, wide) == (32, "f32"):
            yield narrowing("scalef32.2xpk16.", values, "x y scale")
        else:
            yield narrowing(f"scalef32.pk{values}.", values, "x scale")
    if many == 16:
        yield widening("scalef32.pk32.", 32, "x scale")
        return
    yield widening("scalef32.pk.", 2, "x scale source_part")
    yield narrowing("scalef32.pk.", 2, f"old {'x y' if wide == 'f32' else 'x'} scale result_part")
    if small == "fp4":
        yield narrowing("scalef32.sr.pk.", 2, "old x seed scale result_part")
        return
    yield narrowing("scalef32.sr.", 1, "old x seed scale result_part")
    if wide == "f16":
        yield widening("scalef32.", 1, "old x scale source_part result_part")
    if wide == "f32":
        yield widening("scalef32.", 1, "x scale source_part")
        yield widening("", 1, "x source_part")
        yield widening("pk.", 2, "x source_part")
        yield narrowing("pk.", 2, "x y old result_part")
        yield narrowing("sr.", 1, "x seed old result_part")


class _Conversion(NamedTuple):
    small: FloatFormat
    wide: FloatFormat
    values: int
    narrows: bool
    registers: tuple[str, ...]
    """The role of each operand: x, y, scale, seed, or the `old` value of which the result replaces a part."""
    saturates: bool = False
    infinity_is_nan: bool = False
    source_part: int = 0
    result_part: int = 0
    scale_bytes: tuple[int, ...] = ()
    """For each lane, where in the `scale` operand of the whole wave its scale is."""

    @property
    def splits_seed(self) -> bool:
        """In gfx1250's conversions, a pair of values takes the halves of one random word."""
        return self.values in (8, 16)

    @property
    def sizes(self) -> tuple[int, int]:
        """The bytes that a lane reads and writes."""
        small, wide = (self.values * format.bits // 8 for format in (self.small, self.wide))
        return (wide, small) if self.narrows else (small, wide)


_IMMEDIATES = ("source_part", "result_part", "scale_select")


_FORMS = dict(
    row for small in ("fp8", "bf8", *_SMALL_TYPES) for wide in _WIDE_TYPES for row in _forms(small, wide)
)
_FORMS |= {
    f"amdgcn.cvt.{name}.e5m3": _FORMS[f"amdgcn.cvt.{name}"]._replace(small="e5m3")
    for name in ("f32.fp8", "pk.fp8.f32", "sr.fp8.f32")
}


@meanings(_FORMS)
def convert(b: Builder, i: Instruction, form: _Form) -> Node:
    """The chip check has seen to the types and the selectors' ranges."""
    chip, roles = b.target.chip, form.operands.split()
    types = _SMALL_TYPES | dict(zip(("fp8", "bf8"), chip.fp8))
    small = E5M3 if form.small == "e5m3" else FORMATS[types[form.small]]
    registers = tuple(role for role in roles if role not in _IMMEDIATES)
    fields = {role: i.immediate(position) for position, role in enumerate(roles) if role in _IMMEDIATES}
    conversion = _Conversion(
        small,
        FORMATS[form.wide],
        form.values,
        form.narrows,
        registers,
        b.saturates,
        b.saturates and small.bits == form.values == 8,
        fields.get("source_part", 0),
        fields.get("result_part", 0),
        _scale_bytes(small, fields["scale_select"]) if "scale_select" in fields else (),
    )
    call = Call(
        Helper(_convert, (conversion, False)),
        pinned=bool(conversion.scale_bytes),
        shadow=Helper(_convert, (conversion, True)),
    )
    return call_helper(b, i, call, range(len(registers)))


def _scale_bytes(small: FloatFormat, select: int) -> tuple[int, ...]:
    """Tables 36 and 37 of the CDNA5 manual."""
    half, second, third, fourth = (select >> bit & 1 for bit in range(4))
    if small.bits < 8:
        by_row = (second, second + 2) if third else (2 * second, 2 * second + 1)
    elif not fourth:
        by_row = (2 * second + third, 2 * second + third)
    elif not third:
        half, by_row = second, (2 * second, 2 * second + 1)
    else:
        raise Refusal(f"scaleSel = {select} is reserved")
    return tuple((16 * half + lane) * 4 + chosen for chosen in by_row for lane in range(16))


def _convert(f: Function, r: Registers, conversion: _Conversion, shadows: bool) -> None:
    slots = dict(zip(conversion.registers, r.shadows if shadows else r.operands))
    if conversion.scale_bytes:
        scales = slots["scale"]
        slots["scale"] = scales._replace(address=f.scratch(4 * r.lanes))
        slots["scale"].write(scales.read("i8").shuffle(conversion.scale_bytes).to("i32") << 23)
    lanes = min(r.lanes, max(2, _VALUES_AT_ONCE // conversion.values))
    with f.loop(r.lanes, lanes) as first:
        parts = {name: slot.part(first, lanes) for name, slot in slots.items()}
        source = _source(parts, conversion)
        compute = _taint if shadows else _narrow if conversion.narrows else _widen
        result = compute(source, parts, conversion).view("i8")
        if "old" in parts:
            size = conversion.sizes[1]
            result = _replace_part(
                parts["old"].read("i32"), result.view(f"i{8 * size}"), conversion.result_part
            )
        r.results[0].part(first, lanes).write(result)


def _source(parts: dict[str, Slot], conversion: _Conversion) -> Val:
    """The codes to convert, in order. Two sources alternate."""
    size = conversion.sizes[0]
    if conversion.narrows:
        x = parts["x"].read(f"i{conversion.wide.bits}")
        if "y" not in parts:
            return x
        return x.shuffle((i // 2 + i % 2 * x.count for i in range(2 * x.count)), parts["y"].read(x.element))
    words = parts["x"].read("i32")
    chosen = (words >> 8 * size * conversion.source_part).to(f"i{8 * size}") if size < 4 else words
    return unpack(chosen.view("i8"), conversion.small.bits)


def _replace_part(old: Val, new: Val, part: int) -> Val:
    shift = new.bits * part
    return old & ~((1 << new.bits) - 1 << shift) | new.to("i32") << shift


def _scale(slot: Slot, values: int) -> Val:
    """Only the exponent field of the f32 counts."""
    return decode(slot.read("i32") >> 23, _SCALE).repeat(values)


def _widen(codes: Val, parts: dict[str, Slot], conversion: _Conversion) -> Val:
    value = unscaled = decode(codes, conversion.small)
    if "scale" in parts:
        value *= _scale(parts["scale"], conversion.values)
    if conversion.saturates and conversion.wide.name == "f16":
        largest = conversion.wide.max_value
        too_large = is_finite(unscaled) & absolute(value).cmp("ogt", largest)
        value = too_large.select(value.f.math("copysign", largest, value), value)
    return narrow(value, shape_of(conversion.wide))


def _narrow(codes: Val, parts: dict[str, Slot], conversion: _Conversion) -> Val:
    value = decode(codes, conversion.wide)
    if conversion.infinity_is_nan:
        value = is_finite(value).select(value, math.nan)
    if "scale" in parts:
        value = value.f.math("copysign", value / _scale(parts["scale"], conversion.values), value)
    random = _random_words(parts["seed"].read("i32"), conversion) if "seed" in parts else None
    return pack(encode(value, conversion.small, random, conversion.saturates), conversion.small.bits)


def _random_words(seed: Val, conversion: _Conversion) -> Val:
    """Each value's random word, of which only as many bits count as its mantissa loses."""
    words = [seed]
    while len(words) < conversion.values // (1 + conversion.splits_seed):
        words.append(next_random(words[-1]))
    if conversion.splits_seed:
        words = [half for word in words for half in (word << 16, word & 0xFFFF0000)]
    by_lane = (value * seed.count + lane for lane in range(seed.count) for value in range(len(words)))
    lost = conversion.wide.mantissa_bits - conversion.small.mantissa_bits
    return seed.f.concat(words).shuffle(by_lane) & -1 << 32 - lost


def next_random(word: Val) -> Val:
    return word << 1 ^ word.ashr(31) & 197


def _taint(source: Val, parts: dict[str, Slot], conversion: _Conversion) -> Val:
    """A result is uninitialised where its own source is, or its lane's scale or seed."""
    tainted = source.cmp("ne", 0)
    for name in ("scale", "seed"):
        if name in parts:
            tainted |= parts[name].read("i32").cmp("ne", 0).repeat(conversion.values)
    if conversion.narrows:
        return pack(tainted.to("i8") * ((1 << conversion.small.bits) - 1), conversion.small.bits)
    return tainted.to(f"i{conversion.wide.bits}", signed=True)


@meaning("amdgcn.cvt.pkrtz")
def pair_toward_zero(b: Builder, i: Instruction) -> Node:
    return call_helper(
        b, i, Call(Helper(_pack_toward_zero, (False,)), shadow=Helper(_pack_toward_zero, (True,)))
    )


def _pack_toward_zero(f: Function, r: Registers, shadows: bool) -> None:
    def half(slot: Slot) -> Val:
        if shadows:
            return slot.read("i32").cmp("ne", 0).to("i16", signed=True)
        value = slot.read("float")
        nearest = value.to("half")
        return as_bits(nearest) - absolute(nearest.to("float")).cmp("ogt", absolute(value)).to("i16")

    low, high = (half(slot).to("i32") for slot in (r.shadows if shadows else r.operands))
    r.results[0].write(low | high << 16)


@meanings({"amdgcn.cvt.pk.i16": True, "amdgcn.cvt.pk.u16": False})
def integer_pair(b: Builder, i: Instruction, signed: bool) -> Node:
    i.expect_sizes([4, 4], [4])
    return call_helper(b, i, Call(Helper(_pack_integers, (signed,))))


def _pack_integers(f: Function, r: Registers, signed: bool) -> None:
    def clamped(value: Val) -> Val:
        return clamped_field(value, 16, True) if signed else f.math("umin", value, 0xFFFF)

    low, high = (clamped(slot.read("i32")) for slot in r.operands)
    r.results[0].write(low | high << 16)


@meanings({f"amdgcn.cvt.sr.{type}.f32": FORMATS[type] for type in ("f16", "bf16")})
def stochastic_half(b: Builder, i: Instruction, format: FloatFormat) -> Node:
    i.expect_sizes([4, 4, 4, None], [4])
    return call_helper(b, i, Call(Helper(_round_to_half, (format, i.immediate(3), b.saturates))), (0, 1, 2))


def _round_to_half(f: Function, r: Registers, format: FloatFormat, part: int, saturates: bool) -> None:
    old, value, seed = (slot.read(type) for slot, type in zip(r.operands, ("i32", "float", "i32")))
    code = is_finite(value).select(encode(value, format, seed, saturates), encode(value, format))
    r.results[0].write(_replace_part(old, code.to("i16"), part))
