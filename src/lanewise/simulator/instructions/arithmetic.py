"""LLVM's arithmetic, comparisons and casts."""

from __future__ import annotations

from functools import reduce

from lanewise.hardware.floats import FORMATS
from lanewise.simulator.graph.nodes import I1, Node
from lanewise.simulator.instructions import elementwise
from lanewise.simulator.instructions.builder import Builder, packed_size, splat
from lanewise.simulator.instructions.float_modes import flushed, in_modes
from lanewise.simulator.instructions.instruction import (
    Instruction,
    Value,
)
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.meaning import Shape

_MANTISSA_BITS = {("float", 16): 10, ("bfloat", 16): 7, ("float", 32): 23, ("float", 64): 52}


def as_integer(shape: Shape) -> Shape:
    return shape._replace(kind="int")


@meaning("canonicalize")
def canonical_form(b: Builder, i: Instruction) -> Node:
    return flushed(b, i.args[0], i.result)


@meaning("freeze expect expect.with.probability ssa.copy arithmetic.fence threadlocal.address")
@meaning(
    "launder.invariant.group strip.invariant.group amdgcn.wwm amdgcn.strict.wwm amdgcn.wqm amdgcn.softwqm"
)
def identity(b: Builder, i: Instruction) -> Value:
    return i.operands[0]


_ON_ONE_OPERAND = ("abs", "ctlz", "cttz")  # The second only says what is poison.
_OPERATIONS = (*elementwise.RULES, *elementwise.CONVERSIONS, "disjoint")
_COMPARISONS = [name for name in _OPERATIONS if name.startswith(("icmp.", "fcmp."))]
_FLOATS = ("f16", "f32", "f64")


@meanings(
    {name: name for name in _OPERATIONS if name not in (*_COMPARISONS, "fptosi", "fptoui")}
    | {"fmuladd": "fma", "fptosi.sat": "fptosi", "fptoui.sat": "fptoui"}
    | {f"@__ocml_{name}_{type}": "fma" for name in ("fma", "fmuladd", "mad") for type in (*_FLOATS, "2f16")}
)
def on_each_element(b: Builder, i: Instruction, name: str) -> Node:
    return in_modes(b, i, name, i.args[:1] if name in _ON_ONE_OPERAND else i.args)


@meaning(*(f"@__ocml_nextafter_{type}" for type in _FLOATS))
def next_float(b: Builder, i: Instruction) -> Node:
    """Floats of one sign are in the order of their bits."""
    (x, goal), shape, bits = i.args, i.result, as_integer(i.result)
    sign = 1 << (shape.bits - 1)
    inwards = b.compute("xor", I1, b.compare("ogt", shape, x, goal), b.compare("slt", bits, x, 0))
    moved = b.compute("add", bits, x, b.select(inwards, splat(-1, bits), splat(1, bits)))
    smallest = b.compute("or", bits, b.compute("and", bits, goal, sign), 1)
    moved = b.select(b.compare("oeq", shape, x, 0), smallest, moved)
    moved = b.select(b.compare("oeq", shape, x, goal), goal, moved)
    return b.select(b.compare("uno", shape, x, goal), b.compute("fadd", shape, x, goal), moved)


@meanings({"fptosi": True, "fptoui": False})
def float_to_integer(b: Builder, i: Instruction, is_signed: bool) -> Node:
    """LLVM leaves what is out of range undefined. This is what its code gives: only the chip's own widths saturate."""
    shape, bits = i.shape(), i.result.bits
    if bits == 64 and shape.element != "half":
        return _to_two_words(b, i.arg(0), shape, is_signed)
    own = bits if bits > 64 else 16 if shape.element == "half" and bits <= 16 else 32
    is_signed |= bits not in (16, 32) and bits < own
    between = i.result._replace(bits=own)
    value = b.compute("fptosi" if is_signed else "fptoui", shape, i.arg(0), result=between)
    return b.resize(value, between, bits, is_signed)


def _to_two_words(b: Builder, x: Node, shape: Shape, is_signed: bool) -> Node:
    """Each word is converted by itself. A signed f32 goes by its magnitude."""
    real = Shape("float", max(shape.bits, 32), shape.count)
    word, long = (Shape("int", bits, shape.count) for bits in (32, 64))
    format, by_magnitude = FORMATS[f"f{real.bits}"], is_signed and real.bits == 32
    x = whole = b.compute("ftrunc", real, x if shape == real else b.compute("fpext", shape, x, result=real))
    if by_magnitude:
        x = b.compute("and", word, x, format.sign_bit - 1)
    upper = b.compute("floor", real, b.compute("fmul", real, x, format.encode(2.0**-32)))
    lower = b.compute("fma", real, upper, format.encode(-(2.0**32)), x)
    high = b.compute("fptosi" if is_signed and not by_magnitude else "fptoui", real, upper, result=word)
    low = b.resize(b.compute("fptoui", real, lower, result=word), word, 64)
    value = b.compute("or", long, b.compute("shl", long, b.resize(high, word, 64), 32), low)
    if not by_magnitude:
        return value
    sign = b.resize(b.compute("ashr", word, whole, 31), word, 64, signed=True)
    return b.compute("sub", long, b.compute("xor", long, value, sign), sign)


@meanings({"lround llround": "round", "lrint llrint": "rint"})
def rounding_to_integer(b: Builder, i: Instruction, rounding: str) -> Node:
    return b.compute("fptosi", i.shape(), b.compute(rounding, i.shape(), *i.args), result=i.result)


@meaning(*_COMPARISONS)
def comparison(b: Builder, i: Instruction) -> Node:
    shape = i.shape()
    operands = [flushed(b, arg, shape) for arg in i.args]
    return b.compute(i.name, shape, *operands, result=Shape("int", 1, shape.count))


@meaning("select")
def select(b: Builder, i: Instruction) -> Node:
    if i.shape().count == 1:
        return b.select(*i.args)
    return b.compute("select", Shape("int", 8 * i.result.element_size, i.result.count), *i.args)


@meaning("bitcast")
def bitcast(b: Builder, i: Instruction) -> Value:
    if i.shapes[0] == i.results[0]:
        return i.operands[0]
    assert packed_size(i.shape()) == packed_size(i.result)
    return b.from_bytes(b.to_bytes(i.arg(0), i.shape()), i.result)


@meaning("fneg")
def negation(b: Builder, i: Instruction) -> Node:
    return b.compute("xor", as_integer(i.shape()), i.arg(0), 1 << i.shape().bits - 1)


@meaning("fabs")
def magnitude(b: Builder, i: Instruction) -> Node:
    return b.compute("and", as_integer(i.shape()), i.arg(0), (1 << i.shape().bits - 1) - 1)


@meaning("copysign")
def with_sign(b: Builder, i: Instruction) -> Node:
    shape = as_integer(i.shape())
    return b.compute("or", shape, magnitude(b, i), b.compute("and", shape, i.arg(1), 1 << shape.bits - 1))


@meaning("is.fpclass")
def class_test(b: Builder, i: Instruction) -> Node:
    """Each class is a range of bit patterns. NaNs of both signs share a flag."""
    shape, mantissa = as_integer(i.shape()), _MANTISSA_BITS[i.shape()[:2]]
    sign, normal = 1 << (shape.bits - 1), 1 << mantissa
    infinity, quiet = sign - normal, sign - normal // 2
    finite = [(0, 1), (1, normal), (normal, infinity), (infinity, infinity + 1)]
    classes = [
        [(start + s, end + s) for s in (0, sign)] for start, end in ((infinity + 1, quiet), (quiet, sign))
    ]
    classes += [[(start + sign, end + sign)] for start, end in reversed(finite)] + [[each] for each in finite]
    tests = [
        b.compare("ult", shape, b.compute("sub", shape, i.args[0], start), end - start)
        for flag, ranges in enumerate(classes)
        if i.immediate(1) >> flag & 1
        for start, end in ranges
    ]
    return reduce(lambda x, y: b.compute("or", i.result, x, y), tests, splat(0, i.result))


@meanings(
    {f"{sign}{name}.with.overflow": (name, sign == "s") for sign in "su" for name in ("add", "sub", "mul")}
)
def with_overflow(b: Builder, i: Instruction, how: tuple[str, bool]) -> tuple[Node, Node]:
    shape, (name, signed) = i.shape(), how
    wide = shape._replace(bits=2 * shape.bits)
    exact = b.compute(name, wide, *(b.resize(arg, shape, wide.bits, signed) for arg in i.args))
    wrapped = b.resize(exact, wide, shape.bits)
    return wrapped, b.compare("ne", wide, exact, b.resize(wrapped, shape, wide.bits, signed))


@meanings({"sshl.sat": True, "ushl.sat": False})
def saturating_shift(b: Builder, i: Instruction, signed: bool) -> Node:
    shape, (value, amount) = i.shape(), i.args
    shifted = b.compute("shl", shape, value, amount)
    exact = b.compare("eq", shape, b.compute("ashr" if signed else "lshr", shape, shifted, amount), value)
    limit = splat(-1, shape)
    if signed:
        limit = b.compute(
            "xor", shape, b.compute("ashr", shape, value, shape.bits - 1), (1 << shape.bits - 1) - 1
        )
    return b.compute("select", shape, exact, shifted, limit)
