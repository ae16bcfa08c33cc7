"""Copies of tiles from global memory to LDS, which all threads of a workgroup make together."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

from lanewise.hardware.chips import Feature
from lanewise.language.arithmetic import minimum, select
from lanewise.language.arrays import Array, all_of, two_dimensional
from lanewise.language.context import current, inlined, refuse
from lanewise.language.conversion import integer
from lanewise.language.dtypes import i32, u32
from lanewise.language.lanes import read_lane
from lanewise.language.memory import gather_to_lds, lds, schedule_barrier, sizes_of, wait
from lanewise.language.ranges import no_unroll
from lanewise.language.swizzling import PIECES, SwizzledArray, piece_bytes
from lanewise.language.threads import thread_id, wave_id, wave_size
from lanewise.language.tiling import WIDEST_ACCESS, transposed_read
from lanewise.language.values import Integer, LaneValue, Runtime, describe
from lanewise.language.vectors import vector
from lanewise.language.views import element_bytes, flat_buffer, memory_of, wide

_NOWHERE = 1 << 31  # a byte offset past the end of every tile's buffer


def _threads() -> tuple[Integer, int]:
    """This thread's number in its workgroup, and how many there are."""
    block = current().block_size
    if block is None:
        raise refuse("a copy by the whole workgroup needs its size", help="write @lw.kernel(block=256)")
    return sum(thread_id[axis] * prod(block[:axis]) for axis in range(3) if block[axis] > 1), prod(block)


def copy(tile: Array, source: Array, row: Integer = 0, column: Integer = 0) -> None:
    """The workgroup fills a tile from `source[row:, column:]`, with zeros for what lies outside the source."""
    tile, source = two_dimensional(tile, "lw.copy"), two_dimensional(source, "lw.copy")
    row, column = integer(row, "a row"), integer(column, "a column")
    if source.T.is_contiguous:
        tile, source, row, column = tile.T, source.T, column, row
    width = gcd(WIDEST_ACCESS // max(source.dtype.bits, 8), tile.shape[1].__index__())
    _copy_pieces(tile, source, row, column, width)


@inlined
def _copy_pieces(tile: Array, source: Array, top: Integer, left: Integer, width: int) -> None:
    (thread, threads), across = _threads(), tile.shape[1] // width
    for piece in no_unroll(thread, tile.shape[0] * across, threads):
        row, column = piece // across, piece % across * width
        values = source.load(top + row, left + column, count=width)
        tile.write((row, column), tile.storable(values, width))


class Fetch(NamedTuple):
    """Loads in flight."""

    side: int
    pieces: tuple[LaneValue, ...]  # none, if they go straight to LDS


def stream(source: Array, shape: Sequence[int], *, along: int = 1, swizzle: int = PIECES[0]) -> Stream:
    """The tiles of a 2-D array, one after the other along a dimension, with LDS to hold them."""
    sizes = [size.__index__() for size in sizes_of(shape)]
    if len(sizes) != 2 or along not in (0, 1):
        raise refuse("a stream has tiles of two sizes, and goes along dimension 0 or 1")
    return Stream(two_dimensional(source, "lw.stream"), sizes, int(along), piece_bytes(swizzle))


class Stream(Runtime):
    """Tile `step` goes to one of `tiles`, laid out for reading fragments along its last dimension.

    The first `quick_steps` of its `steps` can be fetched with no test for edges. Outside the source is zero.
    """

    def __init__(self, source: Array, shape: list[int], along: int, swizzle: int) -> None:
        chip, self._source, self._along, self._depth = current().chip, source, along, shape[along]
        # From here on, rows are those of the source's memory.
        self._turned = source.T.is_contiguous
        rows, columns = shape[::-1] if self._turned else shape
        self._transposes = self._turned and not transposed_read(chip, source.dtype.bits)
        stored = [columns, rows] if self._transposes else [rows, columns]
        row_bytes = stored[1] * source.dtype.bits // 8
        swizzle = swizzle if swizzle and source.dtype.bits >= 8 and row_bytes % (2 * swizzle) == 0 else 0
        has_direct_loads = Feature.LOAD_TO_LDS_WIDE in chip.has
        self._stored = [lds(stored, source.dtype, swizzle=swizzle) for _ in range(1 + has_direct_loads)]
        for tile in self._stored:
            tile.christen(f"the tile of {source.name}")
        self.tiles = tuple(tile.T if self._turned and not self._transposes else tile for tile in self._stored)
        self.steps = -(-source.shape[along] // self._depth)

        self._width, self._places = self._share(rows, columns)
        whole_pieces = self._width * source.dtype.bits == WIDEST_ACCESS and swizzle in (0, PIECES[0])
        whole_waves = _threads()[1] % wave_size() == 0
        self._direct = has_direct_loads and whole_pieces and whole_waves and not self._transposes
        self.quick_steps: Integer = self._plan(rows, columns) if self._places else 0

    def __repr__(self) -> str:
        return f"a stream of tiles of {self._source.name}"

    def _share(self, rows: int, columns: int) -> tuple[int, list[tuple[Integer, Integer]]]:
        """The elements in a load, and where each of this thread's starts; none, if they cannot be dealt evenly."""
        (thread, threads), source = _threads(), self._source
        width = gcd(WIDEST_ACCESS // source.dtype.bits, columns, rows * columns // threads)
        across, count = columns // width, rows * columns // width // threads
        is_plain = not source.type.space and (self._turned or source.is_contiguous)
        if threads % across or rows * across % threads or not is_plain:
            return width, []
        if not self._transposes:
            row, column = thread // across, thread % across * width
            return width, [(row + step * (threads // across), column) for step in range(count)]
        # A thread takes a block of neighbouring rows, and turns it in its registers.
        # The lanes that write to LDS together take a few pieces of each of four blocks, in different banks.
        run, near = gcd(4 if source.dtype.bits > 8 else 8, across), gcd(4, rows // count)
        group, runs = thread // (run * near), across // run
        block = group // runs * near + thread // run % near
        column = (group % runs * run + thread % run) * width
        return width, [(block * count + step, column) for step in range(count)]

    def _plan(self, rows: int, columns: int) -> Integer:
        """Works out all that is the same in every step, and gives the number of quick ones.

        Each step has a buffer of its own. A piece that lies outside the source has an offset past its end.
        """
        memory = memory_of(self._source.T if self._turned else self._source)
        walks_rows = self._along == self._turned
        height = rows if walks_rows else minimum(memory.shape[0], rows)
        length = minimum(memory.shape[1], columns) if walks_rows else columns
        before, self._count = memory._replace(shape=(height, length)).reach()
        # LLVM divides in vector registers, and would then build each descriptor in a loop over the lanes.
        self._base, self._first = memory.base, read_lane(memory.offset - before)
        self._advance = memory.strides[0] * rows if walks_rows else columns
        nowhere, stride = _NOWHERE // element_bytes(self._source.dtype), i32(memory.strides[0])
        tile, self._offsets = self._stored[0], []
        for row, column in self._places:
            if self._direct and isinstance(tile, SwizzledArray):
                column ^= tile.turn(row)  # Lanes land in order, so each loads what belongs where it lands.
            inside = column < length if walks_rows else row < height
            self._offsets.append(select(inside, u32(i32(before) + row * stride + column), nowhere))
        self._wave_start = read_lane(wave_id()) * (wave_size() * self._width) if self._direct else 0
        suits = all_of([self._count <= nowhere, length % self._width == 0])
        return select(suits, self._source.shape[self._along] // self._depth, 0)

    def fetch(self, step: Integer, side: int = 0) -> Fetch:
        """Starts to load a tile for `tiles[side]`, and may already write there. Past the quick steps it is zeros."""
        if not -len(self.tiles) <= side.__index__() < len(self.tiles):
            raise refuse(
                f"this stream has no tiles[{side}] on {current().chip}", help="count up to len(stream.tiles)"
            )
        step, tile = integer(step, "a step"), self._stored[side]
        if not self._places:
            return Fetch(side, ())
        count = select(u32(step) < u32(self.quick_steps), u32(self._count), 0)
        source = flat_buffer(self._source, self._base, self._first + wide(step) * self._advance, count)
        pieces = []
        for number, offset in enumerate(self._offsets):
            if self._direct:
                start = self._wave_start + number * _threads()[1] * self._width
                gather_to_lds(
                    source, [offset], tile, (start // tile.shape[1], start % tile.shape[1]), self._width
                )
            else:
                pieces.append(source.read([offset], self._width))
        schedule_barrier()  # LLVM would save registers by loading after the products.
        return Fetch(side, tuple(pieces))

    def land(self, fetch: Fetch) -> None:
        """Waits for a fetch, and completes this thread's part of the tile. A barrier must follow."""
        if not isinstance(fetch, Fetch):
            raise refuse(f"a stream lands what its .fetch(step) gave, not {describe(fetch)}")
        tile = self._stored[fetch.side]
        schedule_barrier()  # LLVM would use the data, and so wait for it, before the products are done.
        if not self._places:
            copy(tile, tile.window(0, 0, 0))
        elif self._direct:
            wait(load=0)
        elif self._transposes:
            row, column = self._places[0]
            for step in range(self._width):
                tile.write((column + step, row), vector([piece[step] for piece in fetch.pieces]))
        else:
            for place, piece in zip(self._places, fetch.pieces):
                tile.write(place, piece)

    @inlined
    def copy(self, step: Integer, side: int = 0) -> None:
        """Fills `tiles[side]` with any step's tile, at once. A barrier must follow."""
        if 0 <= step < self.quick_steps:
            self.land(self.fetch(step, side))
        else:
            start = step * self._depth
            copy(self.tiles[side], self._source, *((0, start) if self._along else (start, 0)))
