"""Ops that only read a descriptor, or make one from another."""

from __future__ import annotations

from itertools import combinations

from lanewise.dialects.memref.hints import DistinctObjects
from lanewise.dialects.memref.views import (
    AssumeAlignment,
    Cast,
    Dim,
    ExtractPointer,
    ExtractStridedMetadata,
    MemorySpaceCast,
    Rank,
    ReinterpretCast,
    Reshape,
    Transpose,
    View,
)
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import MemRefType, UnrankedMemRefType, i1, i8, ranked
from lanewise.passes.lower.conversion.descriptor import SIZES, Descriptor, dense_strides, pack
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()


def _is_ranked(value: Value) -> bool:
    return isinstance(value.type, MemRefType)


def _load_ranked(b: LlvmRewriter, unranked: Value, type: MemRefType) -> Value:
    """An unranked memref is its rank and the address of a descriptor."""
    return b.llvm.load(b.member(b.lowered(unranked), 1), type=b.types[type])


def _pointers(b: LlvmRewriter, memref: Value[MemRefType | UnrankedMemRefType]) -> tuple[Value, Value]:
    type = memref.type
    whole = (
        b.lowered(memref)
        if _is_ranked(memref)
        else _load_ranked(b, memref, MemRefType((), type.element, None, type.space))
    )
    return b.member(whole, 0), b.member(whole, 1)


@rules.rule
def lower_cast(op: Cast, b: LlvmRewriter) -> Value:
    source, type = b.lowered(op.source), op.result.type
    if _is_ranked(op.source) == _is_ranked(op.result):
        return source
    if isinstance(type, MemRefType):
        return _load_ranked(b, op.source, type)
    address = b.spill(source)
    return b.aggregate(b.types[type], [((0,), b.index_constant(op.source.type.rank)), ((1,), address)])


@rules.rule
def lower_memory_space_cast(op: MemorySpaceCast, b: LlvmRewriter) -> Value | None:
    if not _is_ranked(op.source):
        return None
    source, type = Descriptor(b, op.source), ranked(op.result.type)
    allocated, aligned = (b.in_space(each, b.types.pointer(type)) for each in _pointers(b, op.source))
    return pack(b, type, allocated, aligned, source.offset(), source.sizes(), source.strides())


@rules.rule
def lower_reinterpret_cast(op: ReinterpretCast, b: LlvmRewriter) -> Value:
    allocated, aligned = _pointers(b, op.source)
    return pack(
        b, op.result.type, allocated, aligned, op.mixed("offsets")[0], op.mixed("sizes"), op.mixed("strides")
    )


@rules.rule
def lower_view(op: View, b: LlvmRewriter) -> Value:
    source, type, dynamic = Descriptor(b, op.source), op.result.type, iter(op.sizes)
    sizes = [next(dynamic) if size is None else size for size in type.shape]
    allocated, start = source.allocated(), b.gep(source.aligned(), i8, b.lowered(op.byte_shift))
    return pack(b, type, allocated, start, 0, sizes, dense_strides(b, sizes)[0])


@rules.rule
def lower_reshape(op: Reshape, b: LlvmRewriter) -> Value:
    type, shape = op.result.type, Descriptor(b, op.shape)

    def read_size(axis: int) -> Value:
        size = b.llvm.load(shape.element_pointer([b.index_constant(axis)]), type=shape.element_type)
        return b.resize(size, b.index_type, signed=True)

    sizes = [read_size(axis) if size is None else size for axis, size in enumerate(type.shape)]
    return pack(b, type, *_pointers(b, op.source), 0, sizes, dense_strides(b, sizes)[0])


@rules.rule
def lower_transpose(op: Transpose, b: LlvmRewriter) -> Value:
    source, order = Descriptor(b, op.source), [result.left for result in op.permutation.results]
    sizes, strides = [source.size(axis) for axis in order], [source.stride(axis) for axis in order]
    return pack(b, op.result.type, *_pointers(b, op.source), source.offset(), sizes, strides)


@rules.rule
def lower_assume_alignment(op: AssumeAlignment, b: LlvmRewriter) -> Value:
    source = Descriptor(b, op.source)
    bundle = [source.buffer_pointer(), b.index_constant(op.alignment)]
    b.llvm.intr_assume(b.number(1, i1), bundle, op_bundle_sizes=[2], op_bundle_tags=["align"])
    return source.struct


@rules.rule
def lower_distinct_objects(op: DistinctObjects, b: LlvmRewriter) -> list[Value]:
    pointers = [] if b.optimizes else [Descriptor(b, source).buffer_pointer() for source in op.operands]
    for pair in combinations(pointers, 2):
        b.llvm.intr_assume(b.number(1, i1), pair, op_bundle_sizes=[2], op_bundle_tags=["separate_storage"])
    return op.operands


@rules.rule
def lower_dim(op: Dim, b: LlvmRewriter) -> Value:
    axis = b.lowered(op.axis)
    if not _is_ranked(op.source):
        fields = b.member(b.lowered(op.source), 1)
        first = b.gep(fields, b.types[MemRefType((None,), i8, None, op.source.type.space)], 0, SIZES)
        return b.llvm.load(b.gep(first, b.index_type, axis), type=b.index_type)
    source = Descriptor(b, op.source)
    known = op.axis.constant or axis.constant
    if known and 0 <= known.value < source.type.rank:
        static = source.type.shape[known.value]
        return source.size(known.value) if static is None else b.index_constant(static)
    size = b.index_constant(0)
    for position, each in enumerate(source.sizes()):
        size = b.llvm.select(
            b.llvm.icmp(axis, b.index_constant(position), predicate="eq"), b.as_index(each), size
        )
    return size


@rules.rule
def lower_rank(op: Rank, b: LlvmRewriter) -> Value:
    return (
        b.index_constant(op.source.type.rank) if _is_ranked(op.source) else b.member(b.lowered(op.source), 0)
    )


@rules.rule
def lower_pointer_as_index(op: ExtractPointer, b: LlvmRewriter) -> Value:
    return b.llvm.ptrtoint(_pointers(b, op.source)[1], type=b.index_type)


@rules.rule
def lower_metadata(op: ExtractStridedMetadata, b: LlvmRewriter) -> list[Value]:
    source, axes = Descriptor(b, op.source), range(op.source.type.rank)
    base = pack(b, ranked(op.results[0].type), *_pointers(b, op.source), 0, (), ())
    return [base, source.offset(), *map(source.size, axes), *map(source.stride, axes)]
