"""Reading and writing memrefs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.func import ReturnLike
from lanewise.dialects.memref.base import ALIGNMENT, check_indices, compatible, memref
from lanewise.ir.constraints import AnyFloat, AnyMemRef, AnyRankMemRef, Signless
from lanewise.ir.core import Op
from lanewise.ir.directives import VALUES_FIRST
from lanewise.ir.effects import is_pure
from lanewise.ir.fields import Attr, Body, Operand, Operands, Result
from lanewise.ir.functions import check_types
from lanewise.ir.kinds import BOOL, Enum
from lanewise.ir.types import FloatType, MemRefType, Type, index

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

ATOMIC_KIND = Enum(
    "addf addi andi assign maximumf maxnumf maxs maxu minimumf minnumf mins minu mulf muli ori xori"
)
# MLIR's atomics are acquire-release for the whole system. These attributes name another of LLVM's choices.
ORDERING, SYNCSCOPE = "lanewise.ordering", "lanewise.syncscope"
_PLACE = "$memref `[` $indices `]` attr-dict `:`"


def _element(op: Access) -> Type:
    return op.memref.type.element


class Access(Op):
    memref: Operand[MemRefType]
    indices: Operands

    def verify(self) -> None:
        check_indices(self, self.memref.type, self.indices)


class Hinted(Op):
    nontemporal = Attr(BOOL, default=False)
    alignment = Attr(ALIGNMENT, optional=True)


@memref.op("load", only_reads=True)
class Load(Access, Hinted):
    """Reads one element."""

    memref, indices = Operand(AnyMemRef), Operands(index)
    result = Result(infer=_element)
    syntax = f"{_PLACE} type($memref)"


@memref.op("store")
class Store(Access, Hinted):
    """Writes one element."""

    value, memref, indices = Operand(infer=_element), Operand(AnyMemRef), Operands(index)
    syntax = f"$value `,` {_PLACE} type($memref)"


@memref.op("atomic_rmw")
class AtomicUpdate(Access):
    """Combines a value into an element in one step, and gives the element as it was."""

    kind = Attr(ATOMIC_KIND)
    value, memref, indices = Operand(Signless | AnyFloat), Operand(AnyMemRef), Operands(index)
    result = Result(like=value)
    syntax = f"$kind $value `,` {_PLACE} `(` type($value) `,` type($memref) `)` `->` type($result)"

    def verify(self) -> None:
        super().verify()
        type = self.value.type
        if type is not _element(self):
            raise self.error(f"cannot combine {type} into {self.memref.type}")
        if self.kind != "assign" and self.kind.endswith("f") != isinstance(type, FloatType):
            raise self.error(f"cannot do '{self.kind}' on {type}")


@memref.op("generic_atomic_rmw")
class GenericAtomicUpdate(Access):
    """Replaces an element in one step by what the region makes of it."""

    memref, indices = Operand(AnyMemRef), Operands(index)
    result = Result(Signless | AnyFloat, infer=_element)
    body = Body(ends_with="memref.atomic_yield")

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        base, indices = parser.operand(), parser.list_in("[]", parser.operand)
        parser.typed([base], [parser.colon_type()])
        return cls.build(base, indices, body=parser.region(), attrs=parser.attr_dict())

    def show(self, printer: Printer) -> str:
        place = f"{printer.names[self.memref]}[{printer.values(self.indices)}]"
        return f" {place} : {self.memref.type} {printer.region(self.body)}{printer.attr_dict(self)}"

    def verify(self) -> None:
        super().verify()
        *work, last = self.body.entry.ops
        check_types(self, "has a body that takes", self.body.entry.args, [self.result.type], "updates")
        check_types(last, "yields", last.operands, [self.result.type], "the element is")
        for op in work:
            if not is_pure(op):
                raise op.error("has an effect, but the body of an atomic update may run many times")


@memref.op("atomic_yield", parents=("memref.generic_atomic_rmw",))
class AtomicYield(ReturnLike):
    """The new value of the element."""

    syntax = VALUES_FIRST


@memref.op("copy")
class Copy(Op):
    """Copies every element to a memref of the same shape."""

    source, target = Operand(AnyRankMemRef), Operand(AnyRankMemRef)
    syntax = "$source `,` $target attr-dict `:` type($source) `to` type($target)"

    def verify(self) -> None:
        source, target = self.source.type, self.target.type
        ranked = AnyMemRef.accepts(source) and AnyMemRef.accepts(target)
        if source.element is not target.element or (ranked and not compatible(source.shape, target.shape)):
            raise self.error(f"cannot copy {source} to {target}")
