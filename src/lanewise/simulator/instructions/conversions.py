"""Conversions to and from fp8, fp6 and fp4: packed, scaled and stochastic."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from lanewise.hardware.floats import FORMATS, FloatFormat
from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.instructions.formats import absolute, bits_of, decode, encode, pack, shape_of, unpack
from lanewise.simulator.instructions.uses import Describe, expect_sizes, immediate
from lanewise.simulator.meaning import Helper, Meaning, Registers, Slot, Use, narrow

_SMALL_TYPES = {"fp6": "f6E2M3FN", "bf6": "f6E3M2FN", "fp4": "f4E2M1FN"}
_SCALE = FORMATS["f8E8M0FNU"]
_VALUES_AT_ONCE = 64


class _Row(NamedTuple):
    """`count` values a lane go between a small and a wide type.

    The arguments are named in the intrinsic's order. `from:` marks the immediate that picks a part of the
    source, and `to:` the one that picks a part of the result, whose other parts are those of `old`.
    """

    small: str
    wide: str
    values: int
    narrows: bool
    arguments: tuple[str, ...]


class _Conversion(NamedTuple):
    small: FloatFormat
    wide: FloatFormat
    values: int
    narrows: bool
    registers: tuple[str, ...]
    source_part: int = 0
    result_part: int = 0
    scale_bytes: tuple[int, ...] = ()
    """For each lane, where in the `scales` operand of the whole wave its scale is."""

    @property
    def sizes(self) -> tuple[int, int]:
        """The bytes that a lane reads and writes."""
        small, wide = (self.values * format.bits // 8 for format in (self.small, self.wide))
        return (wide, small) if self.narrows else (small, wide)


def _rows(name: str, small: str, wide: str, values: int, arguments: str) -> Iterator[tuple[str, _Row]]:
    """In `name`, S and W stand for the small and the wide type, and the result's comes first."""
    for small_type, wide_type in product(small.split(), wide.split()):
        row = _Row(small_type, wide_type, values, name.endswith("W"), tuple(arguments.split()))
        yield "cvt." + name.replace("S", small_type).replace("W", wide_type), row


_FP8, _FP6, _HALVES, _ALL = "fp8 bf8", "fp6 bf6", "f16 bf16", "f32 f16 bf16"
_ROWS = (
    *_rows("W.S", _FP8, "f32 f16", 1, "x from:byteSel"),
    *_rows("pk.W.S", _FP8, "f32", 2, "x from:wordSel"),
    *_rows("pk.S.W", _FP8, "f32", 2, "x y old to:wordSel"),
    *_rows("sr.S.W", _FP8, "f32 f16", 1, "x seed old to:byteSel"),
    # gfx950
    *_rows("scalef32.W.S", _FP8, "f32", 1, "x scale from:srcSelIndex"),
    *_rows("scalef32.W.S", _FP8, "f16", 1, "old x scale from:srcSelIndex to:dstLoHiSel"),
    *_rows("scalef32.pk.W.S", _FP8, _ALL, 2, "x scale from:srcLoHiSel"),
    *_rows("scalef32.pk.W.S", "fp4", _ALL, 2, "x scale from:srcSelIndex"),
    *_rows("scalef32.pk32.W.S", _FP6, _ALL, 32, "x scale"),
    *_rows("scalef32.pk.S.W", _FP8, "f32", 2, "old x y scale to:dstLoHiSel"),
    *_rows("scalef32.pk.S.W", _FP8, _HALVES, 2, "old x scale to:dstLoHiSel"),
    *_rows("scalef32.pk.S.W", "fp4", "f32", 2, "old x y scale to:dstSelIndex"),
    *_rows("scalef32.pk.S.W", "fp4", _HALVES, 2, "old x scale to:dstSelIndex"),
    *_rows("scalef32.pk32.S.W", _FP6, _HALVES, 32, "x scale"),
    *_rows("scalef32.2xpk16.S.W", _FP6, "f32", 32, "x y scale"),
    *_rows("scalef32.sr.S.W", _FP8, _ALL, 1, "old x seed scale to:dstSelIndex"),
    *_rows("scalef32.sr.pk.S.W", "fp4", _ALL, 2, "old x seed scale to:dstSelIndex"),
    *_rows("scalef32.sr.pk32.S.W", _FP6, _ALL, 32, "x seed scale"),
    # gfx1250
    *_rows("scalef32.pk8.S.W", _FP8 + " fp4", _ALL, 8, "x scale"),
    *_rows("scalef32.pk16.S.W", _FP6, _ALL, 16, "x scale"),
    *_rows("scalef32.sr.pk8.S.W", _FP8 + " fp4", _ALL, 8, "x seed scale"),
    *_rows("scalef32.sr.pk16.S.W", _FP6, _ALL, 16, "x seed scale"),
    *_rows("scale.pk8.W.S", _FP8 + " fp4", _ALL, 8, "x scales select:scaleSel"),
    *_rows("scale.pk16.W.S", _FP6, _ALL, 16, "x scales select:scaleSel"),
)


def _describe(row: _Row, use: Use) -> Meaning:
    types = _SMALL_TYPES | dict(zip(_FP8.split(), use.target.chip.fp8))
    if row.small not in types:
        raise use.refusal(f"{use.target.chip} has no 8-bit floats")
    registers = tuple(name for name in row.arguments if ":" not in name)
    conversion = _Conversion(FORMATS[types[row.small]], FORMATS[row.wide], row.values, row.narrows, registers)
    read, written = conversion.sizes
    x_size = read // 2 if "y" in registers else read if row.narrows else max(read, 4)
    expect_sizes(
        use,
        [x_size if name in ("x", "y") else 4 for name in registers],
        [4 if "old" in registers else written],
    )
    for position, argument in enumerate(row.arguments[len(registers) :], len(registers)):
        role, name = argument.split(":")
        value = immediate(use, position, name)
        if role == "select":
            conversion = conversion._replace(scale_bytes=_scale_bytes(use, conversion.small, value))
        elif not 0 <= value < (parts := 4 // (read if role == "from" else written)):
            raise use.refusal(f"{name} is {value}", help=f"it can be 0 to {parts - 1}")
        elif role == "from":
            conversion = conversion._replace(source_part=value)
        else:
            conversion = conversion._replace(result_part=value)
    return Meaning(
        Helper(_convert, (conversion, False)),
        operands=tuple(range(len(registers))),
        crosses_lanes=bool(conversion.scale_bytes),
        shadow=Helper(_convert, (conversion, True)),
    )


def _scale_bytes(use: Use, small: FloatFormat, select: int) -> tuple[int, ...]:
    """`scaleSel` as MLIR's `amdgpu.scaled_ext_packed_matrix` writes it, where its description is consistent."""
    if select & 1 or not 0 <= select < (16 if small.bits == 8 else 8):
        raise use.refusal(
            f"the sources do not settle which scales scaleSel = {select} picks",
            help="use blocks of 32 values",
        )
    if small.bits == 8:
        return tuple((lane % 16 + (select >> 3) * 16) * 4 + (select >> 1 & 3) for lane in range(32))
    return tuple((lane % 16 + (select >> 2) * 16) * 4 + (select & 2) + lane // 16 for lane in range(32))


def _convert(f: Function, r: Registers, conversion: _Conversion, shadows: bool) -> None:
    slots = dict(zip(conversion.registers, r.shadows if shadows else r.operands))
    if scales := slots.pop("scales", None):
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
    value = decode(codes, conversion.small)
    if "scale" in parts:
        value *= _scale(parts["scale"], conversion.values)
    return narrow(value, shape_of(conversion.wide))


def _narrow(codes: Val, parts: dict[str, Slot], conversion: _Conversion) -> Val:
    value = decode(codes, conversion.wide)
    if "scale" in parts:
        value = value.f.math("copysign", value / _scale(parts["scale"], conversion.values), value)
    random = _random_words(parts["seed"].read("i32"), conversion) if "seed" in parts else None
    return pack(encode(value, conversion.small, random), conversion.small.bits)


def _random_words(seed: Val, conversion: _Conversion) -> Val:
    """Each value's random word, of which only as many bits count as its mantissa loses."""
    words = [seed]
    for _ in range(conversion.values - 1):
        words.append(next_random(words[-1]))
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


def _describe_toward_zero(use: Use) -> Meaning:
    expect_sizes(use, [4, 4], [4])
    return Meaning(Helper(_pack_toward_zero, (False,)), shadow=Helper(_pack_toward_zero, (True,)))


def _pack_toward_zero(f: Function, r: Registers, shadows: bool) -> None:
    def half(slot: Slot) -> Val:
        if shadows:
            return slot.read("i32").cmp("ne", 0).to("i16", signed=True)
        value = slot.read("float")
        nearest = value.to("half")
        return bits_of(nearest) - absolute(nearest.to("float")).cmp("ogt", absolute(value)).to("i16")

    low, high = (half(slot).to("i32") for slot in (r.shadows if shadows else r.operands))
    r.results[0].write(low | high << 16)


MEANINGS: dict[str, Describe] = {name: partial(_describe, row) for name, row in _ROWS}
MEANINGS["cvt.pkrtz"] = _describe_toward_zero
