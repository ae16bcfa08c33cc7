"""The fields of an op's declaration. Each reads and writes its part of the op as a Python attribute.

That a value has the class of type that its field allows is the verifier's promise, which mypy cannot see.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, Protocol, TypeVar, overload

from lanewise.ir.attributes import Attribute, DenseArrayAttr
from lanewise.ir.constraints import AnyType, Constraint, as_constraint
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.kinds import UNIT, Bool, Int, Kind
from lanewise.ir.types import Type, TypeT, i32

SEGMENTS = "operandSegmentSizes"
T = TypeVar("T")


class Field:
    key: str
    position: int  # among the fields of its sort
    anchored: bool  # no field of varying length comes before it
    single = True

    def __set_name__(self, owner: type, key: str) -> None:
        self.key = key


class ValueField(Field, Generic[TypeT]):
    """`like` names a field with the same type; `infer` works the type out from the rest of the op."""

    optional = False

    def __init__(
        self,
        allowed: Constraint[TypeT] | Type | None = None,
        like: ValueField[TypeT] | None = None,
        infer: Callable[[Any], Type | Sequence[Type]] | None = None,
    ) -> None:
        self.constraint, self.infer = as_constraint(allowed or AnyType), infer
        self.like: ValueField | None = like
        self.fixed = allowed if isinstance(allowed, Type) else None

    def values(self, op: Op) -> list[Value]:
        raise NotImplementedError

    def _span(self, fields: Sequence[ValueField], total: int) -> slice:
        """Where this field lies when at most one field varies in length."""
        spare = total - len(fields)
        start = self.position + (0 if self.anchored else spare)
        return slice(start, start + 1 + (0 if self.single else spare))


class OperandField(ValueField[TypeT]):
    def span(self, op: Op) -> slice:
        if not op.declaration.segmented:
            return self._span(op.declaration.operands, len(op.operands))
        sizes = op.attrs[SEGMENTS].value
        start = sum(sizes[: self.position])
        return slice(start, start + sizes[self.position])

    def values(self, op: Op) -> list[Value]:
        return op.operands[self.span(op)]

    def __set__(self, op: Op, given: Value | Sequence[Value] | None) -> None:
        values = [] if given is None else [given] if isinstance(given, Value) else list(given)
        op.operands[self.span(op)] = values
        if op.declaration.segmented:
            sizes = list(op.attrs[SEGMENTS].value)
            sizes[self.position] = len(values)
            op.attrs[SEGMENTS] = DenseArrayAttr(tuple(sizes), i32)


class Operand(OperandField[TypeT]):
    def __get__(self, op: Op, owner: type) -> Value[TypeT]:
        return op.operands[self.position if self.anchored else self.span(op).start]  # type: ignore[return-value]


class OptionalOperand(OperandField[TypeT]):
    single, optional = False, True

    def __get__(self, op: Op, owner: type) -> Value[TypeT] | None:
        return next(iter(self.values(op)), None)  # type: ignore[return-value]


class Operands(OperandField):
    single = False

    def __get__(self, op: Op, owner: type) -> list[Value]:
        return op.operands[self.span(op)]


class ResultField(ValueField[TypeT]):
    def values(self, op: Op) -> list[Value]:
        return op.results[self._span(op.declaration.results, len(op.results))]


class Result(ResultField[TypeT]):
    def __get__(self, op: Op, owner: type) -> Value[TypeT]:
        return op.results[self.position] if self.anchored else self.values(op)[0]  # type: ignore[return-value]


class OptionalResult(ResultField):
    single, optional = False, True

    def __get__(self, op: Op, owner: type) -> Value | None:
        return next(iter(self.values(op)), None)


class Results(ResultField):
    """Its `infer` gives a list of types."""

    single = False

    def __get__(self, op: Op, owner: type) -> list[Value]:
        return self.values(op)


class SingleValue(Protocol):
    """An `Operand` or a `Result`, for a base class whose subclasses differ in which it is."""

    def __get__(self, op: Op, owner: type) -> Value: ...


class Attr(Field, Generic[T]):
    """An attribute at its default is not stored.

    `name` is its name in text, where that is not the field's. Unless `inherent`, the generic form has it
    among the discardable attributes, as MLIR wants for a few.
    """

    @overload
    def __init__(self: Attr[bool], kind: Bool, default: bool | None = None, *, name: str = "") -> None: ...
    @overload
    def __init__(
        self: Attr[T], kind: Kind[T], default: object = None, *, name: str = "", inherent: bool = True
    ) -> None: ...
    @overload
    def __init__(
        self: Attr[T | None], kind: Kind[T], *, optional: Literal[True], name: str = "", inherent: bool = True
    ) -> None: ...
    @overload
    def __init__(
        self: Attr[int], kind: Type, default: object = None, *, name: str = "", inherent: bool = True
    ) -> None: ...
    @overload
    def __init__(
        self: Attr[int | None], kind: Type, *, optional: Literal[True], name: str = "", inherent: bool = True
    ) -> None: ...
    def __init__(
        self,
        kind: Kind | Type,
        default: object = None,
        *,
        optional: bool = False,
        name: str = "",
        inherent: bool = True,
    ) -> None:
        self.kind: Kind = Int(kind) if isinstance(kind, Type) else kind
        self.name, self.inherent = name, inherent
        self.default = None if default is None else self.wrap(default)
        self.required = not optional and default is None and kind is not UNIT
        self.absent: Any = self.kind.unwrap(self.default) if self.default else False if kind is UNIT else None

    def __set_name__(self, owner: type, key: str) -> None:
        self.key, self.name = key, self.name or key

    def wrap(self, value: object) -> Attribute:
        return value if isinstance(value, Attribute) else self.kind.wrap(value)

    def store(self, attrs: dict[str, Attribute], value: object) -> None:
        if value is None or value == self.absent or (attribute := self.wrap(value)) is self.default:
            attrs.pop(self.name, None)
        else:
            attrs[self.name] = attribute

    def __get__(self, op: Op, owner: type) -> T:
        attribute = op.attrs.get(self.name)
        return self.absent if attribute is None else self.kind.unwrap(attribute)

    def __set__(self, op: Op, value: T | Attribute) -> None:
        self.store(op.attrs, value)


class RegionField(Field):
    """A region. `ends_with` names the terminator of its only block, which the text may leave out."""

    def __init__(self, single_block: bool = False, ends_with: str = "", optional: bool = False) -> None:
        self.single_block, self.ends_with, self.optional = (
            single_block or bool(ends_with),
            ends_with,
            optional,
        )


class Body(RegionField):
    def __get__(self, op: Op, owner: type) -> Region:
        return op.regions[self.position]


class Bodies(RegionField):
    """All remaining regions."""

    def __get__(self, op: Op, owner: type) -> Sequence[Region]:
        return op.regions[self.position :]


class SuccessorField(Field):
    """A block to branch to, and the operands that become its arguments."""

    def __init__(self, passing: OperandField | None = None) -> None:
        self.passing = passing

    def passed(self, op: Op) -> slice:
        return op.declaration.fields[self.passing.key].span(op) if self.passing else slice(0, 0)


class Successor(SuccessorField):
    def __get__(self, op: Op, owner: type) -> Block:
        return op.successors[self.position]


class Successors(SuccessorField):
    """All remaining successors. The op overrides `successor_slice` to share out its operands."""

    def __get__(self, op: Op, owner: type) -> Sequence[Block]:
        return op.successors[self.position :]
