"""What the rewrites share: ways to follow a value, and rewrites that need only a regular expression."""

from __future__ import annotations

import re
from collections.abc import Callable

from lanewise.codegen.guards.listing import Line, Listing, Typed

Rewrite = Callable[[Listing], None]
REGROUPS = ("bitcast", "freeze", "extractelement", "insertelement", "shufflevector")
EXTREMES = tuple(
    f"llvm.{name}" for name in ("maxnum", "minnum", "maximum", "minimum", "smax", "smin", "umax", "umin")
)
DEEPEST = 12  # operations that LLVM looks through


def stem(line: Line) -> str:
    """The opcode, without the types in an intrinsic's name."""
    return re.sub(r"(\.v?\d*(i|b?f)\d+)+$", "", line.opcode)


def reaches(
    listing: Listing, start: Line, goals: tuple[str, ...], through: tuple[str, ...], depth: int
) -> bool:
    lines = {start}
    for _ in range(depth):
        users = {user for line in lines for user in listing.users(line)}
        if any(stem(user) in goals for user in users):
            return True
        lines = {user for user in users if stem(user) in through}
    return False


def could_be_anything(listing: Listing, value: Typed) -> bool:
    """Whether LLVM is sure to know nothing of its top bits, as of an argument. A load may be forwarded yet."""
    if value.is_constant or "@llvm.assume" in listing.text:
        return False
    if line := listing.definition(value):
        return line.opcode in ("bitcast", "extractelement") and could_be_anything(listing, line.operands[0])
    return not re.search(
        rf"range\([^)]*\)[^,]* {re.escape(value.value)}[,)]", listing.text.partition("\n")[0]
    )


def results(pattern: str) -> Rewrite:
    def rewrite(listing: Listing) -> None:
        for line in listing.find(pattern):
            listing.hide_result(line)

    return rewrite


def operands(pattern: str, position: int = 0) -> Rewrite:
    def rewrite(listing: Listing) -> None:
        for line in listing.find(pattern):
            listing.hide_operand(line, line.operands[position])

    return rewrite


def constant_operands(pattern: str) -> Rewrite:
    def rewrite(listing: Listing) -> None:
        for line in listing.find(pattern):
            for operand in line.operands:
                if (
                    operand.is_constant
                    and operand.bits
                    and operand.element[0] != "i"
                    and operand.value != "poison"
                ):
                    listing.hide_operand(line, operand)

    return rewrite
