"""Turns subviews and reshapes into arithmetic on sizes and strides, and a `memref.reinterpret_cast`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

from lanewise.ir.affine import AffineMap, combine, number, symbol
from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import CompileError
from lanewise.ir.directives import mixed, unmixed
from lanewise.ir.rewrite import Rewriter, RuleSet

rules = RuleSet()
Extent = int | Value


def run(op: Op) -> None:
    Rewriter(rules).run(op)


class _Layout(NamedTuple):
    base: Value
    offset: Extent
    sizes: list[Extent]
    strides: list[Extent]


def _stated(static: Sequence[int | None], computed: Sequence[Extent]) -> list[Extent]:
    return [found if known is None else known for known, found in zip(static, computed)]


def _layout_of(b: Rewriter, memref: Value) -> _Layout:
    type = memref.type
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


def _reinterpret(op: Op, b: Rewriter, layout: _Layout) -> Value:
    type = op.result.type
    strides, offset = type.strides_and_offset
    parts = {
        "offsets": _stated([offset], [layout.offset]),
        "sizes": _stated(type.shape, layout.sizes),
        "strides": _stated(strides, layout.strides),
    }
    fields: dict[str, object] = {}
    for name, items in parts.items():
        fields[name], fields[f"static_{name}"] = unmixed(items)
    return b.memref.reinterpret_cast(layout.base, type=type, **fields)


@rules.rule("memref.subview")
def expand_subview(op: Op, b: Rewriter) -> Value:
    source, sizes, steps, kept = (
        _layout_of(b, op.source),
        op.mixed("sizes"),
        op.mixed("strides"),
        op.kept_dimensions(),
    )
    offset = _sum_of_products(b, [source.offset], *zip(op.mixed("offsets"), source.strides))
    strides = [_sum_of_products(b, [steps[axis], source.strides[axis]]) for axis in kept]
    return _reinterpret(op, b, _Layout(source.base, offset, [sizes[axis] for axis in kept], strides))


@rules.rule("memref.expand_shape")
def expand_expansion(op: Op, b: Rewriter) -> Value:
    source, sizes = _layout_of(b, op.source), mixed(op.static_output_shape, op.output_shape)
    strides = [
        _sum_of_products(b, [stride, *sizes[axis + 1 : group[-1] + 1]])
        for stride, group in zip(source.strides, op.reassociation)
        for axis in group
    ]
    return _reinterpret(op, b, source._replace(sizes=sizes, strides=strides or [1] * len(sizes)))


@rules.rule("memref.collapse_shape")
def expand_collapse(op: Op, b: Rewriter) -> Value:
    source, sizes, strides = _layout_of(b, op.source), [], []
    for group in op.reassociation:
        sizes.append(_sum_of_products(b, [source.sizes[axis] for axis in group]))
        # The stride of a dimension of one element says nothing.
        innermost = next((axis for axis in reversed(group) if source.sizes[axis] != 1), group[-1])
        strides.append(source.strides[innermost])
    return _reinterpret(op, b, source._replace(sizes=sizes, strides=strides))
