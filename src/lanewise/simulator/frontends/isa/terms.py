"""Typed values with operators, in which the rows of ALU instructions name their meanings."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import NamedTuple

from lanewise.simulator.frontends.isa.known_bits import extended, share_no_bits
from lanewise.simulator.graph.nodes import I1, Node, const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.float_modes import without_subnormals
from lanewise.simulator.meaning import Shape

# By the suffixes of mnemonics. `i` is signed, and `u` and `b` are not.
SHAPES = {f"{kind}{bits}": Shape("int", bits) for kind in "iub" for bits in (1, 8, 16, 32, 64, 128)}
SHAPES |= {f"f{bits}": Shape("float", bits) for bits in (16, 32, 64)} | {"bf16": Shape("bfloat", 16)}
FLAG = "b1"


def float_bits(value: float, type: str) -> int:
    if type == "bf16":
        return float_bits(value, "f32") >> 16
    return int.from_bytes(struct.pack({16: "<e", 32: "<f", 64: "<d"}[SHAPES[type].bits], value), "little")


def _is_sum(a: Node, b: Node) -> bool:
    """Unless their `or` folds, as it does with 0 or with two constants."""
    constants = a.constant, b.constant
    return None in constants and 0 not in constants and share_no_bits(a, b)


def _operator(integer: str, real: str = "", swapped: bool = False) -> Callable[[Term, Term | float], Term]:
    def apply(a: Term, other: Term | float) -> Term:
        x, y = (a.like(other), a) if swapped else (a, a.like(other))
        if a.is_float:
            return x.apply(real, y)
        is_sum = integer in ("or", "xor") and a.width >= 32 and _is_sum(x.node, y.node)
        return Term(a.b, a.b.compute("disjoint" if is_sum else integer, a.shape, x.node, y.node), a.type)

    return apply


class Term:
    """Where an operator is given a number or a term of another width, that takes the left term's type."""

    __slots__ = ("b", "node", "type", "shape")

    def __init__(self, b: Builder, node: Node, type: str) -> None:
        self.b, self.node, self.type, self.shape = b, node, type, SHAPES[type]

    __add__, __sub__, __mul__ = _operator("add", "fadd"), _operator("sub", "fsub"), _operator("mul", "fmul")
    __and__, __or__, __xor__, __lshift__ = (
        _operator("and"),
        _operator("or"),
        _operator("xor"),
        _operator("shl"),
    )
    __rsub__, __rlshift__ = _operator("sub", "fsub", swapped=True), _operator("shl", swapped=True)

    def __rshift__(self, amount: Term | int) -> Term:
        name = "ashr" if self.is_signed else "lshr"
        return Term(self.b, self.b.compute(name, self.shape, self.node, self.like(amount).node), self.type)

    def __invert__(self) -> Term:
        return self ^ -1

    def __neg__(self) -> Term:
        return (self.bits ^ 1 << self.width - 1).view(self.type) if self.is_float else 0 - self

    def __abs__(self) -> Term:
        return (self.bits & (1 << self.width - 1) - 1).view(self.type) if self.is_float else self.apply("abs")

    @property
    def width(self) -> int:
        return self.shape.bits

    @property
    def is_float(self) -> bool:
        return self.shape.kind != "int"

    @property
    def is_signed(self) -> bool:
        return self.type[0] == "i"

    @property
    def bits(self) -> Term:
        return self.view(f"u{self.width}")

    def view(self, type: str) -> Term:
        return Term(self.b, self.node, type)

    def like(self, value: Term | float) -> Term:
        if isinstance(value, Term):
            return value if value.width == self.width else value.to(self.type)
        code = float_bits(value, self.type) if self.is_float else int(value) & (1 << self.width) - 1
        return Term(self.b, const(code, self.shape.size), self.type)

    def apply(self, name: str, *others: Term | int, result: str = "") -> Term:
        """The meaning of that name, on this term and the others. A number is an immediate."""
        operands = [(each.node, each.shape) if isinstance(each, Term) else each for each in (self, *others)]
        return Term(
            self.b, self.b.value(name, *operands, result=SHAPES[result or self.type]), result or self.type
        )

    def to(self, type: str) -> Term:
        """Floats round to nearest, and saturate on their way to integers."""
        shape = SHAPES[type]
        if self.is_float and shape.kind != "int":
            return (
                self
                if type == self.type
                else self.apply("fpext" if shape.bits > self.width else "fptrunc", result=type)
            )
        if self.is_float:
            return self.apply("fptosi.sat" if type[0] == "i" else "fptoui.sat", result=type)
        if shape.kind != "int":
            return self.apply("sitofp" if self.is_signed else "uitofp", result=type)
        if (self.width, shape.bits) == (32, 64):
            return Term(self.b, extended(self.b, self.node, self.is_signed), type)
        return Term(self.b, self.b.resize(self.node, self.shape, shape.bits, self.is_signed), type)

    def widened(self) -> Term:
        return self.to(f"{self.type[0]}{2 * self.width}")

    def low(self, count: int) -> Term:
        """Its lowest bits, extended by its type."""
        spare = self.width - count
        return self << spare >> spare if self.is_signed else self & (1 << count) - 1

    def compare(self, predicate: str, other: Term | float) -> Term:
        """LLVM's predicates, but those on integers take their sign from the type."""
        if self.is_float:
            return self.apply(f"fcmp.{predicate}", self.like(other), result=FLAG)
        predicate = predicate if predicate in ("eq", "ne") else "us"[self.is_signed] + predicate
        return Term(self.b, self.b.compare(predicate, self.shape, self.node, self.like(other).node), FLAG)

    def choose(self, chosen: Term, otherwise: Term | float) -> Term:
        assert self.shape == I1
        return Term(self.b, self.b.select(self.node, chosen.node, chosen.like(otherwise).node), chosen.type)

    def min(self, other: Term | float) -> Term:
        return self.apply("minnum" if self.is_float else "us"[self.is_signed] + "min", self.like(other))

    def max(self, other: Term | float) -> Term:
        return self.apply("maxnum" if self.is_float else "us"[self.is_signed] + "max", self.like(other))

    def saturated(self, type: str) -> Term:
        """A signed integer as the nearest value of a narrower type."""
        width = SHAPES[type].bits - (type[0] == "i")
        return self.max(-(1 << width) if type[0] == "i" else 0).min((1 << width) - 1).to(type)

    def beside(self, high: Term) -> Term:
        """Two values packed in one of twice the width."""
        return (self.bits.widened() | high.bits.widened() << self.width).view(f"b{2 * self.width}")

    def flushed(self) -> Term:
        """With a subnormal as zero, whatever the mode."""
        return Term(self.b, without_subnormals(self.b, self.node, self.shape), self.type)


class Row(NamedTuple):
    compute: Callable[..., Term]
    result: str
    sources: tuple[str, ...]
    """One more than the instruction has operands, if it also reads its destination."""
