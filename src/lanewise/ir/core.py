"""Values, ops, blocks and regions. There are no use lists: a rewrite remaps operands as it walks."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from lanewise.ir.diagnostics import UNKNOWN, CompileError, Location
from lanewise.ir.types import Type, TypeT

if TYPE_CHECKING:
    from lanewise.ir.attributes import Attribute
    from lanewise.ir.declare import Declaration
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer
    from lanewise.ir.symbols import Symbols

_type_of = attrgetter("type")


class Value(Generic[TypeT]):
    """The result of an op, or the argument of a block."""

    __slots__ = ("type", "owner")

    def __init__(self, type: TypeT, owner: Op | Block) -> None:
        self.type = type
        self.owner = owner

    @property
    def constant(self) -> Attribute | None:
        """The attribute that a constant op gives this value."""
        owner = self.owner
        return owner.attrs.get("value") if owner.is_constant and isinstance(owner, Op) else None

    def __repr__(self) -> str:
        return f"<{self.type} from {self.owner.name}>"


class Argument(Value):
    """A block's argument, with the name that the source gave it."""

    __slots__ = ("name",)

    def __init__(self, type: Type, owner: Block, name: str = "") -> None:
        self.type, self.owner, self.name = type, owner, name

    @classmethod
    def pending(cls, name: str = "", type: Type | None = None) -> Argument:
        """For a reader, which may meet a name before its type and its owner. It fills those in."""
        return cls(type, None, name)  # type: ignore[arg-type]


class Block:
    __slots__ = ("args", "ops", "parent")
    # So that `value.owner.name` and `.is_constant` need no test for a block first.
    name, is_constant = "block", False

    def __init__(self, types: Iterable[Type] = ()) -> None:
        self.args: list[Value] = [Argument(type, self) for type in types] if types else []
        self.ops: list[Op] = []
        self.parent: Region | None = None

    @property
    def region(self) -> Region:
        """The parent of a block that is known to have one."""
        assert self.parent
        return self.parent

    @property
    def parent_op(self) -> Op | None:
        return self.parent.parent if self.parent else None

    def add_argument(self, type: Type, name: str = "") -> Value:
        self.args.append(Argument(type, self, name))
        return self.args[-1]

    def append(self, op: Op) -> None:
        op.parent = self
        self.ops.append(op)

    def insert(self, position: int, op: Op) -> None:
        op.parent = self
        self.ops.insert(position, op)

    @property
    def successors(self) -> Sequence[Block]:
        return self.ops[-1].successors if self.ops else ()


class Region:
    __slots__ = ("blocks", "parent")

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self.blocks: list[Block] = []
        self.parent: Op | None = None
        for block in blocks:
            self.append(block)

    def append(self, block: Block) -> Block:
        block.parent = self
        self.blocks.append(block)
        return block

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    def clone(self, values: dict[Value, Value] | None = None) -> Region:
        """A deep copy. `values` takes old values to new ones, and gains those made here."""
        from lanewise.ir.cfg import definition_order

        values = {} if values is None else values
        twins = {block: Block() for block in self.blocks}
        for block, twin in twins.items():
            for argument in block.args:
                values[argument] = twin.add_argument(argument.type, getattr(argument, "name", ""))
        for block in definition_order(self):
            for op in block.ops:
                twins[block].append(copy := op.clone(values))
                copy.successors = op.successors and [twins[successor] for successor in op.successors]
        return Region(twins.values())


class Op:
    """An operation. A dialect declares each kind as a subclass: see `lanewise.ir.declare`."""

    __slots__ = ("operands", "results", "attrs", "regions", "successors", "location", "parent")

    name: ClassVar[str]
    declaration: ClassVar[Declaration]
    syntax: ClassVar[str | None] = None

    # Traits, set by keywords of the declaration.
    registered: ClassVar[bool] = True
    newer: ClassVar[bool] = False  # it came with MLIR 23 or 24, so MLIR 22 cannot read it
    always_restated: ClassVar[bool] = False  # a later MLIR has other fields in the same syntax
    pure: ClassVar[bool] = False  # no effect, and the same operands give the same result
    only_reads: ClassVar[bool] = False  # may be dropped when unused
    allocates: ClassVar[bool] = False  # likewise, and never merged with its twin
    effects_of_body: ClassVar[bool] = False  # does only what the ops in its regions do
    convergent: ClassVar[bool] = False  # depends on which lanes run it, so stays in its block
    commutative: ClassVar[bool] = False
    is_constant: ClassVar[bool] = False  # its result is its `value` attribute
    terminator: ClassVar[bool] = False
    isolated: ClassVar[bool] = False  # its regions see no value from outside
    seals_body: ClassVar[bool] = False  # it changes what the ops inside mean, so no rule may touch them
    symbol_table: ClassVar[bool] = False  # also means that its block needs no terminator
    parents: ClassVar[tuple[str, ...]] = ()  # the only ops that it may stand in
    default_dialect: ClassVar[str] = ""  # whose prefix the ops directly inside leave out

    def __init__(
        self,
        operands: list[Value],
        types: Iterable[Type] = (),
        attrs: dict[str, Attribute] | None = None,
        regions: Sequence[Region] = (),
        successors: Sequence[Block] = (),
        location: Location = UNKNOWN,
    ) -> None:
        self.operands = operands
        self.results = results = []  # type: list[Value]
        for type in types:
            results.append(Value(type, self))
        self.attrs = {} if attrs is None else attrs
        self.regions, self.successors, self.location = regions, successors, location
        self.parent: Block | None = None
        for region in regions:
            region.parent = self

    @classmethod
    def build(cls, *operands: Value | Sequence[Value] | None, **fields: Any) -> Self:
        """Operands in declared order, any field by name, and `type=` or `types=` unless they follow.

        `attrs=` holds further attributes under their names in text, such as those of another op.
        """
        return cls.declaration.make(operands, fields, fields.pop("location", UNKNOWN))

    # What a declaration may override.

    def verify(self) -> None:
        """Check what the declared fields cannot say. They have been checked already."""

    def verify_symbols(self, symbols: Symbols) -> None:
        """Check the symbols that this op refers to, once all ops are known to be sound."""

    def result_names(self) -> Sequence[str] | None:
        """Names to print in place of numbers: by default those of the fields, if there are several."""
        several = (
            len(self.results) > 1 and self.registered and len(self.declaration.results) == len(self.results)
        )
        return [field.key for field in self.declaration.results] if several else None

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        """Read the custom form, after the op's name."""
        return cls.declaration.read(parser)

    def show(self, printer: Printer) -> str | None:
        """The custom form, after the op's name; None if only the generic form can say it."""
        return self.declaration.write(self, printer)

    def successor_slice(self, position: int) -> slice:
        """Which operands go to the arguments of a successor."""
        return self.declaration.successors[position].passed(self)

    # Looking around.

    def signature(self) -> Hashable:
        """All of an op but its values and regions: what holds for one op holds for any with the same."""
        return (
            type(self),
            len(self.operands),
            *map(_type_of, self.operands + self.results),
            *self.attrs.items(),
        )

    @property
    def parent_op(self) -> Op | None:
        return self.parent.parent_op if self.parent else None

    def enclosing(self, kind: type[OpT]) -> OpT | None:
        """The nearest op of this class around this one."""
        op = self.parent_op
        while op:
            if isinstance(op, kind):
                return op
            op = op.parent_op
        return None

    def walk(self) -> Iterator[Op]:
        """This op and all inside it, outermost first."""
        # Nested generators would pass each op up through every level.
        pending: list[Iterator[Op]] = [iter((self,))]
        while pending:
            for op in pending[-1]:
                yield op
                if op.regions:
                    blocks = [block.ops for region in op.regions for block in region.blocks]
                    pending.append(chain.from_iterable(blocks))
                    break
            else:
                pending.pop()

    def error(self, message: str, note: str | None = None, help: str | None = None) -> CompileError:
        return CompileError(f"'{self.name}' op {message}", self.location, note, help)

    def clone(self, values: dict[Value, Value] | None = None) -> Self:
        values = {} if values is None else values
        copy = type(self)(
            [values.get(operand, operand) for operand in self.operands],
            [result.type for result in self.results],
            dict(self.attrs),
            self.regions and [region.clone(values) for region in self.regions],
            self.successors,
            self.location,
        )
        values.update(zip(self.results, copy.results))
        return copy

    def __str__(self) -> str:
        from lanewise.ir.printer import print_op

        return print_op(self)

    def __repr__(self) -> str:
        return f"<{self.name} at {self.location}>"


OpT = TypeVar("OpT", bound=Op)
