"""Recovers the sums that a compiler wrote as `or`, so that an address splits into per-lane and uniform parts."""

from __future__ import annotations

from lanewise.simulator.graph.nodes import I32, I64, Node, Opcode
from lanewise.simulator.instructions.builder import Builder

_DEEPEST = 8


def possible_bits(node: Node, depth: int = _DEEPEST) -> int:
    """Those that may be set."""
    every, name = (1 << 8 * node.size) - 1, node.computes
    if node.op is Opcode.CONST:
        return node.bits
    if not depth or name not in (
        "and",
        "or",
        "xor",
        "disjoint",
        "add",
        "mul",
        "shl",
        "lshr",
        "zext",
        "trunc",
    ):
        return every
    a, amount = possible_bits(node.args[0], depth - 1), node.args[-1].constant
    if name in ("zext", "trunc"):
        return a & every
    if name in ("shl", "lshr"):
        if amount is None:
            return every
        return (a << amount % (8 * node.size) if name == "shl" else a >> amount % (8 * node.size)) & every
    b = possible_bits(node.args[1], depth - 1)
    if name == "mul":
        return (1 << (a * b).bit_length()) - (a & -a) * (b & -b) & every if a and b else 0
    if name == "add" and a & b:
        return (1 << (a + b).bit_length()) - ((a | b) & -(a | b)) & every
    return a & b if name == "and" else a | b


def share_no_bits(a: Node, b: Node) -> bool:
    return not possible_bits(a) & possible_bits(b)


def summands(node: Node, depth: int = 3) -> list[Node]:
    return (
        [term for each in node.args for term in summands(each, depth - 1)]
        if depth and node.computes == "add"
        else [node]
    )


def extended(b: Builder, word: Node, signed: bool = False, depth: int = _DEEPEST) -> Node:
    """An i32 as an i64. Where a sum or a product cannot wrap, it is its operands that are extended."""
    name, limit = word.computes, 1 << 32 - signed
    if depth and name in ("disjoint", "add", "mul", "shl") and word.operation.shape == I32:
        x, y = map(possible_bits, word.args)
        fits = {"disjoint": True, "add": x + y < limit, "mul": x * y < limit, "shl": x << min(y, 32) < limit}
        if fits[name] and (name != "shl" or word.args[1].op is Opcode.CONST):
            return b.compute(name, I64, *(extended(b, each, signed, depth - 1) for each in word.args))
    return b.resize(word, I32, 64, signed)
