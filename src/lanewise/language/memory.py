"""New memory, buffers and barriers."""

from __future__ import annotations

from typing import Any

from lanewise.dialects.gpu.base import ADDRESS_SPACE, WORKGROUP
from lanewise.ir.attributes import StridedLayout, TypeAttr
from lanewise.ir.core import Argument, Value
from lanewise.ir.types import MemRefType
from lanewise.language.arrays import Array, as_array, as_subscripts
from lanewise.language.context import builder, current, refuse
from lanewise.language.conversion import element_type, integer
from lanewise.language.dtypes import DType, ValueType
from lanewise.language.raw_ops import amdgpu
from lanewise.language.swizzling import SwizzledArray, unswizzled
from lanewise.language.values import LaneValue
from lanewise.language.vectors import as_index


def _sizes(shape: Any) -> tuple[Any, ...]:
    sizes = tuple(
        integer(size, "a size")
        for size in (shape if hasattr(shape, "__getitem__") and not isinstance(shape, LaneValue) else [shape])
    )
    if not sizes or any(isinstance(size, int) and size < 1 for size in sizes):
        raise refuse(f"an array needs sizes above zero, not {sizes}")
    return sizes


def _allocate(
    space: str, title: str, shape: Any, dtype: DType, kind: type[Array] = Array, pad: int = 0
) -> Array:
    element_type(dtype)
    sizes = tuple(size.__index__() for size in _sizes(shape))
    type = MemRefType((*sizes[:-1], sizes[-1] + pad), dtype.ir, None, ADDRESS_SPACE.wrap(space))
    current().memories[space].append(whole := Argument(type, None))
    array = kind(_corner(whole, sizes) if pad else whole, dtype, f"from {title}", sizes)
    array.unnamed = whole
    return array


def _corner(whole: Value, sizes: tuple[int, ...]) -> Value:
    layout = StridedLayout(tuple(whole.type.strides_and_offset[0]))
    return builder().memref.subview(
        whole,
        static_offsets=[0] * len(sizes),
        static_sizes=sizes,
        static_strides=[1] * len(sizes),
        type=MemRefType(sizes, whole.type.element, layout, whole.type.space),
    )


def lds(shape: Any, dtype: DType, *, pad: int = 0, swizzle: bool = False) -> Array:
    """An array in LDS, shared by the workgroup, and not initialised. Each call in the text makes one.

    So that reading down a column meets every bank, `pad` leaves unused elements after each row, and `swizzle`
    lays each row out in an order of its own.
    """
    if pad.__index__() < 0 or (pad and swizzle):
        raise refuse("pad is a count of elements, given in place of swizzle=True")
    return _allocate("workgroup", "lw.lds", shape, dtype, SwizzledArray if swizzle else Array, int(pad))


def private(shape: Any, dtype: DType) -> Array:
    """An array of the thread's own, not initialised."""
    return _allocate("private", "lw.private", shape, dtype)


def dynamic_lds(shape: Any, dtype: DType, offset: Any = 0) -> Array:
    """An array at a byte offset in the LDS whose size is given at launch, as `lds_bytes=`."""
    sizes, dtype, b = _sizes(shape), element_type(dtype), builder()
    type = MemRefType(
        tuple(size if isinstance(size, int) else None for size in sizes), dtype.ir, None, WORKGROUP
    )
    unknown = [as_index(size) for size in sizes if not isinstance(size, int)]
    view = b.memref.view(
        b.gpu.dynamic_shared_memory(), as_index(integer(offset, "an offset")), unknown, type=type
    )
    return Array(view, dtype, "from lw.dynamic_lds", sizes)


def buffer(array: Array) -> Array:
    """The array behind a buffer descriptor: past its last byte, loads give zero and stores are dropped."""
    view = as_array(array).with_parts(array.parts)
    view.memref, view.is_buffer = builder().amdgpu.fat_raw_buffer_cast(array.memref, reset_offset=True), True
    return view


def barrier() -> None:
    """Waits for every thread of the workgroup, and makes what they wrote visible."""
    builder().gpu.barrier()


def lds_barrier() -> None:
    """As `barrier`, but only for what was written to LDS, so that loads from global memory stay in flight."""
    builder().amdgpu.lds_barrier()


def wave_barrier() -> None:
    """Orders the accesses to LDS and global memory of the lanes of one wave. It takes no instruction."""
    b = builder()
    b.llvm.fence(ordering="release", syncscope="wavefront")
    b.llvm.call_intrinsic([], intrin="llvm.amdgcn.wave.barrier", types=[])
    b.llvm.fence(ordering="acquire", syncscope="wavefront")


def load_to_lds(source: Array, source_index: Any, target: Array, target_index: Any, count: int = 1) -> None:
    """Each lane copies `count` elements to LDS; lane i's go `i * count` past `target_index`, which all share."""
    places = [
        as_array(array).subscripts(as_subscripts(index))
        for array, index in ((source, source_index), (unswizzled(target), target_index))
    ]
    moved = TypeAttr(ValueType(source.dtype, count if count > 1 else None).ir)
    builder().amdgpu.gather_to_lds(source.memref, places[0], target.memref, places[1], transfer_type=moved)


def wait(**counters: int) -> None:
    """Waits until at most this many `load`, `store`, `ds`, `exp` or `tensor` operations are in flight."""
    amdgpu.memory_counter_wait(**counters)
