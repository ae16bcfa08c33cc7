"""The simulator's own form of a kernel: one function, whose values are untyped bytes per lane.

A node's `op` is the name of an elementwise operation, with the operand and result shapes as its `info`, or:

    const      `info` is the value's bits
    state      reads the worker at offset `info`: an argument, a size, or the workgroup's id
    phi        one argument for each of its block's `incoming` edges
    keep       its argument as it was when each lane left the loop `info`
    disjoint   an elementwise `or` of values that share no bits, so also their sum
    assemble   joins one (offset, length) run of bytes from each argument
    first      the bytes at offset `info` of its argument's slot, as a uniform value
    call       runs the helper of a `Call`
    access     reads or writes memory as an `Access` says
    check      faults unless each index in the first half of its arguments is below its size in the second
    pause      leaves the kernel with the `Status` in `info`, to be resumed later
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lanewise.simulator.meaning import Helper, Shape

SCALAR_SIZES = (1, 2, 4, 8)
I1, I8, I32, I64 = (Shape("int", bits) for bits in (1, 8, 32, 64))
_MOST_RUNS_SEEN_THROUGH = 64  # Or filling a long vector element by element would take quadratic time.


def raw(size: int) -> Shape:
    """A shape for bytes whose meaning does not matter."""
    unit = min(size & -size, 8)
    return Shape("int", 8 * unit, size // unit)


class Call(NamedTuple):
    """A helper, and what the simulator may do around it. See `Meaning` for the shared fields."""

    helper: Helper
    operands: tuple[Shape, ...] = ()
    results: tuple[Shape, ...] = ()
    scalars: tuple[int, ...] = ()
    """The operands that it also takes as uniform values, which it sees as slots of one lane."""
    pinned: bool = False
    effect: bool = False
    moves: tuple[int, ...] = ()
    shadow: Helper | None = None
    in_place: int | None = None
    takes_mode: bool = False
    """Its last parameter is the `Mode`. When tracking it gets shadows, its result's as a second result."""
    guarded: bool = False
    """The node has one more argument, a uniform flag that skips the call."""
    only_tracking: bool = False
    weight: int = 2


class Node:
    __slots__ = ("op", "args", "size", "info", "site", "block", "varying", "tainted")

    def __init__(self, op: str, args: Sequence[Node], size: int, info: Any = None, site: int = 0) -> None:
        self.op, self.args, self.size, self.info, self.site = op, list(args), size, info, site
        self.block: Any = None
        self.varying = False
        self.tainted = False  # It may hold data from uninitialised LDS.

    @property
    def constant(self) -> int | None:
        return self.info if self.op == "const" else None

    @property
    def has_effect(self) -> bool:
        return self.op in ("access", "check", "pause") or (self.op == "call" and self.info.effect)


def const(value: int, size: int) -> Node:
    return Node("const", (), size, value & ((1 << 8 * size) - 1))


class Loop:
    """The blocks from `header` to `last`, which are consecutive once ordered."""

    def __init__(self, header: Block) -> None:
        self.header = self.last = header
        self.parent: Loop | None = None
        self.depth = 1
        self.divergent = False  # Lanes may leave it in different iterations.

    def holds(self, block: Block) -> bool:
        return self.header.index <= block.index <= self.last.index


class Edge:
    __slots__ = ("source", "target", "position")

    def __init__(self, source: Block, target: Block) -> None:
        self.source, self.target, self.position = source, target, len(target.incoming)
        source.edges.append(self)
        target.incoming.append(self)


class Block:
    """It ends the lanes that run it, or has one edge, or two of which `condition` picks the first."""

    def __init__(self) -> None:
        self.phis: list[Node] = []
        self.nodes: list[Node] = []
        self.edges: list[Edge] = []
        self.incoming: list[Edge] = []
        self.condition: Node | None = None
        self.lanes_taken: Node | None = None  # for a varying condition, the mask of lanes where it holds
        self.site = 0
        self.index = 0
        self.loop: Loop | None = None
        self.polls = False  # It is a loop that waits for other waves.
        self.joins = False  # Lanes of one wave may arrive by different edges.

    def add(self, node: Node) -> Node:
        node.block = self
        (self.phis if node.op == "phi" else self.nodes).append(node)
        return node

    @property
    def depth(self) -> int:
        return self.loop.depth if self.loop else 0

    def loops(self) -> Iterator[Loop]:
        """The loops around it, innermost first."""
        loop = self.loop
        while loop:
            yield loop
            loop = loop.parent

    def outermost_loop_without(self, other: Block) -> Loop | None:
        found, loop = None, self.loop
        while loop and not loop.holds(other):
            found, loop = loop, loop.parent
        return found


Piece = tuple[Node, int, int]


def assemble(pieces: Sequence[Piece]) -> Node:
    """These (value, offset, length) runs end to end, taken from where their bytes were first made."""
    runs: list[Piece] = []
    for piece in pieces:
        for source, offset, length in _origins(*piece):
            if source.op == "const":
                source, offset = const(source.info >> 8 * offset, length), 0
            last, start, count = runs[-1] if runs else (None, 0, 0)
            if last is source and start + count == offset:
                runs[-1] = source, start, count + length
            elif last and last.op == source.op == "const":
                runs[-1] = const(last.info | source.info << 8 * count, count + length), 0, count + length
            else:
                runs.append((source, offset, length))
    if len(runs) == 1 and runs[0][2] == runs[0][0].size:
        return runs[0][0]
    size = sum(length for _, _, length in runs)
    return Node("assemble", [run[0] for run in runs], size, tuple([run[1:] for run in runs]))


def _origins(source: Node, offset: int, length: int) -> Iterator[Piece]:
    if source.op != "assemble" or len(source.args) > _MOST_RUNS_SEEN_THROUGH:
        if length:
            yield source, offset, length
        return
    position = 0
    for inner, (start, count) in zip(source.args, source.info):
        low, high = max(offset, position), min(offset + length, position + count)
        if low < high:
            yield inner, start + low - position, high - low
        position += count


def remove_dead_nodes(blocks: list[Block]) -> None:
    work = [node for block in blocks for node in block.nodes if node.has_effect]
    work += [root for block in blocks if (root := block.lanes_taken or block.condition)]
    live = set(work)
    while work:
        for argument in work.pop().args:
            if argument not in live:
                live.add(argument)
                work.append(argument)
    for block in blocks:
        block.phis = [node for node in block.phis if node in live]
        block.nodes = [node for node in block.nodes if node in live]
