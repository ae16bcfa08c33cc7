"""Checks that ops fit their declarations, and that every value is defined wherever it is used."""

from __future__ import annotations

from collections.abc import Hashable
from operator import attrgetter

from lanewise.ir.cfg import dominator_tree
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.diagnostics import Error, listed, unexpected
from lanewise.ir.dialect import find_dialect
from lanewise.ir.symbols import Symbols, symbol_name
from lanewise.ir.types import spell_types

_MAX_ERRORS = 20
_type_of = attrgetter("type")


def verify(root: Op) -> None:
    """Raise a CompileError at the first op that is not valid, with those of later functions."""
    verifier = _Verifier(root)
    try:
        verifier.check_ops([root], set(root.operands))
        symbols = Symbols()
        for op in verifier.symbol_users:
            verifier.current = op
            op.verify_symbols(symbols)
    except Error:
        raise
    except Exception as failure:
        raise unexpected(
            failure, verifier.current.location, f"checking '{verifier.current.name}'"
        ) from failure


class _Verifier:
    def __init__(self, root: Op) -> None:
        self.current = root
        self.sound_signatures: set[Hashable] = set()
        self.symbol_users: list[Op] = []

    def check_ops(self, ops: list[Op], visible: set[Value]) -> None:
        sound = self.sound_signatures
        for op in ops:
            self.current, cls, operands = op, type(op), op.operands
            if not visible.issuperset(operands):
                position = next(n for n, operand in enumerate(operands) if operand not in visible)
                raise op.error(f"uses operand {position}, which is not defined on every path that leads here")
            if op.registered:
                declaration = cls.declaration
                if (signature := op.signature()) not in sound:
                    declaration.check(op)
                    _check_dialect_attributes(op)
                    sound.add(signature)
                if declaration.has_parts or op.regions or op.successors:
                    declaration.check_structure(op)
                if op.terminator or op.parents or "sym_name" in op.attrs:
                    _check_place(op)
                if cls.verify_symbols is not Op.verify_symbols:
                    self.symbol_users.append(op)
                op.verify()
            for region in op.regions:
                if region.blocks:
                    self._check_region(op, region, set() if op.isolated else visible)
            visible.update(op.results)

    def _check_region(self, owner: Op, region: Region, visible: set[Value]) -> None:
        for block in region.blocks:
            _check_ending(owner, region, block)
        if owner.symbol_table:
            if block.args:
                raise owner.error("takes no block arguments")
            _check_unique_symbols(region)
        if len(region.blocks) > 1:
            return self._check_graph(region, visible)
        self._check_block(block, visible)
        if not owner.isolated:
            visible.difference_update(_defined_in(block))

    def _check_graph(self, region: Region, visible: set[Value]) -> None:
        tree = dominator_tree(region)
        pending: list[Block | list[Value]] = [region.entry]  # A list holds values that go out of sight.
        while pending:
            if isinstance(block := pending.pop(), Block):
                self._check_block(block, visible)
                pending += _defined_in(block), *tree[block]
            else:
                visible.difference_update(block)
        if len(tree) < len(region.blocks):  # A block that nothing reaches may use any earlier value.
            visible.update(*map(_defined_in, tree))
            for block in region.blocks:
                if block not in tree:
                    self._check_block(block, visible)
            visible.difference_update(*map(_defined_in, region.blocks))

    def _check_block(self, block: Block, visible: set[Value]) -> None:
        visible.update(block.args)
        if (owner := block.parent_op) and owner.symbol_table:
            self._check_each(block.ops, visible)
        else:
            self.check_ops(block.ops, visible)
        if block.ops and (last := block.ops[-1]).successors and last.registered:
            _check_branch(last)

    def _check_each(self, ops: list[Op], visible: set[Value]) -> None:
        """A fault in one function does not hide those in the next."""
        errors: list[Error] = []
        for op in ops:
            try:
                self.check_ops([op], visible)
            except Error as error:
                errors += error, *error.others
                error.others = ()
                if not op.isolated or len(errors) >= _MAX_ERRORS:
                    break
        if errors:
            errors[0].others = tuple(errors[1:])
            raise errors[0]


def _defined_in(block: Block) -> list[Value]:
    return block.args + [result for op in block.ops for result in op.results]


def _check_dialect_attributes(op: Op) -> None:
    for name in op.attrs:
        if (
            "." in name
            and (dialect := find_dialect(name.partition(".")[0]))
            and name in dialect.attribute_checks
        ):
            dialect.attribute_checks[name](op)


def _check_place(op: Op) -> None:
    if op.terminator and op.parent and op.parent.ops[-1] is not op:
        raise op.error("ends a block, but other ops follow it")
    around = op.parent_op
    if op.parents and around and around.name not in op.parents:
        raise op.error(f"belongs directly in {listed(op.parents, 'or')}, not in {around.name}")
    if "sym_name" in op.declaration.fields and around and around.registered and not around.symbol_table:
        raise op.error(f"defines a symbol, so it belongs directly in a module, not in {around.name}")


def _check_ending(owner: Op, region: Region, block: Block) -> None:
    needs_end = owner.registered and not owner.symbol_table
    if not block.ops:
        if needs_end:
            raise owner.error("has an empty block; each block ends with a branch, return or yield")
        return
    last = block.ops[-1]
    for successor in last.successors:
        if successor.parent is not region or successor is region.blocks[0]:
            raise last.error("may branch only to a block of its own region, other than the first")
    if needs_end and last.registered and not last.terminator:
        raise last.error("is the last of its block, which must end with a branch, return or yield")


def _check_branch(op: Op) -> None:
    for position, successor in enumerate(op.successors):
        passed = [*map(_type_of, op.operands[op.successor_slice(position)])]
        if passed != (wanted := [*map(_type_of, successor.args)]):
            raise op.error(f"passes ({spell_types(passed)}) to a block that takes ({spell_types(wanted)})")


def _check_unique_symbols(region: Region) -> None:
    first: dict[str, Op] = {}
    for op in region.entry.ops:
        if (name := symbol_name(op)) is not None and first.setdefault(name, op) is not op:
            error = op.error(f"defines @{name} a second time")
            error.related = ((first[name].location, "the first is here"),)
            raise error
