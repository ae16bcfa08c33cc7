"""symbol-dce: drops the private symbols that nothing else leads to."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from lanewise.ir.attributes import ArrayAttr, Attribute, DictionaryAttr, SymbolRefAttr
from lanewise.ir.core import Op
from lanewise.ir.symbols import Symbols, symbol_name


def run(op: Op) -> None:
    if not op.symbol_table:
        raise op.error("holds no symbols, so symbol-dce cannot run on it", help="run it on a module")
    remove_unused_symbols(op, is_private)


def is_private(op: Op) -> bool:
    visibility = op.attrs.get("sym_visibility")
    return visibility is not None and visibility.value == "private"


def _references(attribute: Attribute) -> Iterator[SymbolRefAttr]:
    if isinstance(attribute, SymbolRefAttr):
        yield attribute
    elif isinstance(attribute, ArrayAttr | DictionaryAttr):
        for item in attribute.value.values() if isinstance(attribute, DictionaryAttr) else attribute.value:
            yield from _references(item)


def symbols_used(op: Op, symbols: Symbols) -> Iterator[Op]:
    """What this op and those inside it refer to, with the tables on the way to each."""
    for user in [op] if op.symbol_table else op.walk():
        for attribute in user.attrs.values():
            for reference in _references(attribute):
                for depth in range(len(reference.nested) + 1):
                    if found := symbols.lookup(
                        user, SymbolRefAttr(reference.value, reference.nested[:depth])
                    ):
                        yield found


def remove_unused_symbols(root: Op, may_go: Callable[[Op], bool]) -> None:
    symbols, live, pending, tables = Symbols(), {root}, [root], []
    while pending:
        op = pending.pop()
        found = list(symbols_used(op, symbols))
        if op.symbol_table:
            tables += op.regions[0].blocks
            members = [member for block in op.regions[0].blocks for member in block.ops]
            found += [member for member in members if symbol_name(member) is None or not may_go(member)]
        pending += [each for each in dict.fromkeys(found) if each not in live]
        live.update(found)
    for block in tables:
        block.ops = [op for op in block.ops if op in live]
