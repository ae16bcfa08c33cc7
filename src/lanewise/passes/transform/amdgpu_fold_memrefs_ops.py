"""amdgpu-fold-memrefs-ops: makes `gather_to_lds` index the memref behind a subview or a reshape."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.amdgpu.lds import GatherToLds
from lanewise.dialects.memref.views import CollapseShape, ExpandShape, Subview
from lanewise.ir.affine import AffineExpr, AffineMap, combine, number, symbol
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, Value
from lanewise.ir.directives import mixed, unmixed
from lanewise.ir.rewrite import RuleSet, rewrite
from lanewise.ir.types import index

rules = RuleSet()


def _position(b: Builder, offset: int | Value, subscript: int | Value, stride: int | Value) -> Value:
    """`offset + subscript * stride`, with no op where none is needed."""
    operands: list[Value] = []

    def term(item: int | Value) -> AffineExpr:
        if isinstance(item, int):
            return number(item)
        if item.constant:
            return number(item.constant.value)
        operands.append(item)
        return symbol(len(operands) - 1)

    total = combine("+", term(offset), combine("*", term(subscript), term(stride)))
    if total.constant is not None:
        return b.constant(total.constant, index)
    if total.kind == "s":
        return operands[total.left]
    return b.affine.apply(operands, map=AffineMap(0, len(operands), (total,)))


def _behind_subview(b: Builder, view: Subview, indices: Sequence[Value]) -> list[Value]:
    subscripts = dict(zip(view.kept_dimensions(), indices))
    steps = zip(view.mixed("offsets"), view.mixed("strides"))
    return [
        _position(b, offset, subscripts.get(axis, 0), stride) for axis, (offset, stride) in enumerate(steps)
    ]


def _behind_expansion(b: Builder, view: ExpandShape, indices: Sequence[Value]) -> list[Value]:
    sizes, positions = mixed(view.static_output_shape, view.output_shape), []
    for group in view.reassociation:
        subscripts, (dynamic, static) = (
            [indices[axis] for axis in group],
            unmixed([sizes[axis] for axis in group]),
        )
        joined = (
            b.affine.linearize_index(subscripts, dynamic, static_basis=static) if group[1:] else subscripts[0]
        )
        positions.append(joined)
    return positions


def _behind_collapse(b: Builder, view: CollapseShape, indices: Sequence[Value]) -> list[Value]:
    source = view.source.type
    if not indices:
        return [b.constant(0, index) for _ in source.shape]
    sizes: Sequence[int | Value] = source.shape
    positions = []
    if not source.is_static:
        found = b.memref.extract_strided_metadata(view.source).results[2:]
        sizes = [value if size is None else size for size, value in zip(source.shape, found)]
    for subscript, group in zip(indices, view.reassociation):
        if len(group) == 1:
            positions.append(subscript)
        else:
            dynamic, static = unmixed([sizes[axis] for axis in group])
            parts = b.affine.delinearize_index(
                subscript, dynamic, static_basis=static, types=[index] * len(group)
            )
            positions += parts.results
    return positions


Foldable = Subview | ExpandShape | CollapseShape


def behind_view(b: Builder, memref: Value, indices: list[Value]) -> tuple[Value, list[Value]]:
    view = memref.owner
    if isinstance(view, Subview):
        return view.source, _behind_subview(b, view, indices)
    if isinstance(view, ExpandShape):
        return view.source, _behind_expansion(b, view, indices)
    if isinstance(view, CollapseShape):
        return view.source, _behind_collapse(b, view, indices)
    return memref, indices


@rules.rule
def fold_views(op: GatherToLds, b: Builder) -> Op | None:
    if not isinstance(op.src.owner, Foldable) and not isinstance(op.dst.owner, Foldable):
        return None
    op.src, op.src_indices = behind_view(b, op.src, op.src_indices)
    op.dst, op.dst_indices = behind_view(b, op.dst, op.dst_indices)
    return op


def run(op: Op) -> None:
    rewrite(op, rules)
