"""Integer constants and identities, so that sizes, offsets and immediates are known before a kernel runs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from lanewise.simulator.graph.nodes import Node, Opcode, const
from lanewise.simulator.meaning import Shape

_UNSIGNED: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "lshr": operator.rshift,
    "trunc": int,
    "zext": int,
    "icmp.eq": operator.eq,
    "icmp.ne": operator.ne,
    **{f"icmp.u{name}": getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
}
_COMMUTATIVE = ("add", "mul", "and", "or", "xor")


def signed(value: int, bits: int) -> int:
    return value - (value >> (bits - 1) << bits)


def fold(op: str, args: Sequence[Node], shape: Shape, result: Shape) -> Node | None:
    """A constant or one of the operands that equals the result, if there is one."""
    if (
        shape.kind != "int"
        or shape.count > 1
        or (args[0].op is not Opcode.CONST and args[-1].op is not Opcode.CONST)
    ):
        return None
    if op == "select":
        return args[1 if args[0].bits else 2] if args[0].op is Opcode.CONST else None
    values = [argument.bits for argument in args if argument.op is Opcode.CONST]
    mask = (1 << result.bits) - 1
    if len(values) == len(args):
        if op == "sext":
            return const(signed(values[0], shape.bits) & mask, result.size)
        if op in ("shl", "lshr", "ashr") and values[1] >= shape.bits:
            return None
        if op == "ashr":
            return const(signed(values[0], shape.bits) >> values[1] & mask, result.size)
        if op in _UNSIGNED:
            return const(_UNSIGNED[op](*values) & mask, result.size)
    if len(args) != 2:
        return None
    value, known = args[::-1] if op in _COMMUTATIVE and args[0].op is Opcode.CONST else args
    if known.constant == 0 and op in ("mul", "and"):
        return known
    neutral = 1 if op in ("mul", "udiv", "sdiv") else mask if op == "and" else 0
    has_neutral = op in _COMMUTATIVE or op in ("sub", "shl", "lshr", "ashr", "udiv", "sdiv")
    return value if has_neutral and known.constant == neutral else None
