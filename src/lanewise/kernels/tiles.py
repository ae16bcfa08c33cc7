"""Tiles in LDS: the whole workgroup copies one from global memory, and each wave multiplies its part.

The copy goes through registers and has two halves, so that a kernel can compute while the loads are in flight.
"""

from typing import Any, NamedTuple

import lanewise as lw
from lanewise.hardware.chips import Feature

_LINE = 8  # lanes whose 16-byte loads make up one cache line


class Share(NamedTuple):
    """A thread's part of a tile: `width` elements from one column on, in a few rows."""

    rows: Any
    column: Any
    width: int


def fetch(tile: Any, source: Any, top: Any, left: Any) -> Any:
    """Starts to load the tile at `source[top, left]`. Outside the source is zero."""
    turned = not source.is_contiguous
    if turned:
        tile, source, top, left = tile.T, source.T, left, top
    rows, column, width = share = _share(tile, turned)
    pieces = [
        source[top + row, left + column : left + column + width]
        if source.contains(top + row, left + column, extent=(width,))
        else lw.zeros(width, tile.dtype)
        for row in rows
    ]
    return tile, source, top, left, share, pieces


def stash(fetched: Any) -> None:
    """Writes what `fetch` loaded to LDS."""
    tile, source, top, left, (rows, column, width), pieces = fetched
    if tile.is_contiguous:
        for row, piece in zip(rows, pieces):
            tile[row, column : column + width] = piece
    else:  # The thread's rows are neighbours, so it can turn its block in registers.
        for step in lw.unroll(width):
            tile.T[column + step, rows[0] : rows[0] + len(rows)] = lw.vector(
                [piece[step] for piece in pieces]
            )
    # Pieces that the end of a row cuts short were loaded as zeros.
    last_row, remaining = source.shape[0] - 1, source.shape[1] - (left + column)
    for step in lw.no_unroll(lw.where((remaining < width) & (last_row >= 0), remaining, 0)):
        values = [source[min(top + row, last_row), left + column + step] for row in rows]
        for row, value in zip(rows, values):
            tile[row, column + step] = lw.where(top + row <= last_row, value, 0)


def has_large_fragments() -> bool:
    """RDNA3 holds a copy of A and B in each 16 lanes."""
    return Feature.WMMA_REPEATED in lw.chip().has


def multiply_tiles(mma: Any, tile_a: Any, row: Any, tile_b: Any, column: Any, acc: Any) -> Any:
    """Adds the product of some rows of each tile, along their whole length."""
    for k in lw.unroll(0, tile_a.shape[1], mma.k):
        acc = mma(mma.load_a(tile_a, row, k), mma.load_b(tile_b, column, k), acc)
        if has_large_fragments():
            lw.rocdl.sched_barrier(mask=0)  # LLVM would load all fragments first, and run out of registers.
    return acc


def _share(tile: Any, turned: bool) -> Share:
    """Loads are 16 bytes, unless the tile is too small. Neighbouring lanes load neighbouring pieces."""
    thread, threads = lw.thread_id.x, lw.block_dim.x
    width = min(128 // tile.dtype.bits, tile.size // threads)
    count, across = tile.size // threads // width, tile.shape[1] // width
    if not turned:
        rows = [thread // across + step * (threads // across) for step in range(count)]
        return Share(rows, thread % across * width, width)
    lanes, blocks = min(_LINE, across), tile.shape[0] // count
    line, lane = divmod(thread, lanes)
    rows = [line % blocks * count + step for step in range(count)]
    return Share(rows, (line // blocks * lanes + lane) * width, width)
