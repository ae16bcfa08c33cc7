"""Splits values into a per-lane and a uniform part where that is right only nearly always.

Widening `thread + offset` adds the widened parts unless it wraps between two lanes, and most comparisons come out
the same in all lanes. From the lanes' footprint, a few scalar operations tell whether such a guess holds. Only
where it does not is the value computed lane by lane, so a guess never changes a result.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

from lanewise.simulator.graph.footprints import LOWEST, SPAN, WIDEST_SPAN
from lanewise.simulator.graph.nodes import I1, I32, I64, Node, Opcode, raw
from lanewise.simulator.graph.rebuilding import (
    DEEPEST,
    LINEAR,
    WIDENINGS,
    Rebuilder,
    classified,
    runs_less_often,
)

_ORDERINGS = {f"icmp.{sign}{name}": sign for sign in "su" for name in ("lt", "le", "gt", "ge")}
_CLAMPS = {
    f"{sign}{name}": f"icmp.{sign}{test}" for sign in "su" for name, test in (("min", "le"), ("max", "ge"))
}
_DIVIDING = ("udiv", "urem", "sdiv", "srem", "lshr", "ashr", "and")
_INTEGERS = (I1, I32, I64)


class Guess(NamedTuple):
    """A value is `lanes + uniform` whenever the uniform flag `holds` is set."""

    lanes: Node
    uniform: Node
    holds: Node

    @property
    def is_uniform(self) -> bool:
        return not self.lanes.varying


class Guesser:
    """It serves one block, since the nodes that it makes may be there."""

    def __init__(self, b: Rebuilder) -> None:
        self.b, self.yes = b, b.constant(1, 1)
        self.guesses: dict[Node, Guess] = {}

    def of(self, value: Node, depth: int = DEEPEST) -> Guess:
        if value not in self.guesses:
            is_open = (
                value.varying and value.computes and not value.tainted and value.block is not self.b.prologue
            )
            guess = self._derived(value, depth - 1) if is_open and depth else None
            self.guesses[value] = guess or Guess(*self.b.split(value), self.yes)
        return self.guesses[value]

    def afresh(self, value: Node, copies: dict[Node, Node]) -> Node:
        """The value, from unplaced copies of the nodes that its guess makes needless."""
        guess = self.guesses.get(value)
        if not value.varying or not guess or guess.lanes is value or value.block is self.b.prologue:
            return value
        if value not in copies:
            args = [self.afresh(argument, copies) for argument in value.args]
            copies[value] = classified(Node(value.op, args, value.size, value.payload))
        return copies[value]

    def all_of(self, *flags: Node) -> Node:
        return reduce(lambda a, b: self.b.compute("and", [a, b], I1), dict.fromkeys(flags), self.yes)

    def all_below(self, value: Node, limit: Node) -> Node:
        """A uniform flag that is set only if the value is below the limit in every lane, as unsigned numbers."""
        guess = self.of(value)
        if limit.varying or not self.b.is_rarer(guess.lanes.home):
            return self.b.constant(0, 1)
        return self.all_of(guess.holds, self._stays_below(guess, "u", limit))

    # The range of a guess.

    def _field(self, lanes: Node, offset: int, size: int) -> Node:
        if not lanes.varying:
            return self.b.constant(0, size)
        return self.b.pure(Opcode.FIRST, [self.b.footprint(lanes)], size, offset)

    def _lowest(self, guess: Guess) -> Node:
        size = guess.lanes.size
        return self.b.compute("add", [guess.uniform, self._field(guess.lanes, LOWEST, size)], raw(size))

    def _stays_below(self, guess: Guess, sign: str, limit: Node | None = None) -> Node:
        """Without a limit, whether it does not wrap. All but one comparison are as rare as the per-lane part."""
        b, size = self.b, guess.lanes.size
        shape, least = raw(size), (sign == "s") << 8 * size - 1
        room = limit or b.constant(least - 1, size)
        if not guess.is_uniform:
            is_near = b.compute(
                "icmp.ult", [self._field(guess.lanes, SPAN, 8), b.constant(WIDEST_SPAN, 8)], I64, I1
            )
            room = b.compute(f"{sign}sub.sat", [room, self._field(guess.lanes, SPAN, size)], shape)
            room = b.compute("select", [is_near, room, b.constant(least, size)], shape)
        return b.compute(f"icmp.{sign}lt", [self._lowest(guess), room], shape, I1)

    # Each kind of operation.

    def _derived(self, value: Node, depth: int) -> Guess | None:
        name, shape, result = value.operation
        if shape not in _INTEGERS or result not in _INTEGERS:
            return None
        guesses = [self.of(argument, depth) for argument in value.args]
        own = [guess for guess in guesses if not guess.is_uniform]
        if shape == I1 and name in ("and", "or") and len(own) == 1:
            return self._decided(name, next(guess for guess in guesses if guess.is_uniform))
        holds = self.all_of(*(guess.holds for guess in guesses))
        if not own:
            uniform = self.b.compute(name, [guess.uniform for guess in guesses], shape, result)
            return Guess(self.b.constant(0, value.size), uniform, holds)
        if shape == I1 or (result == I1 and name not in _ORDERINGS):
            return None
        if name in LINEAR:
            return None if holds is self.yes else self._linear(value, guesses, holds)
        if name == "select":
            return self._selected(holds, *guesses)
        if len(own) > 1 or not runs_less_often(own[0].lanes.home, value.home):
            return None
        if name in _ORDERINGS:
            return self._compared(name, guesses, own[0], holds)
        if name in _CLAMPS:
            limit = guesses[guesses[0] is own[0]]
            return self._selected(
                holds, self._compared(_CLAMPS[name], [own[0], limit], own[0], holds), own[0], limit
            )
        if value.payload in WIDENINGS:
            return self._widened(name, own[0])
        return self._divided(name, holds, *guesses) if name in _DIVIDING and own[0] is guesses[0] else None

    def _decided(self, name: str, known: Guess) -> Guess:
        """One flag settles the result, if it is the right one."""
        is_settled = known.uniform if name == "or" else self._negated(known.uniform)
        return known._replace(holds=self.all_of(known.holds, is_settled))

    def _negated(self, flag: Node) -> Node:
        return self.b.compute("xor", [flag, self.yes], I1)

    def _linear(self, value: Node, guesses: list[Guess], holds: Node) -> Guess | None:
        name, shape, result = value.operation
        if name == "mul" and guesses[0].is_uniform:
            guesses = guesses[::-1]
        scales = name in ("mul", "shl")
        if scales and not guesses[1].is_uniform:
            return None
        parts = [guesses[0].lanes, *(guess.uniform if scales else guess.lanes for guess in guesses[1:])]
        uniform = self.b.compute(name, [guess.uniform for guess in guesses], shape, result)
        return Guess(self.b.plain(name, parts, shape, result), uniform, holds)

    def _widened(self, name: str, guess: Guess) -> Guess:
        """Each lane is as far above the lowest as before."""
        b, lowest = self.b, self._field(guess.lanes, LOWEST, 4)
        ends = b.compute(name, [self._lowest(guess)], I32, I64), b.compute("sext", [lowest], I32, I64)
        holds = self.all_of(guess.holds, self._stays_below(guess, "s" if name == "sext" else "u"))
        return Guess(b.plain("sext", [guess.lanes], I32, I64), b.compute("sub", ends, I64), holds)

    def _divided(self, name: str, holds: Node, dividend: Guess, other: Guess) -> Guess | None:
        """The two parts are divided apart, if neither is negative and their remainders do not carry."""
        b, divisor, size = self.b, other.uniform, other.uniform.size
        shape, zero, half = raw(size), b.constant(0, size), b.constant(1 << 8 * size - 1, size)
        if name in ("and", "lshr", "ashr"):
            number = divisor.constant
            if number is None or ((number + 1).bit_count() > 1 if name == "and" else number >= 8 * size):
                return None
            divisor = b.constant(number + 1 if name == "and" else 1 << number, size)
        elif name[0] == "s":
            holds = self.all_of(holds, b.compute("icmp.sgt", [divisor, zero], shape, I1))
        quotient, remainder = (
            Guess(
                b.compute(step, [dividend.lanes, divisor], shape),
                b.compute(step, [dividend.uniform, divisor], shape),
                holds,
            )
            for step in ("udiv", "urem")
        )
        if remainder.is_uniform or not b.is_rarer(remainder.lanes.home):
            return None
        limits = (dividend._replace(uniform=zero), half), (dividend, half), (remainder, divisor)
        is_positive = b.compute("icmp.ult", [dividend.uniform, half], shape, I1)
        holds = self.all_of(
            holds, is_positive, *(self._stays_below(each, "u", limit) for each, limit in limits)
        )
        return (remainder if name in ("and", "urem", "srem") else quotient)._replace(holds=holds)

    def _compared(self, name: str, guesses: list[Guess], own: Guess, holds: Node) -> Guess:
        """The lanes between agree with the lowest and the highest."""
        b, shape, lowest = self.b, raw(own.lanes.size), self._lowest(own)
        highest = b.compute("add", [lowest, self._field(own.lanes, SPAN, shape.size)], shape)
        flags = [
            b.compute(name, [end if guess is own else guess.uniform for guess in guesses], shape, I1)
            for end in (lowest, highest)
        ]
        agree = b.compute("icmp.eq", flags, I1, I1)
        return Guess(
            b.constant(0, 1), flags[0], self.all_of(holds, self._stays_below(own, _ORDERINGS[name]), agree)
        )

    def _selected(self, holds: Node, flag: Guess, chosen: Guess, otherwise: Guess) -> Guess | None:
        """A uniform side is mostly for the edges, as a clamp's limit or an offset outside a buffer is."""
        if not flag.is_uniform:
            return None
        holds = self.all_of(holds, flag.holds)
        if chosen.lanes is otherwise.lanes:
            parts = flag.uniform, chosen.uniform, otherwise.uniform
            return Guess(chosen.lanes, self.b.compute("select", parts, raw(chosen.lanes.size)), holds)
        if otherwise.is_uniform:
            return chosen._replace(holds=self.all_of(holds, flag.uniform))
        return (
            otherwise._replace(holds=self.all_of(holds, self._negated(flag.uniform)))
            if chosen.is_uniform
            else None
        )
