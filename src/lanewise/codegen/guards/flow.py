"""Rewrites of where lanes branch. None changes what a kernel computes."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from lanewise.codegen.guards.listing import NAME, BasicBlock, Listing

_STAYS = 'call void asm sideeffect "", ""()'  # It is no instruction, and no pass removes it.
_INCOMING = re.compile(rf"\[ ({NAME}), ({NAME}) \]")
_MAY_BE_FREE = re.compile(
    r"(?:tail )?(?:call|trunc|[sz]ext|fpext|\w+cast|\w+toptr|ptrto|freeze|fneg|getelementptr|extract|insert|shuffle)"
)


def tangled_branches(listing: Listing) -> None:
    """Gives one edge of each branch a block of its own, so that no branch leads to two of a cycle's ways in."""
    if not listing.is_reducible():
        for line in listing.find("br i1 "):
            listing.split_last_edge(line, _STAYS)


def last_trap(listing: Listing) -> None:
    for line in listing.find(r"call void @llvm\.trap\("):
        listing.rewrite(line, f"{listing.text_of(line)}\n  {_STAYS}")


def reduction_over_comparison(listing: Listing) -> None:
    for line in listing.find(r"@llvm\.amdgcn\.wave\.reduce\."):
        listing.split_block(line.number)
        listing.split_block(line.number + 1)


def _bound_to(block: BasicBlock) -> set[str]:
    """The values that stay in it. Of any other, a pass may put a free cast or a slice into the block."""
    bound: set[str] = set()
    for _, text in block.lines:
        name, _, instruction = text.strip().partition(" = ")
        if not _MAY_BE_FREE.match(instruction) or not bound.isdisjoint(re.findall(NAME, instruction)):
            bound.add(name)
    return bound


def _starts_loop(block: str, header: str, sources: dict[str, list[str]]) -> bool:
    """Whether the header's other edges all come back from it."""
    pending = [each for each in sources[header] if each != block]
    seen = {header}
    while pending:
        if (each := pending.pop()) not in seen:
            if not sources[each]:
                return False
            seen.add(each)
            pending += sources[each]
    return True


def hoisted_move(listing: Listing) -> None:
    """LLVM hoists only out of a block that has one successor. It is right for an arm of a plain `if`."""
    if " = phi " not in listing.text:
        return
    blocks, incoming = listing.blocks(), _INCOMING.findall(listing.text)
    uses = Counter(value for value, _ in incoming)
    sources: defaultdict[str, list[str]] = defaultdict(list)
    passed_on: defaultdict[str, set[str]] = defaultdict(set)
    for value, label in incoming:
        passed_on[label[1:]].add(value)
    for name, block in blocks.items():
        for target in block.targets:
            sources[target].append(name)
    for name, values in passed_on.items():
        jumps = [number for number, text in blocks[name].lines if text.startswith("  br label ")]
        if not jumps or not sources[name]:
            continue
        (after,), (fork, *others) = blocks[name].targets, sources[name]
        is_arm = all(each == fork or sources[each] == [fork] for each in sources[after])
        if is_arm and not others and len(blocks[fork].targets) == 2:
            continue
        loose = values - _bound_to(blocks[name])
        if any(uses[value] > 1 for value in loose) or (loose and not _starts_loop(name, after, sources)):
            listing.split_block(jumps[0])
