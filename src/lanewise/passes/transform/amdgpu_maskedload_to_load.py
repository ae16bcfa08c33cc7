"""amdgpu-maskedload-to-load: drops the mask from loads that a buffer's own bounds check makes safe.

It also turns a masked access whose mask is one condition into a branch around a plain access.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from lanewise.dialects.amdgpu.buffers import buffer_extent
from lanewise.dialects.amdgpu.common import FAT_RAW_BUFFER
from lanewise.dialects.vector.memory import MaskedLoad, MaskedStore, Moving
from lanewise.dialects.vector.shapes import Broadcast
from lanewise.ir.affine import AffineExpr, AffineMap, combine, number, symbol
from lanewise.ir.attributes import UNIT
from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import Type, i1, index
from lanewise.passes.transform.folding.greedy import rewrite_greedily

rules = RuleSet()

_KEEPS_MASK = "amdgpu.buffer_maskedload_needs_mask"
Term = tuple[int | Value, int | Value]


def _sole_condition(mask: Value) -> Value | None:
    broadcast = mask.owner
    return broadcast.source if isinstance(broadcast, Broadcast) and broadcast.source.type is i1 else None


def _is_contiguous(op: Moving, moved: Type) -> bool:
    """Whether a plain access may take the place of this masked one."""
    layout = op.base.type.strides_and_offset
    return layout is not None and (
        moved.count == 1 or (layout[0][-1:] == (1,) and moved.rank <= op.base.type.rank)
    )


def _branch(b: Builder, build: Callable[[], Value | Op]) -> Block:
    with b.inside(Block()) as block:
        built = build()
        b.scf.yield_([built] if isinstance(built, Value) else built.results)
    return block


def _products(terms: list[Term]) -> tuple[list[Value], list[AffineExpr]]:
    """The product of each pair, over symbols for the values among them."""
    values = list(dict.fromkeys(item for term in terms for item in term if isinstance(item, Value)))

    def factor(item: int | Value) -> AffineExpr:
        return number(item) if isinstance(item, int) else symbol(values.index(item))

    return values, [combine("*", factor(left), factor(right)) for left, right in terms]


def _splits_a_word(op: MaskedLoad, b: Builder) -> Value:
    """Whether the buffer ends inside a word of the load. Hardware would zero all of that word."""
    memref, loaded = op.base.type, op.result.type
    if loaded.element.bits >= 32:
        return b.constant(False, i1)
    zero, per_word, length = (b.constant(n, index) for n in (0, 32 // loaded.element.bits, loaded.count))
    extent = buffer_extent(memref)
    found = b.memref.extract_strided_metadata(op.base).results[2:] if extent is None else []
    known = [
        found[n] if stated is None else stated for n, stated in enumerate(memref.shape + memref.strided[0])
    ]
    sizes, strides = known[: memref.rank], known[memref.rank :]
    values, terms = _products(list(zip(op.indices, strides)))
    total = reduce(lambda left, right: combine("+", left, right), terms, number(0))
    start = b.affine.apply(values, map=AffineMap(0, len(values), (total,)))
    if extent is None:
        values, spans = _products(list(zip(strides, sizes)))
        end = b.affine.max(values, map=AffineMap(0, len(values), tuple(spans)))
    else:
        end = b.constant(extent, index)
    left = b.arith.subi(end, start)
    runs_over = b.arith.cmpi(left, length, predicate="ult")
    return b.arith.andi(runs_over, b.arith.cmpi(b.arith.remui(left, per_word), zero, predicate="ne"))


@rules.named("vector.maskedload")
def unmask_load(op: MaskedLoad, b: Builder) -> Value | Op | None:
    def load() -> Value:
        return b.vector.load(op.base, op.indices, type=op.result.type)

    def load_and_select() -> Value:
        return b.arith.select(op.mask, load(), op.pass_thru)

    def masked_load() -> Value:
        return b.vector.maskedload(
            op.base, op.indices, op.mask, op.pass_thru, attrs=op.attrs | {_KEEPS_MASK: UNIT}
        )

    if not _is_contiguous(op, op.result.type):
        return None
    condition = _sole_condition(op.mask)
    if op.base.type.space is not FAT_RAW_BUFFER:
        if not condition:
            return None
        branches = _branch(b, load), _branch(b, lambda: op.pass_thru)
    elif _KEEPS_MASK in op.attrs:
        return None
    elif condition:
        return load_and_select()
    else:
        condition = _splits_a_word(op, b)
        branches = _branch(b, masked_load), _branch(b, load_and_select)
    return b.scf.if_(condition, then_region=branches[0], else_region=branches[1], types=[op.result.type])


@rules.named("vector.maskedstore")
def unmask_store(op: MaskedStore, b: Builder) -> Op | None:
    if not (condition := _sole_condition(op.mask)) or not _is_contiguous(op, op.value_to_store.type):
        return None
    store = _branch(b, lambda: b.vector.store(op.value_to_store, op.base, op.indices))
    return b.scf.if_(condition, then_region=store, types=[])


def run(op: Op) -> None:
    rewrite_greedily(op, rules)
