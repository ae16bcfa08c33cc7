"""Ops that move vectors to and from memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.memref.access import Hinted
from lanewise.dialects.memref.base import ALIGNMENT, check_indices
from lanewise.dialects.vector.base import vector
from lanewise.ir.affine import AffineMap, dim, number
from lanewise.ir.attributes import Attribute
from lanewise.ir.constraints import AnyInteger, AnyMemRef, AnyVector, vector_of
from lanewise.ir.core import Op, Value
from lanewise.ir.fields import Attr, Operand, Operands, OptionalOperand, Result
from lanewise.ir.kinds import AFFINE_MAP, BOOL, ListOf
from lanewise.ir.types import MemRefType, Type, VectorType, i1, index

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

_PLACE = "$base `[` $indices `]`"


class Moving(Op):
    """Reads or writes a vector in a memref."""

    base: Operand[MemRefType]
    indices: Operands
    value_to_store: Operand  # of those that write

    @property
    def moved(self) -> Type:
        return self.results[0].type if self.results else self.value_to_store.type


def _mask_type(op: Moving) -> Type:
    return op.moved.with_element(i1)


class Access(Moving):
    alignment: Attr[int | None]

    def verify(self) -> None:
        base, moved = self.base.type, self.moved
        check_indices(self, base, self.indices)
        if base.element not in (moved, moved.element):
            raise self.error(f"cannot move {moved} to or from {base}")


class _Contiguous(Access, Hinted):
    def verify(self) -> None:
        super().verify()
        base, moved = self.base.type, self.moved
        if base.element is not moved and moved.count > 1:
            if moved.rank > base.rank:
                raise self.error(f"cannot move {moved} to or from {base}, which has fewer dimensions")
            if not base.has_contiguous_rows:
                raise self.error(
                    f"needs the last stride of {base} to be 1", help="vector.transfer_read takes any"
                )


@vector.op("load", only_reads=True)
class Load(_Contiguous):
    """Reads a block of elements, starting at the indices."""

    base, indices = Operand(AnyMemRef), Operands(index)
    result = Result(AnyVector)
    syntax = f"{_PLACE} attr-dict `:` type($base) `,` type($result)"


@vector.op("store")
class Store(_Contiguous):
    """Writes a block of elements, starting at the indices."""

    value_to_store, base, indices = Operand(AnyVector), Operand(AnyMemRef), Operands(index)
    syntax = f"$value_to_store `,` {_PLACE} attr-dict `:` type($base) `,` type($value_to_store)"


class Masked(Access):
    base, indices = Operand(AnyMemRef), Operands(index)
    alignment = Attr(ALIGNMENT, optional=True)


class MaskedLoad(Masked):
    only_reads = True
    mask, pass_thru = Operand(infer=_mask_type), Operand(AnyVector)
    result = Result(like=pass_thru)
    syntax = f"""{_PLACE} `,` $mask `,` $pass_thru attr-dict
        `:` type($base) `,` type($mask) `,` type($pass_thru) `into` type($result)"""


class MaskedStore(Masked):
    mask, value_to_store = Operand(infer=_mask_type), Operand(AnyVector)
    syntax = f"""{_PLACE} `,` $mask `,` $value_to_store attr-dict
        `:` type($base) `,` type($mask) `,` type($value_to_store)"""


vector.table(
    MaskedLoad,
    {
        "maskedload": "As `vector.load` where the mask is set; elsewhere `pass_thru`, and nothing is read.",
        "expandload": "Reads consecutive elements into the positions where the mask is set.",
    },
)
vector.table(
    MaskedStore,
    {
        "maskedstore": "As `vector.store` where the mask is set.",
        "compressstore": "Writes the elements where the mask is set to consecutive places.",
    },
)


class Scattered(Masked):
    index_vec = Operand(vector_of(AnyInteger, index))
    mask = Operand(infer=_mask_type)

    def verify(self) -> None:
        super().verify()
        if self.index_vec.type.shape != self.moved.shape:
            raise self.error(f"needs an index for each element of {self.moved}")


_SCATTERED = f"{_PLACE} ` ` `[` $index_vec `]` `,` $mask `,`"
_SCATTERED_TYPES = "attr-dict `:` type($base) `,` type($index_vec) `,` type($mask) `,`"


@vector.op("gather", only_reads=True)
class Gather(Scattered):
    """Where the mask is set, reads the element that lies `index_vec` elements past the indices."""

    pass_thru = Operand(AnyVector)
    result = Result(like=pass_thru)
    syntax = f"{_SCATTERED} $pass_thru {_SCATTERED_TYPES} type($pass_thru) `into` type($result)"


@vector.op("scatter")
class Scatter(Scattered):
    """Where the mask is set, writes to the element that lies `index_vec` elements past the indices."""

    value_to_store = Operand(AnyVector)
    syntax = f"{_SCATTERED} $value_to_store {_SCATTERED_TYPES} type($value_to_store)"


def minor_identity(base: Type, moved: Type) -> AffineMap:
    """The default map of a transfer: the vector runs along the last dimensions."""
    rank = moved.rank - base.element.rank
    if not base.rank and moved.shape == (1,):
        return AffineMap(0, 0, (number(0),))
    return AffineMap(base.rank, 0, tuple(map(dim, range(max(0, base.rank - rank), base.rank))))


class Transfer(Moving):
    mask: OptionalOperand
    permutation_map = Attr(AFFINE_MAP)
    in_bounds = Attr(ListOf(BOOL))

    @classmethod
    def assemble(
        cls,
        base: Value,
        moved: Type,
        operands: list[Value | list[Value] | None],
        attrs: dict[str, Attribute],
        **more: Type,
    ) -> Op:
        op = cls.build(*operands, attrs=attrs, **more)
        if "permutation_map" not in attrs and AnyMemRef.accepts(base.type):
            op.permutation_map = minor_identity(base.type, moved)
        if "in_bounds" not in attrs:
            op.in_bounds = (False,) * len(getattr(op.permutation_map, "results", ()))
        return op

    def show_place(self, printer: Printer, *others: Value | None) -> str:
        usual = [] if any(self.in_bounds) else ["in_bounds"]
        if self.permutation_map is minor_identity(self.base.type, self.moved):
            usual.append("permutation_map")
        rest = "".join(f", {printer.names[value]}" for value in others if value)
        attrs = printer.attr_dict(self, usual)
        return f"{printer.names[self.base]}[{printer.values(self.indices)}]{rest}{attrs}"

    def verify(self) -> None:
        base, moved, map = self.base.type, self.moved, self.permutation_map
        check_indices(self, base, self.indices)
        if base.element is not moved.element:
            raise self.error(f"cannot move {moved} to or from {base}")
        axes = [result.left for result in map.results if result.kind == "d"]
        repeats = map.results.count(number(0)) if self.results or not base.rank else 0
        if (map.dims, map.symbols) != (base.rank, 0) or not len(set(axes)) + repeats == len(
            map.results
        ) == moved.rank:
            raise self.error(f"needs a permutation_map that picks a dimension of {base} for each of {moved}")
        if len(self.in_bounds) != moved.rank:
            raise self.error(f"needs 'in_bounds' to have an entry for each dimension of {moved}")
        sizes = {result.left: size for result, size in zip(map.results, moved.shape) if result.kind == "d"}
        wanted = VectorType(tuple(sizes[axis] for axis in sorted(sizes)) or (1,), i1)
        if self.mask and self.mask.type is not wanted:
            raise self.error(f"needs a mask of {wanted}, in the order of the memref's dimensions")


@vector.op("transfer_read", only_reads=True)
class TransferRead(Transfer):
    """Reads a block along any dimensions. Elements outside the memref or the mask are the padding."""

    base, indices = Operand(AnyMemRef), Operands(index)
    padding, mask = Operand(infer=lambda op: op.base.type.element), OptionalOperand()
    result = Result(AnyVector)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        base, indices = parser.operand(), parser.list_in("[]", parser.operand)
        parser.expect(",")
        padding, mask = parser.operand(), parser.operand() if parser.accept(",") else None
        attrs = parser.attr_dict()
        parser.typed([base], [parser.colon_type()])
        parser.expect(",")
        type = parser.type()
        return cls.assemble(base, type, [base, indices, padding, mask], attrs, type=type)

    def show(self, printer: Printer) -> str:
        return f" {self.show_place(printer, self.padding, self.mask)} : {self.base.type}, {self.result.type}"


@vector.op("transfer_write")
class TransferWrite(Transfer):
    """Writes a block along any dimensions. Elements outside the memref or the mask are left out."""

    value_to_store, base, indices = Operand(AnyVector), Operand(AnyMemRef), Operands(index)
    mask = OptionalOperand()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        value = parser.operand()
        parser.expect(",")
        base, indices = parser.operand(), parser.list_in("[]", parser.operand)
        mask, attrs = parser.operand() if parser.accept(",") else None, parser.attr_dict()
        parser.expect(":")
        parser.typed([value, base], parser.type_list())
        return cls.assemble(base, value.type, [value, base, indices, mask], attrs)

    def show(self, printer: Printer) -> str:
        value = self.value_to_store
        return (
            f" {printer.names[value]}, {self.show_place(printer, self.mask)} : {value.type}, {self.base.type}"
        )
