"""gfx1250's copies of tiles between global memory and LDS (section 10.11 of the CDNA5 manual).

The chip's data mover needs no lanes. Here those that are on share the work, a word each at a time.
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.nodes import I1, I8, I32, I64, Node, const
from lanewise.simulator.instructions.barriers import wait
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.ids import lane_number
from lanewise.simulator.instructions.instruction import GLOBAL, LDS, Instruction
from lanewise.simulator.instructions.pointers import Pointer
from lanewise.simulator.instructions.registry import meanings
from lanewise.simulator.meaning import Shape
from lanewise.simulator.state import Counter, Intent

_WORD = 4
_GROUP_1, _GROUP_2, _GROUP_3, _END = 128, 384, 512, 640  # in bits
# The first bit of each dimension's size in the tensor, its size in the tile, and its stride, from dimension 1 on.
_DIMENSIONS = (
    (_GROUP_1 + 80, _GROUP_1 + 128, _GROUP_1 + 160),
    (_GROUP_2, _GROUP_1 + 144, _GROUP_1 + 208),
    (_GROUP_2 + 32, _GROUP_2 + 112, _GROUP_2 + 64),
    (_GROUP_3 + 48, _GROUP_3 + 80, _GROUP_3),
)


class _Dimension(NamedTuple):
    size: Node
    tile: Node
    stride: Node


class _Tile:
    """A descriptor. All numbers are i64, and a flag is a number too."""

    def __init__(self, b: Builder, groups: list[Node]) -> None:
        words = [b.first_active(b.slice(group, at, 4)) for group in groups for at in range(0, group.size, 4)]
        self.b, self.words = b, words + [const(0, 4)] * (_END // 32 - len(words))
        self.gathers, self.size_log2 = self.field(31, 1), self.field(_GROUP_1 + 16, 2)
        self.iterates = self.choose(self.gathers, 0, self.field(_GROUP_1 + 19, 1))
        self.row_bytes = self.op("shl", self.field(_GROUP_1 + 112, 16), self.size_log2)
        self.row_words = self.op("lshr", self.op("add", self.row_bytes, _WORD - 1), 2)
        self.dimensions = [self._dimension(number) for number in range(len(_DIMENSIONS))]
        self.repeats = self.choose(self.iterates, self.op("add", self.field(_GROUP_2 + 112, 16), 1), 1)

    def op(self, name: str, *args: Node | int) -> Node:
        return self.b.compute(name, I64, *args)

    def choose(self, flag: Node, chosen: Node | int, otherwise: Node | int) -> Node:
        return self.op("select", self.b.compare("ne", I64, flag, 0), chosen, otherwise)

    def field(self, bit: int, width: int) -> Node:
        low, high = (self.b.resize(word, I32, 64) for word in [*self.words, const(0, 4)][bit // 32 :][:2])
        both = self.op("or", low, self.op("shl", high, 32)) if bit % 32 + width > 32 else low
        return self.op("and", self.op("lshr", both, bit % 32), (1 << width) - 1)

    def _dimension(self, number: int) -> _Dimension:
        """One that the tile lacks has size 1. Gathering and iterating take over the fields of the later ones."""
        size, tile, stride = map(self.field, _DIMENSIONS[number], (32, 16, 48))
        if number > 0:
            tile = self.choose(self.op("or", self.gathers, self.iterates if number > 1 else 0), 0, tile)
        least = self.choose(self.gathers, 0, 1) if number == 0 else 1
        return _Dimension(self.choose(tile, size, 1), self.op("umax", tile, least), stride)

    def words_to_move(self) -> Node:
        count = self.op("mul", self.row_words, self.repeats)
        for dimension in self.dimensions:
            count = self.op("mul", count, dimension.tile)
        return self.choose(self.field(0, 2), count, 0)

    def gathered_row(self, position: Node) -> Node:
        indices = self.b.join(self.words[_GROUP_2 // 32 :])
        rows = []
        for shape in (Shape("int", 32, 8), Shape("int", 16, 16)):
            one, at = shape._replace(count=1), self.op("and", position, shape.count - 1)
            rows.append(
                self.b.resize(
                    self.b.value("extractelement", (indices, shape), (at, I64), result=one), one, 64
                )
            )
        return self.choose(self.field(30, 1), *rows)

    def locate(self, word: Node, is_padded: bool) -> tuple[Node, Node, Node, Node]:
        """A word's addresses in global memory and LDS, and how many bytes from it on are in the tensor and tile."""
        op = self.op
        column, rest = op("mul", op("urem", word, self.row_words), _WORD), op("udiv", word, self.row_words)
        present = op("shl", self.field(_GROUP_1 + 48, 32), self.size_log2)
        elements, row, rows = const(0, 8), rest, const(1, 8)
        for number, (size, tile, stride) in enumerate(self.dimensions):
            index, rest, rows = op("urem", rest, tile), op("udiv", rest, tile), op("mul", rows, tile)
            if number == 0 and self.gathers.constant != 0:
                index = self.choose(self.gathers, self.gathered_row(index), index)
            elements = op("add", elements, op("mul", index, stride))
            present = self.choose(op("usub.sat", size, index), present, 0)
        # What is left of the word's number counts the iterations.
        elements = op("add", elements, op("mul", rest, self.field(_GROUP_2 + 64, 48)))
        in_global = op("add", self.field(64, 57), op("add", op("shl", elements, self.size_log2), column))
        offset = op("add", op("mul", op("urem", row, rows), self.row_bytes), column)
        skipped = op("shl", op("mul", rest, self.field(_GROUP_2 + 32, 32)), self.size_log2)
        in_lds = op(
            "add", op("add", self.field(32, 32), skipped), self._padded(offset) if is_padded else offset
        )
        in_tile = op("usub.sat", self.row_bytes, column)
        return in_global, in_lds, op("umin", op("usub.sat", present, column), in_tile), in_tile

    def _padded(self, offset: Node) -> Node:
        intervals = self.op("lshr", offset, self.op("add", self.field(_GROUP_1 + 22, 3), 3))
        amount = self.op("mul", self.op("add", self.field(_GROUP_1 + 25, 7), 1), _WORD)
        return self.op(
            "add", offset, self.op("mul", intervals, self.choose(self.field(_GROUP_1 + 20, 1), amount, 0))
        )


@meanings(
    {
        f"amdgcn.tensor.{name}.lds{form}": name == "load.to"
        for name in ("load.to", "store.from")
        for form in ("", ".d2")
    }
)
def tensor_copy(b: Builder, i: Instruction, loads: bool) -> None:
    tile = _Tile(b, i.args[: min(4, len(i.args) - 1)])
    lanes = b.value("amdgcn.ballot", (const(1, 1), I1), result=I64)
    below = tile.op("sub", tile.op("shl", 1, b.resize(lane_number(b), I32, 64)), 1)
    rank, total = tile.op("ctpop", tile.op("and", lanes, below)), tile.words_to_move()
    loop, (done,) = b.block_taking([I64])
    b.jump(loop, [const(0, 8)])
    b.block = loop
    b.block, after = b.branch(b.compare("ult", I64, done, total))
    _move_word(b, tile, tile.op("add", done, rank), total, loads)
    b.jump(loop, [tile.op("add", done, tile.op("ctpop", lanes))])
    b.block = after
    b.event(Event(Moment.ISSUE, counter=Counter.TENSOR), const(1, 8))
    _arrive_if_asked(b, tile, rank)


def _move_word(b: Builder, tile: _Tile, word: Node, total: Node, loads: bool) -> None:
    in_global, in_lds, *lengths = tile.locate(word, is_padded=loads)
    lengths = [tile.choose(tile.op("usub.sat", total, word), length, 0) for length in lengths]
    in_tensor, in_tile = (
        b.join([b.compare("ugt", I64, length, byte) for byte in range(_WORD)]) for length in lengths
    )
    memory, lds = Pointer(b, in_global, GLOBAL), Pointer(b, b.resize(in_lds, I64, 32), LDS)
    counters = (Counter.TENSOR,)
    if loads:
        data = memory.access(_WORD, Intent.READ, mask=in_tensor)
        data = b.compute("select", I8._replace(count=_WORD), in_tensor, data, 0)
        lds.access(_WORD, Intent.WRITE | Intent.DEFERRED, data, mask=in_tile, counters=counters)
    else:
        data = lds.access(_WORD, Intent.READ, mask=in_tensor, counters=counters)
        memory.access(_WORD, Intent.WRITE, data, mask=in_tensor)


def _arrive_if_asked(b: Builder, tile: _Tile, rank: Node) -> None:
    is_asked = b.compare("ne", I64, tile.choose(tile.field(0, 2), tile.field(_GROUP_1 + 18, 1), 0), 0)
    if is_asked.constant == 0:
        return
    with b.when(is_asked):
        wait(b, Counter.TENSOR, 0)
        address = b.resize(tile.op("shl", tile.field(_GROUP_1 + 32, 16), 3), I64, 32)
        b.emit(
            "amdgcn.ds.atomic.barrier.arrive.rtn.b64",
            (address, LDS),
            (tile.choose(rank, 0, 1), I64),
            result=I64,
        )
