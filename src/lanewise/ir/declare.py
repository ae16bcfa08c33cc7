"""What follows from an op's fields: its builder, the types of its results, and the check of its shape."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from lanewise.ir.attributes import DenseArrayAttr
from lanewise.ir.constraints import AnyType
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.diagnostics import Location, counted
from lanewise.ir.fields import (
    SEGMENTS,
    Attr,
    Bodies,
    Field,
    OperandField,
    RegionField,
    ResultField,
    SuccessorField,
    Successors,
    ValueField,
)
from lanewise.ir.interned import lazy
from lanewise.ir.kinds import IntArray
from lanewise.ir.limits import MAX_VECTOR_ELEMENTS
from lanewise.ir.types import Type, VectorType, i32, spell_types

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

_SEGMENT_SIZES = IntArray(i32)
_UNBOUNDED = 1 << 31
FieldT = TypeVar("FieldT", bound=Field)


class Declaration:
    def __init__(self, op_class: type[Op]) -> None:
        self.op_class = op_class
        members = {key: member for base in op_class.__mro__[-3::-1] for key, member in vars(base).items()}
        self.fields: dict[str, Any] = {}
        for key, member in members.items():
            if isinstance(member, Field):
                # A field may be inherited by several ops, at a different position in each.
                self.fields[key] = field = object.__new__(type(member))
                vars(field).update(vars(member))
                setattr(op_class, key, field)
        self.operands = self._number(OperandField)
        self.results = self._number(ResultField)
        self.attrs = self._number(Attr)
        self.regions = self._number(RegionField)
        self.successors = self._number(SuccessorField)
        varying = sum(not field.single for field in self.operands)
        self.segmented = varying > 1
        self.inherent = {field.name for field in self.attrs if field.inherent}.union(
            [SEGMENTS] if self.segmented else []
        )
        self._plain_operands = -1 if varying or self.regions else len(self.operands)
        self.has_one_result = [field.single for field in self.results] == [True]
        # The old value of an atomic, which the text shows only by naming it.
        self.has_spare_result = any(field.optional and field.like for field in self.results)
        self.has_parts = bool(self.regions or self.successors)
        self.defaults = {field.name: field.default for field in self.attrs if field.default}
        self._operand_counts, self._result_counts = _counts(self.operands), _counts(self.results)
        self._part_counts = _part_counts(self.regions), _part_counts(self.successors)
        self._related = [field for field in (*self.operands, *self.results) if field.like or field.infer]

    def _number(self, sort: type[FieldT]) -> list[FieldT]:
        fields = [field for field in self.fields.values() if isinstance(field, sort)]
        anchored = True
        for position, field in enumerate(fields):
            field.position, field.anchored = position, anchored
            anchored = anchored and field.single
        return fields

    def alike(self, field: ValueField) -> list[ValueField]:
        """The fields that have the same type as this one, itself included."""
        return [other for other in (*self.operands, *self.results) if self._root(other) is self._root(field)]

    def _root(self, field: ValueField) -> ValueField:
        return self._root(self.fields[field.like.key]) if field.like else field

    @lazy
    def read(self) -> Callable[[Parser], Op]:
        from lanewise.ir.syntax_reader import make_reader

        return make_reader(self)

    @lazy
    def write(self) -> Callable[[Op, Printer], str]:
        from lanewise.ir.syntax_writer import make_writer

        return make_writer(self)

    # Building.

    def make(self, operands: Iterable[Any], named: dict[str, Any], location: Location) -> Any:
        """From the arguments of `Op.build`, which are not passed on one by one, as that takes long."""
        op = self.op_class(list(operands), (), {}, (), (), location)
        types = None
        if named:
            types = (one,) if (one := named.pop("type", None)) else named.pop("types", None)
            if attrs := named.pop("attrs", None):
                op.attrs.update(attrs)
            for key, value in named.items():
                if isinstance(field := self.fields[key], Attr):
                    field.store(op.attrs, value)
        if len(op.operands) != self._plain_operands:
            if self.operands:
                self._gather_operands(op, named)
            if self.regions:
                self._gather_regions(op, named)
        if self.successors:
            op.successors = _flatten(named.get(field.key) for field in self.successors)
        if types is None:
            self.infer_results(op)
        else:
            for type in types:
                op.results.append(Value(type, op))
        return op

    def _gather_operands(self, op: Op, named: dict[str, Any]) -> None:
        given = op.operands + [named.get(field.key) for field in self.operands[len(op.operands) :]]
        groups = [() if group is None else (group,) if isinstance(group, Value) else group for group in given]
        op.operands = [value for group in groups for value in group]
        if self.segmented:
            op.attrs[SEGMENTS] = DenseArrayAttr(tuple(map(len, groups)), i32)

    def _gather_regions(self, op: Op, named: dict[str, Any]) -> None:
        regions: list[Region] = []
        op.regions = regions
        for field in self.regions:
            given = named.get(field.key)
            for body in given or () if isinstance(field, Bodies) else (given or Region(),):
                regions.append(Region([body]) if isinstance(body, Block) else body)
                regions[-1].parent = op

    def infer_results(self, op: Op) -> None:
        for rule in self._result_rules:
            found = rule(op)
            if isinstance(found, Type):
                op.results.append(Value(found, op))
            else:
                op.results += [Value(type, op) for type in found]

    @lazy
    def _result_rules(self) -> list[Callable[[Op], Type | Sequence[Type]]]:
        return list(map(self.result_rule, self.results))

    def result_rule(self, field: ResultField) -> Callable[[Op], Type | Sequence[Type]]:
        """A function that gives the type, or types, of a result field from the op's other parts."""
        for source in self.alike(field):
            if (fixed := source.fixed) and field.single:
                return lambda op: fixed
            if isinstance(source, OperandField) and source.single and field.single:
                return lambda op: (
                    op.operands[source.position if source.anchored else source.span(op).start].type
                )
        if infer := self._root(field).infer:
            return infer
        if not field.single:
            return lambda op: ()
        raise TypeError(f"{self.op_class.name} needs type= to build")

    # Checking.

    def check(self, op: Op) -> None:
        """Everything that depends only on the types and attributes of the op."""
        self.check_inputs(op)
        _check_count(op, "result", len(op.results), self._result_counts)
        self._check_values(op, self.results)
        for result in op.results:  # The reader has not seen a type that follows from the operands.
            if type(result.type) is VectorType and result.type.count > MAX_VECTOR_ELEMENTS:
                raise op.error(f"gives {result.type.count} elements; the limit is {MAX_VECTOR_ELEMENTS}")
        for field in self._related:
            self._check_relation(op, field)

    def check_inputs(self, op: Op) -> None:
        if self.segmented:
            self._check_segments(op)
        else:
            _check_count(op, "operand", len(op.operands), self._operand_counts)
        self._check_values(op, self.operands)
        for field in self.attrs:
            attribute = op.attrs.get(field.name)
            if attribute is None:
                if field.required:
                    raise op.error(f"needs the attribute '{field.name}', {field.kind.summary}")
            elif not field.kind.accepts(attribute):
                raise op.error(
                    f"needs '{field.name}' to be {field.kind.summary}, but it is {attribute.text:.200}"
                )

    def _check_segments(self, op: Op) -> None:
        sizes = op.attrs.get(SEGMENTS)
        if not sizes or not _SEGMENT_SIZES.accepts(sizes) or len(sizes.value) != len(self.operands):
            raise op.error(f"needs '{SEGMENTS}', an array<i32> of {len(self.operands)} counts")
        if sum(sizes.value) != len(op.operands):
            raise op.error(f"has {len(op.operands)} operands, but its '{SEGMENTS}' is {sizes}")
        for field, size in zip(self.operands, sizes.value):
            _check_count(op, f"'{field.key}' operand", size, _counts([field]))

    def _check_values(self, op: Op, fields: Sequence[ValueField]) -> None:
        for field in fields:
            for value in () if field.constraint is AnyType else field.values(op):
                if not field.constraint.accepts(value.type):
                    raise op.error(f"needs '{field.key}' to be {field.constraint}, but it is {value.type}")

    def _check_relation(self, op: Op, field: ValueField) -> None:
        actual = [value.type for value in field.values(op)]
        if field.like:
            other = [value.type for value in self.fields[field.like.key].values(op)]
            if actual and other and len({*actual, *other}) > 1:
                raise op.error(
                    f"needs '{field.like.key}' and '{field.key}' to have one type, "
                    f"but they are {spell_types(other)} and {spell_types(actual)}"
                )
        elif field.infer and (actual or not field.optional):
            found = field.infer(op)
            wanted = [found] * len(actual) if isinstance(found, Type) else list(found)
            if actual != wanted:
                raise op.error(
                    f"needs '{field.key}' to be {spell_types(wanted) or 'empty'}, "
                    f"but it is {spell_types(actual) or 'empty'}"
                )

    def check_structure(self, op: Op) -> None:
        """The number of regions and successors, and of blocks in each region."""
        _check_count(op, "region", len(op.regions), self._part_counts[0])
        _check_count(op, "successor", len(op.successors), self._part_counts[1])
        for position, region in enumerate(op.regions):
            field = self.regions[position if position < len(self.regions) else -1]
            count = len(region.blocks)
            if (count > 1 and field.single_block) or (not count and not field.optional):
                raise op.error(f"has {counted(count, 'block')} in '{field.key}', which takes one")
            if (
                count
                and field.ends_with
                and not ((ops := region.entry.ops) and ops[-1].name == field.ends_with)
            ):
                raise op.error(f"needs '{field.key}' to end with '{field.ends_with}'")


def _counts(fields: Sequence[ValueField]) -> range:
    """How many values these fields can hold."""
    bounded = all(field.single or field.optional for field in fields)
    return range(sum(field.single for field in fields), len(fields) + 1 if bounded else _UNBOUNDED)


def _part_counts(fields: Sequence[Field]) -> range:
    open_ended = any(isinstance(field, (Bodies, Successors)) for field in fields)
    return range(len(fields) - 1, _UNBOUNDED) if open_ended else range(len(fields), len(fields) + 1)


def _check_count(op: Op, word: str, count: int, allowed: range) -> None:
    if count not in allowed:
        bound, nearest = ("at least ", allowed[0]) if count < allowed[0] else ("at most ", allowed[-1])
        raise op.error(f"needs {bound * (len(allowed) > 1)}{counted(nearest, word)}, but has {count}")


def _flatten(parts: Iterable[Block | Sequence[Block] | None]) -> list[Block]:
    return [block for part in parts if part for block in ([part] if isinstance(part, Block) else part)]
