"""Folds of memref ops."""

from __future__ import annotations

from lanewise.dialects.memref.storage import Allocation
from lanewise.dialects.memref.views import (
    Cast,
    Dim,
    ExtractStridedMetadata,
    MemorySpaceCast,
    Rank,
    Subview,
    View,
    Window,
)
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, Value
from lanewise.ir.directives import mixed
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import MemRefType, Type, index, ranked
from lanewise.passes.transform.folding.constants import Folder, uniform_integer

folds = RuleSet()

_ACCESSES = """memref.load memref.store memref.atomic_rmw memref.dealloc memref.dim memref.copy affine.load
    affine.store vector.load vector.store vector.maskedload vector.maskedstore"""


def _stated(memref: Type) -> tuple[int | None, ...]:
    strides, offset = ranked(memref).strided
    return *memref.shape, *strides, offset


def without_cast(memref: Value) -> Value:
    """The memref before a cast that only forgot sizes, strides or the offset."""
    source = memref.owner.source if isinstance(memref.owner, Cast) else memref
    if not all(
        isinstance(type, MemRefType) and type.strides_and_offset for type in (source.type, memref.type)
    ):
        return memref
    learns = any(
        old is None and new is not None for old, new in zip(_stated(source.type), _stated(memref.type))
    )
    return memref if learns else source


@folds.named(*_ACCESSES.split())
def access_through_cast(op: Op, b: Builder) -> Op | None:
    operands = [without_cast(value) if value.owner.name == "memref.cast" else value for value in op.operands]
    if operands == op.operands:
        return None
    op.operands = operands
    return op


@folds.rule
def skip_cast(op: Cast | MemorySpaceCast, b: Builder) -> Value | None:
    inner = op.source.owner
    candidates = [op.source, inner.source] if isinstance(inner, type(op)) else [op.source]
    return next((value for value in candidates if value.type is op.result.type), None)


@folds.rule
def skip_whole_view(op: Subview, b: Builder) -> Value | None:
    type = op.result.type
    whole = type is op.source.type and type.is_static and not any(op.static_offsets)
    return op.source if whole and set(op.static_strides) <= {1} else None


@folds.rule
def find_size(op: Dim, b: Builder) -> Value | None:
    type, axis, maker = op.source.type, uniform_integer(op.axis), op.source.owner
    if not isinstance(type, MemRefType) or axis is None or not 0 <= axis < type.rank:
        return None
    if type.shape[axis] is not None:
        return b.constant(type.shape[axis], index)
    if isinstance(maker, Allocation | View):
        sizes = maker.sizes if isinstance(maker, View) else maker.dynamic_sizes
        return sizes[type.shape[:axis].count(None)]
    if isinstance(maker, Window) and len(maker.static_sizes) == type.rank:
        size = mixed(maker.static_sizes, maker.sizes)[axis]
        return size if isinstance(size, Value) else b.constant(size, index)
    return None


@folds.rule
def state_rank(op: Rank, b: Builder) -> Value | None:
    return b.constant(op.source.type.rank, index) if isinstance(op.source.type, MemRefType) else None


@folds.rule
def state_metadata(op: ExtractStridedMetadata, b: Folder) -> list[Value] | None:
    """Uses of the numbers that the type states become constants."""
    *extents, offset = _stated(op.source.type)
    stated = [None, offset, *extents]
    if not any(number is not None and result in b.used for result, number in zip(op.results, stated)):
        return None
    constants = [None if number is None else b.constant(number, index) for number in stated]
    rest = b.insert(b.keep(op.clone())).results
    return [constant or result for constant, result in zip(constants, rest)]
