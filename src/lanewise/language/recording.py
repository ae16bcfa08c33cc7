"""`lw.capture`: a value, fragment or LDS tile, written to an array that only `lw.captured` gives the kernel."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from lanewise.dialects.gpu.base import WORKGROUP
from lanewise.ir.core import Value
from lanewise.ir.types import MemRefType, ranked
from lanewise.language.arrays import Array
from lanewise.language.context import current, inlined, refuse
from lanewise.language.conversion import number, promoted, to_type
from lanewise.language.dtypes import DType, boolean, i32
from lanewise.language.fragments import store_parts
from lanewise.language.lanes import read_lane
from lanewise.language.ranges import no_unroll
from lanewise.language.threads import block_dim, block_id, grid_dim, lane_id, thread_id, wave_id
from lanewise.language.values import Fragment, Integer, LaneValue, Operand, describe, is_runtime


class Record(NamedTuple):
    """It has two arguments: `[workgroup, owner, *stored]` for the data, and `[workgroup, owner]` for who wrote any."""

    name: str
    dtype: DType
    owner: str  # "thread", "wave", or "workgroup", whose copy any of its waves may make
    shape: tuple[int, ...]  # with 0 where a fragment is the same along a dimension
    stored: tuple[int, ...]


def capture(name: str, value: Operand | Array) -> None:
    """Keeps the last value that gets here under this name, for `lw.captured`. Otherwise it does nothing."""
    if not isinstance(name, str):
        raise refuse(
            f"a capture's name is fixed text, not {describe(name)}", help='write lw.capture("name", value)'
        )
    if isinstance(value, Array):
        if is_runtime(value.shape) or value.type.space is not WORKGROUP:
            raise refuse(f"only an array in LDS whose shape is fixed can be captured, not {value}")
        shape = tuple(size.__index__() for size in value.shape)
        record = Record(name, value.dtype, "workgroup", shape, (prod(shape),))
    elif isinstance(value, Fragment):
        _, height, width = (tiling := value.tiling).layout.shape
        if value.parts[0].length not in (None, tiling.layout.items):
            raise refuse("a fragment of values that are packed in bytes cannot be captured")
        stored = tiling.rows or height, tiling.cols or width
        record = Record(name, value.dtype, "wave", (tiling.rows, tiling.cols), stored)
    else:
        (value,) = promoted(number(value), arithmetic=False)
        record = Record(
            name, value.dtype, "thread", (value.length,) if value.length else (), (value.length or 1,)
        )
    if (records := current().records) is not None:
        if record not in records:
            records[record] = _argument(record.dtype, record.stored), _argument(boolean, ())
        _write(*records[record], value)


def _argument(dtype: DType, shape: tuple[int, ...]) -> Value:
    return current().region.entry.add_argument(MemRefType((None, None, *shape), dtype.ir), "a capture")


def _write(data: Value, written: Value, value: LaneValue | Fragment | Array) -> None:
    group = (block_id.z * grid_dim.y + block_id.y) * grid_dim.x + block_id.x
    thread = (thread_id.z * block_dim.y + thread_id.y) * block_dim.x + thread_id.x
    owner = thread if isinstance(value, LaneValue) else wave_id()
    sizes = [size or i32.span[1] for size in ranked(data.type).shape]
    Array(written, boolean, "a capture", sizes[:2])[group, owner] = True
    out = Array(data, value.dtype, "a capture", sizes)[group, owner]
    if isinstance(value, Array):
        _copy_tile(out, value)
    elif isinstance(value, Fragment):
        tiling = value.tiling._replace(rows=sizes[2], cols=sizes[3])
        store_parts(
            out, tiling, 0, 0, tuple(to_type(part, part.dtype[tiling.layout.items]) for part in value.parts)
        )
    else:
        out.write([0], value)


@inlined
def _copy_tile(out: Array, tile: Array) -> None:
    """By the first active lane, as the others may be off."""
    if lane_id() == read_lane(lane_id()):
        for position in no_unroll(out.shape[0]):
            out[position] = tile.read(_unravelled(position, tile.shape))


def _unravelled(position: Integer, shape: tuple[Integer, ...]) -> list[Integer]:
    return [
        position // prod(size.__index__() for size in shape[axis + 1 :]) % shape[axis]
        for axis in range(len(shape))
    ]
