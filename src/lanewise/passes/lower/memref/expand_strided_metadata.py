"""Turns subviews and reshapes into arithmetic on sizes and strides, and a `memref.reinterpret_cast`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from lanewise.dialects.memref.views import CollapseShape, ExpandShape, Regrouping, Subview
from lanewise.ir.affine import AffineMap, combine, number, symbol
from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import CompileError
from lanewise.ir.directives import mixed, unmixed
from lanewise.ir.rewrite import Rewriter, RuleSet, rewrite
from lanewise.ir.types import ranked

rules = RuleSet()
Extent = int | Value


def run(op: Op) -> None:
    rewrite(op, rules)


class _Layout(NamedTuple):
    base: Value
    offset: Extent
    sizes: list[Extent]
    strides: list[Extent]


def _stated(static: Sequence[int | None], computed: Sequence[Extent]) -> list[Extent]:
    return [found if known is None else known for known, found in zip(static, computed)]


def _layout_of(b: Rewriter, memref: Value) -> _Layout:
    type = ranked(memref.type)
    if type.strides_and_offset is None:
        raise CompileError(f"the layout of {type} has no strides", help="use a strided<[...]> layout")
    base, offset, *extents = b.memref.extract_strided_metadata(memref).results
    strides, static_offset = type.strides_and_offset
    return _Layout(
        base,
        offset if static_offset is None else static_offset,
        _stated(type.shape, extents),
        _stated(strides, extents[type.rank :]),
    )


def _sum_of_products(b: Rewriter, *products: Sequence[Extent]) -> Extent:
    values = list(dict.fromkeys(item for factors in products for item in factors if isinstance(item, Value)))
    terms = [
        reduce(
            partial(combine, "*"),
            [symbol(values.index(item)) if isinstance(item, Value) else number(item) for item in factors],
            number(1),
        )
        for factors in products
    ]
    total = reduce(partial(combine, "+"), terms)
    if total.kind in ("constant", "s"):
        return values[total.left] if total.kind == "s" else total.left
    return b.affine.apply(values, map=AffineMap(0, len(values), (total,)))


def _reinterpret(op: Subview | Regrouping, b: Rewriter, layout: _Layout) -> Value:
    type = op.result.type
    stated_strides, offset = type.strided
    offsets, static_offsets = unmixed(_stated([offset], [layout.offset]))
    sizes, static_sizes = unmixed(_stated(type.shape, layout.sizes))
    strides, static_strides = unmixed(_stated(stated_strides, layout.strides))
    return b.memref.reinterpret_cast(
        layout.base,
        offsets,
        sizes,
        strides,
        static_offsets=static_offsets,
        static_sizes=static_sizes,
        static_strides=static_strides,
        type=type,
    )


@rules.rule
def expand_subview(op: Subview, b: Rewriter) -> Value:
    source, sizes, steps, kept = (
        _layout_of(b, op.source),
        op.mixed("sizes"),
        op.mixed("strides"),
        op.kept_dimensions(),
    )
    offset = _sum_of_products(b, [source.offset], *zip(op.mixed("offsets"), source.strides))
    strides = [_sum_of_products(b, [steps[axis], source.strides[axis]]) for axis in kept]
    return _reinterpret(op, b, _Layout(source.base, offset, [sizes[axis] for axis in kept], strides))


@rules.rule
def expand_expansion(op: ExpandShape, b: Rewriter) -> Value:
    source, sizes = _layout_of(b, op.source), mixed(op.static_output_shape, op.output_shape)
    strides = [
        _sum_of_products(b, [stride, *sizes[axis + 1 : group[-1] + 1]])
        for stride, group in zip(source.strides, op.reassociation)
        for axis in group
    ]
    return _reinterpret(op, b, source._replace(sizes=sizes, strides=strides or [1] * len(sizes)))


@rules.rule
def expand_collapse(op: CollapseShape, b: Rewriter) -> Value:
    source, sizes, strides = _layout_of(b, op.source), [], []
    for group in op.reassociation:
        sizes.append(_sum_of_products(b, [source.sizes[axis] for axis in group]))
        # The stride of a dimension of one element says nothing.
        innermost = next((axis for axis in reversed(group) if source.sizes[axis] != 1), group[-1])
        strides.append(source.strides[innermost])
    return _reinterpret(op, b, source._replace(sizes=sizes, strides=strides))
