"""Folds and canonical forms of vector ops."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from operator import mul
from typing import Any

from lanewise.ir.attributes import DenseElementsAttr, FloatAttr, IntegerAttr, dense_codes, from_code
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, Value
from lanewise.ir.directives import unmixed
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import Type, VectorType, row_major_strides
from lanewise.passes.transform.folding.constants import LONGEST_CHAIN, uniform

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


def _static_position(op: Op) -> tuple[int, ...] | None:
    position = op.static_position
    return position if min(position, default=0) >= 0 else None


_REARRANGING = [
    f"vector.{name}" for name in ["broadcast", "shape_cast", "transpose", "extract", "extract_strided_slice"]
]


@folds.rule(*_REARRANGING)
def rearrange_splat(op: Op, b: Builder) -> Value | None:
    if op.source.owner.name == "ub.poison":
        return b.ub.poison(type=op.result.type)
    codes = _codes(op.source)
    return (
        _constant(b, codes, op.result.type)
        if codes and (len(codes) == 1 or op.name == "vector.shape_cast")
        else None
    )


@folds.rule("vector.broadcast", "vector.shape_cast", "vector.extract_strided_slice", "vector.bitcast")
def skip_same_type(op: Op, b: Builder) -> Value | None:
    return op.source if op.source.type is op.result.type else None


@folds.rule("vector.shape_cast", "vector.bitcast")
@patterns.rule("vector.broadcast")
def merge_with_twin(op: Op, b: Builder) -> Value | None:
    inner = op.source.owner
    return b.op(op.name, inner.source, type=op.result.type) if inner.name == op.name else None


@folds.rule("vector.transpose")
def merge_transposes(op: Op, b: Builder) -> Value | None:
    inner, permutation = op.source.owner, op.permutation
    if list(permutation) == sorted(permutation):
        return op.source
    if inner.name != op.name:
        return None
    return b.vector.transpose(inner.source, permutation=[inner.permutation[axis] for axis in permutation])


@folds.rule("vector.extract", "vector.insert")
def state_constant_position(op: Op, b: Builder) -> Op | None:
    if not op.dynamic_position:
        return None
    shape = (op.source if op.name == "vector.extract" else op.dest).type.shape
    position = [
        uniform(at) if isinstance(at, Value) and uniform(at) in range(size) else at
        for at, size in zip(op.position, shape)
    ]
    if position == op.position:
        return None
    op.dynamic_position, op.static_position = unmixed(position)  # type: ignore[attr-defined]
    return op


@folds.rule("vector.extract")
def extract_at_origin(op: Op, b: Builder) -> Value | None:
    """Takes the part from wherever it was before it came into this vector."""
    position, source, type = _static_position(op), op.source, op.result.type
    if source.type is type and not op.static_position:
        return source
    maker = source.owner
    if maker.name == "vector.broadcast" and maker.source.type is type:
        return maker.source
    if position is None or (isinstance(type, VectorType) and len(position) == source.type.rank):
        return None
    if (codes := _codes(source)) or maker.name == "vector.from_elements":
        places = _places(source.type.shape, position, [1] * len(position))
        if codes:
            return _constant(b, [codes[place] for place in places], type)
        return None if type.rank else maker.operands[places[0]]
    return _extract_earlier(op, b, position)


def _extract_earlier(op: Op, b: Builder, position: tuple[int, ...]) -> Value | None:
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
    if maker.name == "vector.extract" and (outer := _static_position(maker)) is not None:
        return (maker.source, outer + position) if len(outer) < maker.source.type.rank else None
    if maker.name == "vector.extract_strided_slice" and len(maker.offsets) <= len(position):
        offsets = (*maker.offsets, *[0] * len(position))
        return maker.source, [at + offset for at, offset in zip(position, offsets)]
    if maker.name == "vector.broadcast" and is_element:
        shape = maker.source.type.shape
        return maker.source, [
            min(at, size - 1) for at, size in zip(position[len(position) - len(shape) :], shape)
        ]
    if maker.name == "vector.shape_cast" and is_element:
        (place,) = _places(source.type.shape, position, [1] * len(position))
        shape = maker.source.type.shape
        strides: Any = row_major_strides(shape)
        return maker.source, [place // stride % size for stride, size in zip(strides, shape)]
    if maker.name == "vector.transpose" and is_element:
        return maker.source, [position[maker.permutation.index(axis)] for axis in range(len(position))]
    if maker.name == "vector.shuffle" and is_element and len(position) == maker.v1.type.rank == 1:
        pick, count = maker.mask[position[0]], maker.v1.type.count
        return None if pick < 0 else (maker.v1, [pick]) if pick < count else (maker.v2, [pick - count])
    return _behind_insertions(source, position, is_element)


def _behind_insertions(
    source: Value, position: tuple[int, ...], is_element: bool
) -> tuple[Value, Sequence[int]] | None:
    earlier = source
    for _ in range(LONGEST_CHAIN):
        maker = earlier.owner
        if maker.name == "vector.insert" and (at := _static_position(maker)) is not None:
            if position[: len(at)] == at and maker.value_to_store.type.rank + len(at) == earlier.type.rank:
                return maker.value_to_store, position[len(at) :]
            if at[: len(position)] == position:
                break
        elif maker.name == "vector.insert_strided_slice" and is_element:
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


@folds.rule("vector.extract_strided_slice")
def slice_at_origin(op: Op, b: Builder) -> Value | None:
    source, type = op.source, op.result.type
    if codes := _codes(source):
        return _constant(
            b, [codes[place] for place in _places(source.type.shape, op.offsets, op.sizes)], type
        )
    offsets = (*op.offsets, *[0] * (type.rank - len(op.offsets)))
    for _ in range(LONGEST_CHAIN):
        maker = source.owner
        if maker.name != "vector.insert_strided_slice" or maker.value_to_store.type.rank != type.rank:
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


@folds.rule("vector.insert", "vector.insert_strided_slice")
def insert_whole(op: Op, b: Builder) -> Value | None:
    part, type = op.value_to_store, op.result.type
    return part if part.type is type and (op.name != "vector.insert" or not op.static_position) else None


@folds.rule("vector.insert")
@patterns.rule("vector.insert_strided_slice")
def insert_constant(op: Op, b: Builder) -> Value | None:
    part, type = op.value_to_store, op.result.type
    new, old = _codes(part), _codes(op.dest)
    offsets = _static_position(op) if op.name == "vector.insert" else op.offsets
    if not new or not old or offsets is None or type.count > _LARGEST_REBUILT:
        return None
    sizes = (
        [1] * len(offsets)
        if op.name == "vector.insert"
        else (1,) * (type.rank - part.type.rank) + part.type.shape
    )
    codes = list(old) * (type.count // len(old))
    for number, place in enumerate(_places(type.shape, offsets, sizes)):
        codes[place] = new[number % len(new)]
    return _constant(b, codes, type)


@folds.rule("vector.from_elements")
def join_constants(op: Op, b: Builder) -> Value | None:
    codes = [code for operand in op.operands for code in _codes(operand) or ()]
    return _constant(b, codes, op.result.type) if len(codes) == len(op.operands) else None


@folds.rule("vector.to_elements")
def reuse_elements(op: Op, b: Builder) -> Sequence[Value] | None:
    return op.source.owner.operands if op.source.owner.name == "vector.from_elements" else None


@folds.rule("vector.shuffle")
def skip_plain_shuffle(op: Op, b: Builder) -> Value | None:
    if op.v1.type.rank:
        for source, start in (op.v1, 0), (op.v2, op.v1.type.shape[0]):
            if list(op.mask) == list(range(start, start + source.type.shape[0])):
                return source
    return None


@folds.rule("vector.constant_mask")
def fill_plain_mask(op: Op, b: Builder) -> Value | None:
    sizes, type = tuple(op.mask_dim_sizes), op.result.type
    return b.constant(0 not in sizes, type) if 0 in sizes or sizes == (type.shape or (1,)) else None


@patterns.rule("vector.create_mask")
def state_mask(op: Op, b: Builder) -> Value | None:
    bounds, type = list(map(uniform, op.operands)), op.result.type
    if None in bounds:
        return None
    sizes = [max(0, min(bound, size)) for bound, size in zip(bounds, type.shape or (1,))]
    return b.vector.constant_mask(mask_dim_sizes=[size * (0 not in sizes) for size in sizes], type=type)


@patterns.rule("vector.from_elements")
def broadcast_repeated(op: Op, b: Builder) -> Value | None:
    return b.vector.broadcast(op.operands[0], type=op.result.type) if len(set(op.operands)) == 1 else None


@patterns.rule("vector.shape_cast", "vector.transpose", "vector.extract", "vector.extract_strided_slice")
def rearrange_broadcast(op: Op, b: Builder) -> Value | None:
    maker, type = op.source.owner, op.result.type
    if maker.name != "vector.broadcast" or isinstance(maker.source.type, VectorType):
        return None
    return b.vector.broadcast(maker.source, type=type) if isinstance(type, VectorType) else maker.source


@patterns.rule("vector.maskedload")
def load_unmasked(op: Op, b: Builder) -> Value | None:
    if (known := uniform(op.mask)) is None or (known and not op.base.type.has_contiguous_rows):
        return None
    return b.vector.load(op.base, op.indices, type=op.result.type) if known else op.pass_thru


@patterns.rule("vector.maskedstore")
def store_unmasked(op: Op, b: Builder) -> Op | tuple[()] | None:
    if (known := uniform(op.mask)) is None or (known and not op.base.type.has_contiguous_rows):
        return None
    return b.vector.store(op.value_to_store, op.base, op.indices) if known else ()
