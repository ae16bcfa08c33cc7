"""Orders and dominators of the blocks of a region."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from lanewise.ir.core import Block, Region

T = TypeVar("T")


def postorder(roots: Iterable[T], successors: Callable[[T], Iterable[T]]) -> list[T]:
    """What the roots reach, in the order in which a depth-first search is done with each."""
    order: list[T] = []
    path: list[T] = []
    seen, pending = set[T](), [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                pending.append(iter(successors(node)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def reverse_postorder(region: Region) -> list[Block]:
    """The blocks that the entry reaches, each after its dominators."""
    if len(region.blocks) < 2:
        return list(region.blocks)
    return postorder([region.entry], lambda block: reversed(block.successors))[::-1]


def definition_order(region: Region) -> list[Block]:
    """All blocks, so ordered that every value is defined before it is used."""
    order = reverse_postorder(region)
    return order if len(order) == len(region.blocks) else list(dict.fromkeys(order + region.blocks))


def predecessors(blocks: list[Block]) -> dict[Block, list[Block]]:
    """One entry per edge, from these blocks only."""
    sources: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for successor in block.successors:
            sources[successor].append(block)
    return sources


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """The blocks that each reachable block immediately dominates, in reverse postorder.

    This is the semi-NCA algorithm, which stays near linear where iterating to a fixed point does not.
    """
    if not region.blocks:
        return {}
    number: dict[Block, int] = {}  # in the preorder of a depth-first search
    dominator: list[int] = []  # at first each block's parent in that search
    pending = [(region.entry, 0)]
    while pending:
        block, parent = pending.pop()
        if block not in number:
            number[block] = position = len(dominator)
            dominator.append(parent)
            pending += [(successor, position) for successor in block.successors]
    blocks = list(number)
    semi = _semidominators([[number[b] for b in each] for each in predecessors(blocks).values()], dominator)
    for position in range(1, len(blocks)):
        while dominator[position] > semi[position]:
            dominator[position] = dominator[dominator[position]]
    tree: dict[Block, list[Block]] = {block: [] for block in reverse_postorder(region)}
    for block in list(tree)[1:]:
        tree[blocks[dominator[number[block]]]].append(block)
    return tree


def _semidominators(sources: list[list[int]], parents: list[int]) -> list[int]:
    semi, ancestor = list(range(len(parents))), list(parents)
    least = list(semi)  # the least semidominator on the way from a block to its `ancestor`
    for block in range(len(parents) - 1, 0, -1):
        for source in sources[block]:
            if source > block:
                path = [source]
                while ancestor[path[-1]] > block:
                    path.append(ancestor[path[-1]])
                above = path.pop()
                for below in reversed(path):
                    least[below], ancestor[below] = min(least[below], least[above]), ancestor[above]
                    above = below
                source = least[source]
            if source < semi[block]:
                semi[block] = source
        least[block] = semi[block]
    return semi
