"""The same bits as another type."""

from __future__ import annotations

from lanewise.ir.core import Value
from lanewise.ir.types import IntegerType, Type
from lanewise.language.context import builder, refuse
from lanewise.language.conversion import element_type, promoted, to_type
from lanewise.language.dtypes import DType, u32
from lanewise.language.values import (
    LaneValue,
    Number,
    describe,
    elementwise,
)


@elementwise
def bitcast(value: Number, dtype: DType) -> LaneValue:
    """The same bits as another type. The length changes to suit, lowest bits first; one element is a scalar."""
    (value,) = promoted(value, arithmetic=False)
    bits, dtype = value.ir.type.bits, element_type(dtype)
    if bits % dtype.bits:
        raise refuse(f"the {bits} bits of {describe(value)} are no whole number of {dtype.name}")
    if value.dtype.bits == dtype.bits:
        return LaneValue(_retyped(value.ir, dtype.ir), dtype)
    b, count = builder(), bits // dtype.bits
    ir = b.vector.bitcast(to_type(value, value.dtype[value.length or 1]).ir, type=dtype[count].ir)
    return LaneValue(ir, dtype) if count > 1 else LaneValue(ir, dtype)[0]


def code_of(value: LaneValue) -> LaneValue:
    """The bits of a scalar narrower than 32 bits, as a u32."""
    return LaneValue(
        builder().arith.extui(_retyped(value.ir, IntegerType(value.dtype.bits)), type=u32.ir), u32
    )


def _retyped(ir: Value, element: Type) -> Value:
    return (
        ir if ir.type.element is element else builder().arith.bitcast(ir, type=ir.type.with_element(element))
    )
