"""Dominators, against their definition."""

import random

import pytest

from lanewise.ir.cfg import dominator_tree
from lanewise.ir.core import Block, Op, Region


def reached_without(entry, removed):
    found = [entry] * (entry is not removed)
    for block in found:
        found += [other for other in set(block.successors) if other is not removed and other not in found]
    return set(found)


def below(tree, block):
    return {block}.union(*(below(tree, child) for child in tree[block]))


@pytest.mark.parametrize("size", [1, 3, 8, 20, 40])
def test_a_block_dominates_what_cannot_be_reached_without_it(size):
    rng = random.Random(size)
    for _ in range(100):
        region = Region(Block() for _ in range(size))
        for position, block in enumerate(region.blocks):
            near = region.blocks[max(1, position - 4) : position + 5]
            block.append(Op([], successors=rng.choices(near, k=rng.randint(1, 3)) if near else []))
        tree, reached = dominator_tree(region), reached_without(region.entry, None)
        assert set(tree) == reached
        for block in tree:
            assert below(tree, block) == reached - reached_without(region.entry, block)
