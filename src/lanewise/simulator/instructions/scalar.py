"""The chip's own arithmetic within one lane: reciprocals, medians, bit fields and byte permutes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

from lanewise.hardware.floats import FloatFormat
from lanewise.simulator.emitter import Function, Val
from lanewise.simulator.graph.nodes import Node
from lanewise.simulator.instructions import math_functions as functions
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.conversions import next_random
from lanewise.simulator.instructions.float_modes import expect_default_overflow
from lanewise.simulator.instructions.formats import (
    F64,
    clamped_field,
    exponent_of,
    field,
    flush,
    format_held,
    shape_of,
)
from lanewise.simulator.instructions.formulas import Formula
from lanewise.simulator.instructions.instruction import (
    Instruction,
)
from lanewise.simulator.instructions.registry import meanings
from lanewise.simulator.instructions.special_functions import host_function
from lanewise.simulator.meaning import Helper, Registers, narrow, widen

# Every formula here is given the format of the op's first operand, and then the operands.


def _any_format(signature: str, compute: Callable[..., Val]) -> Formula:
    return Formula(signature, lambda _, *operands: compute(*operands))


def _transcendental(compute: Callable[[Val], Val]) -> Formula:
    """On f32, this unit of the chip neither reads nor writes subnormals, whatever the kernel's mode."""

    def flushed(format: FloatFormat, x: Val) -> Val:
        return flush(compute(flush(x)).to("float")) if format.name == "f32" else compute(x)

    return Formula("f>f", flushed)


def _of_turns(name: str, x: Val) -> Val:
    """Sine and cosine take their angle in whole turns."""
    x = x.to("double")
    return host_function(name, (x - x.f.math("trunc", x)) * math.tau)


def _median(a: Val, b: Val, c: Val) -> Val:
    """With a NaN among them, the smallest of the others."""
    low, high = partial(a.f.math, "minimumnum"), partial(a.f.math, "maximumnum")
    unordered = a.cmp("uno", b) | c.cmp("uno", c)
    return unordered.select(low(low(a, b), c), high(low(a, b), low(high(a, b), c)))


def _fraction(format: FloatFormat, x: Val) -> Val:
    below_one, rest = 1 - 2.0 ** -(format.mantissa_bits + 1), x - x.f.math("floor", x)
    return rest.cmp("ogt", below_one).select(below_one, rest)


def _in_classes(format: FloatFormat, bits: Val, classes: Val) -> Val:
    """The mask's bits: signalling and quiet NaN, then -inf, -normal, -subnormal, -0, and up again to +inf."""
    size, infinity = bits & format.sign_bit - 1, format.infinity_code or 0
    steps = (size.cmp("uge", start).to("i32") for start in (1, 1 << format.mantissa_bits, infinity))
    rank = reduce(Val.__add__, steps)
    number = bits.cmp("slt", 0).select(5 - rank, 6 + rank)
    number = size.cmp("ugt", infinity).select(size.cmp("uge", format.nan_code or 0).to("i32"), number)
    return (classes >> number).to("i1")


def _two_over_pi(bits: int) -> int:
    """The first `bits` bits of its fraction, by Machin's formula."""
    one = 1 << bits + 64

    def arccotangent(n: int) -> int:
        return sum((-1) ** k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(bits // 4))

    return (one << bits + 1) // (16 * arccotangent(5) - 4 * arccotangent(239))


def _trig_preop(x: Val, segment: Val) -> Val:
    """53 bits of 2/pi, from where they start to matter to the range reduction of `x`."""
    f, known, exponent = x.f, 1201, (exponent_of(x.to("double")) + F64.bias).to("i32")
    start = (segment & 31) * 53 + f.math("smax", exponent - 1077, 0)
    digits = _two_over_pi(known) << 53
    table = f.table("double", (digits >> known - first & (1 << 53) - 1 for first in range(known + 1)))
    offsets = f.math("umin", start, known).to("i64") * 8
    window = f.const(x.to("double").type, 0.0)
    for index in range(x.count):
        window = window.insert(index, (table + offsets[index]).load("double"))
    return functions.ldexp(window, exponent.cmp("sge", 1968).to("i32") * 128 - 53 - start)


def _pair(high: Val, low: Val) -> Val:
    return high.to("i64") << 32 | low.to("i64")


def _permute_bytes(high: Val, low: Val, selectors: Val) -> Val:
    """0 to 7 pick a byte, 8 to 11 spread the sign of byte 1, 3, 5 or 7, 12 gives 0x00 and more 0xFF."""
    result = high.f.const(high.type, 0)
    for position in range(4):
        selector = field([selectors], position, 8)
        is_sign = selector.cmp("uge", 8)
        source = is_sign.select(selector * 2 + 1, selector) & 7
        byte = source.cmp("uge", 4).select(high, low) >> (source & 3) * 8
        byte = is_sign.select((byte << 24).ashr(31), byte)
        byte = selector.cmp("uge", 12).select(selector.cmp("ugt", 12).to("i32", signed=True), byte)
        result |= (byte & 0xFF) << 8 * position
    return result


def _bit_field(signed: bool, value: Val, offset: Val, width: Val) -> Val:
    last = value.bits - 1
    offset, width = offset.to(value.element) & last, width.to(value.element) & last
    shift = Val.ashr if signed else Val.__rshift__
    spare = -width & last
    return width.cmp("eq", 0).select(0, shift(shift(value, offset) << spare, spare))


def _multiply_24(signed: bool, shift: int, a: Val, b: Val) -> Val:
    return (a.to("i24").to("i64", signed) * b.to("i24").to("i64", signed)).ashr(shift)


def _first_unlike_sign(x: Val) -> Val:
    """Counted from the top; -1 if all bits are alike."""
    unlike = x ^ x.ashr(31)
    return unlike.cmp("eq", 0).select(-1, x.f.intrinsic("ctlz", unlike, x.f.const("i1", 0)))


def _legacy_factors(a: Val, b: Val) -> tuple[Val, Val]:
    """In the legacy forms, zero times anything is +0."""
    zero = a.cmp("oeq", 0.0) | b.cmp("oeq", 0.0)
    return zero.select(0.0, a), zero.select(0.0, b)


def _multiply_then_add(format: FloatFormat, a: Val, b: Val, c: Val) -> Val:
    def settled(value: Val) -> Val:
        return flush(widen(narrow(value, shape_of(format)), shape_of(format)), format)

    return settled(settled(settled(a) * settled(b)) + settled(c))


def _by_truth_table(a: Val, b: Val, c: Val, table: Val) -> Val:
    """Each bit of the result is bit 4a + 2b + c of the table."""
    result = a.f.const(a.type, 0)
    for row in range(8):
        x, y, z = (value if row & weight else ~value for value, weight in ((a, 4), (b, 2), (c, 1)))
        result |= x & y & z & (table >> row).to("i1").to(a.element, signed=True)
    return result


def _shift_and_pack(signed: bool, low: Val, high: Val, amount: Val) -> Val:
    low, high = (clamped_field(value.ashr(amount & 31), 8, signed) for value in (low, high))
    return low | high << 8


def _differences(bits: int, shift: int, skips_zero: bool, a: Val, b: Val, total: Val) -> Val:
    """Adds the absolute differences of the fields."""
    for position in range(32 // bits):
        x, y = field([a], position, bits), field([b], position, bits)
        difference = a.f.math("umax", x, y) - a.f.math("umin", x, y)
        total += (y.cmp("eq", 0).select(0, difference) if skips_zero else difference) << shift
    return total


def _byte_means(a: Val, b: Val, rounding: Val) -> Val:
    x, y, up = (value.view("i8").to("i16") for value in (a, b, rounding))
    return (x + y + (up & 1) >> 1).to("i8").view("i32")


FORMULAS: dict[str, Formula] = {
    "rcp": _transcendental(lambda x: 1.0 / x),
    "rsq": _transcendental(functions.rsqrt),
    "sqrt": _transcendental(lambda x: x.f.math("sqrt", x)),
    "exp2": _transcendental(functions.exp2),
    "log": _transcendental(functions.log2),
    "tanh": _any_format("f>f", functions.tanh),
    "sin": _any_format("f>f", partial(_of_turns, "sin")),
    "cos": _any_format("f>f", partial(_of_turns, "cos")),
    "fdiv.fast": _any_format("ff>f", lambda a, b: a / flush(b)),
    "trig.preop": _any_format("fw>f", _trig_preop),
    "fmed3": _any_format("fff>f", _median),
    "fract": Formula("f>f", _fraction),
    "class": Formula("bw>i", _in_classes),
    "frexp.mant": _any_format("f>f", lambda x: functions.frexp(x)[0]),
    "frexp.exp": _any_format("f>i", lambda x: functions.frexp(x)[1]),
    "fmul.legacy": _any_format("ff>f", lambda a, b: Val.__mul__(*_legacy_factors(a, b))),
    "fma.legacy": _any_format("fff>f", lambda a, b, c: a.f.math("fma", *_legacy_factors(a, b), c)),
    "perm": _any_format("www>w", _permute_bytes),
    "alignbyte": _any_format("www>w", lambda high, low, n: _pair(high, low) >> (n & 3).to("i64") * 8),
    "ubfe": _any_format("iww>i", partial(_bit_field, False)),
    "sbfe": _any_format("iww>i", partial(_bit_field, True)),
    "sffbh": _any_format("w>w", _first_unlike_sign),
    "mul.u24": _any_format("ww>i", partial(_multiply_24, False, 0)),
    "mul.i24": _any_format("ww>i", partial(_multiply_24, True, 0)),
    "mulhi.u24": _any_format("ww>w", partial(_multiply_24, False, 32)),
    "mulhi.i24": _any_format("ww>w", partial(_multiply_24, True, 32)),
    "bitop3": _any_format("iiiw>i", _by_truth_table),
    "ashr.pk.i8.i32": _any_format("www>i", partial(_shift_and_pack, True)),
    "ashr.pk.u8.i32": _any_format("www>i", partial(_shift_and_pack, False)),
    "sad.u8": _any_format("www>w", partial(_differences, 8, 0, False)),
    "sad.hi.u8": _any_format("www>w", partial(_differences, 8, 16, False)),
    "sad.u16": _any_format("www>w", partial(_differences, 16, 0, False)),
    "msad.u8": _any_format("www>w", partial(_differences, 8, 0, True)),
    "lerp": _any_format("www>w", _byte_means),
    "fmad.ftz": Formula("fff>f", _multiply_then_add),
    "prng.b32": _any_format("w>w", next_random),
}


@meanings({f"amdgcn.{name}": name for name in FORMULAS})
def by_formula(b: Builder, i: Instruction, name: str) -> Node:
    if name in ("rcp", "exp2"):  # The others cannot overflow.
        expect_default_overflow(b, i)
    shadow = Helper(_permute_shadows) if name == "perm" else None
    return FORMULAS[name].run(b, i, Helper(_evaluate, (name,)), shadow)


def _evaluate(f: Function, r: Registers, name: str) -> None:
    FORMULAS[name].write(f, r, format_held(r.operands[0].shape))


def _permute_shadows(f: Function, r: Registers) -> None:
    """Kernels use `perm` to drop bytes of padding, so only the bytes that it picks count."""
    high, low, unknown = (slot.read("i8") for slot in r.shadows)
    selectors = r.operands[2].read("i8")
    constant = selectors.cmp("uge", 12).select(12, selectors)
    picked = _permute_bytes(high.view("i32"), low.view("i32"), constant.view("i32"))
    r.results[0].write(picked.view("i8") | unknown.cmp("ne", 0).to("i8", signed=True))
