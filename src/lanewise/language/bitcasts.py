"""The same bits as another type."""

from __future__ import annotations

from typing import Any

from lanewise.hardware.chips import Feature
from lanewise.ir.core import Value
from lanewise.ir.types import IntegerType, Type, vector
from lanewise.language.context import builder, current, refuse
from lanewise.language.conversion import element_type, promoted, to_type
from lanewise.language.dtypes import DType, u8, u32
from lanewise.language.values import LaneValue, describe, elementwise


@elementwise
def bitcast(value: Any, dtype: DType) -> Any:
    """The same bits as another type. The length changes to suit, lowest bits first; one element is a scalar."""
    (value,) = promoted(value, arithmetic=False)
    bits, dtype = value.ir.type.bits, element_type(dtype)
    if bits % dtype.bits:
        raise refuse(f"the {bits} bits of {describe(value)} are no whole number of {dtype.name}")
    # LLVM takes a vector of 4- or 6-bit elements apart on the stack, unless an instruction takes it whole.
    if bits % 8 or value.dtype.bits == dtype.bits or Feature.CVT_SCALE in current().chip.has:
        return reinterpreted(value, dtype)
    if value.dtype.bits in (4, 6):
        return bitcast(_regrouped(value, u8), dtype)
    if dtype.bits in (4, 6):
        return _regrouped(reinterpreted(value, u8), dtype)
    return reinterpreted(value, dtype)


def reinterpreted(value: LaneValue, dtype: DType) -> LaneValue:
    """As `bitcast`, in a single op."""
    b, count = builder(), value.ir.type.bits // dtype.bits
    if value.dtype.bits == dtype.bits:
        return LaneValue(_retyped(value.ir, dtype.ir), dtype)
    ir = b.vector.bitcast(to_type(value, value.dtype[value.length or 1]).ir, type=dtype[count].ir)
    return LaneValue(ir, dtype) if count > 1 else LaneValue(ir, dtype)[0]


def code_of(value: LaneValue) -> LaneValue:
    """The bits of each element, of a type narrower than 32 bits, as a u32."""
    codes = _retyped(value.ir, IntegerType(value.dtype.bits))
    return LaneValue(builder().arith.extui(codes, type=codes.type.with_element(u32.ir)), u32)


def _retyped(ir: Value, element: Type) -> Value:
    return (
        ir if ir.type.element is element else builder().arith.bitcast(ir, type=ir.type.with_element(element))
    )


def _regrouped(value: LaneValue, dtype: DType) -> LaneValue:
    """Between bytes and narrower elements, with shifts. Each new element lies within two old ones."""
    b, old, length = builder(), value.dtype.bits, value.length or 1
    places = [divmod(start, old) for start in range(0, old * length, dtype.bits)]
    codes, words = code_of(to_type(value, value.dtype[length])).ir, u32[len(places)].ir
    low, high = (
        b.vector.shuffle(codes, codes, mask=[min(first + step, length - 1) for first, _ in places])
        for step in (0, 1)
    )
    pairs = b.arith.ori(low, b.arith.shli(high, current().constant(old, words)))
    shifted = b.arith.shrui(pairs, current().constant([shift for _, shift in places], words))
    cut = b.arith.trunci(shifted, type=vector(len(places), IntegerType(dtype.bits)))
    result = LaneValue(_retyped(cut, dtype.ir), dtype)
    return result if len(places) > 1 else result[0]
