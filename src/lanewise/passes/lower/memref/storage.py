"""Where memrefs get their memory: the stack, the heap and globals."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.dialects.llvm.layout import align_of, size_of
from lanewise.dialects.llvm.symbols import Global as LlvmGlobal
from lanewise.dialects.llvm.types import ptr
from lanewise.dialects.memref.hints import AllocaScope
from lanewise.dialects.memref.storage import Allocation, Dealloc, GetGlobal, Global
from lanewise.ir.attributes import UNIT, Attribute, DenseElementsAttr
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import MemRefType, Type
from lanewise.passes.lower.conversion.descriptor import (
    Descriptor,
    Extent,
    dense_strides,
    describe_buffer,
    extent_of,
    pack,
    plus,
    times,
)
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import address_space, in_llvm_elements, nested_arrays

rules = RuleSet()

OUTLIVES_ROUND = (
    "lanewise.outlives_round"  # marks an allocation in a loop that may carry it to the next round
)
_SMALLEST_HEAP_ALIGNMENT = 16


class Heap(NamedTuple):
    """Which functions of the host give out memory."""

    aligned: bool = False
    generic: bool = False

    def name(self, function: str) -> str:
        return f"_mlir_memref_to_llvm_{function.removeprefix('m')}" if self.generic else function


def allocated_sizes(op: Allocation) -> list[Extent]:
    dynamic = iter(op.dynamic_sizes)
    return [next(dynamic) if size is None else size for size in op.result.type.shape]


def _element_count(op: Allocation, b: LlvmRewriter) -> Extent:
    type = op.result.type
    return extent_of(b, type) if type.layout else dense_strides(b, allocated_sizes(op))[1]


@rules.named("memref.alloca")
def lower_alloca(op: Allocation, b: LlvmRewriter) -> Value:
    type, count = op.result.type, b.as_index(_element_count(op, b))
    address = b.stack_slot(
        b.types[type.element], count, address_space(type), op.alignment, OUTLIVES_ROUND in op.attrs
    )
    return describe_buffer(b, type, address, allocated_sizes(op))


@rules.rule
def lower_alloca_scope(op: AllocaScope, b: LlvmRewriter) -> list[Value]:
    """A kernel's slots of known size are made once, so that it has nothing to give back."""
    mark = None if b.optimizes else b.llvm.intr_stacksave(type=ptr)
    *work, last = op.body.entry.ops
    for inner in work:
        b.insert(inner)
    if mark:
        b.llvm.intr_stackrestore(mark)
    return last.operands


def _heap(b: LlvmRewriter) -> Heap:
    return b.context if isinstance(b.context, Heap) else Heap()


def _round_up(b: LlvmRewriter, value: Value, multiple: int) -> Value:
    step = b.index_constant(multiple)
    bumped = b.llvm.add(value, b.index_constant(multiple - 1))
    return b.llvm.sub(bumped, b.llvm.urem(bumped, step))


@rules.named("memref.alloc")
def lower_alloc(op: Allocation, b: LlvmRewriter) -> Value | None:
    type = op.result.type
    if type.layout:
        return None
    heap, element, sizes = _heap(b), b.types[type.element], allocated_sizes(op)
    strides, count = dense_strides(b, sizes)
    size = times(b, count, size_of(element))
    alignment = op.alignment or (align_of(element) if type.element.shape else 0)
    if heap.aligned:
        alignment = op.alignment or max(_SMALLEST_HEAP_ALIGNMENT, align_of(element))
        size = _round_up(b, b.as_index(size), alignment)
        start = b.call_for(heap.name("aligned_alloc"), ptr, b.index_constant(alignment), size)
    else:
        start = b.call_for(heap.name("malloc"), ptr, b.as_index(plus(b, size, alignment)))
    allocated = aligned = b.in_space(start, b.types.pointer(type))
    if alignment and not heap.aligned:
        address = _round_up(b, b.llvm.ptrtoint(allocated, type=b.index_type), alignment)
        aligned = b.llvm.inttoptr(address, type=allocated.type)
    return pack(b, type, allocated, aligned, 0, sizes, strides)


@rules.rule
def lower_dealloc(op: Dealloc, b: LlvmRewriter) -> Op | None:
    if not isinstance(op.memref.type, MemRefType):
        return None
    allocated = Descriptor(b, op.memref).allocated()
    return b.call(_heap(b).name("free"), None, b.in_space(allocated, ptr))


def _array_type(b: LlvmRewriter, type: MemRefType) -> Type:
    return nested_arrays(type.shape, b.types[type.element])


def _contents(b: LlvmRewriter, value: DenseElementsAttr, type: MemRefType) -> Attribute:
    contents = value if type.rank else value.at(0)
    return in_llvm_elements(contents, b.types[type.element])


@rules.rule
def lower_global(op: Global, b: LlvmRewriter) -> Op | None:
    type, value = op.global_type, op.initial_value
    if type.layout:
        return None
    variable = LlvmGlobal.build(
        sym_name=op.sym_name,
        global_type=_array_type(b, type),
        constant=op.constant,
        linkage="external" if op.sym_visibility in (None, "public") else "private",
        value=_contents(b, value, type) if isinstance(value, DenseElementsAttr) else None,
        alignment=op.alignment,
        addr_space=address_space(type),
    )
    if value is UNIT:
        with b.inside(variable.initializer.append(Block())):
            b.llvm.return_(b.undef(variable.global_type))
    return b.insert(variable)


@rules.rule
def lower_get_global(op: GetGlobal, b: LlvmRewriter) -> Value | None:
    type = op.result.type
    if type.layout:
        return None
    address = b.llvm.mlir_addressof(global_name=op.global_name, type=b.types.pointer(type))
    return describe_buffer(b, type, b.gep(address, _array_type(b, type), *[0] * (type.rank + 1)))
