"""What an operand or result may be. Each constraint can describe itself, for errors and the op reference."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Generic, TypeVar, overload

from lanewise.ir.diagnostics import listed
from lanewise.ir.types import (
    FloatType,
    IntegerType,
    MemRefType,
    Type,
    TypeT,
    UnrankedMemRefType,
    VectorType,
    i1,
    index,
)

OtherT = TypeVar("OtherT", bound=Type)


class Constraint(Generic[TypeT]):
    """The type parameter tells mypy the class of the types that it accepts."""

    __slots__ = ("summary", "accepts")

    def __init__(self, summary: str, accepts: Callable[[Type], bool]) -> None:
        self.summary, self.accepts = summary, accepts

    @overload
    def __or__(self, other: Constraint[OtherT]) -> Constraint[TypeT | OtherT]: ...
    @overload
    def __or__(self, other: Type) -> Constraint: ...
    def __or__(self, other: Constraint | Type) -> Constraint:
        return any_of(self, other)

    def __str__(self) -> str:
        return self.summary


def as_constraint(allowed: Constraint | Type) -> Constraint:
    return (
        allowed if isinstance(allowed, Constraint) else Constraint(allowed.text, lambda type: type is allowed)
    )


def any_of(*choices: Constraint | Type) -> Constraint:
    tests = [as_constraint(choice).accepts for choice in choices]
    return Constraint(listed(choices, "or"), lambda type: any(test(type) for test in tests))


def instance_of(kind: type[OtherT], summary: str) -> Constraint[OtherT]:
    return Constraint(summary, lambda type: isinstance(type, kind))


def vector_of(
    *elements: Constraint | Type, lengths: Collection[int] = (), rank: int | None = None
) -> Constraint:
    """`lengths` limits the number of elements, and makes the vector one-dimensional."""
    element = any_of(*elements)
    rank = 1 if lengths else rank
    size = f"{listed(lengths, 'or')} x " if lengths else ""
    return Constraint(
        f"a {f'{rank}-D ' if rank and not lengths else ''}vector of {size}{element}",
        lambda type: (
            isinstance(type, VectorType)
            and element.accepts(type.element)
            and rank in (None, type.rank)
            and (not lengths or type.count in lengths)
        ),
    )


def scalar_or_vector(*elements: Constraint | Type) -> Constraint:
    element = any_of(*elements)
    return Constraint(
        f"{element}, alone or in a vector",
        lambda type: element.accepts(type.element if isinstance(type, VectorType) else type),
    )


AnyType = Constraint("any type", lambda type: True)
AnyInteger: Constraint = instance_of(IntegerType, "an integer")
Signless = Constraint(
    "a signless integer", lambda type: isinstance(type, IntegerType) and not type.signedness
)
AnyFloat: Constraint = instance_of(FloatType, "a float")
AnyVector: Constraint = instance_of(VectorType, "a vector")
AnyMemRef = instance_of(MemRefType, "a memref")
AnyRankMemRef = AnyMemRef | instance_of(UnrankedMemRefType, "an unranked memref")
BoolLike = scalar_or_vector(i1)
IntegerLike = scalar_or_vector(Signless)
IntegerOrIndexLike = scalar_or_vector(Signless, index)
FloatLike = scalar_or_vector(AnyFloat)
