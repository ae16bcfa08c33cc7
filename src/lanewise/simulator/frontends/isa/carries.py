"""Sums and differences with carries. Where two of them make a 64-bit one, that is what the graph gets."""

from __future__ import annotations

from lanewise.simulator.frontends.isa.machine import Machine
from lanewise.simulator.frontends.isa.terms import Term
from lanewise.simulator.frontends.isa.words import Part


def with_carry(
    m: Machine, operation: str, a: Term, b: Term, carry: Term | None, is_vector: bool
) -> tuple[Part, Term]:
    """`operation` is "add" or "sub". Gives the result, and the carry or the borrow."""
    registers, combine = m.registers, Term.__add__ if operation == "add" else Term.__sub__
    first = m.carries.get(carry.node) if carry else None
    if first and first[0] == operation:
        if operation == "add" and any(
            registers.known_pair(x.node, y.node) for x, y in zip(first[1:3], (b, a))
        ):
            a, b = b, a
        x, y = (
            m.term(registers.pair(low.node, high.node, is_vector), "u64")
            for low, high in zip(first[1:3], (a, b))
        )
        whole = combine(x, y)
        registers.sums[whole.node] = first[3]
        return registers.split(whole.node)[1], _overflowed(operation, x, y, whole)
    result = combine(a, b)
    flag = _overflowed(operation, a, b, result)
    if carry:
        partial, result = result, combine(result, carry.to("u32"))
        flag |= _overflowed(operation, partial, carry.to("u32"), result)
    else:
        m.carries[flag.node] = operation, a, b, result.node
    return registers.split(result.node)[0], flag


def _overflowed(operation: str, a: Term, b: Term, result: Term) -> Term:
    return result.compare("lt", a) if operation == "add" else a.compare("lt", b)
