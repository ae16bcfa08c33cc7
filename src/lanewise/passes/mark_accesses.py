"""Puts a check of its indices before each access to a memref, for the simulator.

Lowering turns indices into one address, after which `[0, 8]` of a 4x8 array would pass for `[1, 0]`.
"""

from __future__ import annotations

from typing import Any

from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import FuncType
from lanewise.ir.attributes import StringAttr
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import Rewriter, RuleSet, rewrite
from lanewise.ir.types import MemRefType, i64, index

ARRAY_NAME = "lanewise.array"
# By rank. Each takes the indices and then the sizes.
CHECK_FUNCTIONS = [f"__lanewise_check_{rank}d" for rank in range(1, 11)]
_FAT_POINTER_SPACES = ("fat_raw_buffer", 7)

rules = RuleSet()


def mark_accesses(module: Op) -> None:
    rewrite(module, rules)


@rules.rule("memref.load", "memref.store", "memref.atomic_rmw", "memref.generic_atomic_rmw")
def mark_scalar(op: Op, b: Rewriter) -> Op | None:
    return _checked(op, op.memref, b)


@rules.rule("vector.load", "vector.store")
def mark_vector(op: Op, b: Rewriter) -> Op | None:
    return _checked(op, op.base, b)


@rules.rule("vector.transfer_read", "vector.transfer_write")
def mark_transfer(op: Op, b: Rewriter) -> Op | None:
    """A transfer that may be masked or padded may also start outside its array."""
    return _checked(op, op.base, b) if op.mask is None and all(op.in_bounds) else None


def _checked(op: Op, array: Value, b: Rewriter) -> Op | None:
    type = array.type
    if not isinstance(type, MemRefType) or not 0 < type.rank <= len(CHECK_FUNCTIONS):
        return None
    if type.space and type.space.value in _FAT_POINTER_SPACES:  # Out of bounds is defined there.
        return None
    sizes = [
        b.memref.dim(array, b.constant(axis, index)) if size is None else b.constant(size, index)
        for axis, size in enumerate(type.shape)
    ]
    operands = [b.arith.index_cast(value, type=i64) for value in (*op.indices, *sizes)]
    callee = CHECK_FUNCTIONS[type.rank - 1]
    b.declare(callee, lambda: Func.build(sym_name=callee, function_type=FuncType((i64,) * len(operands), ())))
    b.llvm.call(operands, callee=callee, types=[], attrs={ARRAY_NAME: StringAttr(_describe(array))})
    return op


def _describe(array: Value) -> str:
    prefix, owner = "", array.owner
    while not isinstance(owner, Block):
        sources = [value for value in owner.operands if isinstance(value.type, MemRefType)]
        if len(sources) != 1:
            symbol = owner.attrs.get("name")
            return prefix + (f"'{symbol.value}'" if symbol else f"the array from line {owner.location.line}")
        array, owner, prefix = sources[0], sources[0].owner, "a view of "
    return prefix + _describe_argument(array, owner.parent.parent, owner.args.index(array))


def _describe_argument(argument: Any, function: Op, position: int) -> str:
    name = getattr(argument, "name", "").lstrip("%")
    is_parameter = function.name == "gpu.func" and argument.owner is function.regions[0].entry
    if is_parameter and position < len(function.function_type.inputs):
        return f"argument {position} ('{name or f'arg{position}'}')"
    return f"'{name}'" if name else "its array"
