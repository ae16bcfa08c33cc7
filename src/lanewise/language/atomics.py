"""Updates of memory that happen in one step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from lanewise.dialects.memref.access import ORDERING, SYNCSCOPE
from lanewise.ir.attributes import Attribute, StringAttr
from lanewise.ir.core import Block
from lanewise.ir.diagnostics import listed
from lanewise.language.arrays import Array, as_array, as_subscripts, for_each, is_several
from lanewise.language.bitcasts import bitcast
from lanewise.language.context import builder, refuse
from lanewise.language.dtypes import unsigned
from lanewise.language.values import Fragment, Index, Integer, LaneValue, Number, Operand, describe

# Each with LLVM's name for it.
_ORDERS = {"relaxed": "monotonic", **{name: name for name in ("acquire", "release", "acq_rel", "seq_cst")}}
_SCOPES = {"workgroup": "workgroup", "agent": "agent", "system": ""}


def _synchronisation(order: str, scope: str) -> dict[str, Attribute]:
    for what, given, choices in ("order", order, _ORDERS), ("scope", scope, _SCOPES):
        if not isinstance(given, str) or given not in choices:
            raise refuse(
                f"{given!r} is no {what} of an atomic", help=f"use {listed(map(repr, choices), 'or')}"
            )
    return {ORDERING: StringAttr(_ORDERS[order]), SYNCSCOPE: StringAttr(_SCOPES[scope])}


class Update(Protocol):
    def __call__(
        self,
        array: Array,
        index: Operand | Sequence[Operand],
        value: Operand,
        *,
        order: str = ...,
        scope: str = ...,
    ) -> LaneValue | Fragment: ...


def _atomic(doc: str, **kinds: str) -> Update:
    def update(
        array: Array,
        index: Operand | Sequence[Operand],
        value: Operand,
        *,
        order: str = "acq_rel",
        scope: str = "agent",
    ) -> LaneValue | Fragment:
        dtype, attrs = as_array(array).dtype, _synchronisation(order, scope)
        if dtype.kind not in kinds or dtype.bits < (16 if dtype.is_float else 8):
            raise refuse(f"this atomic operation does not take {dtype.name}")
        if is_several(value) and not any(map(is_several, as_subscripts(index))):
            raise refuse(
                f"cannot put {describe(value)} in one element",
                help="give an index for each, as in i + lw.arange(4), or (mma.rows(m), mma.columns(n))",
            )

        def update_one(item: Number, *at: Integer) -> LaneValue:
            operands = array.storable(item, None).ir, *array.locate(array.checked(at))
            return LaneValue(
                builder().memref.atomic_rmw(*operands, kind=kinds[dtype.kind], attrs=attrs), dtype
            )

        return for_each(update_one, value, *as_subscripts(index))

    update.__doc__ = f"{doc} `array[index]` in one step, and gives what was there before."
    return update


atomic_add = _atomic("Adds to", int="addi", uint="addi", float="addf")
atomic_max = _atomic("Keeps the larger in", int="maxs", uint="maxu", float="maxnumf")
atomic_min = _atomic("Keeps the smaller in", int="mins", uint="minu", float="minnumf")
atomic_and = _atomic("Clears bits of", int="andi", uint="andi")
atomic_or = _atomic("Sets bits of", int="ori", uint="ori")
atomic_xor = _atomic("Flips bits of", int="xori", uint="xori")
atomic_exchange = _atomic("Replaces", int="assign", uint="assign", float="assign")


def atomic_cas(
    array: Array,
    index: Integer | Index,
    expected: Number,
    value: Number,
    *,
    order: str = "acq_rel",
    scope: str = "agent",
) -> LaneValue:
    """Stores `value` if `array[index]` has the bits of `expected`, in one step; gives what was there before."""
    place, dtype, b = as_array(array).locate(array.checked(as_subscripts(index))), array.dtype, builder()
    wanted, new = bitcast(array.storable(expected, None), unsigned(dtype)), array.storable(value, None)
    with b.inside(Block([dtype.ir])) as body:
        old = LaneValue(body.args[0], dtype)
        matches = b.arith.cmpi(bitcast(old, unsigned(dtype)).ir, wanted.ir, predicate="eq")
        b.memref.atomic_yield([b.arith.select(matches, new.ir, old.ir)])
    attrs = _synchronisation(order, scope)
    return LaneValue(b.memref.generic_atomic_rmw(*place, body=body, attrs=attrs), dtype)
