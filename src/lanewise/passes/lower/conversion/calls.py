"""How values cross a call: a memref goes as the scalars of its descriptor, or as one bare pointer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeGuard

from lanewise.dialects.llvm.attributes import LINKAGE
from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import FuncType, StructType, ptr
from lanewise.ir.attributes import UNIT, ArrayAttr, Attribute, DenseArrayAttr, StringAttr, TypeAttr
from lanewise.ir.core import Argument, Op, Value
from lanewise.ir.functions import SIGNATURE_ATTRIBUTES, FunctionLike
from lanewise.ir.types import MemRefType, Type, UnrankedMemRefType, i32
from lanewise.passes.lower.conversion.buffer_arguments import buffer_arguments
from lanewise.passes.lower.conversion.descriptor import ALIGNED, describe_buffer, field_positions
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter, Position
from lanewise.passes.lower.conversion.types import require_llvm_type

# What may be said of a memref and holds for the pointers in its descriptor. `noalias` does not: they are two.
_POINTER_PROMISES = {
    f"llvm.{name}"
    for name in (
        "align",
        "dereferenceable",
        "dereferenceable_or_null",
        "nonnull",
        "readonly",
        "writeonly",
        "readnone",
    )
}


def is_kernel(function: Op) -> bool:
    return "gpu.kernel" in function.attrs or "rocdl.kernel" in function.attrs


class Convention:
    """Types are given as they were before lowering, values as they are after it."""

    def __init__(self, b: LlvmRewriter, bare: bool) -> None:
        self.b, self.bare = b, bare

    def _is_bare(self, type: Type) -> TypeGuard[MemRefType]:
        if not self.bare or not isinstance(type, MemRefType | UnrankedMemRefType):
            return False
        layout = getattr(type, "strides_and_offset", None)
        if not layout or None in (*type.shape, *layout[0], layout[1]):
            raise self.b.error(
                f"{type} cannot be passed as a bare pointer",
                help="give it static sizes, strides and offset, or pass it as a descriptor",
            )
        return True

    def _positions(self, type: Type) -> list[Position]:
        if isinstance(type, MemRefType):
            return field_positions(type.rank)
        return [(0,), (1,)] if isinstance(type, UnrankedMemRefType) else [()]

    def part_types(self, type: Type) -> list[Type]:
        types = self.b.types
        if self._is_bare(type):
            return [types.pointer(type)]
        if isinstance(type, MemRefType):
            return [*[types.pointer(type)] * 2, *[types.index_type] * (1 + 2 * type.rank)]
        return [types.index_type, ptr] if isinstance(type, UnrankedMemRefType) else [types[type]]

    def spread(self, value: Value, type: Type) -> list[Value]:
        positions = [(ALIGNED,)] if self._is_bare(type) else self._positions(type)
        return [self.b.member(value, *position) for position in positions]

    def gather(self, parts: Iterator[Value], type: Type) -> Value:
        """The reverse of `spread`, which takes as many parts as it needs."""
        if self._is_bare(type):
            return describe_buffer(self.b, type, next(parts))
        positions = self._positions(type)
        if not positions[0]:
            return next(parts)
        # Each size, then its stride.
        members = sorted(zip(positions, parts), key=lambda member: member[0][1:])
        return self.b.aggregate(self.b.types[type], members)

    def result_types(self, types: Sequence[Type]) -> tuple[Type, ...]:
        """Several results go in one struct."""
        each = tuple(
            self.b.types.pointer(type) if self._is_bare(type) else self.b.types[type] for type in types
        )
        return (StructType(each),) if len(each) > 1 else each

    def returned(self, original: Value) -> Value:
        value = self.b.lowered(original)
        return self.b.member(value, ALIGNED) if self._is_bare(original.type) else value

    def received(self, value: Value, type: Type) -> Value:
        return describe_buffer(self.b, type, value) if self._is_bare(type) else value


def convert_function(convention: Convention, op: FunctionLike, attrs: dict[str, Attribute]) -> Func:
    """An `llvm.func` with the signature and the body of `op`. Later entry arguments are the caller's job."""
    b, source = convention.b, op.function_type
    parts = [convention.part_types(type) for type in source.inputs]
    type = FuncType(tuple(part for each in parts for part in each), convention.result_types(source.results))
    for each in (*source.inputs, *source.results):
        require_llvm_type(op, each, b.types[each])
    attrs = {name: attribute for name, attribute in attrs.items() if name not in SIGNATURE_ATTRIBUTES}
    if b.kernel_abi and op.body.blocks:
        attrs |= _launch_facts(convention, op) if is_kernel(op) else {"linkage": LINKAGE.wrap("internal")}
    if op.body.blocks:
        _convert_entry(convention, op, parts)
    function = Func.build(
        sym_name=op.sym_name,
        function_type=type,
        attrs=attrs,
        arg_attrs=op.arg_attrs and _argument_attributes(op, parts),
        res_attrs=op.res_attrs if len(source.results) == 1 else None,
        body=op.body,
    )
    return b.insert(function)


def _convert_entry(convention: Convention, op: FunctionLike, parts: list[list[Type]]) -> None:
    b, entry = convention.b, op.body.entry
    originals, entry.args = entry.args, []
    used = {operand for inner in op.walk() for operand in inner.operands}
    with b.inside(entry, at_start=True):
        for old, types in zip(originals, parts):
            arguments = [Argument(type, entry, getattr(old, "name", "")) for type in types]
            entry.args += arguments
            if old in used:
                b.replace(old, convention.gather(iter(arguments), old.type))


def _argument_attributes(op: FunctionLike, parts: list[list[Type]]) -> list[dict[str, Attribute]] | None:
    spread = []
    for attrs, types in zip(op.arg_attrs or (), parts):
        for type in types:
            allowed = {"llvm.noundef"} | (_POINTER_PROMISES if not type.bits else set())
            allowed = allowed if op.name == "gpu.func" else set()
            spread.append({name: attrs[name] for name in attrs if len(types) == 1 or name in allowed})
    return spread if any(spread) else None


def _launch_facts(convention: Convention, op: FunctionLike) -> dict[str, Attribute]:
    """What a launcher needs to know of the arguments that the kernel had before lowering."""
    if op.function_type.results:
        raise op.error("is a kernel, so it cannot have results", help="store them to a memref argument")
    arguments = op.body.entry.args[: len(op.function_type.inputs)]
    buffers = buffer_arguments(op)
    return {
        "rocdl.kernel": UNIT,
        "lanewise.signature": TypeAttr(op.function_type),
        "lanewise.arg_names": ArrayAttr(tuple(StringAttr(getattr(each, "name", "")) for each in arguments)),
        **({"lanewise.bare_pointers": UNIT} if convention.bare else {}),
        **({"lanewise.buffers": DenseArrayAttr(buffers, i32)} if buffers else {}),
    }
