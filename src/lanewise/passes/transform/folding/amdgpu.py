"""Folds and canonical forms of amdgpu ops."""

from __future__ import annotations

from lanewise.dialects.amdgpu.buffers import RawBufferOp, buffer_extent
from lanewise.dialects.amdgpu.lds import GatherToLds, LdsBarrier, MemoryCounterWait
from lanewise.dialects.amdgpu.matrix import ScaledMfma
from lanewise.dialects.amdgpu.tensor_dma import INDEX_LISTS, Tile
from lanewise.dialects.vector.shapes import Extract, Insert
from lanewise.ir.attributes import DYNAMIC
from lanewise.ir.builder import Builder
from lanewise.ir.constraints import FloatLike, IntegerOrIndexLike
from lanewise.ir.core import Op, OpT, Value
from lanewise.ir.directives import unmixed
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import row_major_strides, vector
from lanewise.passes.transform.folding.constants import uniform_integer
from lanewise.passes.transform.folding.memref import without_cast

patterns = RuleSet()

_SCALES_A_REGISTER = 4
_HAS_ZERO = IntegerOrIndexLike | FloatLike


def _is_past_the_end(op: RawBufferOp) -> bool:
    memref, extent = op.memref.type, buffer_extent(op.memref.type)
    if not op.bounds_check or extent is None:
        return False
    terms = [*zip(op.indices, memref.strided[0]), *([(op.sgpr_offset, 1)] if op.sgpr_offset else [])]
    position = op.index_offset or 0
    for value, stride in terms:
        if (known := uniform_integer(value)) is None or stride is None:
            return False
        position += known * stride
    # A byte offset of more than 32 bits wraps, and may land inside again.
    return extent <= position and position * (memref.element.bits or 64) < 8 << 32


@patterns.rule
def drop_access_past_the_end(op: RawBufferOp, b: Builder) -> list[Value] | None:
    if not _HAS_ZERO.accepts(op.value.type) or not _is_past_the_end(op):
        return None
    return [b.constant(0, result.type) for result in op.results]


def _twin_before(op: OpT) -> OpT | None:
    """While a rule runs, the op's block holds just the ops before it."""
    before = op.parent.ops[-1] if op.parent and op.parent.ops else None
    return before if isinstance(before, type(op)) else None


@patterns.rule
def drop_repeated_barrier(op: LdsBarrier, b: Builder) -> tuple[()] | None:
    return () if _twin_before(op) else None


@patterns.rule
def merge_waits(op: MemoryCounterWait, b: Builder) -> tuple[()] | None:
    if not (before := _twin_before(op)):
        return None
    for name, count in op.counts.items():
        setattr(before, name, min(count, before.counts.get(name, count)))
    return ()


@patterns.rule
def gather_through_casts(op: GatherToLds, b: Builder) -> Op | None:
    memrefs = without_cast(op.src), without_cast(op.dst)
    if memrefs == (op.src, op.dst):
        return None
    op.src, op.dst = memrefs
    return op


def _scale_origin(scales: Value, position: int) -> tuple[Value, int] | None:
    """The vector and the place in it from which one scale was moved into a register of its own."""
    insert = scales.owner
    if not isinstance(insert, Insert) or insert.static_position != (position,):
        return None
    extract = insert.value_to_store.owner
    if not isinstance(extract, Extract) or min(extract.static_position, default=-1) < 0:
        return None
    source = extract.source
    place = sum(
        at * stride
        for at, stride in zip(extract.static_position, row_major_strides(source.type.shape))
        if stride
    )
    return (source, place) if source.type.count >= _SCALES_A_REGISTER else None


@patterns.rule
def select_scales_in_place(op: ScaledMfma, b: Builder) -> Op | None:
    """The instruction can pick any byte of a register, so a scale need not be moved out of its neighbours."""
    changed = None
    for operand, selector in ("scales_a", "scales_idx_a"), ("scales_b", "scales_idx_b"):
        if origin := _scale_origin(getattr(op, operand), getattr(op, selector)):
            (source, place), register = origin, getattr(op, operand).type
            start = min(place - place % _SCALES_A_REGISTER, source.type.count - _SCALES_A_REGISTER)
            flat = b.vector.shape_cast(source, type=vector(source.type.count, register.element))
            window = b.vector.extract_strided_slice(
                flat, offsets=[start], sizes=[_SCALES_A_REGISTER], strides=[1], type=register
            )
            setattr(op, operand, window)
            setattr(op, selector, place - start)
            changed = op
    return changed


@patterns.rule
def state_constant_extents(op: Tile, b: Builder) -> Op | None:
    changed = None
    for keyword, (dynamic, static) in INDEX_LISTS.items():
        items = op.index_list(keyword)
        known = [
            item
            if isinstance(item, int) or (number := uniform_integer(item)) is None or number == DYNAMIC
            else number
            for item in items
        ]
        if known != items:
            values, numbers = unmixed(known)
            setattr(op, dynamic, values)
            setattr(op, static, numbers)
            changed = op
    return changed
