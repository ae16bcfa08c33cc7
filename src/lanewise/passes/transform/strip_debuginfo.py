"""strip-debuginfo: forgets where each op came from."""

from __future__ import annotations

from lanewise.ir.core import Op
from lanewise.ir.diagnostics import UNKNOWN


def run(op: Op) -> None:
    for inner in op.walk():
        inner.location = UNKNOWN
