"""`vector.mask`, which puts another op under a mask."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from lanewise.dialects.func import ReturnLike
from lanewise.dialects.vector.base import vector
from lanewise.dialects.vector.memory import Transfer
from lanewise.ir.constraints import vector_of
from lanewise.ir.core import Op
from lanewise.ir.fields import Body, Operand, OptionalOperand, Results
from lanewise.ir.types import i1, spell_results

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer


def _transfer_shape(op: Transfer) -> tuple[int, ...]:
    pairs = zip(op.permutation_map.results, op.moved.shape)
    return tuple(size for _, size in sorted((axis.left, size) for axis, size in pairs if axis.kind == "d"))


# The ops that can be masked, and the shape of the mask for each.
_MASK_SHAPES: dict[str, Callable[..., tuple[int, ...]]] = {
    **dict.fromkeys(("vector.transfer_read", "vector.transfer_write"), _transfer_shape),
    **dict.fromkeys(("vector.reduction", "vector.multi_reduction"), lambda op: op.source.type.shape),
    **dict.fromkeys(("vector.gather", "vector.outerproduct"), lambda op: op.result.type.shape),
    "vector.contract": lambda op: tuple(op.loop_sizes()),
}


@vector.op("yield", parents=("vector.mask",))
class Yield(ReturnLike):
    """Ends the region of a `vector.mask`."""


@vector.op("mask", effects_of_body=True, seals_body=True)
class Mask(Op):
    """Runs one transfer, gather, reduction or product on only the elements where the mask is set."""

    mask, passthru = Operand(vector_of(i1)), OptionalOperand()
    outputs = Results()
    body = Body(ends_with="vector.yield")

    @property
    def masked(self) -> Op | None:
        """The op inside, or None."""
        return next(iter(self.body.entry.ops[:-1]), None)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        mask, passthru = parser.operand(), parser.operand() if parser.accept(",") else None
        body = parser.region(needs_block=True)
        ops = body.entry.ops
        if not ops or not ops[-1].terminator:
            body.entry.append(Yield.build(ops[-1].results if ops else (), location=parser.here()))
        attrs = parser.attr_dict()
        parser.typed([mask], [parser.colon_type()])
        types = parser.arrow_types()
        if passthru:
            if not types:
                raise parser.error("a pass-through value needs a result")
            parser.typed([passthru], types[:1])
        return cls.build(mask, passthru, body=body, types=types, attrs=attrs)

    def show(self, printer: Printer) -> str | None:
        inner = self.body.entry.ops[0]
        if self.masked and self.body.entry.ops[-1].attrs:
            return None
        line = printer.lines([inner]).strip()
        line = line.partition(" = ")[2] if inner.results else line
        results = f" -> {spell_results(result.type for result in self.results)}" if self.results else ""
        return f" {printer.values(self.operands)} {{ {line} }}{printer.attr_dict(self)} : {self.mask.type}{results}"

    def verify(self) -> None:
        *inside, last = self.body.entry.ops
        if self.body.entry.args:
            raise self.error("takes no block arguments")
        if [value.type for value in last.operands] != [result.type for result in self.results]:
            raise self.error("must give what its region yields")
        if self.passthru and [self.passthru.type] != [result.type for result in self.results]:
            raise self.error("needs a pass-through value of the type of its one result")
        if inside and (
            len(inside) > 1 or inside[0].name not in _MASK_SHAPES or last.operands != inside[0].results
        ):
            raise self.error("must hold one transfer, gather, reduction or product, and yield its result")

    def verify_symbols(self, symbols: object) -> None:
        """Runs once the op inside is known to be sound."""
        if self.masked and (shape := _MASK_SHAPES[self.masked.name](self.masked)) != self.mask.type.shape:
            raise self.error(
                f"needs a mask of the shape {list(shape)} for {self.masked.name}, not {self.mask.type}"
            )
        if self.masked and self.passthru and self.masked.name != "vector.gather":
            raise self.error(f"takes no pass-through value for {self.masked.name}")
