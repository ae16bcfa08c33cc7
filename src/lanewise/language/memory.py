"""New memory, buffers, atomics and barriers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from lanewise.dialects.gpu.base import ADDRESS_SPACE, WORKGROUP
from lanewise.ir.attributes import StridedLayout, TypeAttr
from lanewise.ir.core import Argument, Block, Value
from lanewise.ir.types import MemRefType
from lanewise.language.arrays import Array, for_each, is_several
from lanewise.language.bitcasts import bitcast
from lanewise.language.context import builder, current, refuse
from lanewise.language.conversion import element_type, integer
from lanewise.language.dtypes import DType, ValueType, unsigned
from lanewise.language.raw_ops import amdgpu
from lanewise.language.swizzling import SwizzledArray, unswizzled
from lanewise.language.values import FixedList, LaneValue, describe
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


def _array(value: Any) -> Array:
    if not isinstance(value, Array):
        raise refuse(
            f"expected an array, but got {describe(value)}",
            help="pass the array and the index apart: f(x, i, ...)",
        )
    return value


def buffer(array: Array) -> Array:
    """The array behind a buffer descriptor: past its last byte, loads give zero and stores are dropped."""
    view = _array(array).with_parts(array.parts)
    view.memref, view.is_buffer = builder().amdgpu.fat_raw_buffer_cast(array.memref, reset_offset=True), True
    return view


def _as_tuple(index: Any) -> tuple[Any, ...]:
    return tuple(index) if isinstance(index, (tuple, FixedList)) else (index,)


def _subscripts(array: Array, index: Any) -> list[Any]:
    return _array(array).subscripts(_as_tuple(index))


def _atomic(doc: str, **kinds: str) -> Callable[[Array, Any, Any], Any]:
    def update(array: Array, index: Any, value: Any) -> Any:
        if is_several(value) and not any(map(is_several, _as_tuple(index))):
            raise refuse(
                f"cannot put {describe(value)} in one element",
                help="give an index for each, as in i + lw.arange(4), or (mma.rows(m), mma.columns(n))",
            )
        return for_each(partial(update_one, _array(array)), value, *_as_tuple(index))

    def update_one(array: Array, value: Any, *index: Any) -> Any:
        place, dtype = array.subscripts(index), array.dtype
        if dtype.kind not in kinds or dtype.bits < (16 if dtype.is_float else 8):
            raise refuse(f"this atomic operation does not take {dtype.name}")
        ir = builder().memref.atomic_rmw(
            array.storable(value, None).ir, array.memref, place, kind=kinds[dtype.kind]
        )
        return LaneValue(ir, dtype)

    update.__doc__ = f"{doc} `array[index]` in one step, and gives what was there before."
    return update


atomic_add = _atomic("Adds to", int="addi", uint="addi", float="addf")
atomic_max = _atomic("Keeps the larger in", int="maxs", uint="maxu", float="maxnumf")
atomic_min = _atomic("Keeps the smaller in", int="mins", uint="minu", float="minnumf")
atomic_and = _atomic("Clears bits of", int="andi", uint="andi")
atomic_or = _atomic("Sets bits of", int="ori", uint="ori")
atomic_xor = _atomic("Flips bits of", int="xori", uint="xori")
atomic_exchange = _atomic("Replaces", int="assign", uint="assign", float="assign")


def atomic_cas(array: Array, index: Any, expected: Any, value: Any) -> Any:
    """Stores `value` if `array[index]` has the bits of `expected`, in one step; gives what was there before."""
    place, dtype, b = _subscripts(array, index), array.dtype, builder()
    expected, value = (array.storable(each, None) for each in (expected, value))
    with b.inside(Block([dtype.ir])) as body:
        old = LaneValue(body.args[0], dtype)
        matches = bitcast(old, unsigned(dtype)) == bitcast(expected, unsigned(dtype))
        b.memref.atomic_yield([b.arith.select(matches.ir, value.ir, old.ir)])
    return LaneValue(b.memref.generic_atomic_rmw(array.memref, place, body=body), dtype)


def barrier() -> None:
    """Waits for every thread of the workgroup, and makes what they wrote visible."""
    builder().gpu.barrier()


def lds_barrier() -> None:
    """As `barrier`, but only for what was written to LDS, so that loads from global memory stay in flight."""
    builder().amdgpu.lds_barrier()


def load_to_lds(source: Array, source_index: Any, target: Array, target_index: Any, count: int = 1) -> None:
    """Each lane copies `count` elements to LDS; lane i's go `i * count` past `target_index`, which all share."""
    places = _subscripts(source, source_index), _subscripts(unswizzled(target), target_index)
    moved = TypeAttr(ValueType(source.dtype, count if count > 1 else None).ir)
    builder().amdgpu.gather_to_lds(source.memref, places[0], target.memref, places[1], transfer_type=moved)


def wait(**counters: int) -> None:
    """Waits until at most this many `load`, `store`, `ds`, `exp` or `tensor` operations are in flight."""
    amdgpu.memory_counter_wait(**counters)
