"""The builder behind `compile` and `simulate`, which emits less than MLIR's passes do."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from lanewise.dialects.llvm.constants import Constant
from lanewise.dialects.llvm.layout import PRIVATE
from lanewise.dialects.llvm.memory import Alloca
from lanewise.dialects.llvm.types import PointerType
from lanewise.ir.attributes import Attribute
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import Type, index
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter, Position
from lanewise.target import Target

# What addresses are made of, and the affine expressions behind them.
_SHARED = frozenset(
    [
        *(f"llvm.{name}" for name in ("add", "mul", "and", "ashr", "zext", "bitcast")),
        *(
            f"arith.{name}"
            for name in ("addi", "subi", "muli", "andi", "shrsi", "divsi", "remsi", "cmpi", "select")
        ),
    ]
)


class KernelRewriter(LlvmRewriter):
    """Builds a constant once a function and an address once a block, and looks into the structs that it built."""

    optimizes = kernel_abi = True

    def __init__(self, rules: RuleSet, target: Target) -> None:
        super().__init__(rules, target, chip=target.chip, bare_pointers=target.bare_pointers)
        self.waves = (target.wave,)
        self._constants: dict[Attribute, Value] = {}
        self._integers: dict[tuple[int, Type], Value] = {}  # the same, found without making an attribute
        self._prologue: list[Op] = []  # for the start of the current function
        self._scratch = self.block
        self._shared: dict[Hashable, Value] = {}
        self._members: dict[Value, Mapping[Position, Value]] = {}

    def create(self, cls: type[Op], /, *operands: Value | Sequence[Value] | None, **fields: Any) -> Any:
        is_shared = cls.name in _SHARED and "attrs" not in fields
        if is_shared and (known := self._placed(key := (cls, operands, *fields.items()))):
            return known
        made = self.add(cls.declaration.make(operands, fields, self.location))
        return self._share(key, made) if is_shared else made

    def constant(self, value: float | Iterable[float] | Attribute, type: Type) -> Value:
        if type is not index or not isinstance(value, int):
            return super().constant(value, type)
        return self._placed(value) or self._share(value, super().constant(value, type))

    def gep(self, base: Value, element: Type, *indices: int | Value, flags: Iterable[str] = ()) -> Value:
        return self._placed(key := (base, element, indices, *flags)) or self._share(
            key, super().gep(base, element, *indices, flags=flags)
        )

    def _placed(self, key: Hashable) -> Value | None:
        """The result of a like op, if that already stands in the block which the walk is filling."""
        known = self._shared.get(key)
        return known if known and known.owner.parent is self._output else None

    def _share(self, key: Hashable, value: Value) -> Value:
        if self.block is self._scratch:  # In another block it would look placed before the walk came to it.
            self._shared[key] = value
        return value

    def literal(self, attribute: Attribute, type: Type) -> Value:
        known = self._constants.get(attribute)
        if known is None or known.type is not type:
            self._prologue.append(op := Constant([], (type,), {"value": attribute}, location=self.location))
            known = self._constants[attribute] = op.results[0]
        return known

    def index_constant(self, value: int) -> Value:
        return self.integer(value, self.index_type)

    def integer(self, value: int, type: Type) -> Value:
        if (value, type) not in self._integers:
            self._integers[value, type] = super().integer(value, type)
        return self._integers[value, type]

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
            entry.ops[:0], self._prologue = self._prologue, []
            self._constants, self._integers = {}, {}
