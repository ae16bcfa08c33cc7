"""Checks that ops fit their declarations, and that every value is defined wherever it is used."""

from __future__ import annotations

from typing import Any

from lanewise.ir.cfg import dominator_tree
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.diagnostics import Error, listed, unexpected
from lanewise.ir.dialect import find_dialect
from lanewise.ir.symbols import Symbols, symbol_name
from lanewise.ir.types import spell_types

_MAX_ERRORS = 20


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
        self.sound_signatures: set[tuple[Any, ...]] = set()
        self.symbol_users: list[Op] = []

    def check_ops(self, ops: list[Op], visible: set[Value]) -> None:
        sound = self.sound_signatures
        for op in ops:
            self.current, cls, operands = op, type(op), op.operands
            if not visible.issuperset(operands):
                position = next(n for n, operand in enumerate(operands) if operand not in visible)
                raise op.error(f"uses operand {position}, which is not defined on every path that leads here")
            if op.registered:
                signature = (
                    cls,
                    len(operands),
                    *[value.type for value in operands + op.results],
                    *op.attrs.items(),
                )
                if signature not in sound:
                    op.declaration.check(op)
                    op.declaration.check_structure(op)
                    _check_dialect_attributes(op)
                    sound.add(signature)
                elif op.regions or op.successors or op.declaration.regions or op.terminator:
                    op.declaration.check_structure(op)
                if op.terminator or op.parents or "sym_name" in op.attrs:
                    _check_place(op)
                if cls.verify_symbols is not Op.verify_symbols:
                    self.symbol_users.append(op)
                op.verify()
            for region in op.regions:
                self._check_region(op, region, set() if op.isolated else visible)
            visible.update(op.results)

    def _check_region(self, owner: Op, region: Region, visible: set[Value]) -> None:
        for block in region.blocks:
            _check_ending(owner, region, block)
        if owner.symbol_table:
            _check_unique_symbols(region)
        tree = dominator_tree(region)
        pending: list[tuple[Block, bool]] = [(block, False) for block in region.blocks[:1]]
        while pending:
            block, leaving = pending.pop()
            if leaving:
                visible.difference_update(_defined_in(block))
            else:
                self._check_block(block, visible)
                pending += [(block, True), *((child, False) for child in tree[block])]
        if len(tree) < len(region.blocks):  # A block that nothing reaches may use any earlier value.
            visible.update(*map(_defined_in, tree))
            for block in region.blocks:
                if block not in tree:
                    self._check_block(block, visible)
            visible.difference_update(*map(_defined_in, region.blocks))

    def _check_block(self, block: Block, visible: set[Value]) -> None:
        visible.update(block.args)
        if block.parent.parent.symbol_table:
            self._check_each(block.ops, visible)
        else:
            self.check_ops(block.ops, visible)
        if block.successors and block.ops[-1].registered:
            _check_branch(block.ops[-1])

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
        prefix, dot, _ = name.partition(".")
        if dot and (dialect := find_dialect(prefix)) and name in dialect.attribute_checks:
            dialect.attribute_checks[name](op)


def _check_place(op: Op) -> None:
    if op.terminator and op.parent and op.parent.ops[-1] is not op:
        raise op.error("ends a block, but other ops follow it")
    if op.parents and op.parent_op and op.parent_op.name not in op.parents:
        raise op.error(f"belongs directly in {listed(op.parents, 'or')}, not in {op.parent_op.name}")
    around = op.parent_op
    if "sym_name" in op.declaration.fields and around and around.registered and not around.symbol_table:
        raise op.error(f"defines a symbol, so it belongs directly in a module, not in {around.name}")


def _check_ending(owner: Op, region: Region, block: Block) -> None:
    for successor in block.successors:
        if successor.parent is not region or successor is region.entry:
            raise block.ops[-1].error("may branch only to a block of its own region, other than the first")
    if owner.symbol_table or not owner.registered:
        return
    if not block.ops:
        raise owner.error("has an empty block; each block ends with a branch, return or yield")
    if block.ops[-1].registered and not block.ops[-1].terminator:
        raise block.ops[-1].error("is the last of its block, which must end with a branch, return or yield")


def _check_branch(op: Op) -> None:
    for position, successor in enumerate(op.successors):
        passed = [value.type for value in op.operands[op.successor_slice(position)]]
        if passed != (wanted := [argument.type for argument in successor.args]):
            raise op.error(f"passes ({spell_types(passed)}) to a block that takes ({spell_types(wanted)})")


def _check_unique_symbols(region: Region) -> None:
    first: dict[str, Op] = {}
    for op in region.entry.ops:
        if (name := symbol_name(op)) is not None and first.setdefault(name, op) is not op:
            error = op.error(f"defines @{name} a second time")
            error.related = ((first[name].location, "the first is here"),)
            raise error
