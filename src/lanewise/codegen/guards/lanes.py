"""Rewrites of what lanes exchange. None changes what a kernel computes."""

from __future__ import annotations

from functools import cache

from lanewise.codegen.guards.listing import Line, Listing
from lanewise.codegen.guards.patterns import (
    EXTREMES,
    REGROUPS,
    reaches,
    stem,
)

_PLAIN_WITH_DPP = ("add", "and", "or", "xor", "fadd", "fsub", "fmul", *EXTREMES)
_KEEPS_DPP_APART = ("store", "phi", "ret", "llvm.amdgcn.update.dpp", "llvm.amdgcn.readlane")


def masked_thread_id(listing: Listing) -> None:
    for thread in listing.find(r"@llvm\.amdgcn\.workitem\.id\.x\("):
        for user in listing.users(thread):
            if user.opcode == "and" and not user.operands[1].is_constant:
                listing.hide_operand(user, thread.result)


def ballot_of_inequality(listing: Listing) -> None:
    for line in listing.find("= fcmp [a-z ]*(?:one|ueq) "):
        if reaches(listing, line, ("llvm.amdgcn.ballot",), (*REGROUPS, "xor"), 3):
            listing.hide_result(line)


def _is_plain_with_dpp(listing: Listing, user: Line) -> bool:
    if stem(user) not in _PLAIN_WITH_DPP:
        return stem(user) in _KEEPS_DPP_APART
    # An `add` of a negation or of a bit is selected as a subtraction, and a constant may swap the operands.
    sources = {listing.opcode_of(operand) for operand in user.operands}
    has_constant = any(operand.is_constant for operand in user.operands)
    return user.result.bits <= 32 and not has_constant and not {"sub", "sext", "zext"} & sources


def dpp_operand(listing: Listing) -> None:
    @cache
    def is_safe(line: Line) -> bool:
        return all(
            is_safe(user) if user.opcode in REGROUPS else _is_plain_with_dpp(listing, user)
            for user in listing.users(line)
        )

    moves = list(listing.find(r"@llvm\.amdgcn\.(?:update|mov)\.dpp8?\."))
    for line in reversed(list(listing.find(f"= (?:{'|'.join(REGROUPS)}) ")) if moves else []):
        is_safe(line)  # Last first, so that a long chain of them does not nest deeply.
    for line in moves:
        if line.result.bits and not is_safe(line):
            listing.hide_result(line)
