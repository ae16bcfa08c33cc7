"""Folds and canonical forms of vector ops."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from operator import mul

from lanewise.dialects.vector.memory import MaskedLoad, MaskedStore
from lanewise.dialects.vector.shapes import (
    Bitcast,
    Broadcast,
    ConstantMask,
    CreateMask,
    Extract,
    ExtractSlice,
    FromElements,
    Insert,
    InsertSlice,
    Positioned,
    ShapeCast,
    Shuffle,
    ToElements,
    Transpose,
)
from lanewise.ir.attributes import DenseElementsAttr, FloatAttr, IntegerAttr, dense_codes, from_code
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, Value
from lanewise.ir.directives import unmixed
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import Type, VectorType, row_major_strides
from lanewise.passes.transform.folding.constants import (
    LONGEST_CHAIN,
    uniform,
    uniform_integer,
    uniform_integers,
)

folds, patterns = RuleSet(), RuleSet()

_LARGEST_REBUILT = 256  # As in MLIR, no larger constant is copied to change a part of it.


def _codes(value: Value) -> tuple[int, ...] | None:
    """Those of a constant; just one for a scalar or a splat."""
    known = value.constant
    if isinstance(known, DenseElementsAttr):
        return known.codes
    if isinstance(known, FloatAttr):
        return (known.code,)
    return (known.value,) if isinstance(known, IntegerAttr) and known.type is value.type else None


def _constant(b: Builder, codes: Sequence[int], type: Type) -> Value:
    return b.constant(
        dense_codes(codes, type) if isinstance(type, VectorType) else from_code(codes[0], type), type
    )


def _places(shape: Sequence[int], offsets: Sequence[int], sizes: Sequence[int]) -> list[int]:
    """The row-major places of a block. Dimensions that are left out are whole."""
    spans = [range(start, start + size) for start, size in zip(offsets, sizes)]
    strides = row_major_strides(shape)
    return [sum(map(mul, at, strides)) for at in product(*spans, *map(range, shape[len(spans) :]))]


def _static_position(op: Positioned) -> tuple[int, ...] | None:
    position = op.static_position
    return position if min(position, default=0) >= 0 else None


@folds.rule
def rearrange_splat(
    op: Broadcast | ShapeCast | Transpose | Extract | ExtractSlice, b: Builder
) -> Value | None:
    if op.source.owner.name == "ub.poison":
        return b.ub.poison(type=op.result.type)
    codes = _codes(op.source)
    return (
        _constant(b, codes, op.result.type)
        if codes and (len(codes) == 1 or op.name == "vector.shape_cast")
        else None
    )


@folds.rule
def skip_same_type(op: Broadcast | ShapeCast | ExtractSlice | Bitcast, b: Builder) -> Value | None:
    return op.source if op.source.type is op.result.type else None


@folds.named("vector.shape_cast", "vector.bitcast")
@patterns.named("vector.broadcast")
def merge_with_twin(op: ShapeCast | Bitcast | Broadcast, b: Builder) -> Value | None:
    inner = op.source.owner
    return b.op(op.name, inner.source, type=op.result.type) if isinstance(inner, type(op)) else None


@folds.rule
def merge_transposes(op: Transpose, b: Builder) -> Value | None:
    inner, permutation = op.source.owner, op.permutation
    if list(permutation) == sorted(permutation):
        return op.source
    if not isinstance(inner, Transpose):
        return None
    return b.vector.transpose(inner.source, permutation=[inner.permutation[axis] for axis in permutation])


@folds.rule
def state_constant_position(op: Extract | Insert, b: Builder) -> Op | None:
    if not op.dynamic_position:
        return None
    shape = (op.source if isinstance(op, Extract) else op.dest).type.shape
    position = [
        known
        if isinstance(at, Value) and (known := uniform_integer(at)) is not None and 0 <= known < size
        else at
        for at, size in zip(op.position, shape)
    ]
    if position == op.position:
        return None
    dynamic, static = unmixed(position)
    op.dynamic_position, op.static_position = dynamic, tuple(static)
    return op


@folds.rule
def extract_at_origin(op: Extract, b: Builder) -> Value | None:
    """Takes the part from wherever it was before it came into this vector."""
    position, source, type = _static_position(op), op.source, op.result.type
    if source.type is type and not op.static_position:
        return source
    maker = source.owner
    if isinstance(maker, Broadcast) and maker.source.type is type:
        return maker.source
    if position is None or (isinstance(type, VectorType) and len(position) == source.type.rank):
        return None
    if codes := _codes(source):
        places = _places(source.type.shape, position, [1] * len(position))
        return _constant(b, [codes[place] for place in places], type)
    if isinstance(maker, FromElements):
        return (
            None
            if type.rank
            else maker.operands[_places(source.type.shape, position, [1] * len(position))[0]]
        )
    return _extract_earlier(op, b, position)


def _extract_earlier(op: Extract, b: Builder, position: tuple[int, ...]) -> Value | None:
    source, type = op.source, op.result.type
    for _ in range(LONGEST_CHAIN):
        if not (found := isinstance(source.type, VectorType) and _earlier_place(source, position)):
            break
        source, position = found[0], tuple(found[1])
    else:
        return None
    if source is op.source:
        return None
    if source.type is type and not position:
        return source
    return b.vector.extract(source, [], static_position=position, type=type)


def _earlier_place(source: Value, position: tuple[int, ...]) -> tuple[Value, Sequence[int]] | None:
    maker, is_element = source.owner, len(position) == source.type.rank
    if isinstance(maker, Extract) and (outer := _static_position(maker)) is not None:
        return (maker.source, outer + position) if len(outer) < maker.source.type.rank else None
    if isinstance(maker, ExtractSlice) and len(maker.offsets) <= len(position):
        offsets = (*maker.offsets, *[0] * len(position))
        return maker.source, [at + offset for at, offset in zip(position, offsets)]
    if isinstance(maker, Broadcast) and is_element:
        shape = maker.source.type.shape
        return maker.source, [
            min(at, size - 1) for at, size in zip(position[len(position) - len(shape) :], shape)
        ]
    if isinstance(maker, ShapeCast) and is_element:
        (place,) = _places(source.type.shape, position, [1] * len(position))
        shape = maker.source.type.shape
        strides = row_major_strides(shape)
        return maker.source, [place // stride % size for stride, size in zip(strides, shape)]
    if isinstance(maker, Transpose) and is_element:
        return maker.source, [position[maker.permutation.index(axis)] for axis in range(len(position))]
    if isinstance(maker, Shuffle) and is_element and len(position) == maker.v1.type.rank == 1:
        pick, count = maker.mask[position[0]], maker.v1.type.count
        return None if pick < 0 else (maker.v1, [pick]) if pick < count else (maker.v2, [pick - count])
    return _behind_insertions(source, position, is_element)


def _behind_insertions(
    source: Value, position: tuple[int, ...], is_element: bool
) -> tuple[Value, Sequence[int]] | None:
    earlier = source
    for _ in range(LONGEST_CHAIN):
        maker = earlier.owner
        if isinstance(maker, Insert) and (at := _static_position(maker)) is not None:
            if position[: len(at)] == at and maker.value_to_store.type.rank + len(at) == earlier.type.rank:
                return maker.value_to_store, position[len(at) :]
            if at[: len(position)] == position:
                break
        elif isinstance(maker, InsertSlice) and is_element:
            part = maker.value_to_store.type
            inner = [at - offset for at, offset in zip(position, maker.offsets)]
            missing = len(inner) - part.rank
            if all(0 <= at < size for at, size in zip(inner, (1,) * missing + part.shape)):
                return maker.value_to_store, inner[missing:]
        else:
            break
        earlier = maker.dest
    else:
        return None
    return None if earlier is source else (earlier, position)


@folds.rule
def slice_at_origin(op: ExtractSlice, b: Builder) -> Value | None:
    source, type = op.source, op.result.type
    if codes := _codes(source):
        return _constant(
            b, [codes[place] for place in _places(source.type.shape, op.offsets, op.sizes)], type
        )
    offsets = (*op.offsets, *[0] * (type.rank - len(op.offsets)))
    for _ in range(LONGEST_CHAIN):
        maker = source.owner
        if not isinstance(maker, InsertSlice) or maker.value_to_store.type.rank != type.rank:
            break
        part, inner = maker.value_to_store, [at - start for at, start in zip(offsets, maker.offsets)]
        spans = list(zip(inner, type.shape, part.type.shape))
        if all(at >= 0 and at + size <= room for at, size, room in spans):
            return b.vector.extract_strided_slice(
                part, offsets=inner, sizes=type.shape, strides=[1] * type.rank
            )
        if all(-size < at < room for at, size, room in spans):
            break
        source = maker.dest
    return None


@folds.rule
def insert_whole(op: Insert | InsertSlice, b: Builder) -> Value | None:
    part, type = op.value_to_store, op.result.type
    return part if part.type is type and (not isinstance(op, Insert) or not op.static_position) else None


@folds.named("vector.insert")
@patterns.named("vector.insert_strided_slice")
def insert_constant(op: Insert | InsertSlice, b: Builder) -> Value | None:
    part, type = op.value_to_store, op.result.type
    new, old = _codes(part), _codes(op.dest)
    offsets = _static_position(op) if isinstance(op, Insert) else op.offsets
    if not new or not old or offsets is None or type.count > _LARGEST_REBUILT:
        return None
    sizes = (
        [1] * len(offsets)
        if isinstance(op, Insert)
        else (1,) * (type.rank - part.type.rank) + part.type.shape
    )
    codes = list(old) * (type.count // len(old))
    for number, place in enumerate(_places(type.shape, offsets, sizes)):
        codes[place] = new[number % len(new)]
    return _constant(b, codes, type)


@folds.rule
def join_constants(op: FromElements, b: Builder) -> Value | None:
    codes = [code for operand in op.operands for code in _codes(operand) or ()]
    return _constant(b, codes, op.result.type) if len(codes) == len(op.operands) else None


@folds.rule
def reuse_elements(op: ToElements, b: Builder) -> Sequence[Value] | None:
    return op.source.owner.operands if isinstance(op.source.owner, FromElements) else None


@folds.rule
def skip_plain_shuffle(op: Shuffle, b: Builder) -> Value | None:
    if op.v1.type.rank:
        for source, start in (op.v1, 0), (op.v2, op.v1.type.shape[0]):
            if list(op.mask) == list(range(start, start + source.type.shape[0])):
                return source
    return None


@folds.rule
def fill_plain_mask(op: ConstantMask, b: Builder) -> Value | None:
    sizes, type = tuple(op.mask_dim_sizes), op.result.type
    return b.constant(0 not in sizes, type) if 0 in sizes or sizes == (type.shape or (1,)) else None


@patterns.rule
def state_mask(op: CreateMask, b: Builder) -> Value | None:
    bounds, type = uniform_integers(op.operands), op.result.type
    if bounds is None:
        return None
    sizes = [max(0, min(bound, size)) for bound, size in zip(bounds, type.shape or (1,))]
    return b.vector.constant_mask(mask_dim_sizes=[size * (0 not in sizes) for size in sizes], type=type)


@patterns.rule
def broadcast_repeated(op: FromElements, b: Builder) -> Value | None:
    return b.vector.broadcast(op.operands[0], type=op.result.type) if len(set(op.operands)) == 1 else None


@patterns.rule
def rearrange_broadcast(op: ShapeCast | Transpose | Extract | ExtractSlice, b: Builder) -> Value | None:
    maker, type = op.source.owner, op.result.type
    if not isinstance(maker, Broadcast) or isinstance(maker.source.type, VectorType):
        return None
    return b.vector.broadcast(maker.source, type=type) if isinstance(type, VectorType) else maker.source


@patterns.named("vector.maskedload")
def load_unmasked(op: MaskedLoad, b: Builder) -> Value | None:
    if (known := uniform(op.mask)) is None or (known and not op.base.type.has_contiguous_rows):
        return None
    return b.vector.load(op.base, op.indices, type=op.result.type) if known else op.pass_thru


@patterns.named("vector.maskedstore")
def store_unmasked(op: MaskedStore, b: Builder) -> Op | tuple[()] | None:
    if (known := uniform(op.mask)) is None or (known and not op.base.type.has_contiguous_rows):
        return None
    return b.vector.store(op.value_to_store, op.base, op.indices) if known else ()
