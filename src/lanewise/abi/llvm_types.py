"""The parameters that LLVM's types and globals stand for."""

from __future__ import annotations

from functools import lru_cache

from lanewise.abi.parameters import Kind, Parameter, Symbol
from lanewise.dialects.llvm.layout import CONSTANT, GENERIC, GLOBAL, align_of, field_offsets, size_of
from lanewise.dialects.llvm.symbols import DECLARATION_LINKAGES, Global
from lanewise.dialects.llvm.types import ArrayType, PointerType, StructType
from lanewise.ir.attributes import DenseElementsAttr, FloatAttr, IntegerAttr, SymbolRefAttr
from lanewise.ir.core import Op
from lanewise.ir.symbols import symbol_name
from lanewise.ir.types import Type, i8, index

HOST_SPACES = (GENERIC, GLOBAL, CONSTANT)
_LONGEST_TYPE_TEXT = 200
_INTERNAL_PREFIXES = ("__oclc_", "__hip_cuid_")  # the device libraries' settings, and clang's mark of a file
_EMPTY_INITIALIZERS = ("llvm.mlir.zero", "llvm.mlir.undef", "llvm.mlir.poison")


def element_fields(type: Type) -> tuple[str, int, tuple[int, ...]]:
    return "i64" if type.element is index else type.element.text, type.element.bits, type.shape


@lru_cache(maxsize=1024)
def parameter_for(type: Type) -> Parameter:
    """With no name."""
    if isinstance(type, PointerType) and type.space in HOST_SPACES:
        return Parameter("", type.text, Kind.POINTER, size=size_of(type))
    if type.bits and type.rank <= 1:
        return Parameter("", type.text, Kind.VALUE, *element_fields(type), size=size_of(type))
    if not isinstance(type, ArrayType | StructType):
        return Parameter("", type.text, Kind.UNSUPPORTED)
    text = type.text if len(type.text) <= _LONGEST_TYPE_TEXT else f"{type.text:.{_LONGEST_TYPE_TEXT}}..."
    if isinstance(type, ArrayType):
        item = parameter_for(type.item)
        return Parameter("", text, Kind.ARRAY, shape=(type.length,), size=size_of(type), members=(item,))
    starts = (*field_offsets(type), size_of(type))
    members = [
        parameter_for(member)._replace(start=start, may_be_padding=_may_pad(type, member, start, following))
        for member, start, following in zip(type.members, starts, starts[1:])
    ]
    return Parameter("", text, Kind.STRUCT, size=size_of(type), members=tuple(members))


def _may_pad(struct: StructType, member: Type, start: int, following: int) -> bool:
    """Clang spells padding as bytes where LLVM's own layout would lack it, and an empty struct as one byte."""
    if (member.item if isinstance(member, ArrayType) else member) is not i8:
        return False
    size = size_of(member)
    if not start:
        return size_of(struct) == 1
    reaches_boundary = start + size == following and size < following & -following
    return reaches_boundary and start + -start % align_of(struct) != following


class HostSymbols:
    """The globals beside some kernels that the host can set or read."""

    def __init__(self, members: list[Op]) -> None:
        self._members = {symbol_name(op): op for op in members}
        self._visible = [op for op in members if isinstance(op, Global) and _host_can_name(op)]

    def of(self, kernel: Op) -> list[Symbol]:
        unset = set(filter(_waits_for_host, self._visible))
        needed = unset and unset & self._reached(kernel)
        return [
            Symbol(op.sym_name, parameter_for(op.global_type), _is_constant(op), op in needed)
            for op in self._visible
        ]

    def _reached(self, kernel: Op) -> set[Op]:
        found, pending = {kernel}, [kernel]
        while pending:
            attributes = {attribute for op in pending.pop().walk() for attribute in op.attrs.values()}
            named = {self._members.get(each.value) for each in attributes if isinstance(each, SymbolRefAttr)}
            pending += (new := [op for op in named if op and op not in found])
            found.update(new)
        return found


def _is_declared_only(op: Global) -> bool:
    return not op.value and not op.initializer.blocks and op.linkage in DECLARATION_LINKAGES


def _is_constant(op: Global) -> bool:
    return op.constant or op.addr_space == CONSTANT


def _host_can_name(op: Global) -> bool:
    """A compiler may have folded any other global into the code that uses it."""
    if op.addr_space not in HOST_SPACES or op.sym_name.startswith(_INTERNAL_PREFIXES):
        return False
    is_public_variable = op.linkage not in ("private", "internal") and not op.constant
    return op.externally_initialized or _is_declared_only(op) or is_public_variable


def _waits_for_host(op: Global) -> bool:
    """A variable may well start at zero, but a constant that holds nothing else is there to be set."""
    contents = parameter_for(op.global_type)
    if (
        op.linkage == "extern_weak"
        or contents.members
        and all(each.may_be_padding for each in contents.members)
    ):
        return False  # HIP's threadIdx and warpSize are objects that hold nothing.
    if _is_declared_only(op) or not _is_constant(op):
        return _is_declared_only(op)
    match op.value:
        case DenseElementsAttr(codes=codes):
            return not any(codes)
        case IntegerAttr(value=code) | FloatAttr(code=code):
            return not code
        case None:
            return all(
                block.ops[-1].operands[0].owner.name in _EMPTY_INITIALIZERS for block in op.initializer.blocks
            )
    return False
