"""Rules for constants, arithmetic, comparisons and casts."""

from __future__ import annotations

from functools import reduce
from typing import Any

from lanewise.dialects.llvm.layout import size_of
from lanewise.dialects.llvm.types import ArrayType, StructType
from lanewise.ir.attributes import ArrayAttr, DenseElementsAttr, FloatAttr, StringAttr
from lanewise.ir.types import Type
from lanewise.simulator.frontends.llvm.builder import (
    Builder,
    Instruction,
    Tree,
    grow,
    members,
    packed_size,
    rule,
    shape_of,
    shapes_of,
    splat,
)
from lanewise.simulator.frontends.llvm.float_modes import flushed, in_modes
from lanewise.simulator.graph.nodes import I1, Node, const
from lanewise.simulator.instructions import elementwise
from lanewise.simulator.meaning import Shape

_MANTISSA_BITS = {("float", 16): 10, ("bfloat", 16): 7, ("float", 32): 23, ("float", 64): 52}


def as_integer(shape: Shape) -> Shape:
    return shape._replace(kind="int")


def _codes(attribute: Any) -> tuple[int, ...]:
    if isinstance(attribute, DenseElementsAttr):
        return attribute.all_codes
    if isinstance(attribute, StringAttr):
        return tuple(attribute.data)
    return (attribute.code if isinstance(attribute, FloatAttr) else attribute.value,)


def _from_codes(codes: Any, shape: Shape) -> Node:
    size, mask = shape.element_size, (1 << shape.bits) - 1
    data = b"".join([(next(codes) & mask).to_bytes(size, "little") for _ in range(shape.count)])
    return const(int.from_bytes(data, "little"), shape.size)


def constant_value(attribute: Any, type: Type) -> Tree:
    shapes = shapes_of(type)
    if isinstance(attribute, ArrayAttr):
        return tuple(
            constant_value(item, member) for item, (member, _) in zip(attribute.value, members(type))
        )
    codes = iter(_codes(attribute))
    return grow(shapes, lambda shape: _from_codes(codes, shape))


def constant_bytes(b: Builder, attribute: Any, type: Any) -> bytes:
    """The attribute as it lies in memory. Unlike a value, it may be of any size."""
    if isinstance(attribute, ArrayAttr):
        data = bytearray(size_of(type))
        for item, (member, offset) in zip(attribute.value, members(type)):
            data[offset : offset + size_of(member)] = constant_bytes(b, item, member)
        return bytes(data)
    item = type
    while isinstance(item, ArrayType):
        item = item.item
    shape, codes = shape_of(item), iter(_codes(attribute))
    items = (b.to_bytes(_from_codes(codes, shape), shape) for _ in range(size_of(type) // size_of(item)))
    return b"".join([node.bits.to_bytes(size_of(item), "little") for node in items])


def value_bytes(b: Builder, value: Tree, type: Type) -> bytes | None:
    """A value as it lies in memory, if it is constant."""
    if not isinstance(type, ArrayType | StructType):
        bits = b.to_bytes(value, shape_of(type)).constant
        return None if bits is None else bits.to_bytes(size_of(type), "little")
    data = bytearray(size_of(type))
    for part, (member, offset) in zip(value, members(type)):
        if (inner := value_bytes(b, part, member)) is None:
            return None
        data[offset : offset + len(inner)] = inner
    return bytes(data)


@rule("mlir.constant")
def read_constant(b: Builder, i: Instruction) -> Tree:
    return constant_value(i.op.attrs["value"], i.op.results[0].type)


@rule("mlir.zero mlir.undef mlir.poison")
def read_zero(b: Builder, i: Instruction) -> Tree:
    return grow(shapes_of(i.op.results[0].type), lambda shape: const(0, shape.size))


@rule("canonicalize")
def read_canonical_form(b: Builder, i: Instruction) -> Node:
    return flushed(b, i.args[0], i.result)


@rule("freeze expect expect.with.probability ssa.copy arithmetic.fence threadlocal.address")
@rule("launder.invariant.group strip.invariant.group amdgcn.wwm amdgcn.strict.wwm amdgcn.wqm amdgcn.softwqm")
def read_identity(b: Builder, i: Instruction) -> Tree:
    return i.args[0]


@rule(*(name for name in elementwise.RULES | elementwise.CONVERSIONS if "cmp." not in name))
def read_elementwise(b: Builder, i: Instruction) -> Node:
    name = "disjoint" if i.name == "or" and "isDisjoint" in i.op.attrs else i.name
    return in_modes(b, i, name, i.args[:1] if name in ("abs", "ctlz", "cttz") else i.args)


@rule("fmuladd fptosi.sat fptoui.sat")
def read_synonym(b: Builder, i: Instruction) -> Node:
    return in_modes(b, i, "fma" if i.name == "fmuladd" else i.name[:-4], i.args)


@rule(*(f"__ocml_{name}_f{bits}" for name in ("fma", "fmuladd", "mad") for bits in (16, 32, 64)))
def read_library_fma(b: Builder, i: Instruction) -> Node:
    return in_modes(b, i._replace(name="fma"), "fma", i.args)


@rule(*(f"__ocml_nextafter_f{bits}" for bits in (16, 32, 64)))
def read_next_float(b: Builder, i: Instruction) -> Node:
    """Floats of one sign are in the order of their bits."""
    (x, goal), shape, bits = i.args, i.result, as_integer(i.result)
    sign = 1 << (shape.bits - 1)
    inwards = b.compute("xor", I1, b.compare("ogt", shape, x, goal), b.compare("slt", bits, x, 0))
    moved = b.compute("add", bits, x, b.select(inwards, splat(-1, bits), splat(1, bits)))
    smallest = b.compute("or", bits, b.compute("and", bits, goal, sign), 1)
    moved = b.select(b.compare("oeq", shape, x, 0), smallest, moved)
    moved = b.select(b.compare("oeq", shape, x, goal), goal, moved)
    return b.select(b.compare("uno", shape, x, goal), b.compute("fadd", shape, x, goal), moved)


@rule("lround llround lrint llrint")
def read_rounding_to_integer(b: Builder, i: Instruction) -> Node:
    rounded = b.compute(i.name.lstrip("l"), i.shape(), *i.args)
    return b.compute("fptosi", i.shape(), rounded, result=i.result)


@rule("icmp fcmp")
def read_comparison(b: Builder, i: Instruction) -> Node:
    return b.compare(i.op.predicate.strip("_"), i.shape(), *(flushed(b, arg, i.shape()) for arg in i.args))


@rule("select")
def read_select(b: Builder, i: Instruction) -> Tree:
    if i.shape().count == 1:
        return b.select(*i.args)
    return b.compute("select", Shape("int", 8 * i.result.element_size, i.result.count), *i.args)


@rule("bitcast")
def read_bitcast(b: Builder, i: Instruction) -> Tree:
    if i.op.operands[0].type is i.op.results[0].type:
        return i.args[0]
    assert packed_size(i.shape()) == packed_size(i.result)
    return b.from_bytes(b.to_bytes(i.args[0], i.shape()), i.result)


@rule("fneg fabs copysign")
def read_sign_change(b: Builder, i: Instruction) -> Node:
    shape = as_integer(i.shape())
    sign = 1 << (shape.bits - 1)
    if i.name == "fneg":
        return b.compute("xor", shape, i.args[0], sign)
    magnitude = b.compute("and", shape, i.args[0], sign - 1)
    return (
        b.compute("or", shape, magnitude, b.compute("and", shape, i.args[1], sign))
        if i.args[1:]
        else magnitude
    )


@rule("is.fpclass")
def read_class_test(b: Builder, i: Instruction) -> Node:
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
        if i.constant(1) >> flag & 1
        for start, end in ranges
    ]
    return reduce(lambda x, y: b.compute("or", i.result, x, y), tests, splat(0, i.result))


@rule(*(f"{sign}{name}.with.overflow" for sign in "su" for name in ("add", "sub", "mul")))
def read_with_overflow(b: Builder, i: Instruction) -> Tree:
    shape, signed = i.shape(), i.name[0] == "s"
    wide = shape._replace(bits=2 * shape.bits)
    exact = b.compute(i.name[1:4], wide, *(b.resize(arg, shape, wide.bits, signed) for arg in i.args))
    wrapped = b.resize(exact, wide, shape.bits)
    return wrapped, b.compare("ne", wide, exact, b.resize(wrapped, shape, wide.bits, signed))


@rule("sshl.sat ushl.sat")
def read_saturating_shift(b: Builder, i: Instruction) -> Node:
    shape, signed, (value, amount) = i.shape(), i.name[0] == "s", i.args
    shifted = b.compute("shl", shape, value, amount)
    exact = b.compare("eq", shape, b.compute("ashr" if signed else "lshr", shape, shifted, amount), value)
    limit = splat(-1, shape)
    if signed:
        limit = b.compute(
            "xor", shape, b.compute("ashr", shape, value, shape.bits - 1), (1 << shape.bits - 1) - 1
        )
    return b.compute("select", shape, exact, shifted, limit)
