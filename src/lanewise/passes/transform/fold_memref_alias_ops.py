"""fold-memref-alias-ops: makes loads and stores index the memref behind a subview or a reshape."""

from __future__ import annotations

from typing import Any

from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.transform.amdgpu_fold_memrefs_ops import VIEWS, behind_view
from lanewise.passes.transform.folding.greedy import rewrite_greedily

rules = RuleSet()


def run(op: Op) -> None:
    rewrite_greedily(op, rules)


def _keeps_rows(view: Op) -> bool:
    """Whether neighbours in the view's last dimension are also neighbours in that of its source."""
    source = view.source.type
    if not view.result.type.rank or not source.has_contiguous_rows:
        return False
    if view.name != "memref.subview":
        return True
    return view.kept_dimensions()[-1] == source.rank - 1 and view.static_strides[-1] == 1


@rules.rule(
    "memref.load", "memref.store", "vector.load", "vector.store", "vector.maskedload", "vector.maskedstore"
)
def access_source(op: Any, b: Builder) -> Op | None:
    key = "memref" if op.name.startswith("memref.") else "base"
    before: Value = getattr(op, key)
    moved = (op.results or [op.value if key == "memref" else op.value_to_store])[0].type
    view = before.owner
    if view.name not in VIEWS or (key == "base" and (moved.rank > 1 or not _keeps_rows(view))):
        return None
    source, op.indices = behind_view(b, before, op.indices)
    setattr(op, key, source)
    return op
