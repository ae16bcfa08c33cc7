"""`memref.alloc` in a kernel: workgroup memory becomes LDS, and private memory stack."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.llvm.layout import PRIVATE, WORKGROUP
from lanewise.dialects.llvm.types import ArrayType
from lanewise.dialects.memref.storage import Allocation, Dealloc, Global
from lanewise.dialects.scf import LOOPS
from lanewise.ir.attributes import UNIT
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import MemRefType
from lanewise.passes.lower.conversion.descriptor import describe_buffer, extent_of
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import LDS_ALIGNMENT, address_space
from lanewise.passes.lower.memref.storage import OUTLIVES_ROUND, lower_alloca

rules, without_heap = RuleSet(), RuleSet()


def mark_carried_allocations(ops: Sequence[Op]) -> None:
    """One buffer serves all rounds of a loop, unless the loop may carry it from one round to the next."""
    allocations = [op for op in ops if isinstance(op, Allocation) and _is_in_loop(op)]
    if allocations:
        passed = [value.type for op in ops if _may_close_loop(op) for value in op.operands]
        spaces = {type.space for type in passed if isinstance(type, MemRefType)}
        for op in allocations:
            if op.result.type.space in spaces:
                op.attrs[OUTLIVES_ROUND] = UNIT


def _may_close_loop(op: Op) -> bool:
    return op.terminator and bool(op.successors or (op.parent_op and op.parent_op.name in LOOPS))


def _is_in_loop(op: Op) -> bool:
    while not op.isolated and op.parent and op.parent_op:
        if op.name in LOOPS or op.parent is not op.parent.region.entry:
            return True
        op = op.parent_op
    return False


@rules.rule
def lower_allocation(op: Allocation, b: LlvmRewriter) -> Value | None:
    """MLIR calls `malloc`, and casts what that gives to the other space."""
    space = address_space(op.result.type)
    if space == WORKGROUP:
        return _allocate_lds(op, b)
    return lower_alloca(op, b) if space == PRIVATE else None


@without_heap.rule
def refuse_allocation(op: Allocation, b: LlvmRewriter) -> None:
    type = op.result.type
    if address_space(type) in (WORKGROUP, PRIVATE) or (
        op.name == "memref.alloca" and not address_space(type)
    ):
        return
    raise op.error(
        f"cannot allocate {type}: a kernel has no heap",
        help="pass the array as an argument, allocate it in #gpu.address_space<workgroup>, or use memref.alloca",
    )


def _allocate_lds(op: Allocation, b: LlvmRewriter) -> Value:
    type = op.result.type
    if not type.is_static:
        raise op.error(
            "needs static sizes in workgroup memory",
            help="for a size that the launch decides, take a memref.view of gpu.dynamic_shared_memory",
        )
    if OUTLIVES_ROUND in op.attrs:
        raise op.error(
            "is in a loop that carries workgroup memrefs, but LDS is laid out once",
            help="allocate each buffer before the loop",
        )
    contents = ArrayType(extent_of(b, type), b.types[type.element])
    address = b.new_global("__lds_", contents, WORKGROUP, alignment=max(op.alignment or 0, LDS_ALIGNMENT))
    return describe_buffer(b, type, address)


@rules.rule
def refuse_filled_lds(op: Global, b: LlvmRewriter) -> None:
    if address_space(op.global_type) == WORKGROUP and op.initial_value not in (None, UNIT):
        raise op.error("cannot give workgroup memory an initial value", help="store the values in the kernel")


@rules.rule
def drop_deallocation(op: Dealloc, b: LlvmRewriter) -> tuple[()] | None:
    return () if address_space(op.memref.type) in (WORKGROUP, PRIVATE) else None


@without_heap.rule
def refuse_deallocation(op: Dealloc, b: LlvmRewriter) -> None:
    if address_space(op.memref.type) not in (WORKGROUP, PRIVATE):
        raise op.error(f"cannot free {op.memref.type}: a kernel has no heap", help="free it on the host")
