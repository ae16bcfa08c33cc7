"""Lowers the memref dialect to the llvm dialect. Subviews and reshapes need expand-strided-metadata first."""

from __future__ import annotations

from lanewise.ir.core import Op
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import stated_index_bits
from lanewise.passes.lower.memref import access, device_memory, storage, views

rules = access.rules | device_memory.rules | storage.rules | views.rules


def run(
    op: Op, *, index_bitwidth: int = 0, use_aligned_alloc: bool = False, use_generic_functions: bool = False
) -> None:
    heap = storage.Heap(use_aligned_alloc, use_generic_functions)
    device_memory.mark_carried_allocations(list(op.walk()))
    LlvmRewriter(rules, heap, index_bits=index_bitwidth or stated_index_bits(op)).run(op)
