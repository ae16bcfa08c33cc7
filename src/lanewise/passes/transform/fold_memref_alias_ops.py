"""fold-memref-alias-ops: makes loads and stores index the memref behind a subview or a reshape."""

from __future__ import annotations

from lanewise.dialects.memref.access import Load, Store
from lanewise.dialects.memref.views import Subview
from lanewise.dialects.vector.memory import Access
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import ranked
from lanewise.passes.transform.amdgpu_fold_memrefs_ops import Foldable, behind_view
from lanewise.passes.transform.folding.greedy import rewrite_greedily

rules = RuleSet()


def run(op: Op) -> None:
    rewrite_greedily(op, rules)


def _keeps_rows(view: Foldable) -> bool:
    """Whether neighbours in the view's last dimension are also neighbours in that of its source."""
    source = ranked(view.source.type)
    if not view.result.type.rank or not source.has_contiguous_rows:
        return False
    if not isinstance(view, Subview):
        return True
    return view.kept_dimensions()[-1] == source.rank - 1 and view.static_strides[-1] == 1


@rules.rule
def access_element_of_source(op: Load | Store, b: Builder) -> Op | None:
    if not isinstance(op.memref.owner, Foldable):
        return None
    op.memref, op.indices = behind_view(b, op.memref, op.indices)
    return op


@rules.named("vector.load", "vector.store", "vector.maskedload", "vector.maskedstore")
def access_row_of_source(op: Access, b: Builder) -> Op | None:
    view = op.base.owner
    if not isinstance(view, Foldable) or op.moved.rank > 1 or not _keeps_rows(view):
        return None
    op.base, op.indices = behind_view(b, op.base, op.indices)
    return op
