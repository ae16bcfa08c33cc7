"""Folds and canonical forms of amdgpu ops."""

from __future__ import annotations

from typing import Any

from lanewise.dialects.amdgpu.buffers import RAW_BUFFER_OPS, buffer_extent
from lanewise.dialects.amdgpu.lds import GatherToLds
from lanewise.dialects.amdgpu.tensor_dma import INDEX_LISTS
from lanewise.ir.attributes import DYNAMIC
from lanewise.ir.builder import Builder
from lanewise.ir.constraints import FloatLike, IntegerOrIndexLike
from lanewise.ir.core import Op, Value
from lanewise.ir.directives import unmixed
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import row_major_strides, vector
from lanewise.passes.transform.folding.constants import uniform
from lanewise.passes.transform.folding.memref import without_cast

patterns = RuleSet()

_SCALES_A_REGISTER = 4
_HAS_ZERO = IntegerOrIndexLike | FloatLike


def _is_past_the_end(op: Op) -> bool:
    memref, extent = op.memref.type, buffer_extent(op.memref.type)
    if not op.bounds_check or extent is None:
        return False
    terms = list(zip(op.indices, memref.strides_and_offset[0])) + [(op.sgpr_offset, 1)] * bool(op.sgpr_offset)
    position = op.index_offset or 0
    for value, stride in terms:
        if (known := uniform(value)) is None:
            return False
        position += known * stride
    # A byte offset of more than 32 bits wraps, and may land inside again.
    return extent <= position and position * (memref.element.bits or 64) < 8 << 32


@patterns.rule(*RAW_BUFFER_OPS)
def drop_access_past_the_end(op: Op, b: Builder) -> list[Value] | None:
    if not _HAS_ZERO.accepts(op.value.type) or not _is_past_the_end(op):
        return None
    return [b.constant(0, result.type) for result in op.results]


def _twin_before(op: Op) -> Op | None:
    """While a rule runs, the op's block holds just the ops before it."""
    return next((before for before in op.parent.ops[-1:] if before.name == op.name), None)


@patterns.rule("amdgpu.lds_barrier")
def drop_repeated_barrier(op: Op, b: Builder) -> tuple[()] | None:
    return () if _twin_before(op) else None


@patterns.rule("amdgpu.memory_counter_wait")
def merge_waits(op: Op, b: Builder) -> tuple[()] | None:
    if not (before := _twin_before(op)):
        return None
    for name, count in op.counts.items():
        setattr(before, name, min(count, before.counts.get(name, count)))
    return ()


@patterns.rule("amdgpu.gather_to_lds")
def gather_through_casts(op: GatherToLds, b: Builder) -> Op | None:
    memrefs = without_cast(op.src), without_cast(op.dst)
    if memrefs == (op.src, op.dst):
        return None
    op.src, op.dst = memrefs
    return op


def _scale_origin(scales: Value, position: int) -> tuple[Value, int] | None:
    """The vector and the place in it from which one scale was moved into a register of its own."""
    insert = scales.owner
    if insert.name != "vector.insert" or insert.static_position != (position,):
        return None
    extract = insert.value_to_store.owner
    if extract.name != "vector.extract" or min(extract.static_position, default=-1) < 0:
        return None
    source = extract.source
    place = sum(
        at * stride
        for at, stride in zip(extract.static_position, row_major_strides(source.type.shape))
        if stride
    )
    return (source, place) if source.type.count >= _SCALES_A_REGISTER else None


@patterns.rule("amdgpu.scaled_mfma")
def select_scales_in_place(op: Op, b: Builder) -> Op | None:
    """The instruction can pick any byte of a register, so a scale need not be moved out of its neighbours."""
    changed = None
    for operand, selector in ("scales_a", "scales_idx_a"), ("scales_b", "scales_idx_b"):
        if origin := _scale_origin(getattr(op, operand), getattr(op, selector)):
            (source, place), register = origin, getattr(op, operand).type
            start = min(place - place % _SCALES_A_REGISTER, source.type.count - _SCALES_A_REGISTER)
            flat = b.vector.shape_cast(source, type=vector(source.type.count, register.element))
            window = {"offsets": [start], "sizes": [_SCALES_A_REGISTER], "strides": [1]}
            setattr(op, operand, b.vector.extract_strided_slice(flat, **window, type=register))
            setattr(op, selector, place - start)
            changed = op
    return changed


@patterns.rule("amdgpu.make_dma_descriptor", "amdgpu.make_gather_dma_descriptor")
def state_constant_extents(op: Op, b: Builder) -> Op | None:
    changed = None
    for keyword, (dynamic, static) in INDEX_LISTS.items():
        items = op.index_list(keyword)
        known: list[Any] = [
            item if isinstance(item, int) or uniform(item) in (None, DYNAMIC) else uniform(item)
            for item in items
        ]
        if known != items:
            values, numbers = unmixed(known)
            setattr(op, dynamic, values)
            setattr(op, static, numbers)
            changed = op
    return changed
