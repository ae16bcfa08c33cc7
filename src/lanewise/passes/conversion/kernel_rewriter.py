"""The builder behind `compile` and `simulate`, which emits less than MLIR's passes do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from lanewise.dialects.llvm.constants import Constant
from lanewise.dialects.llvm.memory import Alloca
from lanewise.dialects.llvm.types import PointerType
from lanewise.ir.attributes import Attribute, integer
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import Type
from lanewise.passes.conversion.rewriter import LlvmRewriter, Position
from lanewise.passes.conversion.types import PRIVATE
from lanewise.target import Target


class KernelRewriter(LlvmRewriter):
    """Each constant is built once per function, and the members of a known struct are used directly."""

    exact = True

    def __init__(self, rules: RuleSet, target: Target) -> None:
        super().__init__(rules, target, chip=target.chip, bare_pointers=target.bare_pointers)
        self.wave = target.wave
        self._constants: dict[Attribute, Value] = {}
        self._prologue: list[Op] = []  # for the start of the current function
        self._members: dict[Value, Mapping[Position, Value]] = {}

    def literal(self, attribute: Attribute, type: Type) -> Value:
        known = self._constants.get(attribute)
        if known is None or known.type is not type:
            self._prologue.append(op := Constant([], (type,), {"value": attribute}, location=self.location))
            known = self._constants[attribute] = op.results[0]
        return known

    def index_constant(self, value: int) -> Value:
        return self.literal(integer(value), self.index_type)

    def aggregate(self, type: Type, members: Iterable[tuple[Position, Value]]) -> Value:
        known = dict(members)
        whole = super().aggregate(type, known.items())
        self._members[whole] = known
        return whole

    def member(self, aggregate: Value, *position: int) -> Value:
        return self.known_member(aggregate, position) or super().member(aggregate, *position)

    def known_member(self, aggregate: Value, position: Position) -> Value | None:
        return self._members[aggregate].get(position) if aggregate in self._members else None

    def stack_slot(
        self, element: Type, count: Value, space: int = 0, alignment: int | None = None, fresh: bool = False
    ) -> Value:
        """The stack is private memory. A slot of known size is made once, so that loops do not grow it."""
        slot = Alloca.build(
            count, elem_type=element, alignment=alignment, type=PointerType(PRIVATE), location=self.location
        )
        if count.constant and not fresh:
            self._prologue.append(slot)
        else:
            self.insert(slot)
        return self.in_space(slot.results[0], PointerType(space))

    def leave(self, op: Op) -> None:
        if op.isolated and op.regions[0].blocks and self._prologue:
            entry = op.regions[0].entry
            for each in self._prologue:
                each.parent = entry
            entry.ops[:0], self._prologue, self._constants = self._prologue, [], {}
