"""Orders and dominators of the blocks of a region."""

from __future__ import annotations

from lanewise.ir.core import Block, Region


def reverse_postorder(region: Region) -> list[Block]:
    """The blocks that the entry reaches, each after its dominators."""
    if len(region.blocks) < 2:
        return list(region.blocks)
    order = []
    seen = {region.entry}
    path = [(region.entry, reversed(region.entry.successors))]
    while path:
        following = next((block for block in path[-1][1] if block not in seen), None)
        if following:
            seen.add(following)
            path.append((following, reversed(following.successors)))
        else:
            order.append(path.pop()[0])
    return order[::-1]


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
    """The blocks that each reachable block immediately dominates (Cooper, Harvey and Kennedy)."""
    order = reverse_postorder(region)
    number = {block: position for position, block in enumerate(order)}
    sources = [
        sorted((number[source] for source in each), reverse=True) for each in predecessors(order).values()
    ]
    dominator = {0: 0}
    settled = False
    while not settled:
        settled = True
        for position in range(1, len(order)):
            common, *others = (source for source in sources[position] if source in dominator)
            for other in others:
                while common != other:
                    common, other = dominator[max(common, other)], min(common, other)
            settled &= dominator.get(position) == common
            dominator[position] = common
    tree: dict[Block, list[Block]] = {block: [] for block in order}
    for position in range(1, len(order)):
        tree[order[dominator[position]]].append(order[position])
    return tree
