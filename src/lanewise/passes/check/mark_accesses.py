"""Puts a check of its indices before each access to a memref, for the simulator.

Lowering turns indices into one address, after which `[0, 8]` of a 4x8 array would pass for `[1, 0]`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

from lanewise.dialects.gpu.modules import GpuFunc
from lanewise.dialects.llvm.layout import FAT_POINTER
from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import FuncType
from lanewise.dialects.memref.access import Access
from lanewise.dialects.vector.memory import Load, Moving, Store, Transfer, minor_identity
from lanewise.ir.attributes import IntegerAttr, StringAttr
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import Rewriter, RuleSet, rewrite
from lanewise.ir.types import MemRefType, i64, index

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


@rules.rule
def mark_scalar(op: Access, b: Rewriter[_Seen]) -> Op | None:
    return _checked(op, op.memref, b)


@rules.rule
def mark_vector(op: Load | Store, b: Rewriter[_Seen]) -> Op | None:
    return _checked_vector(op, b)


@rules.rule
def mark_transfer(op: Transfer, b: Rewriter[_Seen]) -> Op | None:
    """A transfer that may be masked or padded may also start outside its array."""
    if op.mask is not None or not all(op.in_bounds):
        return None
    is_along_rows = op.permutation_map is minor_identity(op.base.type, op.moved)
    return _checked_vector(op, b) if is_along_rows else _checked(op, op.base, b)


def _checked_vector(op: Load | Store | Transfer, b: Rewriter[_Seen]) -> Op | None:
    """Its last element too, unless it is longer than any row, and so is meant to take several."""
    type, lengths = op.base.type, op.moved.shape
    if not _checked(op, op.base, b):
        return None
    if type.rank > 1 and not type.element.shape and len(lengths) <= type.rank:
        reaches = [0] * (type.rank - len(lengths)) + [(length or 1) - 1 for length in lengths]
        if any(reaches) and all(size is None or reach < size for reach, size in zip(reaches, type.shape)):
            _checked(op, op.base, b, reaches)
    return op


def _is_inside(at: Value, reach: int, size: int | None) -> bool:
    known = at.constant
    return size is not None and isinstance(known, IntegerAttr) and 0 <= known.value < size - reach


def _checked(op: Access | Moving, array: Value, b: Rewriter[_Seen], reaches: Sequence[int] = ()) -> Op | None:
    """`reaches` are added to the op's indices."""
    type, indices = array.type, op.indices
    if not isinstance(type, MemRefType) or not 0 < type.rank <= len(CHECK_FUNCTIONS):
        return None
    if type.space and type.space.value in _FAT_POINTER_SPACES:  # Out of bounds is defined there.
        return None
    if all(map(_is_inside, indices, reaches or repeat(0), type.shape)):
        return op
    if reaches:
        indices = [b.arith.addi(at, b.constant(n, index)) if n else at for at, n in zip(indices, reaches)]
    sizes = [
        b.memref.dim(array, b.constant(axis, index)) if size is None else b.constant(size, i64)
        for axis, size in enumerate(type.shape)
    ]
    operands = [
        value if value.type is i64 else b.arith.index_cast(value, type=i64) for value in (*indices, *sizes)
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
    prefix, owner = ("a view of " if origin is not array else ""), origin.owner
    if isinstance(owner, Block):
        return prefix + _describe_argument(origin, owner.parent_op, owner.args.index(origin))
    symbol = owner.attrs.get("name")
    return prefix + (f"'{symbol.value}'" if symbol else f"the array from line {owner.location.line}")


def _memrefs_behind(array: Value) -> list[Value]:
    operands = () if isinstance(array.owner, Block) else array.owner.operands
    return [value for value in operands if isinstance(value.type, MemRefType)]


def _describe_argument(argument: Value, function: Op | None, position: int) -> str:
    name = getattr(argument, "name", "").lstrip("%")
    if (
        isinstance(function, GpuFunc)
        and argument in function.body.entry.args[: len(function.function_type.inputs)]
    ):
        return f"argument {position} ('{name or f'arg{position}'}')"
    return f"'{name}'" if name else "its array"
