"""Moving a fragment between an array and the lanes of a wave, in any layout."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import gcd

from lanewise.dialects.gpu.base import WORKGROUP
from lanewise.dialects.llvm.layout import WORKGROUP as LDS_POINTERS
from lanewise.dialects.llvm.types import PointerType
from lanewise.hardware.chips import Feature
from lanewise.hardware.lanes import TRANSPOSED_LOADS, TransposedLoad
from lanewise.hardware.matrix_layout import ITEM, LANE, Bit, Bits, fields
from lanewise.ir.core import Op
from lanewise.language.arithmetic import select
from lanewise.language.arrays import Array
from lanewise.language.bitcasts import bitcast, code_of
from lanewise.language.context import builder, current, inlined
from lanewise.language.dtypes import i32, u32, u64
from lanewise.language.edges import as_words
from lanewise.language.known_bits import alignment
from lanewise.language.ranges import no_unroll
from lanewise.language.threads import lane_id
from lanewise.language.tiling import Tiling, transposed_read
from lanewise.language.values import Index, Integer, LaneValue, Truth
from lanewise.language.vectors import arange, vector, zeros
from lanewise.language.views import memory_of

Reader = Callable[[Index, int | None], LaneValue]


def of_item(item: Integer, bits: Bits) -> Integer:
    return _decided_by("item", item, bits)


def of_lane(bits: Bits) -> Integer:
    return _decided_by("lane", lane_id(), bits)


def _decided_by(which: str, number: Integer, bits: Bits) -> Integer:
    """The part of a row or column number that the lane, or the item, decides."""
    terms = [term[1:] for term in fields(bits) if term[0] == which]
    return sum((number >> shift & (1 << count) - 1) << position for shift, count, position in terms)


def _in_bytes(count: Integer, bits: int) -> Integer:
    return count if bits == 8 else count // 2 if bits == 4 else count // 4 * 3


def _places(tiling: Tiling, row: Integer, col: Integer, run: int, bits: int = 8) -> list[list[Index]]:
    """For each part, the index at which each of this lane's runs starts."""
    layout = tiling.layout
    row, col = row + of_lane(layout.row), col + _in_bytes(of_lane(layout.col), bits)
    runs = [(of_item(item, layout.row), of_item(item, layout.col)) for item in range(0, layout.items, run)]
    return [
        [(row + (top + down), col + _in_bytes(left + along, bits)) for down, along in runs]
        for top, left in tiling.origins()
    ]


# Loads.


def load_parts(
    array: Array, tiling: Tiling, row: Integer, col: Integer, bits: int = 8, fill: int = 0
) -> tuple[LaneValue, ...]:
    """With `bits` below 8, the array holds the values packed in bytes, and so do the parts."""
    col, count = _in_bytes(col, bits), _in_bytes(tiling.run, bits).__index__() if tiling.run > 1 else None

    def gather(read: Reader) -> tuple[LaneValue, ...]:
        places = _places(tiling, row, col, tiling.run, bits)
        return tuple(vector([read(at, count) for at in part]) for part in places)

    if array.dtype.bits < 8:
        return tuple(bitcast(words, array.dtype) for words in gather(partial(_packed_run, array)))
    inside = array.contains(row, col, extent=(tiling.rows, _in_bytes(tiling.cols, bits).__index__()))
    load = _transposed_load_for(array, tiling, row) if bits == 8 else None
    plain = partial(_read_transposed, array, tiling, row, col, load) if load else partial(gather, array.read)
    if inside is True:
        return plain()
    words = _choose(inside, plain, partial(gather, lambda at, count: array.load(*at, count=count, fill=fill)))
    return tuple(part if part.dtype is array.dtype else bitcast(part, array.dtype) for part in words)


@inlined
def _choose(
    inside: Truth, plain: Callable[[], tuple[LaneValue, ...]], at_edge: Callable[[], tuple[LaneValue, ...]]
) -> tuple[LaneValue, ...]:
    return tuple(map(as_words, plain())) if inside else tuple(map(as_words, at_edge()))


@inlined
def _packed_run(array: Array, at: Index, count: int | None) -> LaneValue:
    """Values that take a byte each, packed in words. Written out one by one, they take seconds to compile."""
    bits, count = array.dtype.bits, count or 1
    words = zeros(count * bits // 32, u32)
    for step in no_unroll(count):
        word, shift = step * bits // 32, step * bits % 32
        placed, apart = u64(code_of(array.load(at[0], at[1] + step))) << shift, arange(len(words)) - word
        words |= select(apart == 0, u32(placed), select(apart == 1, u32(placed >> 32), 0))
    return words


def _transposed_load_for(array: Array, tiling: Tiling, row: Integer) -> TransposedLoad | None:
    """The instruction, if the fragment's rows are neighbours in LDS, and each lane's address is aligned."""
    load = transposed_read(current().chip, array.dtype.bits)
    if not load or array.type.space is not WORKGROUP or not array.T.is_contiguous:
        return None
    strides, offset = array.type.strides_and_offset or ((), None)
    steps = [offset, *strides[:-1], alignment(array.starts[-1] + row), tiling.run]
    aligned = None not in steps and gcd(*filter(None, steps)) % load.items == 0 and _is_allocation(array)
    fits = tiling.layout.row[:4] == LANE[:4] and array.T.longest_access(row, load.items) == load.items
    return load if aligned and fits else None


def _is_allocation(array: Array) -> bool:
    """Whether it starts where lw.lds put it, or the first corner of that. Dynamic LDS may start at any byte."""
    memref = array.memref
    while isinstance(memref.owner, Op) and memref.owner.name != "memref.view" and memref.owner.operands:
        memref = memref.owner.operands[0]
    return not isinstance(memref.owner, Op)


def _read_transposed(
    array: Array, tiling: Tiling, row: Integer, col: Integer, load: TransposedLoad
) -> tuple[LaneValue, ...]:
    """Each lane names the element that will be the first of what it loads, wherever that then lands."""
    naming: dict[Bit, Bit] = {}
    for bit in (*LANE[: current().wave.bit_length() - 1], *ITEM[: load.items.bit_length() - 1]):
        lane, _ = load.source(*((1 << bit[1], 0) if bit[0] == "lane" else (0, 1 << bit[1])))
        naming[bit] = LANE[lane.bit_length() - 1] if lane else ("none", 0)
    layout = tiling.layout
    rows, cols = (tuple(naming.get(bit, bit) for bit in bits) for bits in (layout.row, layout.col))
    named = tiling._replace(layout=layout._replace(row=rows, col=cols))
    places = _places(named, row, col, load.items)
    return tuple(vector([_transposed_at(array, at, load) for at in part]) for part in places)


def _transposed_at(array: Array, at: Index, load: TransposedLoad) -> LaneValue:
    b, (memref, subscripts), type = builder(), array.locate(at), array.dtype[load.items]
    if load.needs is Feature.DS_READ_TR:
        return LaneValue(b.amdgpu.transpose_load(memref, subscripts, type=type.ir), array.dtype)
    # MLIR has gfx1250's only as rocdl ops, which take a pointer.
    whole = memory_of(Array(memref, array.dtype, array.name, array.whole_shape))
    first, *index = (
        LaneValue(b.arith.index_cast(each, type=i32.ir), i32)
        for each in (b.memref.extract_aligned_pointer_as_index(memref), *subscripts)
    )
    offset = i32(whole.offset + sum(position * stride for position, stride in zip(index, whole.strides)))
    pointer = b.llvm.inttoptr((first + offset * (array.dtype.bits // 8)).ir, type=PointerType(LDS_POINTERS))
    name = next(name for name, each in TRANSPOSED_LOADS.items() if each is load)
    loaded = type if array.dtype.bits == 16 else u32[2]
    return bitcast(LaneValue(b.op(f"rocdl.{name}", pointer, type=loaded.ir), loaded.dtype), array.dtype)


# Stores.


@inlined
def store_parts(
    array: Array, tiling: Tiling, row: Integer, col: Integer, parts: tuple[LaneValue, ...]
) -> None:
    """What falls outside the array is left out."""
    if array.contains(row, col, extent=(tiling.rows, tiling.cols)):
        _write_whole(array, tiling, row, col, parts)
        return
    layout = tiling.layout
    row, col = row + of_lane(layout.row), col + of_lane(layout.col)
    for item in no_unroll(layout.items):
        along = col + of_item(item, layout.col)
        for part, (top, left) in zip(parts, tiling.origins()):
            array.store(row + top, along + left, part[item])


def _write_whole(
    array: Array, tiling: Tiling, row: Integer, col: Integer, parts: tuple[LaneValue, ...]
) -> None:
    run = tiling.run
    for part, places in zip(parts, _places(tiling, row, col, run)):
        for item, at in zip(range(0, len(part), run), places):
            array.write(at, part[item : item + run] if run > 1 else part[item])
