"""The dialect of placeholders in MLIR's tests. As in mlir-opt, any op of it is read in generic form."""

from __future__ import annotations

from lanewise.ir.core import Op
from lanewise.ir.dialect import Dialect, unregistered_op
from lanewise.ir.fields import Body

test = Dialect("test", unknown_op=unregistered_op)


@test.op("symbol_scope", symbol_table=True)
class SymbolScope(Op):
    """A symbol table that is no module."""

    body = Body(single_block=True)
