"""Puts a check of its indices before each access to a memref, for the simulator.

Lowering turns indices into one address, after which `[0, 8]` of a 4x8 array would pass for `[1, 0]`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from lanewise.dialects.amdgpu.buffers import RAW_BUFFER_OPS, buffer_extent
from lanewise.dialects.llvm.layout import FAT_POINTER, size_of
from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import FuncType
from lanewise.ir.attributes import StringAttr
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import Rewriter, RuleSet, rewrite
from lanewise.ir.types import MemRefType, i64, index
from lanewise.passes.check.amdgpu import MAX_BUFFER_BYTES

ARRAY_NAME = "lanewise.array"
# By rank. Each takes the indices and then the sizes.
CHECK_FUNCTIONS = [f"__lanewise_check_{rank}d" for rank in range(1, 11)]
_FAT_POINTER_SPACES = ("fat_raw_buffer", FAT_POINTER)

rules = RuleSet()


class _Seen(NamedTuple):
    origins: dict[Value, Value]  # what each view is a view of, so that a long chain of them is followed once
    declared: set[str]


def mark_accesses(module: Op) -> None:
    rewrite(module, rules, _Seen({}, set()))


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


@rules.rule("amdgpu.fat_raw_buffer_cast", *RAW_BUFFER_OPS)
def mark_buffer(op: Op, b: Rewriter) -> Op | None:
    """The chip check refuses a buffer that is known to be too large. This is for sizes that only a run shows."""
    is_cast = op.name == "amdgpu.fat_raw_buffer_cast"
    array = op.source if is_cast else op.memref
    type = array.type
    keeps_offset = is_cast and not op.reset_offset
    if (is_cast and op.valid_bytes) or not type.strides_and_offset or not type.element.bits:
        return None
    if buffer_extent(type) is not None and not (keeps_offset and type.strides_and_offset[1] is None):
        return None
    _, offset, *extents = b.memref.extract_strided_metadata(array).results
    count = b.constant(0, index)
    for size, stride in zip(extents[: type.rank], extents[type.rank :]):
        count = b.arith.maxsi(count, b.arith.muli(size, stride))
    count = b.arith.addi(count, offset) if keeps_offset else count
    fits = b.arith.cmpi(count, b.constant(MAX_BUFFER_BYTES // size_of(type.element), index), predicate="sle")
    name = _describe(array, b.context.origins)
    b.cf.assert_(
        fits,
        msg=f"a buffer must be smaller than 4 GiB: take a subview of {name} first",
    )
    return op


def _checked(op: Op, array: Value, b: Rewriter) -> Op | None:
    type = array.type
    if not isinstance(type, MemRefType) or not 0 < type.rank <= len(CHECK_FUNCTIONS):
        return None
    if type.space and type.space.value in _FAT_POINTER_SPACES:  # Out of bounds is defined there.
        return None
    sizes = [
        b.memref.dim(array, b.constant(axis, index)) if size is None else b.constant(size, i64)
        for axis, size in enumerate(type.shape)
    ]
    operands = [
        value if value.type is i64 else b.arith.index_cast(value, type=i64) for value in (*op.indices, *sizes)
    ]
    callee = CHECK_FUNCTIONS[type.rank - 1]
    if callee not in b.context.declared:
        b.context.declared.add(callee)
        b.declare(
            callee, lambda: Func.build(sym_name=callee, function_type=FuncType((i64,) * len(operands), ()))
        )
    b.llvm.call(
        operands, callee=callee, types=[], attrs={ARRAY_NAME: StringAttr(_describe(array, b.context.origins))}
    )
    return op


def _describe(array: Value, origins: dict[Value, Value]) -> str:
    origin = array
    while origin not in origins and len(sources := _memrefs_behind(origin)) == 1:
        origin = sources[0]
    origin = origins[array] = origins.get(origin, origin)
    prefix, owner = "a view of " * (origin is not array), origin.owner
    if isinstance(owner, Block):
        return prefix + _describe_argument(origin, owner.parent.parent, owner.args.index(origin))
    symbol = owner.attrs.get("name")
    return prefix + (f"'{symbol.value}'" if symbol else f"the array from line {owner.location.line}")


def _memrefs_behind(array: Value) -> list[Value]:
    operands = () if isinstance(array.owner, Block) else array.owner.operands
    return [value for value in operands if isinstance(value.type, MemRefType)]


def _describe_argument(argument: Any, function: Op, position: int) -> str:
    name = getattr(argument, "name", "").lstrip("%")
    is_parameter = function.name == "gpu.func" and argument.owner is function.regions[0].entry
    if is_parameter and position < len(function.function_type.inputs):
        return f"argument {position} ('{name or f'arg{position}'}')"
    return f"'{name}'" if name else "its array"
