"""Values, ops, blocks and regions. There are no use lists: a rewrite remaps operands as it walks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Self

from lanewise.ir.diagnostics import UNKNOWN, CompileError, Location
from lanewise.ir.types import Type

if TYPE_CHECKING:
    from lanewise.ir.attributes import Attribute
    from lanewise.ir.declare import Declaration
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer
    from lanewise.ir.symbols import Symbols


class Value:
    """The result of an op, or the argument of a block."""

    __slots__ = ("type", "owner")

    def __init__(self, type: Type | None, owner: Op | Block | None) -> None:
        # Which kind of type or owner it is follows from the declaration of the op at hand.
        self.type: Any = type
        self.owner: Any = owner

    @property
    def constant(self) -> Any:
        """The attribute that a constant op gives this value, or None."""
        return self.owner.attrs.get("value") if self.owner.is_constant else None

    def __repr__(self) -> str:
        return f"<{self.type} from {self.owner.name}>"


class Argument(Value):
    """A block's argument, with the name that the source gave it."""

    __slots__ = ("name",)

    def __init__(self, type: Type | None, owner: Block | None, name: str = "") -> None:
        self.type, self.owner, self.name = type, owner, name


class Block:
    __slots__ = ("args", "ops", "parent")
    # So that `value.owner.name` and `.is_constant` need no test for a block first.
    name, is_constant = "block", False

    def __init__(self, types: Iterable[Type] = ()) -> None:
        self.args: list[Value] = [Argument(type, self) for type in types] if types else []
        self.ops: list[Op] = []
        self.parent: Any = None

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
        self.parent: Any = None
        for block in blocks:
            self.append(block)

    def append(self, block: Block) -> Block:
        block.parent = self
        self.blocks.append(block)
        return block

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    def clone(self, mapping: dict[Any, Any]) -> Region:
        """A deep copy. `mapping` takes old values and blocks to new ones, and gains those made here."""
        from lanewise.ir.cfg import definition_order

        copy = Region(Block() for _ in self.blocks)
        for block, twin in zip(self.blocks, copy.blocks):
            mapping[block] = twin
            for argument in block.args:
                mapping[argument] = twin.add_argument(argument.type, getattr(argument, "name", ""))
        for block in definition_order(self):
            for op in block.ops:
                mapping[block].append(op.clone(mapping))
        return copy


class Op:
    """An operation. A dialect declares each kind as a subclass: see `lanewise.ir.declare`."""

    __slots__ = ("operands", "results", "attrs", "regions", "successors", "location", "parent")

    name: ClassVar[str]
    declaration: ClassVar[Declaration]
    syntax: ClassVar[str | None] = None

    # Traits, set by keywords of the declaration.
    registered: ClassVar[bool] = True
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
        types: Iterable[Type | None] = (),
        attrs: dict[str, Attribute] | None = None,
        regions: Sequence[Region] = (),
        successors: Sequence[Block] = (),
        location: Location = UNKNOWN,
    ) -> None:
        self.operands = operands
        self.results = results = []  # type: list[Value]
        for type in types:
            results.append(Value(type, self))
        self.attrs: dict[str, Any] = {} if attrs is None else attrs
        self.regions, self.successors, self.location = regions, successors, location
        self.parent: Any = None
        for region in regions:
            region.parent = self

    @classmethod
    def build(cls, *operands: Any, **fields: Any) -> Self:
        """Operands in declared order, any field by name, and `type=` or `types=` unless they follow."""
        return cls.declaration.build(*operands, **fields)

    if TYPE_CHECKING:  # Declared fields, for ops that are looked up by name.

        def __getattr__(self, field: str) -> Any: ...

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

    @property
    def parent_op(self) -> Any:
        return self.parent and self.parent.parent and self.parent.parent.parent

    def enclosing(self, *names: str) -> Any:
        """The nearest op around this one that has one of these names, or None."""
        op = self.parent_op
        while op and op.name not in names:
            op = op.parent_op
        return op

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

    def clone(self, mapping: dict[Any, Any] | None = None) -> Self:
        mapping = {} if mapping is None else mapping
        copy = type(self)(
            [mapping.get(operand, operand) for operand in self.operands],
            [result.type for result in self.results],
            dict(self.attrs),
            self.regions and [region.clone(mapping) for region in self.regions],
            self.successors and [mapping.get(block, block) for block in self.successors],
            self.location,
        )
        mapping.update(zip(self.results, copy.results))
        return copy

    def __str__(self) -> str:
        from lanewise.ir.printer import print_op

        return print_op(self)

    def __repr__(self) -> str:
        return f"<{self.name} at {self.location}>"
