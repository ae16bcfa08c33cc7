"""Exchanging and combining values across the lanes of a wave."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol

from lanewise.dialects.amdgpu.cross_lane import DPP_KIND
from lanewise.dialects.gpu.threads import REDUCTION
from lanewise.ir.core import Value
from lanewise.ir.diagnostics import listed
from lanewise.language.arithmetic import emit, maximum, minimum, select
from lanewise.language.context import builder, inlined, refuse
from lanewise.language.conversion import convert, fitted, integer, promoted, to_type
from lanewise.language.dtypes import DTYPES, boolean, i32, u64
from lanewise.language.functions import trailing_zeros
from lanewise.language.ranges import unroll
from lanewise.language.raw_ops import plain_attribute
from lanewise.language.threads import lane_id, wave_size
from lanewise.language.values import (
    Integer,
    LaneValue,
    Number,
    describe,
    elementwise,
)

Combiner = Callable[[LaneValue, LaneValue], LaneValue]
_ROW = 16


class Reduction(Protocol):
    def __call__(self, value: Number, width: int | None = None, *, all_active: bool = False) -> LaneValue: ...


def _typed(value: Number) -> LaneValue:
    return promoted(value, arithmetic=False)[0]


@elementwise
def dpp(
    value: Number,
    kind: str,
    amount: int | Iterable[int] | None = None,
    *,
    old: Number | None = None,
    row_mask: int = 15,
    bank_mask: int = 15,
    bound_ctrl: bool = False,
) -> LaneValue:
    """Reads another lane's value by a DPP control. A lane that is not written keeps `old`, by default its own."""
    if kind not in DPP_KIND.cases:
        raise refuse(f"{kind!r} is no DPP control", help=f"use {listed(DPP_KIND.cases, 'or')}")
    value = _typed(value)
    old = value if old is None else to_type(fitted(old, value.dtype, "old"), value.type)
    argument = plain_attribute(amount)
    return emit(
        "amdgpu.dpp",
        old,
        value,
        kind=kind,
        perm_argument=argument,
        row_mask=row_mask,
        bank_mask=bank_mask,
        bound_ctrl=bound_ctrl,
    )


@elementwise
def swizzle(value: Number, and_mask: int = 31, or_mask: int = 0, xor_mask: int = 0) -> LaneValue:
    """Lane i reads lane `((i & and_mask) | or_mask) ^ xor_mask` of its group of 32."""
    return emit(
        "amdgpu.swizzle_bitmode", _typed(value), and_mask=and_mask, or_mask=or_mask, xor_mask=xor_mask
    )


@elementwise
def permlane_swap(value: Number, row_length: int) -> LaneValue:
    """Lane i reads lane `i ^ row_length`, which is 16 or 32."""
    return emit("amdgpu.permlane_swap", _typed(value), row_length=row_length)


def _lane_number(lane: Integer) -> Value:
    return convert(integer(lane, "a lane number"), i32).ir


@elementwise
def shuffle(value: Number, lane: Integer) -> LaneValue:
    """The value that another lane has. Each lane may name a different one."""
    value = _typed(value)
    op = builder().gpu.shuffle(value.ir, _lane_number(lane), _lane_number(wave_size()), mode="idx")
    return LaneValue(op.results[0], value.dtype)


def butterfly(value: LaneValue, mask: int) -> LaneValue:
    """The value of lane `i ^ mask`."""
    op = builder().gpu.shuffle(value.ir, _lane_number(mask), _lane_number(wave_size()), mode="xor")
    return LaneValue(op.results[0], value.dtype)


@elementwise
def read_lane(value: Number, lane: Integer | None = None) -> LaneValue:
    """The value of one lane that all lanes agree on, by default the first active one."""
    value, mode = _typed(value), "first_active_lane" if lane is None else "specific_lane"
    ir = builder().gpu.subgroup_broadcast(
        value.ir, None if lane is None else _lane_number(lane), broadcast_type=mode
    )
    return LaneValue(ir, value.dtype, value.span)


def ballot(condition: Number) -> LaneValue:
    """A u64 with bit i set if lane i is active and its condition holds."""
    condition, mask = convert(condition, boolean), DTYPES[f"u{wave_size()}"]
    if condition.length:
        raise refuse(f"a ballot takes one truth value a lane, not {describe(condition)}")
    return convert(LaneValue(builder().rocdl.ballot(condition.ir, type=mask.ir), mask), u64)


def wave_any(condition: Number) -> LaneValue:
    """Whether the condition holds in some active lane."""
    return ballot(condition) != 0


def wave_all(condition: Number) -> LaneValue:
    """Whether the condition holds in every active lane."""
    return ballot(~convert(condition, boolean)) == 0


# Each way to combine: the function, and MLIR's name for it on signed integers, unsigned ones and floats.
COMBINERS: dict[str, tuple[Combiner, tuple[str, ...]]] = {
    "sum": (lambda a, b: a + b, ("add", "add", "add")),
    "prod": (lambda a, b: a * b, ("mul", "mul", "mul")),
    "max": (maximum, ("maxsi", "maxui", "maxnumf")),
    "min": (minimum, ("minsi", "minui", "minnumf")),
    "and": (lambda a, b: a & b, ("and",) * 3),
    "or": (lambda a, b: a | b, ("or",) * 3),
    "xor": (lambda a, b: a ^ b, ("xor",) * 3),
}


def _combiner(operation: str) -> tuple[Combiner, tuple[str, ...]]:
    if operation not in COMBINERS:
        raise refuse(f"{operation!r} is no way to combine lanes", help=f"use {listed(COMBINERS, 'or')}")
    return COMBINERS[operation]


@elementwise
def wave_reduce(
    value: Number, operation: str, width: int | None = None, *, all_active: bool = False
) -> LaneValue:
    """Combines the active lanes of each group of `width`, by default the wave. Every lane gets the result.

    `all_active` promises that the whole wave is here, which saves a test.
    """
    (value,) = promoted(value)
    if width is not None and (width.__index__().bit_count() != 1 or not 0 < width <= wave_size()):
        raise refuse(f"a group is a power of two up to the wave's {wave_size()} lanes, not {width}")
    kind = _combiner(operation)[1][("int", "uint", "float").index(value.dtype.kind)]
    return emit("gpu.subgroup_reduce", value, op=REDUCTION.wrap(kind), cluster_size=width, uniform=all_active)


def _reduction(operation: str) -> Reduction:
    def reduce(value: Number, width: int | None = None, *, all_active: bool = False) -> LaneValue:
        return wave_reduce(value, operation, width, all_active=all_active)

    reduce.__doc__ = f'`wave_reduce` with "{operation}".'
    return reduce


wave_sum, wave_max, wave_min = map(_reduction, ("sum", "max", "min"))


@elementwise
def wave_scan(value: Number, operation: str = "sum") -> LaneValue:
    """Each lane gets its own value combined with those of the active lanes before it."""
    return _scan(promoted(value)[0], _combiner(operation)[0])


@inlined
def _scan(value: LaneValue, combine: Combiner) -> LaneValue:
    lane, active = lane_id(), ballot(True)
    if active == (1 << wave_size()) - 1:
        for step in (1, 2, 4, 8):
            value = select(lane % _ROW >= step, combine(dpp(value, "row_shr", step), value), value)
        for row in unroll(1, wave_size() // _ROW):
            value = select(lane // _ROW == row, combine(read_lane(value, row * _ROW - 1), value), value)
        return value
    # DPP cannot pass a value on through a lane that is off, so visit the active ones in turn.
    result = total = read_lane(value)
    active &= active - 1
    while active:
        source = i32(trailing_zeros(active))
        total = combine(total, read_lane(value, source))
        result = select(lane == source, total, result)
        active &= active - 1
    return result
