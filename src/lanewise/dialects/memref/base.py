"""What the ops of the memref dialect share."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import counted
from lanewise.ir.dialect import Dialect
from lanewise.ir.kinds import Int
from lanewise.ir.types import Type, i64

memref = Dialect("memref")

ALIGNMENT = Int(i64, [1 << power for power in range(33)])
ALIGNMENT.summary = "an i64 power of two"


class Named(Op):
    """An op whose result is printed under the op's own name, or under `hint`."""

    hint = ""

    def result_names(self) -> Sequence[str]:
        return (self.hint or self.name.partition(".")[2],)


def check_indices(op: Op, type: Type, indices: Sequence[Value]) -> None:
    if len(indices) != type.rank:
        raise op.error(f"needs {counted(type.rank, 'subscript')} for {type}, but has {len(indices)}")


def compatible(first: Sequence[int | None], second: Sequence[int | None]) -> bool:
    """Equal wherever both are known."""
    return len(first) == len(second) and all(a is None or b is None or a == b for a, b in zip(first, second))
