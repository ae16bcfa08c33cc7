"""Refuses values that LLVM has no type for, or that would keep it busy for many minutes."""

from __future__ import annotations

from collections.abc import Iterator

from lanewise.dialects.llvm.layout import size_of, stored_size
from lanewise.dialects.llvm.symbols import Global
from lanewise.dialects.llvm.types import ArrayType, StructType, is_llvm_type
from lanewise.ir.core import Op
from lanewise.ir.limits import MAX_GLOBAL_BYTES, MAX_VALUE_BYTES
from lanewise.ir.types import Type, VectorType
from lanewise.passes.lower.conversion.types import require_llvm_type
from lanewise.passes.transform.isolate_device_code import members
from lanewise.target import Target


def check_value_sizes(module: Op, target: Target) -> None:
    """Before lowering, which would unroll them."""
    for type, op in _first_uses(module).items():
        measurable = isinstance(type, VectorType) or (
            isinstance(type, ArrayType | StructType) and is_llvm_type(type)
        )
        if measurable and stored_size(type) > MAX_VALUE_BYTES:
            raise op.error(
                f"has a value of {stored_size(type):,} bytes a lane; the limit is {MAX_VALUE_BYTES:,}",
                help=f"work through {type.text:.100} in a loop",
            )


def check_lowered_types(module: Op, target: Target) -> None:
    """Lowering leaves alone the types that it does not know."""
    for type, op in _first_uses(module).items():
        require_llvm_type(op, type, type)


def check_global_sizes(module: Op, target: Target) -> None:
    for op in _device_members(module):
        if isinstance(op, Global) and (size := size_of(op.global_type)) > MAX_GLOBAL_BYTES:
            raise op.error(
                f"would take {size:,} bytes of the code object; the limit is {MAX_GLOBAL_BYTES >> 20} MiB",
                help="pass it to the kernel as an argument",
            )


def _device_members(module: Op) -> list[Op]:
    return members(module.regions[0].entry.ops[0])


def _first_uses(module: Op) -> dict[Type, Op]:
    """For each type in a function, the first op that has a value of it."""
    first: dict[Type, Op] = {}
    for function in _device_members(module):
        signature = getattr(function.attrs.get("function_type"), "value", None)
        for op in function.walk() if signature else ():
            for result in op.results:
                if result.type not in first:
                    first[result.type] = op
            for type in _argument_types(op) if op.regions else ():
                first.setdefault(type, op)
        for type in (*getattr(signature, "inputs", ()), *getattr(signature, "results", ())):
            first.setdefault(type, function)
    return first


def _argument_types(op: Op) -> Iterator[Type]:
    return (argument.type for region in op.regions for block in region.blocks for argument in block.args)
