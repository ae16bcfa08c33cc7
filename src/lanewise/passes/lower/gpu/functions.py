"""Kernels, the memory that they declare, and assertions."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from lanewise.dialects.cf import Assert
from lanewise.dialects.gpu.modules import GpuFunc
from lanewise.dialects.gpu.threads import DynamicSharedMemory
from lanewise.dialects.llvm.layout import PRIVATE, WORKGROUP
from lanewise.dialects.llvm.symbols import Func, Global
from lanewise.dialects.llvm.types import ArrayType, PointerType
from lanewise.ir.attributes import UNIT, Attribute, DenseArrayAttr, StringAttr
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import i8, ranked
from lanewise.passes.lower.conversion.calls import Convention, convert_function
from lanewise.passes.lower.conversion.descriptor import describe_buffer, extent_of
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import LDS_ALIGNMENT
from lanewise.passes.lower.func_to_llvm import lower_return

rules = RuleSet()

_DECLARATION_ONLY = ("workgroup_attributions", "workgroup_attrib_attrs", "private_attrib_attrs")
_KNOWN_SIZES = ("known_block_size", "known_grid_size", "known_cluster_size")


@rules.rule
def lower_function(op: GpuFunc, b: LlvmRewriter) -> Op:
    attrs = {
        f"gpu.{name}" if name in _KNOWN_SIZES else name: attribute
        for name, attribute in op.attrs.items()
        if name not in _DECLARATION_ONLY
    }
    if op.kernel:
        attrs["rocdl.kernel"] = UNIT
    _provide_attributions(op, b)
    return convert_function(Convention(b, b.bare_pointers and (op.kernel or not b.kernel_abi)), op, attrs)


rules.named("gpu.return")(lower_return)


@rules.rule
def state_block_size(function: Func, b: LlvmRewriter) -> None:
    """Tell LLVM the workgroup size that a function knows. The function itself stays."""
    if isinstance(sizes := function.attrs.get("gpu.known_block_size"), DenseArrayAttr):
        function.attrs["rocdl.reqd_work_group_size"] = sizes
        threads = prod(sizes.value)
        function.attrs["rocdl.flat_work_group_size"] = StringAttr(f"{threads},{threads}")


def _alignments(dictionaries: Sequence[dict[str, Attribute]] | None, count: int) -> list[int | None]:
    stated = [attrs.get("llvm.align") for attrs in dictionaries or ()]
    return [each.value if each else None for each in stated] + [None] * (count - len(stated))


def _provide_attributions(op: GpuFunc, b: LlvmRewriter) -> None:
    shared, private = op.workgroup_attributions, op.private_attributions
    buffers = []
    for memref, alignment in zip(shared, _alignments(op.workgroup_attrib_attrs, len(shared))):
        buffers.append(
            b.insert(
                Global.build(
                    sym_name=b.fresh_name(f"__wg_{op.sym_name}_"),
                    global_type=ArrayType(extent_of(b, ranked(memref.type)), b.types[memref.type.element]),
                    linkage="internal",
                    addr_space=WORKGROUP,
                    alignment=max(alignment or 0, LDS_ALIGNMENT) if b.kernel_abi else alignment,
                )
            )
        )
    with b.inside(op.body.entry, at_start=True):
        for memref, buffer in zip(shared, buffers):
            address = b.llvm.mlir_addressof(global_name=buffer.sym_name, type=PointerType(WORKGROUP))
            _provide(b, memref, b.gep(address, buffer.global_type, 0, 0))
        for memref, alignment in zip(private, _alignments(op.private_attrib_attrs, len(private))):
            count = b.i64(extent_of(b, ranked(memref.type)))
            _provide(b, memref, b.stack_slot(b.types[memref.type.element], count, PRIVATE, alignment))


def _provide(b: LlvmRewriter, memref: Value, address: Value) -> None:
    type = ranked(memref.type)
    b.replace(memref, describe_buffer(b, type, b.in_space(address, b.types.pointer(type))))


@rules.rule
def lower_dynamic_shared_memory(op: DynamicSharedMemory, b: LlvmRewriter) -> Value:
    # MLIR's array is internal, which lets LLVM assume that nothing in its zero bytes can be touched.
    address = b.global_address(
        "__dynamic_shmem__0", ArrayType(0, i8), WORKGROUP, linkage="external", alignment=LDS_ALIGNMENT
    )
    size = b.chip.lds_bytes  # Only the launch knows it. This is the most that it can be.
    return describe_buffer(b, ranked(op.result.type), b.gep(address, i8, 0), [size])


@rules.rule
def lower_assert(op: Assert, b: LlvmRewriter) -> tuple[()]:
    b.trap_unless(op.condition, op.msg)
    return ()
