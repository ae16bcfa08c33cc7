"""How the intrinsics of LLVM 23 and 24 differ from LLVM 22's, whose form the ops keep.

The lists come from comparing the two versions' tables of signatures.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from lanewise.dialects.llvm.calls import CallIntrinsic
from lanewise.dialects.llvm.intrinsic_call import stems
from lanewise.ir.attributes import FALSE, Attribute, IntegerAttr, dense_codes, integer
from lanewise.ir.core import Value
from lanewise.ir.types import IntegerType, Type, VectorType, i1, i32, i64
from lanewise.llvmir.reading.constants import Operand

if TYPE_CHECKING:
    from lanewise.llvmir.reading.body import BodyReader


class CallArgument(NamedTuple):
    operand: Operand
    type: Type
    attrs: dict[str, Attribute]


Arguments = list[CallArgument]


def _widen_buffer_size(r: BodyReader, arguments: Arguments) -> Arguments:
    """The size may have any integer type, and is unsigned."""
    if len(arguments) != 4 or not isinstance((size := arguments[2]).type, IntegerType) or size.type is i64:
        return arguments
    wide: Operand
    if isinstance(size.operand, IntegerAttr):
        wide = integer(size.operand.value % (1 << size.type.bits), i64)
    else:
        cast = "llvm.zext" if size.type.bits < 64 else "llvm.trunc"
        wide = r.b.op(cast, r.constants.value(size.operand, size.type), type=i64)
    return [*arguments[:2], CallArgument(wide, i64, {}), arguments[3]]


def _add_signs(r: BodyReader, arguments: Arguments) -> Arguments:
    """The flags that negate A and B are gone."""
    if not arguments or arguments[0].type is i1:
        return arguments
    positive = CallArgument(FALSE, i1, {})
    return [positive, arguments[0], positive, *arguments[1:]]


def _drop_fifth_group(r: BodyReader, arguments: Arguments) -> Arguments:
    """No chip reads it."""
    return [*arguments[:4], arguments[5]] if len(arguments) == 6 else arguments


def _drop_stage_mask(position: int, r: BodyReader, arguments: Arguments) -> Arguments:
    """A mask of 0 leaves out no kind of copy, as the form without a mask does."""
    return (
        arguments[:position]
        if [each.operand for each in arguments[position:]] == [integer(0, i32)]
        else arguments
    )


_WMMA_WITH_SIGNS = (
    "bf16.16x16x32.bf16 bf16f32.16x16x32.bf16 f16.16x16x32.f16 f32.16x16x32.bf16 f32.16x16x32.f16"
)
_CHANGES: dict[str, Callable[[BodyReader, Arguments], Arguments]] = {
    "llvm.amdgcn.make.buffer.rsrc": _widen_buffer_size,
    "llvm.amdgcn.tensor.load.to.lds": _drop_fifth_group,
    "llvm.amdgcn.tensor.store.from.lds": _drop_fifth_group,
    "llvm.amdgcn.asyncmark": partial(_drop_stage_mask, 0),
    "llvm.amdgcn.wait.asyncmark": partial(_drop_stage_mask, 1),
    **{f"llvm.amdgcn.wmma.{shape}": _add_signs for shape in [*_WMMA_WITH_SIGNS.split(), "f32.16x16x4.f32"]},
}


def arguments_in_llvm_22(r: BodyReader, name: str, arguments: Arguments) -> Arguments:
    change = next((_CHANGES[stem] for stem in stems(name) if stem in _CHANGES), None)
    return change(r, arguments) if change else arguments


def _high_product(extend: str, r: BodyReader, stem: str, values: list[Value]) -> Value | None:
    if len(values) != 2 or not isinstance((type := values[0].type).element, IntegerType):
        return None
    bits = type.element.bits
    wide: Type = IntegerType(2 * bits)
    shift: Attribute = integer(bits, wide)
    if isinstance(type, VectorType):
        wide = VectorType(type.shape, wide)
        shift = dense_codes([bits], wide)
    product = r.b.llvm.mul(*(r.b.op(extend, value, type=wide) for value in values))
    return r.b.llvm.trunc(r.b.llvm.lshr(product, r.constants.value(shift, wide)), type=type)


def _permute_as_word(r: BodyReader, stem: str, values: list[Value]) -> Value | None:
    """LLVM 22 moves only an i32."""
    if not values or (type := values[0].type).element.bits * type.count != 32:
        return None
    word = r.b.llvm.bitcast(values[0], type=i32)
    call = r.b.insert(CallIntrinsic.build([word, *values[1:]], types=[i32], intrin=stem))
    return r.b.llvm.bitcast(call.results[0], type=type)


_EXPANSIONS: dict[str, Callable[[BodyReader, str, list[Value]], Value | None]] = {
    "llvm.smulh": partial(_high_product, "llvm.sext"),
    "llvm.umulh": partial(_high_product, "llvm.zext"),
    **{f"llvm.amdgcn.permlane.{how}": _permute_as_word for how in ("bcast", "up", "down", "xor")},
}


def expanded(r: BodyReader, name: str, arguments: Arguments) -> Value | None:
    """The result of an overloaded intrinsic that LLVM 22 lacks, from instructions that it has."""
    for stem in stems(name):
        if stem != name and stem in _EXPANSIONS:
            return _EXPANSIONS[stem](
                r, stem, [r.constants.value(each.operand, each.type) for each in arguments]
            )
    return None
