"""The first contents of a global, as an LLVM constant."""

from __future__ import annotations

from lanewise.dialects.llvm.aggregates import InsertValue
from lanewise.dialects.llvm.memory import GetElementPtr
from lanewise.dialects.llvm.symbols import DECLARATION_LINKAGES, AddressOf, Global
from lanewise.dialects.llvm.types import ArrayType, StructType, member_type
from lanewise.ir.attributes import DenseElementsAttr
from lanewise.ir.core import Op, Value
from lanewise.ir.limits import MAX_CONSTANT_ELEMENTS
from lanewise.ir.types import Type
from lanewise.llvmir.spelling import (
    PLACEHOLDERS,
    bracket_members,
    spell_constant,
    spell_global,
    spell_placeholder,
    spell_type,
)

CONSTANT_CASTS = ("addrspacecast", "bitcast", "inttoptr", "ptrtoint", "trunc")
Insertion = tuple[tuple[int, ...], Value]


def spell_literal(op: Op) -> str | None:
    """The constant that an op without operands stands for, if it does."""
    if op.name == "llvm.mlir.constant":
        return _spell_value(op, op.results[0].type)
    if isinstance(op, AddressOf):
        return spell_global(op.global_name)
    return spell_placeholder(op.name, op.results[0].type) if op.name in PLACEHOLDERS else None


def spell_initializer(op: Global) -> str | None:
    """None for a global that is only declared."""
    if op.value:
        return _spell_value(op, op.global_type)
    if op.initializer.blocks:
        return _spell(op.initializer.entry.ops[-1].operands[0])
    return None if op.linkage in DECLARATION_LINKAGES else "undef"


def _spell_value(op: Op, type: Type) -> str:
    value = op.attrs["value"]
    if isinstance(value, DenseElementsAttr) and any(value.codes):
        _check_size(op, type)
    return spell_constant(value, type)


def _check_size(op: Op, type: Type) -> None:
    if _scalar_count(type) > MAX_CONSTANT_ELEMENTS:
        raise op.error(f"makes a constant of more than {MAX_CONSTANT_ELEMENTS} elements, which is the limit")


def _scalar_count(type: Type) -> int:
    if isinstance(type, StructType):
        return max(1, sum(map(_scalar_count, type.members)))
    return max(1, type.length * _scalar_count(type.item)) if isinstance(type, ArrayType) else type.count


def _typed(value: Value) -> str:
    return f"{spell_type(value.type)} {_spell(value)}"


def _maker(value: Value) -> Op:
    assert isinstance(value.owner, Op)  # An initializer has no arguments.
    return value.owner


def _spell(value: Value) -> str:
    op = _maker(value)
    opcode = op.name.removeprefix("llvm.")
    if opcode == "insertvalue":
        _check_size(op, value.type)
        return _spell_insertions(value, [])
    if opcode in CONSTANT_CASTS:
        return f"{opcode} ({_typed(op.operands[0])} to {spell_type(value.type)})"
    if isinstance(op, GetElementPtr):
        indices = [_typed(index) if isinstance(index, Value) else f"i32 {index}" for index in op.indices]
        return f"getelementptr ({', '.join([spell_type(op.elem_type), _typed(op.base), *indices])})"
    if literal := spell_literal(op):
        return literal
    raise op.error(
        "cannot be part of an initializer", help="use constants, addresses, casts and llvm.insertvalue"
    )


def _spell_insertions(value: Value, later: list[Insertion]) -> str:
    """`later` are further insertions into the value, the last one first."""
    while isinstance(op := _maker(value), InsertValue):
        later.append((op.position, op.value))
        value = op.container
    if not later:
        return _spell(value)
    if op.name not in PLACEHOLDERS:
        raise op.error("cannot be inserted into in an initializer", help="start from llvm.mlir.zero")
    return _spell_filled(value.type, op.name, later)


def _spell_filled(type: Type, filler: str, insertions: list[Insertion]) -> str:
    for count, (position, value) in enumerate(insertions):
        if not position:  # This replaces the whole, so earlier insertions do not matter.
            return _spell_insertions(value, insertions[:count])
    if not insertions:
        return spell_placeholder(filler, type)
    by_member: dict[int, list[Insertion]] = {}
    for position, value in insertions:
        by_member.setdefault(position[0], []).append((position[1:], value))
    members: list[str] = []
    while member := member_type(type, index := len(members)):
        members.append(f"{spell_type(member)} {_spell_filled(member, filler, by_member.get(index, []))}")
    return bracket_members(type, members)
