"""Rewrites of where lanes branch. None changes what a kernel computes."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from lanewise.codegen.guards.listing import NAME, BasicBlock, Line, Listing, Typed

_STAYS = 'call void asm sideeffect "", ""()'  # It is no instruction, and no pass removes it.
_INCOMING = re.compile(rf"\[ ({NAME}), ({NAME}) \]")
_MAY_BE_FREE = re.compile(
    r"(?:tail )?(?:call|trunc|[sz]ext|fpext|\w+cast|\w+toptr|ptrto|freeze|fneg|getelementptr|extract|insert|shuffle)"
)


def tangled_branches(listing: Listing) -> None:
    """Gives a branch's last edge and a switch's edges blocks of their own, so that none has two ways into a cycle."""
    if not listing.is_reducible:
        for block in listing.blocks.values():
            for number, text in block.lines if len(block.targets) > 1 else ():
                if re.match(r"  (?:br|switch|  i\d+) .*label %", text):
                    listing.split_last_edge(number)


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


def _earlier(starts: list[str], sources: dict[str, list[str]], barred: str | None = None) -> Iterator[str]:
    """These blocks, and those that lead to them. Unlike `cfg.postorder`, it can be stopped early."""
    pending, seen = list(starts), {barred}
    while pending:
        if (each := pending.pop()) not in seen:
            yield each
            seen.add(each)
            pending += sources[each]


def _starts_loop(block: str, header: str, sources: dict[str, list[str]]) -> bool:
    """Whether the header's other edges all come back from it."""
    others = [each for each in sources[header] if each != block]
    return all(sources[each] for each in _earlier(others, sources, barred=header))


def hoisted_move(listing: Listing) -> None:
    """LLVM hoists only out of a block that has one successor. It is right for an arm of a plain `if`."""
    if " = phi " not in listing.text:
        return
    blocks, sources, incoming = listing.blocks, listing.sources, _INCOMING.findall(listing.text)
    uses = Counter(value for value, _ in incoming)
    passed_on: defaultdict[str, set[str]] = defaultdict(set)
    for value, label in incoming:
        passed_on[label[1:]].add(value)
    for name, values in passed_on.items():
        lines = blocks[name].lines if sources[name] else ()
        if not (jumps := [number for number, text in lines if text.startswith("  br label ")]):
            continue
        (after,), (fork, *others) = blocks[name].targets, sources[name]
        is_arm = all(each == fork or sources[each] == [fork] for each in sources[after])
        if is_arm and not others and len(blocks[fork].targets) == 2:
            continue
        loose = values - _bound_to(blocks[name])
        if any(uses[value] > 1 for value in loose) or (loose and not _starts_loop(name, after, sources)):
            listing.split_block(jumps[0])


def _after_phis(block: BasicBlock) -> list[int]:
    return [number for number, text in block.lines if re.match("  (?!.* = phi )", text)]


def _widen_phi(listing: Listing, phi: Line, after_phis: int) -> None:
    blocks = listing.blocks
    wide, entry = Typed(phi.result.with_element("i32"), listing.new_name()), next(iter(blocks.values()))
    pairs = re.findall(rf"\[ (.+?), ({NAME}) \]", listing.text_of(phi))
    words = {}
    for value, label in dict.fromkeys(pairs):
        lines = blocks.get(label[1:], entry).lines
        end = next(number for number, text in lines if text.startswith(("  br ", "  switch ")))
        words[label] = listing.cast(end, "zext", Typed(phi.result.type, value), wide.type).value
    incoming = ", ".join(f"[ {words[label]}, {label} ]" for _, label in pairs)
    listing.rewrite(phi, f"  {wide.value} = phi {wide.type} {incoming}")
    listing.insert_first(after_phis, f"{phi.result.value} = icmp ne {wide}, zeroinitializer")


def flag_of_two_loops(listing: Listing) -> None:
    """Keeps it in a word for each lane. LLVM removes blocks that hold only phis, and gives a tangle one header."""
    flags = {line.number: line for line in listing.find(r"= phi (?:<\d+ x )?i1\b")}
    if not flags:
        return
    blocks, sources = listing.blocks, listing.sources
    for name, block in blocks.items():
        if not (own := [flags[number] for number, _ in block.lines if number in flags]):
            continue
        is_joined = any(
            len(sources[each]) > 1 and len(_after_phis(blocks[each])) == 1 for each in sources[name]
        )
        may_be_shared = len(sources[name]) > 2 or is_joined or not listing.is_reducible
        if may_be_shared and name in _earlier(sources[name], sources):
            for phi in own:
                _widen_phi(listing, phi, _after_phis(block)[0])
