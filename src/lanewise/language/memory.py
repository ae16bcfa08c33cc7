"""New memory, loads to LDS, and barriers."""

from __future__ import annotations

from collections.abc import Iterable

from lanewise.dialects.gpu.base import ADDRESS_SPACE, WORKGROUP
from lanewise.ir.attributes import StridedLayout, TypeAttr
from lanewise.ir.core import Argument, Value
from lanewise.ir.types import MemRefType, ranked, row_major_strides
from lanewise.language.arithmetic import require
from lanewise.language.arrays import Array, as_array, as_subscripts
from lanewise.language.context import builder, current, refuse
from lanewise.language.conversion import element_type, integer
from lanewise.language.dtypes import DType, ValueType
from lanewise.language.known_bits import alignment
from lanewise.language.lanes import ballot, shuffle
from lanewise.language.raw_ops import amdgpu
from lanewise.language.swizzling import SwizzledArray, piece_bytes, unswizzled
from lanewise.language.threads import lane_id
from lanewise.language.values import Index, Integer, LaneValue
from lanewise.language.vectors import as_index


def sizes_of(shape: Integer | Iterable[Integer]) -> tuple[Integer, ...]:
    given = shape if isinstance(shape, Iterable) and not isinstance(shape, LaneValue) else [shape]
    sizes = tuple(integer(size, "a size") for size in given)
    if not sizes or any(isinstance(size, int) and size < 1 for size in sizes):
        raise refuse(f"an array needs sizes above zero, not {sizes}")
    return sizes


def _allocate(
    space: str, title: str, shape: int | Iterable[int], dtype: DType, pad: int = 0, piece: int = 0
) -> Array:
    sizes, name = tuple(size.__index__() for size in sizes_of(shape)), f"from {title}"
    type = MemRefType((*sizes[:-1], sizes[-1] + pad), element_type(dtype).ir, None, ADDRESS_SPACE.wrap(space))
    current().memories[space].append(whole := Argument(type, current().region.entry))
    if piece:
        array: Array = SwizzledArray(whole, dtype, name, sizes, piece)
    else:
        array = Array(_corner(whole, sizes) if pad else whole, dtype, name, sizes)
    array.unnamed = whole
    return array


def _corner(whole: Value, sizes: tuple[int, ...]) -> Value:
    type = ranked(whole.type)
    layout = StridedLayout(row_major_strides(type.shape))
    return builder().memref.subview(
        whole,
        static_offsets=[0] * len(sizes),
        static_sizes=sizes,
        static_strides=[1] * len(sizes),
        type=MemRefType(sizes, type.element, layout, type.space),
    )


def lds(shape: int | Iterable[int], dtype: DType, *, pad: int = 0, swizzle: bool | int = False) -> Array:
    """An array in LDS, shared by the workgroup, and not initialised. Each call in the text makes one.

    So that reading down a column meets every bank, `pad` leaves unused elements after each row, and `swizzle`
    lays out each row's pieces in an order of its own. They have 16 bytes, or as many as `swizzle` says.
    """
    if pad.__index__() < 0 or (pad and swizzle):
        raise refuse("pad is a count of elements, given in place of swizzle=True")
    return _allocate("workgroup", "lw.lds", shape, dtype, int(pad), piece_bytes(swizzle))


def private(shape: int | Iterable[int], dtype: DType) -> Array:
    """An array of the thread's own, not initialised."""
    return _allocate("private", "lw.private", shape, dtype)


def dynamic_lds(shape: Integer | Iterable[Integer], dtype: DType, offset: Integer = 0) -> Array:
    """An array at a byte offset in the LDS whose size is given at launch, as `lds_bytes=`."""
    sizes, dtype, b = sizes_of(shape), element_type(dtype), builder()
    type = MemRefType(
        tuple(size if isinstance(size, int) else None for size in sizes), dtype.ir, None, WORKGROUP
    )
    unknown = [as_index(size) for size in sizes if not isinstance(size, int)]
    view = b.memref.view(
        b.gpu.dynamic_shared_memory(), as_index(integer(offset, "an offset")), unknown, type=type
    )
    return Array(view, dtype, "from lw.dynamic_lds", sizes)


def barrier() -> None:
    """Waits for every thread of the workgroup, and makes what they wrote visible."""
    builder().gpu.barrier()


def lds_barrier() -> None:
    """As `barrier`, but only for what was written to LDS, so that loads from global memory stay in flight."""
    current().lds_barriers.add(builder().amdgpu.lds_barrier())


def wave_barrier() -> None:
    """Orders the accesses to LDS and global memory of the lanes of one wave. It takes no instruction."""
    b = builder()
    b.llvm.fence(ordering="release", syncscope="wavefront")
    b.llvm.call_intrinsic([], intrin="llvm.amdgcn.wave.barrier", types=[])
    b.llvm.fence(ordering="acquire", syncscope="wavefront")


def schedule_barrier() -> None:
    """LLVM's scheduler moves no instruction across this point."""
    builder().rocdl.sched_barrier(mask=0)


def load_to_lds(
    source: Array, source_index: Integer | Index, target: Array, target_index: Integer | Index, count: int = 1
) -> None:
    """Each lane copies `count` elements to LDS; lane i's go `i * count` past `target_index`, which all share."""
    wanted = unswizzled(as_array(source)).place(source.checked(as_subscripts(source_index), count))
    start = as_array(target).place(target.checked(as_subscripts(target_index)))
    if isinstance(target, SwizzledArray):
        partner = _lane_whose_data_lands_here(target, start, count)
        wanted = [shuffle(each, partner) if isinstance(each, LaneValue) else each for each in wanted]
    gather_to_lds(source, wanted, target, start, count)


def _lane_whose_data_lands_here(tile: SwizzledArray, start: Index, count: int) -> LaneValue:
    """The instruction writes lanes in order, so the swizzle must be in what they load."""
    if count * tile.dtype.bits not in (32, 128) or count > tile.piece:
        raise refuse(
            f"each lane loads 4 or 16 bytes to a swizzled array, and at most its piece of {tile.piece_bytes}",
            help=f"pass count={32 // tile.dtype.bits or 1}",
        )
    (rows, columns), group, lane = tile.whole_shape[-2:], tile.pieces * tile.piece, lane_id()
    if alignment(start[-1]) % group:
        require(
            start[-1] % group == 0, f"a load to this swizzled array starts at a multiple of {group} columns"
        )
    partner = lane ^ tile.turn((start[-2] + (start[-1] + lane * count) // columns) % rows) // count
    require(
        ballot(True) >> partner & 1 == 1, "a load to a swizzled array needs the lanes of whole rows", True
    )
    return partner


def gather_to_lds(source: Array, wanted: Index, target: Array, start: Index, count: int) -> None:
    """The indices are those of the memrefs."""
    moved = TypeAttr(ValueType(source.dtype, count if count > 1 else None).ir)
    builder().amdgpu.gather_to_lds(
        source.memref,
        list(map(as_index, wanted)),
        target.memref,
        list(map(as_index, start)),
        transfer_type=moved,
    )


def wait(**counters: int) -> None:
    """Waits until at most this many `load`, `store`, `ds`, `exp` or `tensor` operations are in flight."""
    amdgpu.memory_counter_wait(**counters)
