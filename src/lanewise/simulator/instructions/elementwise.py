"""LLVM's operations on single elements, written once for uniform scalars and for whole slots.

None of them traps. Where LLVM leaves the result undefined, they give what the chip's instruction does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise.hardware.floats import FORMATS, FloatFormat
from lanewise.simulator.emitter import Function, Val, vec
from lanewise.simulator.meaning import Registers, Shape, Slot, narrow, widen

Rule = Callable[..., Val]
_EXACT_IN_FLOAT = FORMATS["f32"].mantissa_bits + 1


def _binary(opcode: str) -> Rule:
    return lambda a, b: a.f.binary(opcode, a, b)


def _intrinsic(name: str) -> Rule:
    return lambda *operands: operands[0].f.math(name, *operands)


def _defined_everywhere(name: str) -> Rule:
    return lambda a: a.f.intrinsic(name, a, a.f.const("i1", 0))


def _comparison(predicate: str) -> Rule:
    return lambda a, b: a.cmp(predicate, b)


def _shift(opcode: str) -> Rule:
    def shift(a: Val, amount: Val) -> Val:
        if a.bits & (a.bits - 1):
            return a.f.binary(opcode, a, a.f.math("umin", amount, a.bits - 1))
        return a.f.binary(opcode, a, amount & (a.bits - 1))

    return shift


def _without_library(bits: int) -> str:
    """Up to 128 bits, LLVM leaves division and conversion to routines that the process may lack."""
    return f"i{192 if 64 < bits <= 128 else bits}"


def _widened(value: Val, signed: bool) -> Val:
    if (wide := value.to(_without_library(value.bits), signed)) is value:
        return value
    (hidden := value.f.scratch(wide.bits // 8 * max(wide.count, 1))).store(wide)
    # Without `volatile`, LLVM narrows it again.
    return value.f.emit(wide.type, f"load volatile {wide.type}, {hidden}, align 1")


def _division(signed: bool, remainder: bool) -> Rule:
    def divide(a: Val, b: Val) -> Val:
        traps = b.cmp("eq", 0)
        if signed:
            traps |= b.cmp("eq", -1) & a.cmp("eq", 1 << (a.bits - 1))
        b = traps.select(1, b)
        if a.count and a.bits <= 32:  # Exact in f64, for which hosts have a vector instruction.
            quotient = (a.to("double", signed) / b.to("double", signed)).cast(
                f"fpto{'us'[signed]}i", a.element
            )
            return a - quotient * b if remainder else quotient
        x, y = (_widened(operand, signed) for operand in (a, b))
        return a.f.binary("us"[signed] + ("rem" if remainder else "div"), x, y).to(a.element)

    return divide


def _extreme(largest: bool, spreads_nan: bool) -> Rule:
    """The chips order -0 below +0, which LLVM's maxnum on the host need not."""

    def pick(a: Val, b: Val) -> Val:
        x, y = a.view(f"i{a.bits}"), b.view(f"i{a.bits}")
        tie = (x & y if largest else x | y).view(a.element)
        ordered = a.cmp("oeq", b).select(tie, a.cmp("ogt" if largest else "olt", b).select(a, b))
        return a.cmp("uno", a).select(a, ordered) if spreads_nan else b.cmp("uno", b).select(a, ordered)

    return pick


def _to_integer(a: Val, result: Shape, signed: bool) -> Val:
    """Saturates, and gives 0 for NaN."""
    a, magnitude = a.to("double") if result.bits > 64 else a, min(result.bits - signed, 1023)
    low = -(1 << magnitude) * signed
    inside = a.cmp("ogt", float(low)) & a.cmp("olt", float(1 << magnitude))
    value = inside.select(a, 0).cast(f"fpto{'us'[signed]}i", _without_library(result.bits))
    return a.cmp("oge", float(1 << magnitude)).select(
        (1 << magnitude) - 1, a.cmp("ole", float(low)).select(low, value)
    )


def _to_float(a: Val, result: Shape, signed: bool) -> Val:
    if result.kind == "bfloat" and a.bits > _EXACT_IN_FLOAT:  # Rounded to odd first, so that f32 holds it.
        zeros = RULES["ctlz"]((RULES["abs"](a) if signed else a) | 1)
        low = a.f.binary("lshr", a | -1, zeros) >> _EXACT_IN_FLOAT
        a = (a | (a & low) + low) & (low ^ -1)
    return _widened(a, signed).to("double" if result.bits == 64 else "float", signed)


def _flush(format: FloatFormat) -> Rule:
    """On a float's bits: a subnormal becomes the zero of its sign."""
    exponent = format.sign_bit - (1 << format.mantissa_bits)
    return lambda a: (a & exponent).cmp("eq", 0).select(a & format.sign_bit, a)


def _three_way(sign: str) -> Rule:
    return lambda a, b: a.cmp(f"{sign}gt", b).to("i8") - a.cmp(f"{sign}lt", b).to("i8")


_WRAPPING = "add sub mul and or xor fadd fsub fmul fdiv frem"
_INTRINSICS = (
    "smin smax umin umax ctpop bitreverse bswap fshl fshr sadd.sat uadd.sat ssub.sat usub.sat "
    "sqrt floor ceil rint nearbyint round roundeven fma"
)
RULES: dict[str, Rule] = {
    **{name: _binary(name) for name in _WRAPPING.split()},
    **{name: _intrinsic(name) for name in _INTRINSICS.split()},
    **{name: _defined_everywhere(name) for name in ("abs", "ctlz", "cttz")},
    **{name: _shift(name) for name in ("shl", "lshr", "ashr")},
    **{
        f"icmp.{name}": _comparison(name)
        for name in ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
    },
    **{
        f"fcmp.{o}{name}": _comparison(o + name)
        for o in "ou"
        for name in ["eq", "ne", "lt", "le", "gt", "ge"]
    },
    **{f"fcmp.{name}": _comparison(name) for name in ("ord", "uno", "true", "false")},
    **{f"{sign}div": _division(sign == "s", False) for sign in "su"},
    **{f"{sign}rem": _division(sign == "s", True) for sign in "su"},
    **{f"{sign}cmp": _three_way(sign) for sign in "su"},
    **{f"max{kind}": _extreme(True, kind == "imum") for kind in ("num", "imum", "imumnum")},
    **{f"min{kind}": _extreme(False, kind == "imum") for kind in ("num", "imum", "imumnum")},
    "ftrunc": _intrinsic("trunc"),
    **{f"flush.{name}": _flush(FORMATS[name]) for name in ("f16", "bf16", "f32", "f64")},
}
CONVERSIONS: dict[str, Callable[[Val, Shape], Val]] = {
    "trunc": lambda a, result: a.to(f"i{result.bits}"),
    "zext": lambda a, result: a.to(f"i{result.bits}"),
    "sext": lambda a, result: a.to(f"i{result.bits}", signed=True),
    "fpext": lambda a, result: a,
    "fptrunc": lambda a, result: a,
    "sitofp": lambda a, result: _to_float(a, result, signed=True),
    "uitofp": lambda a, result: _to_float(a, result, signed=False),
    "fptosi": lambda a, result: _to_integer(a, result, signed=True),
    "fptoui": lambda a, result: _to_integer(a, result, signed=False),
}
_BITWISE = ("and", "or", "xor")
_ONE_AT_A_TIME = ("frem", "sdiv", "udiv", "srem", "urem")


def evaluate(name: str, operands: Sequence[Val], shape: Shape, result: Shape) -> Val:
    """Apply an operation to elements held as `shape.element`. The result is held as `result.element`."""
    if name == "select":
        return operands[0].cmp("ne", 0).select(operands[1], operands[2])
    if name in _BITWISE:
        return RULES[name](*operands)
    if shape.kind == "int":
        values = [operand.to(f"i{shape.bits}") for operand in operands]
    else:
        values = [widen(operand, shape) for operand in operands]
    if name == "fma" and shape.element == "half":  # f32 would round the sum before f16 does.
        values = [value.to("double") for value in values]
    value = CONVERSIONS[name](values[0], result) if name in CONVERSIONS else RULES[name](*values)
    if result.kind != "int":
        return narrow(value, result)
    return value.to(f"i{result.bits}", signed=name in ("scmp", "ucmp")).to(result.element)


def _chunk(slot: Slot, first: Val, count: int) -> Val:
    if slot.lanes == 1:
        return slot.address.load(slot.shape.element).splat(count)
    return (slot.address + first * slot.shape.element_size).load(vec(slot.shape.element, count))


def _in_chunks(f: Function, r: Registers, count: int, compute: Callable[[Val], Val]) -> None:
    result = r.results[0]
    with f.loop(r.lanes * result.shape.count, step=count) as first:
        (result.address + first * result.shape.element_size).store(compute(first))


def apply(f: Function, r: Registers, name: str) -> None:
    shape, result = r.operands[-1].shape, r.results[0].shape
    widest = max(shape.bits, result.bits)
    scalarised = widest > 64 or (name in _ONE_AT_A_TIME and (widest > 32 or shape.kind != "int"))
    count = 2 if scalarised else r.lanes
    _in_chunks(
        f, r, count, lambda at: evaluate(name, [_chunk(s, at, count) for s in r.operands], shape, result)
    )


def apply_to_shadows(f: Function, r: Registers, name: str) -> None:
    """A shadow bit follows its own bit where it can, and otherwise spreads over the element."""
    shape, result = r.operands[-1].shape, r.results[0].shape
    element = f"i{8 * result.element_size}"

    def bits(slots: list[Slot], first: Val) -> list[Val]:
        return [_chunk(slot, first, 16).view(f"i{8 * slot.shape.element_size}") for slot in slots]

    def spread(shadows: list[Val]) -> Val:
        flags = shadows[0].cmp("ne", 0)
        for shadow in shadows[1:]:
            flags |= shadow.cmp("ne", 0)
        return flags.to(f"i{result.bits}", signed=True).to(element)

    def compute(first: Val) -> Val:
        values, shadows = bits(r.operands, first), bits(r.shadows, first)
        if name in ("trunc", "zext", "sext"):
            return evaluate(name, shadows, shape, result)
        if name in ("shl", "lshr", "ashr"):
            return evaluate(name, [shadows[0], values[1]], shape, result) | spread(shadows[1:])
        if name == "select":
            return evaluate(name, [values[0], *shadows[1:]], shape, result) | spread(shadows[:1])
        if name in ("add", "sub", "mul"):  # Carries only go up.
            either = shadows[0] | shadows[1]
            if name == "mul":  # Any integer times a defined zero is zero.
                is_zero = (values[0] | shadows[0]).cmp("eq", 0) | (values[1] | shadows[1]).cmp("eq", 0)
                either = is_zero.select(0, either)
            return either | -either
        if name not in _BITWISE:
            return spread(shadows)
        if name == "xor":
            return shadows[0] | shadows[1]
        a, b = values if name == "and" else [~value for value in values]
        return (shadows[0] & (b | shadows[1])) | (shadows[1] & a)

    _in_chunks(f, r, 16, compute)
