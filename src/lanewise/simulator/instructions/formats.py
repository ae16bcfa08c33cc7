"""Vectors of numbers to and from the bits of the narrow formats, driven by the table of float formats."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce

from lanewise.hardware.floats import FORMATS, FloatFormat
from lanewise.simulator.emitter import Val
from lanewise.simulator.meaning import Shape, widen

F16, F32, F64 = FORMATS["f16"], FORMATS["f32"], FORMATS["f64"]
HOST_FORMATS = {"half": F16, "float": F32, "double": F64}


def shape_of(format: FloatFormat) -> Shape:
    return Shape("bfloat" if format.name == "bf16" else "float", format.bits)


def format_held(shape: Shape) -> FloatFormat | None:
    return FORMATS.get(str(shape._replace(count=1)))


def as_bits(value: Val) -> Val:
    return value.view(f"i{value.bits}")


def absolute(value: Val) -> Val:
    return value.f.math("fabs", value)


def is_finite(value: Val) -> Val:
    return absolute(value).cmp("olt", math.inf)


def exponent_of(value: Val) -> Val:
    """The unbiased exponent field, as integers of the value's width."""
    format = HOST_FORMATS[value.element]
    return (as_bits(absolute(value)) >> format.mantissa_bits) - format.bias


def power_of_two(exponent: Val, element: str) -> Val:
    """2^exponent, which must be a normal number."""
    format = HOST_FORMATS[element]
    return ((exponent + format.bias).to(f"i{format.bits}") << format.mantissa_bits).view(element)


def flush(value: Val, format: FloatFormat = F32, keep_sign: bool = True) -> Val:
    """Zero in place of what is subnormal in `format`."""
    zero = value.f.math("copysign", 0.0, value) if keep_sign else 0.0
    return absolute(value).cmp("olt", 2.0**format.min_exponent).select(zero, value)


def field(words: Sequence[Val], index: int, bits: int) -> Val:
    """Field `index` of a little-endian stream of `bits`-wide fields."""
    size = words[0].bits
    word, shift = divmod(index * bits, size)
    value = words[word] >> shift
    if shift + bits > size:
        value |= words[word + 1] << size - shift
    return value & (1 << bits) - 1


def clamped_field(value: Val, bits: int, signed: bool) -> Val:
    """The low `bits` of a signed integer, after saturating it to a signed or unsigned field of that width."""
    lowest, ones = -(1 << bits - 1) * signed, (1 << bits) - 1
    return value.f.math("smin", value.f.math("smax", value, lowest), lowest + ones) & ones


def pack(codes: Val, bits: int) -> Val:
    """Codes of 4, 6 or 8 bits as the bytes of a little-endian stream."""
    group = 8 // math.gcd(bits, 8)  # the fewest codes that fill whole bytes
    spread = codes.to("i8").view(f"i{8 * group}")
    joined = reduce(operator.or_, (field([spread], i, 8) << i * bits for i in range(group)))
    return joined.view("i8").shuffle(i for i in range(codes.count) if i % group < group * bits // 8)


def unpack(stream: Val, bits: int) -> Val:
    """The inverse of `pack`."""
    group = 8 // math.gcd(bits, 8)
    size = group * bits // 8
    picks = (start + min(i, size - 1) for start in range(0, stream.count, size) for i in range(group))
    joined = stream.shuffle(picks).view(f"i{8 * group}")
    return reduce(operator.or_, (field([joined], i, bits) << i * 8 for i in range(group))).view("i8")


def decode(codes: Val, format: FloatFormat) -> Val:
    """The numbers that integer `codes` stand for, as f32 (or f64). Bits above the format's are ignored."""
    if format.name == "tf32":
        return (codes & -1 << F32.mantissa_bits - format.mantissa_bits).view("float")
    if format.bits >= 16:
        shape = shape_of(format)
        return widen(codes.to(f"i{format.bits}").view(shape.element), shape)
    if not format.has_zero:
        return _decode_power_of_two(codes.to("i32") & 0xFF, format)
    return _decode_through_f16(codes, format)


def _decode_power_of_two(codes: Val, format: FloatFormat) -> Val:
    # Code 0 is 2^-127, a subnormal f32.
    value = codes.f.math("umax", codes << F32.mantissa_bits, 1 << F32.mantissa_bits - 1).view("float")
    return codes.cmp("eq", format.nan_code or 0).select(math.nan, value)


def _decode_through_f16(codes: Val, format: FloatFormat) -> Val:
    """Line the fields up with f16's, so that the host's conversion deals with subnormals, then rebias."""
    shift = 15 - format.exponent_bits - format.mantissa_bits
    top = (codes.to("i16") if format.signed else codes.to("i16") & 0xFF) << shift
    spare = F16.exponent_bits - format.exponent_bits
    magnitude = (top & 0x7FFF) >> spare
    half = top.ashr(spare) & (0x8000 | 0x7FFF >> spare)
    scale = codes.f.const("float", 2.0 ** (F16.bias - format.bias))
    if not spare and not format.has_infinity:
        # The top exponent is finite here but not in f16, so it goes through as half its value.
        highest = magnitude.cmp("uge", F16.infinity_code or 0)
        half = highest.select(half - (1 << F16.mantissa_bits), half)
        scale = highest.select(scale * 2.0, scale)
    if format.specials in ("all_ones", "negative_zero"):
        compared = top | 0x8000 if format.specials == "all_ones" else top
        half = compared.cmp("eq", (format.nan_code or 0) << shift | 0x8000).select(F16.nan_code or 0, half)
    return half.view("half").to("float") * scale


def encode(value: Val, format: FloatFormat, random: Val | None = None, saturate: bool = False) -> Val:
    """f32 values as i32 codes of a format of 16 bits or fewer, with the rules of `FloatFormat.encode`.

    They round to nearest even, or else by adding the top bits of `random` and truncating.
    """
    f, size = value.f, absolute(value)
    dropped = F32.mantissa_bits - format.mantissa_bits
    bits = as_bits(size)
    if random is None:
        normal = (bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)) >> dropped
        # In a number this large, the last place is the format's smallest subnormal.
        anchor = 2.0 ** (format.min_exponent + dropped)
        subnormal = as_bits(size + anchor) - F32.encode(anchor)
    else:
        noise = random >> 32 - dropped
        normal = (bits + noise) >> dropped
        units = size * 2.0**-format.min_exponent * 2.0**F32.mantissa_bits
        subnormal = (units.cast("fptosi", "i32") + noise) >> dropped
    normal -= F32.bias - format.bias << format.mantissa_bits
    code = size.cmp("olt", 2.0**format.min_exponent).select(subnormal, normal)
    too_large = format.encode(math.inf, saturate=saturate)
    code = value.cmp("uno", value).select(format.encode(math.nan), f.math("umin", code, too_large))
    sign = as_bits(value) >> 32 - format.bits & format.sign_bit
    return code | (sign if format.has_negative_zero else code.cmp("eq", 0).select(0, sign))
