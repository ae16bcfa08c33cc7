"""Ops that combine the elements of vectors: reductions, scans and products."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import repeat
from math import prod

from lanewise.dialects.vector.combining import (
    Contract,
    Fma,
    MultiReduction,
    OuterProduct,
    Reduction,
    Scan,
    combiner,
)
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import FloatType, Type, vector
from lanewise.passes.lower.arith_to_llvm import build_lowered, fuse_bf16
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import is_small_float
from lanewise.passes.lower.vector.elements import Elements, lattice, strides_of

rules = RuleSet()

_MOST_PRODUCTS = 1 << 18
_REDUCTIONS = {
    **{kind: kind for kind in ("add", "mul", "and", "or", "xor")},
    **{f"{pick}{sign}i": sign + pick for pick in ("min", "max") for sign in "su"},
    **{"minnumf": "fmin", "maxnumf": "fmax", "minimumf": "fminimum", "maximumf": "fmaximum"},
}


@rules.rule
def refuse_small_floats(
    op: Fma | Reduction | MultiReduction | Scan | OuterProduct | Contract, b: LlvmRewriter
) -> None:
    if is_small_float(type := op.results[0].type):
        raise op.error(
            f"cannot compute in {type.element}", help="extend the operands to f32, and truncate the result"
        )


def _combine(b: LlvmRewriter, kind: str, type: Type, left: Value, right: Value) -> Value:
    name = combiner(kind, type.element)
    return b.map_rows(lambda _, *rows: build_lowered(b, name, *rows), type, left, right)


def _fma(b: LlvmRewriter, type: Type, *operands: Value) -> Value:
    return b.map_rows(lambda _, *rows: b.llvm.intr_fmuladd(*rows), type, *operands)


def _accumulate_product(
    b: LlvmRewriter, kind: str, type: Type, left: Value, right: Value, total: Value | None
) -> Value:
    if total and kind == "add" and isinstance(type.element, FloatType):
        return _fma(b, type, left, right, total)
    product = _combine(b, "mul", type, left, right)
    return _combine(b, kind, type, product, total) if total else product


@rules.rule
def lower_fma(op: Fma, b: LlvmRewriter) -> Value:
    return fuse_bf16(op, b) or _fma(b, op.result.type, *b.all_lowered(op.operands))


def _reduce_row(b: LlvmRewriter, kind: str, row: Value, start: Value | None, flags: frozenset[str]) -> Value:
    element = row.type.element
    fields = {"fastmath_flags": flags} if isinstance(element, FloatType) else {}
    if fields and kind in ("add", "mul"):
        neutral = 1.0 if kind == "mul" else -0.0  # MLIR's 0.0 would turn a sum of -0.0 into 0.0.
        return b.op(f"llvm.intr.vector.reduce.f{kind}", start or b.number(neutral, element), row, **fields)
    if kind in _REDUCTIONS:
        total = b.op(f"llvm.intr.vector.reduce.{_REDUCTIONS[kind]}", row, **fields)
    else:  # LLVM 22 has no such reduction.
        total = reduce(
            partial(_combine, b, kind, element), [b.element(row, at) for at in range(row.type.count)]
        )
    return _combine(b, kind, element, total, start) if start else total


@rules.rule
def lower_reduction(op: Reduction, b: LlvmRewriter) -> Value:
    flags = op.fastmath | ({"reassoc"} if getattr(b.context, "reassociates", False) else frozenset())
    return _reduce_row(b, op.kind, b.lowered(op.source), op.acc and b.lowered(op.acc), flags)


def _along(type: Type, axes: Sequence[int], start: int = 0) -> list[int]:
    strides = strides_of(type)
    return lattice([type.shape[axis] for axis in axes], [strides[axis] for axis in axes], start)


@rules.rule
def lower_multi_reduction(op: MultiReduction, b: LlvmRewriter) -> Value:
    source, type, total = op.source.type, op.result.type, b.lowered(op.acc)
    if not type.rank and not total.type.shape:
        for row in b.rows(b.lowered(op.source), source):
            total = _reduce_row(b, op.kind, row, total, frozenset())
        return total
    elements, kept = (
        Elements(b, op.source),
        [axis for axis in range(source.rank) if axis not in op.reduction_dims],
    )
    for start in _along(source, sorted(set(op.reduction_dims))):
        total = _combine(b, op.kind, type, total, elements.gather(_along(source, kept, start), type))
    return total


@rules.rule
def lower_scan(op: Scan, b: LlvmRewriter) -> list[Value]:
    """As in MLIR, an inclusive scan leaves the initial value out, and the last slice is the accumulated value."""
    source, axis, type = op.source.type, op.reduction_dim, op.initial_value.type
    elements, others = Elements(b, op.source), [other for other in range(source.rank) if other != axis]
    flat = vector(type.count, type.element)
    places = [_along(source, others, start) for start in _along(source, [axis])]
    totals = [
        elements.gather(places[0], flat)
        if op.inclusive
        else Elements(b, op.initial_value).gather(range(flat.count), flat)
    ]
    for picks in places[1:] if op.inclusive else places[:-1]:
        totals.append(_combine(b, op.kind, flat, totals[-1], elements.gather(picks, flat)))
    order = [0] * source.count
    for number, place in enumerate(place for picks in places for place in picks):
        order[place] = number
    return [
        Elements(b, *totals).gather(order, source),
        Elements(b, totals[-1]).gather(range(flat.count), type),
    ]


@rules.rule
def lower_outer_product(op: OuterProduct, b: LlvmRewriter) -> Value:
    type = op.result.type
    left = Elements(b, op.lhs).gather(lattice(type.shape, [1, 0]), type)
    right = b.lowered(b.vector.broadcast(op.rhs, type=type))
    return _accumulate_product(b, op.kind, type, left, right, op.acc and b.lowered(op.acc))


def _widened(b: LlvmRewriter, value: Value, element: Type) -> Value:
    if value.type.element is element:
        return value
    if value.type.element.bits >= element.bits or isinstance(element, FloatType) != isinstance(
        value.type.element, FloatType
    ):
        raise b.error(
            f"cannot accumulate products of {value.type.element} in {element}",
            help="convert the operands first",
        )
    extend = b.arith.extf if isinstance(element, FloatType) else b.arith.extsi
    return extend(value, type=value.type.with_element(element))


@rules.rule
def lower_contract(op: Contract, b: LlvmRewriter, mask: Value | None = None) -> Value:
    """One product of whole results for each point of the reduced loops. A mask spans all loops."""
    type, sizes, total = op.result.type, op.loop_sizes(), b.lowered(op.acc)
    if prod(sizes) > _MOST_PRODUCTS:
        raise op.error(
            f"would unroll to more than {_MOST_PRODUCTS} products", help="contract smaller tiles in a loop"
        )
    *inputs, kept = ([result.left for result in map.results] for map in op.indexing_maps)
    reduced = [loop for loop in range(len(sizes)) if loop not in kept]

    def slices(operand: Value, loops: Iterable[int]) -> Iterator[Value]:
        strides, elements = dict(zip(loops, strides_of(operand.type))), Elements(b, operand)
        within, starts = (
            lattice([sizes[n] for n in part], [strides.get(n, 0) for n in part]) for part in (kept, reduced)
        )
        slice_type = type.with_element(operand.type.element)
        return (elements.gather([start + pick for pick in within], slice_type) for start in starts)

    factors = [
        slices(_widened(b, operand, type.element), loops) for operand, loops in zip(op.operands, inputs)
    ]
    for left, right, wanted in zip(*factors, slices(mask, range(len(sizes))) if mask else repeat(None)):
        more = _accumulate_product(b, op.kind, type, left, right, total)
        total = (
            b.map_rows(lambda _, *rows: b.llvm.select(*rows), type, wanted, more, total) if wanted else more
        )
    return total
