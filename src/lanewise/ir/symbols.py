"""Finding the op that a symbol names."""

from __future__ import annotations

from lanewise.ir.attributes import StringAttr, SymbolRefAttr
from lanewise.ir.core import Op


def symbol_name(op: Op) -> str | None:
    name = op.attrs.get("sym_name")
    return name.value if isinstance(name, StringAttr) else None


def enclosing_table(op: Op) -> Op | None:
    table = op.parent_op
    while table and not table.symbol_table:
        table = table.parent_op
    return table


class Symbols:
    """Indexes each symbol table once."""

    def __init__(self) -> None:
        self._tables: dict[Op, dict[str, Op]] = {}

    def of(self, table: Op) -> dict[str, Op]:
        if table not in self._tables:
            members = [op for block in table.regions[0].blocks for op in block.ops]
            self._tables[table] = {name: op for op in members if (name := symbol_name(op)) is not None}
        return self._tables[table]

    def lookup(self, user: Op, symbol: str | SymbolRefAttr) -> Op | None:
        """The op that `user` means by this symbol, or None."""
        found = enclosing_table(user)
        for name in (symbol.value, *symbol.nested) if isinstance(symbol, SymbolRefAttr) else (symbol,):
            found = self.of(found).get(name) if found and found.symbol_table else None
        return found
