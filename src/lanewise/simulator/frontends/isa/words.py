"""What a 32-bit register can hold while a kernel is lifted. Most of these become nodes only if they are read."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from lanewise.simulator.graph.nodes import Block, Node

# Registers are numbered through all files. The scalar ones keep their own numbers.
MODE, VGPR_BANKS, INDEXING, SKIPPING = range(256, 260)  # the parts of the chip's MODE register
FIRST_COUNT = 512  # of the registers in which the check of waits counts
FILES = {"s": 0, "v": 1 << 16, "a": 1 << 17}


class Part(NamedTuple):
    """Four bytes of a node. SCC and SKIPPING hold a whole flag."""

    node: Node
    offset: int = 0


class Bits(NamedTuple):
    """One half of a set of lanes."""

    mask: int
    half: int


class Blend:
    """A vector register that was written while only `lanes` were on."""

    __slots__ = ("lanes", "new", "old", "depth")

    def __init__(self, lanes: int, new: Part, old: Word) -> None:
        self.lanes, self.new, self.old = lanes, new, old
        self.depth: int = old.depth + 1 if type(old) is Blend else 1


class Spilled:
    """A vector register with scalars in some lanes, which is where compilers spill those."""

    def __init__(self, old: Word, lanes: dict[int, Word]) -> None:
        self.old, self.lanes = old, lanes


class Deferred:
    def __init__(self, make: Callable[[], Node]) -> None:
        self.make = make


class Join:
    """A block where paths meet, with each path's last block and its registers, in the order of the edges."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.paths: list[tuple[Block, dict[int, Word]]] = []
        self.exec = 1  # No path has other lanes on than these.


class Merge:
    """A register that differs between the paths of a join. It has a phi for each set of lanes that is wanted."""

    __slots__ = ("join", "register", "phis")

    def __init__(self, join: Join, register: int) -> None:
        self.join, self.register = join, register
        self.phis: dict[int, Part] = {}


Word: TypeAlias = Part | Bits | Blend | Spilled | Deferred | Merge
