"""Rewriting in one walk. Rules replace ops, and may change types; what they build is rewritten too."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, Generic, TypeVar

from lanewise.ir.builder import Builder
from lanewise.ir.cfg import definition_order
from lanewise.ir.core import Argument, Block, Op, Region, Value
from lanewise.ir.diagnostics import Error, unexpected
from lanewise.ir.dialect import op_class
from lanewise.ir.symbols import Symbols, enclosing_table
from lanewise.ir.types import Type

# A rule gives the values that replace the op's results, or an op whose results do, or () for an op without
# any. It gives the op itself to keep it after what it built, and None to decline: what it built is dropped.
Outcome = Value | Op | Sequence[Value] | None
Rule = Callable[[Any, Any], Outcome]  # Each states the class of its op and of its builder.
RuleT = TypeVar("RuleT", bound=Rule)
Entry = Callable[[type[Op]], tuple[Rule, ...]]
T = TypeVar("T")
Context = TypeVar("Context", covariant=True)
CAST = "builtin.unrealized_conversion_cast"


def class_taken(rule: Rule) -> type[Op]:
    """The class, or union of classes, with which the rule's first parameter is annotated."""
    hint = next(iter(rule.__annotations__.values()))
    # `typing.get_type_hints` would work out every annotation, which shows in the start-up time.
    return (rule.__globals__.get(hint) or eval(hint, rule.__globals__)) if isinstance(hint, str) else hint


def _load_rules(ops: str, module: str, variable: str, cls: type[Op]) -> tuple[Rule, ...]:
    if ops not in (cls.name, cls.name.partition(".")[0]):
        return ()
    return getattr(import_module(f"lanewise.{module}"), variable).for_class(cls)


class RuleSet:
    """Rules for an op are tried in the order that they were added. Sets add up with `|`."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = list(entries)
        self.found: dict[type[Op], tuple[Rule, ...]] = {}

    @classmethod
    def deferred(cls, modules: Mapping[str, str], variable: str = "rules") -> RuleSet:
        """For each dialect or op, the set in a module of `lanewise` that is imported when it is first met."""
        return cls(partial(_load_rules, name, module, variable) for name, module in modules.items())

    def rule(self, rule: RuleT) -> RuleT:
        """Add a rule for all ops of the class that it takes."""
        taken = class_taken(rule)
        self._add(lambda cls: (rule,) if issubclass(cls, taken) else ())
        return rule

    def named(self, *names: str) -> Callable[[RuleT], RuleT]:
        """Add a rule for some of the ops of the class that it takes, such as rows of one table."""

        def register(rule: RuleT) -> RuleT:
            def entry(cls: type[Op]) -> tuple[Rule, ...]:
                if cls.name not in names:
                    return ()
                assert issubclass(cls, class_taken(rule)), f"{rule.__name__} does not take {cls.name}"
                return (rule,)

            self._add(entry)
            return rule

        return register

    def _add(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.found.clear()

    def for_class(self, cls: type[Op]) -> tuple[Rule, ...]:
        if cls.registered and cls not in self.found:
            self.found[cls] = tuple(rule for entry in self.entries for rule in entry(cls))
        return self.found.get(cls, ())

    def __or__(self, other: RuleSet) -> RuleSet:
        return RuleSet(self.entries + other.entries)


class Rewriter(Builder, Generic[Context]):
    """The builder that rules get. `context` is whatever the pass wants its rules to know.

    An op's operands keep their old types while a rule looks at it; `lowered` gives each in its new type.
    Where an op that stays meets a value whose type changed, or the reverse, a cast bridges the two.
    """

    def __init__(
        self, rules: RuleSet, context: Context, convert: Callable[[Type], Type] = lambda type: type
    ) -> None:
        super().__init__()
        self.rules, self.context, self.convert = rules, context, convert
        self.changed = False
        self.symbols = Symbols()
        self._replaced: dict[Value, Value] = {}  # by a value of the same type
        self._retyped: dict[Value, Value] = {}  # by a value of another type
        self._casts: dict[tuple[Value, Type], Op] = {}
        self._final: set[Op] = set()
        self._facts: dict[Hashable, Any] = {}
        self._keys_seen: dict[Block, set[Hashable]] = {}
        self._output = self.block  # where the ops that stay go
        self._output_blocks: list[Block] = []

    def run(self, root: Op) -> bool:
        """Rewrite all that is inside `root`. True if any rule applied."""
        self._rewrite_regions(root)
        self._place_casts()
        return self.changed

    # For rules.

    def lowered(self, value: Value) -> Value:
        """The value in its converted type."""
        while value in self._retyped or value in self._replaced:
            value = self._retyped.get(value) or self._replaced[value]
        type = self.convert(value.type)
        if type is value.type:
            return value
        cast = value.owner
        if cast.name == CAST and isinstance(cast, Op) and [each.type for each in cast.operands] == [type]:
            return cast.operands[0]
        return self._cast(value, type)

    def all_lowered(self, values: Iterable[Value]) -> list[Value]:
        return list(map(self.lowered, values))

    def replace(self, old: Value, new: Value) -> None:
        """Make later uses of `old` use `new`. For block arguments; a rule's results are replaced for it."""
        if old.type is not new.type:
            self._retyped[old] = new
            if self._casts and (cast := self._casts.pop((old, new.type), None)):
                self._replaced[cast.results[0]] = new  # A rule asked for this value before it was rewritten.
        elif old is not new:
            self._replaced[old] = new
            if self._casts and (cast := self._casts.pop((old, self.convert(old.type)), None)):
                self._replaced[cast.results[0]] = self.lowered(new)

    def convert_arguments(self, block: Block) -> None:
        """Give a block's arguments their converted types."""
        for position, old in enumerate(block.args):
            if (type := self.convert(old.type)) is not old.type:
                block.args[position] = Argument(type, block, getattr(old, "name", ""))
                self.replace(old, block.args[position])

    def keep(self, op: Op) -> Op:
        """Leave this op as it is, though there are rules for it."""
        self._final.add(op)
        return op

    @property
    def owner(self) -> Op:
        """The op in whose region the op being rewritten stands."""
        owner = self._output.parent_op
        assert owner
        return owner

    @property
    def table(self) -> Op:
        """The symbol table around the op being rewritten."""
        table = self.owner if self.owner.symbol_table else enclosing_table(self.owner)
        assert table
        return table

    def declare(self, name: str, make: Callable[[], Op], at_start: bool = False) -> Op:
        """The symbol `name`. If it is new, `make` builds it, and it goes before the current function."""
        known, body = self.symbols.of(self.table), self.table.regions[0].entry
        if name not in known:
            known[name] = op = make()
            op.location, user = self.location, self._output.parent_op
            while user and user.parent is not body:
                user = user.parent_op
            position = next((n for n in reversed(range(len(body.ops))) if body.ops[n] is user), len(body.ops))
            body.insert(0 if at_start else position, op)
        return known[name]

    def with_branches(self, build: Callable[[], list[Value]]) -> list[Value]:
        """What `build` gives. It may start blocks, even in a structured op."""
        if not _takes_one_block(self.owner):
            return build()
        body = Region([Block()])
        with self.inside(body.entry):
            self.scf.yield_(values := build())
        return self.scf.execute_region(body=body, types=[value.type for value in values]).results

    def remembered(self, key: Hashable, work_out: Callable[[], T]) -> T:
        """For a fact that many ops of one walk ask for."""
        if key not in self._facts:
            self._facts[key] = work_out()
        return self._facts[key]

    def is_first_in_block(self, key: Hashable) -> bool:
        """False if the key was given before, for an earlier op of the block that is being rewritten."""
        seen = self._keys_seen.setdefault(self._output_blocks[0], set())
        is_first = key not in seen
        seen.add(key)
        return is_first

    def leave(self, op: Op) -> None:
        """Called when the walk has finished the regions of an op."""

    # The walk.

    def _rewrite_regions(self, owner: Op) -> None:
        if owner.symbol_table:
            self.symbols.of(owner)  # Index it while it is still whole.
        if owner.seals_body:
            self._final.update(owner.walk())
        outer = self._output, self._output_blocks
        for region in owner.regions:
            pieces: dict[Block, list[Block]] = {}
            for block in definition_order(region):
                ops, block.ops = block.ops, []
                self._output, self._output_blocks = block, pieces.setdefault(block, [block])
                self._rewrite_ops(ops)
            region.blocks = [piece for block in region.blocks for piece in pieces[block]]
        self._output, self._output_blocks = outer
        self.leave(owner)

    def _rewrite_ops(self, ops: list[Op]) -> None:
        found, replaced, retyped = self.rules.found, self._replaced.keys(), self._retyped.keys()
        for op in ops:
            if not replaced.isdisjoint(op.operands):
                op.operands = list(map(self._current, op.operands))
            op.parent = self._output
            rules = found.get(type(op))
            if rules is None:
                rules = self.rules.for_class(type(op))
            if rules and op not in self._final and self._apply(rules, op):
                continue
            if not retyped.isdisjoint(op.operands):
                op.operands = [self._in_old_type(value) for value in op.operands]
            op.parent = self._output
            self._output.ops.append(op)
            if op.regions:
                self._rewrite_regions(op)

    def _current(self, value: Value) -> Value:
        while value in self._replaced:
            value = self._replaced[value]
        return value

    def _in_old_type(self, value: Value) -> Value:
        new = value
        while new in self._retyped:
            new = self._current(self._retyped[new])
        return new if new.type is value.type else self._cast(new, value.type)

    def _apply(self, rules: tuple[Rule, ...], op: Op) -> bool:
        """True if the op is gone."""
        scratch = self.block
        region, self.location = scratch.region, op.location
        for rule in rules:
            try:
                outcome = rule(op, self)
            except Error as error:
                error.location = error.location or op.location
                raise
            except Exception as failure:
                raise unexpected(failure, op.location, f"rewriting '{op.name}'") from failure
            built, scratch.ops, blocks = scratch.ops, [], region.blocks[1:]
            if blocks:
                self.block, region.blocks = scratch, [scratch]
            if outcome is not None:
                break
        else:
            return False
        self.changed = True
        if blocks:
            _check_room_for_blocks(op, self.owner)
        self._replace_results(op, outcome)
        if built:
            self._rewrite_ops(built)
        for block in blocks:
            built, block.ops, block.parent = block.ops, [], self._output.parent
            self._output = block
            self._output_blocks.append(block)
            self._rewrite_ops(built)
        return outcome is not op

    def _replace_results(self, op: Op, outcome: Value | Op | Sequence[Value]) -> None:
        if isinstance(outcome, Value):
            (result,) = op.results
            return self.replace(result, outcome)
        for old, new in zip(op.results, outcome.results if isinstance(outcome, Op) else outcome, strict=True):
            self.replace(old, new)

    # Casts go right after the value that they read, as in MLIR, once the walk has settled where that is.

    def _cast(self, value: Value, type: Type) -> Value:
        if (value, type) not in self._casts:
            self._casts[value, type] = op_class(CAST)([value], [type], location=self.location)
        return self._casts[value, type].results[0]

    def _place_casts(self) -> None:
        following: dict[Op | Block, list[Op]] = {}
        for (value, _), cast in reversed(self._casts.items()):
            while value in self._retyped or value in self._replaced:
                value = self._retyped.get(value) or self._replaced[value]
            cast.operands = [value]
            following.setdefault(value.owner, []).append(cast)

        def place(block: Block, ops: Iterable[Op]) -> None:
            for op in ops:
                block.append(op)
                place(block, following.get(op, ()))

        for block in filter(
            None, {owner if isinstance(owner, Block) else owner.parent for owner in following}
        ):
            ops, block.ops = block.ops, []
            place(block, following.get(block, []) + ops)


def _takes_one_block(owner: Op) -> bool:
    return owner.registered and any(field.single_block for field in owner.declaration.regions)


def _check_room_for_blocks(op: Op, owner: Op) -> None:
    if _takes_one_block(owner):
        raise op.error(
            f"is lowered to branches, which cannot stand in '{owner.name}'",
            help="run lower-affine and convert-scf-to-cf first",
        )


def rewrite(root: Op, rules: RuleSet, context: object = None) -> bool:
    return Rewriter(rules, context).run(root)


def replace_uses(region: Region, mapping: dict[Value, Value]) -> None:
    """Outside a rewrite, make the ops of a region use other values."""
    for block in region.blocks:
        for member in block.ops:
            for op in member.walk():
                if not mapping.keys().isdisjoint(op.operands):
                    op.operands = [mapping.get(value, value) for value in op.operands]
