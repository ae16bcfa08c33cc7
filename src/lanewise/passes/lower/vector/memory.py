"""Vector loads and stores: plain, masked, compressed and scattered."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from lanewise.dialects.llvm.layout import align_of, size_of
from lanewise.dialects.vector.memory import (
    Access,
    Gather,
    Load,
    MaskedLoad,
    MaskedStore,
    Scatter,
    Scattered,
    Store,
)
from lanewise.dialects.vector.views import TypeCast
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import Type
from lanewise.passes.lower.conversion.descriptor import Descriptor, describe_buffer
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter, row_positions

rules = RuleSet()


class _Access:
    """Where the rows of one op's vector lie, and in what form."""

    def __init__(self, op: Access, b: LlvmRewriter, type: Type) -> None:
        self.op, self.b, self.type, self.memref = op, b, type, Descriptor(b, op.base)
        self.row_type = b.row_type(type)
        self.stored = b.stored_type(op.base.type, self.row_type)
        element = self.memref.element_type
        if isinstance(op, Scattered) or not getattr(b.context, "aligns_vectors", False):
            self.alignment = op.alignment or align_of(element)
        else:
            self.alignment = op.alignment or align_of(self.stored)

    def addresses(self) -> Iterator[Value]:
        op, b, memref = self.op, self.b, self.memref
        if isinstance(op, Scattered):
            yield from self._scattered_addresses(op.index_vec)
        elif len(self.type.shape) < 2:
            self._need_unit_stride()
            yield memref.element_pointer(op.indices)
        elif memref.type.element.shape:
            first = memref.element_pointer(op.indices)
            yield from (b.gep(first, memref.element_type, 0, *place) for place in row_positions(self.type))
        else:
            self._need_unit_stride()
            for position in row_positions(self.type):
                steps = [0] * (memref.type.rank - self.type.rank) + [*position, 0]
                indices = [
                    b.llvm.add(index, b.index_constant(step)) if step else index
                    for index, step in zip(b.all_lowered(op.indices), steps[-memref.type.rank :])
                ]
                yield memref.element_pointer(indices)

    def _need_unit_stride(self) -> None:
        memref = self.memref.type
        if (
            memref.rank
            and self.memref.static_strides[-1] != 1
            and self.row_type.count > 1
            and not memref.element.shape
        ):
            raise self.op.error(
                f"needs the last stride of {memref} to be 1",
                help="vector.transfer_read and vector.transfer_write take any stride",
            )

    def _scattered_addresses(self, offsets: Value) -> Iterator[Value]:
        """The offsets count along the last dimension."""
        b, memref = self.b, self.memref
        first = memref.element_pointer(self.op.indices)
        for row in b.rows(b.lowered(offsets), offsets.type):
            if memref.type.rank and memref.static_strides[-1] != 1:
                wide = row.type.with_element(b.index_type)
                row = b.llvm.mul(
                    b.resize(row, wide, True), b.splat(memref.stride(memref.type.rank - 1), wide)
                )
            yield b.gep(first, memref.element_type, row)

    def rows(self, value: Value) -> list[Value]:
        return self.b.rows(self.b.lowered(value), value.type)

    def stored_rows(self, value: Value) -> list[Value]:
        return [self.b.resize(row, self.stored) for row in self.rows(value)]

    def result(self, rows: list[Value]) -> Value:
        return self.b.from_rows([self.b.resize(row, self.row_type) for row in rows], self.type)


@rules.rule
def lower_load(op: Load, b: LlvmRewriter) -> Value:
    access = _Access(op, b, op.results[0].type)
    load = partial(b.llvm.load, type=access.stored, alignment=access.alignment, nontemporal=op.nontemporal)
    return access.result(list(map(load, access.addresses())))


@rules.rule
def lower_store(op: Store, b: LlvmRewriter) -> tuple[()]:
    access = _Access(op, b, op.value_to_store.type)
    for row, address in zip(access.stored_rows(op.value_to_store), access.addresses()):
        b.llvm.store(row, address, alignment=access.alignment, nontemporal=bool(op.nontemporal))
    return ()


@rules.rule
def lower_masked_load(op: MaskedLoad | Gather, b: LlvmRewriter) -> Value:
    access = _Access(op, b, op.result.type)
    parts = zip(access.addresses(), access.rows(op.mask), access.stored_rows(op.pass_thru))
    if op.name == "vector.expandload":
        return access.result([b.llvm.intr_masked_expandload(*part) for part in parts])
    load = b.llvm.intr_masked_gather if isinstance(op, Scattered) else b.llvm.intr_masked_load
    return access.result([load(*part, type=access.stored, alignment=access.alignment) for part in parts])


@rules.rule
def lower_masked_store(op: MaskedStore | Scatter, b: LlvmRewriter) -> tuple[()]:
    access = _Access(op, b, op.value_to_store.type)
    store = b.llvm.intr_masked_scatter if isinstance(op, Scattered) else b.llvm.intr_masked_store
    for part in zip(access.stored_rows(op.value_to_store), access.addresses(), access.rows(op.mask)):
        if op.name == "vector.compressstore":
            b.llvm.intr_masked_compressstore(*part)
        else:
            store(*part, alignment=access.alignment)
    return ()


@rules.rule
def lower_type_cast(op: TypeCast, b: LlvmRewriter) -> Value:
    source, type = op.source.type, op.result.type
    if len({each.count * size_of(b.types[each.element]) for each in (source, type)}) > 1:
        raise op.error(
            f"cannot view {source} as {type}, because a vector in memory is packed and padded to a power of two",
            help="use vector.load and vector.store",
        )
    return describe_buffer(b, type, Descriptor(b, op.source).aligned())
