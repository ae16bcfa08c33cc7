"""Builds ops at the end of a block: `b.arith.addi(x, y)`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Generic, TypeVar

from lanewise.ir.attributes import Attribute, constant
from lanewise.ir.cfg import definition_order
from lanewise.ir.core import Block, Op, OpT, Region, Value
from lanewise.ir.diagnostics import UNKNOWN, Location
from lanewise.ir.dialect import NAMES, find_dialect, op_class
from lanewise.ir.types import Type

Name = TypeVar("Name", bound=str)


class Builder:
    """Each dialect is an attribute, and each op a method of it, with `_` for `.` and after a Python keyword.

    The arguments are those of `Op.build`. An op that always has one result gives that value, any other itself.
    """

    def __init__(self, block: Block | None = None, location: Location = UNKNOWN) -> None:
        self.block = block or Region([Block()]).entry
        self.location = location

    def __getattr__(self, dialect: str) -> DialectBuilder[str]:
        if dialect not in NAMES:
            raise AttributeError(dialect)
        return vars(self).setdefault(dialect, DialectBuilder(self, dialect))

    def create(self, cls: type[Op], /, *operands: Value | Sequence[Value] | None, **fields: Any) -> Any:
        """Every op that is built by name comes through here."""
        return self.add(cls.declaration.make(operands, fields, self.location))

    def add(self, op: Op) -> Any:
        """Append an op, and give its value if it always has one result."""
        op.parent = self.block
        self.block.ops.append(op)
        return op.results[0] if op.declaration.has_one_result else op

    def op(self, name: str, /, *operands: Value | Sequence[Value] | None, **fields: Any) -> Any:
        return self.create(op_class(name), *operands, **fields)

    def insert(self, op: OpT) -> OpT:
        if op.location is UNKNOWN:
            op.location = self.location
        self.block.append(op)
        return op

    def constant(self, value: float | Iterable[float] | Attribute, type: Type) -> Value:
        """An `arith.constant`. For a vector type, one number is splat and several are its elements."""
        return self.arith.constant(value=value if isinstance(value, Attribute) else constant(value, type))

    @contextmanager
    def inside(self, block: Block, at_start: bool = False) -> Iterator[Block]:
        """Build in another block for a while."""
        outer, self.block = self.block, block
        later, block.ops = (block.ops, []) if at_start else ([], block.ops)
        try:
            yield block
        finally:
            for op in later:
                self.block.append(op)
            self.block = outer

    def start(self, block: Block) -> Block:
        """Add a block to the current region, and go on at its end."""
        self.block = self.block.region.append(block)
        return block

    def inline(self, region: Region) -> None:
        """Move a region's blocks to the current region, and go on at the end of the last."""
        for block in definition_order(region):
            self.start(block)
        region.blocks = []

    def inline_with_exits(self, region: Region, terminator: str) -> Iterator[list[Value]]:
        """Inline a region. Then yield the operands of each such terminator, and build in its place."""
        exits = [block for block in region.blocks if block.ops[-1].name == terminator]
        self.inline(region)
        for block in exits:
            self.block = block
            yield block.ops.pop().operands


class DialectBuilder(Generic[Name]):
    """The ops of one dialect. tools/mypy_builders.py gives mypy the signature of each."""

    def __init__(self, builder: Builder, dialect: str) -> None:
        self._builder, self._dialect = builder, dialect

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if (cls := op_for_method(self._dialect, method)) is None:
            raise AttributeError(f"{self._dialect} has no op {method}")
        return vars(self).setdefault(method, partial(self._builder.create, cls))


def op_for_method(dialect: str, method: str) -> type[Op] | None:
    name = _op_names(dialect).get(method.removesuffix("_"))
    return op_class(name) if name else None


@cache
def _op_names(name: str) -> dict[str, str]:
    dialect = find_dialect(name)
    return {
        mnemonic.replace(".", "_"): f"{name}.{mnemonic}"
        for mnemonic in (dialect.op_makers if dialect else ())
    }
