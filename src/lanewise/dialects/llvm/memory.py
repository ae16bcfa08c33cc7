"""Addresses, loads, stores and atomics."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from lanewise.dialects.llvm.attributes import ALIGNMENT, ATOMIC_OPERATION, GEP_FLAGS, ORDERING
from lanewise.dialects.llvm.dialect import llvm
from lanewise.dialects.llvm.layout import bits_of, field_offsets, size_of
from lanewise.dialects.llvm.types import (
    ArrayType,
    Floats,
    Integers,
    LLVMValue,
    NonAggregate,
    Pointer,
    Pointers,
    StructType,
    is_llvm_type,
    member_type,
)
from lanewise.ir.builder import Builder
from lanewise.ir.constraints import Constraint, Signless
from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import listed
from lanewise.ir.directives import mixed, unmixed
from lanewise.ir.fields import Attr, Operand, Operands, Result
from lanewise.ir.kinds import STRING, TYPE, UNIT, IntArray
from lanewise.ir.syntax import DIRECTIVES
from lanewise.ir.types import Type, VectorType, i1, i32

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

DYNAMIC_INDEX = -(1 << 31)  # among the constant indices, stands for the next operand
CONSTANT_INDICES = range(-(1 << 28), 1 << 28)  # MLIR keeps a constant index in 29 bits
_VOLATILE = "(`volatile` $volatile_^)?"
_SCOPE = "(`syncscope` `(` $syncscope^ `)`)?"
_ATOMIC = f"(`atomic` {_SCOPE} $ordering^)?"


def _check_element_type(op: Alloca | GetElementPtr) -> None:
    if not is_llvm_type(op.elem_type):
        raise op.error(f"needs an LLVM type for its elements, not {op.elem_type}")


@llvm.op("alloca", allocates=True)
class Alloca(Op):
    """Private memory for `array_size` elements, which lasts until the function returns."""

    array_size = Operand(Signless)
    alignment = Attr(ALIGNMENT, optional=True)
    elem_type = Attr(TYPE)
    res = Result(Pointer)
    syntax = "$array_size `x` $elem_type attr-dict `:` functional-type(operands, results)"

    def verify(self) -> None:
        _check_element_type(self)


def _read_indices(parser: Parser) -> tuple[list[Value], list[int]]:
    indices: list[int | Value] = parser.list_in(
        "[]", lambda: parser.operand() if parser.peek()[:1] == "%" else parser.number(i32)
    )
    return unmixed(indices, DYNAMIC_INDEX)


def _show_indices(printer: Printer, dynamic: list[Value], constants: Sequence[int]) -> str:
    indices = mixed(constants, dynamic, DYNAMIC_INDEX)
    return f"[{', '.join([str(index) if isinstance(index, int) else printer.names[index] for index in indices])}]"


DIRECTIVES["GEPIndices"] = _read_indices, _show_indices


def _address_type(op: Op) -> Type:
    """A vector of pointers if any operand is a vector."""
    pointer = op.operands[0].type.element
    shapes = {operand.type.shape for operand in op.operands} - {()}
    if len(shapes) > 1:
        raise op.error("has vector operands of different lengths")
    return VectorType(shapes.pop(), pointer) if shapes else pointer


@llvm.op("getelementptr", pure=True)
class GetElementPtr(Op):
    """An address. The first index counts whole `elem_type`s, and each further one steps inside."""

    base = Operand(Pointers)
    dynamic_indices = Operands(Integers)
    raw_constant_indices = Attr(IntArray(i32), name="rawConstantIndices")
    elem_type = Attr(TYPE)
    no_wrap_flags = Attr(GEP_FLAGS, default=(), name="noWrapFlags")
    res = Result(infer=_address_type)
    syntax = (
        "($no_wrap_flags^)? $base `` custom<GEPIndices>($dynamic_indices, $raw_constant_indices) attr-dict "
        "`:` functional-type(operands, results) `,` $elem_type"
    )

    @property
    def indices(self) -> list[int | Value]:
        return mixed(self.raw_constant_indices, self.operands[1:], DYNAMIC_INDEX)

    def offsets(self) -> Iterator[tuple[int | Value, int]]:
        """Pairs of an index (an int or a value) and the bytes that it counts. Their products add up."""
        type: Type = ArrayType(0, self.elem_type)
        for index in self.indices:
            if isinstance(type, StructType):
                assert isinstance(index, int)
                yield 1, field_offsets(type)[index]
                type = type.members[index]
            else:
                type = type.item if isinstance(type, ArrayType) else type.element
                yield index, size_of(type)

    def verify(self) -> None:
        _check_element_type(self)
        constants, type = self.raw_constant_indices, self.elem_type
        if constants.count(DYNAMIC_INDEX) != len(self.operands) - 1:
            raise self.error("needs one operand for each dynamic index")
        for position, index in enumerate(constants[1:], 1):
            if isinstance(type, ArrayType | VectorType):
                type = type.item if isinstance(type, ArrayType) else type.element
            elif member := member_type(type, index):
                type = member
            else:
                raise self.error(
                    f"cannot step into {type} with index {position}: only a struct's members, "
                    "by constants, and the elements of arrays and vectors can be reached"
                )


def getelementptr(
    b: Builder, base: Value, elem_type: Type, indices: Sequence[int | Value], flags: Iterable[str] = ()
) -> Value:
    dynamic, constants = unmixed(indices, DYNAMIC_INDEX)
    return b.create(
        GetElementPtr, base, dynamic, raw_constant_indices=constants, elem_type=elem_type, no_wrap_flags=flags
    )


class Access(Op):
    alignment = Attr(ALIGNMENT, optional=True)
    volatile_ = Attr(UNIT)
    syncscope = Attr(STRING, optional=True)

    def check_atomic(self, type: Type, allowed: Constraint, ordering: str, orderings: str) -> None:
        _check_ordering(self, ordering, orderings)
        if not allowed.accepts(type):
            raise self.error(f"needs a value that is {allowed}, but has {type}")
        if (bits := bits_of(type)) < 8 or bits.bit_count() > 1:
            raise self.error(f"is atomic only on 8, 16, 32, 64... bits, but {type} has {bits}")


def _check_ordering(op: Op, ordering: str, orderings: str) -> None:
    if ordering not in orderings.split():
        raise op.error(f"cannot have the ordering {ordering}", help=f"use {listed(orderings.split(), 'or')}")


class LoadOrStore(Access):
    ordering = Attr(ORDERING, default="not_atomic")
    nontemporal = Attr(UNIT)
    invariant_group = Attr(UNIT, name="invariantGroup")

    def check_access(self, type: Type, one_way: str) -> None:
        if "ordering" in self.attrs:
            self.check_atomic(type, NonAggregate, self.ordering, f"unordered monotonic {one_way} seq_cst")
            if not self.alignment:
                raise self.error("is atomic, so it needs an 'alignment'")
        elif "syncscope" in self.attrs:
            raise self.error("has a 'syncscope', but is not atomic")


@llvm.op("load")
class Load(LoadOrStore):
    """Reads memory. Without `alignment`, the address is taken to have the type's own."""

    addr = Operand(Pointer)
    invariant = Attr(UNIT)
    res = Result(LLVMValue)
    syntax = (
        f"{_VOLATILE} $addr {_ATOMIC} (`invariant` $invariant^)? (`invariant_group` $invariant_group^)? "
        "attr-dict `:` type($addr) `->` type($res)"
    )

    @property
    def only_reads(self) -> bool:  # type: ignore[override]
        return not self.volatile_ and self.ordering in ("not_atomic", "unordered")

    def verify(self) -> None:
        self.check_access(self.results[0].type, "acquire")


@llvm.op("store")
class Store(LoadOrStore):
    """Writes memory."""

    value = Operand(LLVMValue)
    addr = Operand(Pointer)
    syntax = (
        f"{_VOLATILE} $value `,` $addr {_ATOMIC} (`invariant_group` $invariant_group^)? "
        "attr-dict `:` type($value) `,` type($addr)"
    )

    def verify(self) -> None:
        self.check_access(self.operands[0].type, "release")


_READ_AND_WRITE = "monotonic acquire release acq_rel seq_cst"


@llvm.op("atomicrmw")
class AtomicRMW(Access):
    """Combines `val` into memory in one step, and gives what was there."""

    bin_op = Attr(ATOMIC_OPERATION)
    ptr = Operand(Pointer)
    val = Operand(NonAggregate)
    ordering = Attr(ORDERING)
    res = Result(like=val)
    syntax = f"{_VOLATILE} $bin_op $ptr `,` $val {_SCOPE} $ordering attr-dict `:` type($ptr) `,` type($val)"

    def verify(self) -> None:
        allowed = Floats if self.bin_op[0] == "f" else NonAggregate if self.bin_op == "xchg" else Signless
        self.check_atomic(self.val.type, allowed, self.ordering, _READ_AND_WRITE)


@llvm.op("cmpxchg")
class CmpXchg(Access):
    """Stores `val` if memory holds `cmp`. Gives what was there, and whether it stored."""

    ptr = Operand(Pointer)
    cmp = Operand(Signless | Pointer)
    val = Operand(like=cmp)
    success_ordering, failure_ordering = Attr(ORDERING), Attr(ORDERING)
    weak = Attr(UNIT)
    res = Result(infer=lambda op: StructType((op.val.type, i1)))
    syntax = (
        f"(`weak` $weak^)? {_VOLATILE} $ptr `,` $cmp `,` $val {_SCOPE} $success_ordering $failure_ordering "
        "attr-dict `:` type($ptr) `,` type($val)"
    )

    def verify(self) -> None:
        self.check_atomic(self.val.type, NonAggregate, self.success_ordering, _READ_AND_WRITE)
        _check_ordering(self, self.failure_ordering, "monotonic acquire seq_cst")


@llvm.op("fence")
class Fence(Op):
    """Orders this lane's accesses, as seen by the other lanes of `syncscope`."""

    ordering = Attr(ORDERING)
    syncscope = Attr(STRING, optional=True)
    syntax = f"{_SCOPE} $ordering attr-dict"

    def verify(self) -> None:
        _check_ordering(self, self.ordering, "acquire release acq_rel seq_cst")
