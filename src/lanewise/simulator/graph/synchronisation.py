"""Adds the bookkeeping that only some kernels need: around atomics, and for loads to LDS."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lanewise.hardware.chips import WIDEST_ACCESS, Chip, Feature
from lanewise.simulator.checks import bookkeeping as checks
from lanewise.simulator.graph.nodes import Block, Loop, Node, const
from lanewise.simulator.state import Counter, Intent, Space


class Polling(NamedTuple):
    loops: set[Loop]
    """Those that may wait for another wave, and so must let it run."""
    is_possible: bool
    """A loop may also wait by way of LDS and barriers, at which other waves run anyway."""


def accesses(blocks: list[Block], intent: Intent) -> list[Node]:
    return [
        node for block in blocks for node in block.nodes if node.op == "access" and intent in node.info.intent
    ]


def _sources(roots: Iterable[Node]) -> set[Node]:
    """The roots, and all that they are computed from without going through memory."""
    found = set(work := list(roots))
    while work:
        if (node := work.pop()).op != "access":
            work += (fresh := set(node.args) - found)
            found |= fresh
    return found


def note_used_results(blocks: list[Block]) -> None:
    if updates := [node for node in accesses(blocks, Intent.ATOMIC) if node.info.update]:
        used = {
            argument for block in blocks for node in (*block.phis, *block.nodes) for argument in node.args
        }
        for node in (used | {block.condition for block in blocks}).intersection(updates):
            assert node
            node.info = node.info._replace(update=node.info.update._replace(is_used=True))


def _choosers(node: Node) -> list[Node]:
    """The arguments that may decide what is stored later, other than by a branch."""
    if node.op != "access":
        return node.args[:1] * (node.op == "select")
    end = 1 + node.info.values
    # What goes to LDS may reach a branch in another wave, as the results of Triton's atomics do.
    return node.args[end if node.info.space is Space.GLOBAL else 1 : end + bool(node.info.mask)]


def _retrying(atomics: set[Node]) -> set[Node]:
    """A compare-exchange that expects what it last saw stands in for an update that the chip lacks."""
    loops = [(node, node.args[2]) for node in atomics if node.info.values == 2]
    return _sources(expected for node, expected in loops if expected.op == "phi" and node in expected.args)


def follow_atomics(blocks: list[Block], checking: bool) -> Polling:
    waits = {block.loop for block in blocks if block.polls and block.loop}
    if not (atomics := set(accesses(blocks, Intent.ATOMIC))):
        return Polling(waits, bool(waits))
    deciding = atomics & _sources(block.condition for block in blocks if block.condition)
    choosing = _sources(chooser for block in blocks for node in block.nodes for chooser in _choosers(node))
    locks = atomics & (deciding | choosing) - _retrying(atomics)

    def followed(node: Node) -> Iterator[Node]:
        yield node
        if node in locks and node in deciding:
            yield Node("call", (), 0, checks.effect(checks.trust_waves))
        if node in locks and node.info.space is Space.GLOBAL:
            yield Node("call", (), 0, checks.effect(checks.trust_workgroup))

    for block in blocks * checking:
        block.nodes = [each for node in block.nodes for each in followed(node)]
    waits |= {loop for node in deciding for loop in node.block.loops()}
    return Polling(waits, bool(waits) or any(node.block.loop for node in locks))


def count_for_waits(blocks: list[Block], chip: Chip, needed: bool) -> None:
    """Count the memory instructions that a wait leaves outstanding. With nothing to wait for, drop the waits."""
    stores_count = Feature.WAITCNT_GFX9 in chip.has

    def counted(node: Node) -> Iterator[Node]:
        if needed or node.op != "call" or node.info.helper.build not in (checks.wait, checks.count_issued):
            yield node
        if needed and node.op == "access" and node.info.space is Space.GLOBAL and (node.size or stores_count):
            instructions = const(-(-node.info.size // WIDEST_ACCESS), 8)
            yield Node(
                "call", [instructions], 0, checks.effect(checks.count_issued, Counter.MEMORY, scalars=1)
            )

    for block in blocks:
        block.nodes = [each for node in block.nodes for each in counted(node)]
