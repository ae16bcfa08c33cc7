"""Conversions to and from floats of 8 bits or fewer, which lie packed in 32-bit registers."""

from __future__ import annotations

from lanewise.dialects.amdgpu.common import E8M0, FP4, FP6, FP8, OCP_FP8, amdgpu
from lanewise.dialects.builtin import bf16, f16, f32
from lanewise.ir.constraints import any_of, vector_of
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import listed
from lanewise.ir.fields import Attr, Operand, OptionalOperand, Result
from lanewise.ir.kinds import Int
from lanewise.ir.types import i32, vector

_WIDE = f32, f16, bf16
_FOUR_FP8 = vector_of(*FP8, lengths=[4])
_PACKED_REGISTER = vector_of(*OCP_FP8, lengths=[4]) | vector(8, FP4)
_TYPES_WITH_EXISTING = "type($result) (`into` type($existing)^)?"


class Packing(Op):
    existing: OptionalOperand
    result: Result

    def verify(self) -> None:
        if self.existing and self.existing.type is not self.result.type:
            raise self.error(f"gives {self.result.type}, so it cannot keep parts of a {self.existing.type}")


@amdgpu.op("ext_packed_fp8", pure=True)
class ExtPackedFp8(Op):
    """Widens 8-bit floats to f32, which is exact.

    An f32 result is element `index` of `source`. A `vector<2xf32>` result is elements `2 * index` and
    `2 * index + 1`, so `index` is then 0 or 1. Elements past the end of `source` are undefined.
    gfx942 takes the FNUZ types, and gfx950 and gfx12 take f8E4M3FN and f8E5M2.
    """

    source = Operand(any_of(*FP8, vector_of(*FP8, lengths=range(1, 5))))
    index = Attr(Int(i32, range(4)))
    result = Result(any_of(f32, vector(2, f32)))
    syntax = "attr-dict $source `[` $index `]` `:` type($source) `to` type($result)"


@amdgpu.op("packed_trunc_2xfp8", pure=True)
class PackedTrunc2xFp8(Packing):
    """Rounds two f32 values to 8-bit floats, to nearest even.

    `source_a` becomes element `2 * word_index` and `source_b` the next. The other two elements are those of
    `existing`. Whatever would come from an `undef` operand is undefined. Nothing saturates: a value that is
    too large gives NaN, or infinity in f8E5M2. The chip decides between the FNUZ and the OCP types.
    """

    source_a = Operand(f32)
    source_b = OptionalOperand(f32)
    word_index = Attr(Int(i32, range(2)), name="wordIndex")
    existing = OptionalOperand(_FOUR_FP8)
    result = Result(_FOUR_FP8)
    syntax = (
        "attr-dict $source_a `,` ($source_b^):(`undef`)? `into` ($existing^):(`undef`)? "
        f"`[` `word` $word_index `]` `:` type($source_a) `to` {_TYPES_WITH_EXISTING}"
    )


@amdgpu.op("packed_stoch_round_fp8", pure=True)
class PackedStochRoundFp8(Packing):
    """Rounds an f32 to an 8-bit float stochastically, into element `store_index` of `existing`.

    The top bits of `random` are added to the mantissa bits that will be dropped, and the sum is truncated.
    So 0 rounds toward zero, and uniformly random bits round without bias. Without `existing`, the other
    three elements are undefined. The chip decides between the FNUZ and the OCP types.
    """

    source = Operand(f32)
    random = Operand(i32)
    store_index = Attr(Int(i32, range(4)), name="storeIndex")
    existing = OptionalOperand(_FOUR_FP8)
    result = Result(_FOUR_FP8)
    syntax = (
        "attr-dict $source `+` $random `into` ($existing^):(`undef`)? `[` $store_index `]` "
        f"`:` type($source) `to` {_TYPES_WITH_EXISTING}"
    )


@amdgpu.op("scaled_ext_packed", pure=True)
class ScaledExtPacked(Op):
    """Widens elements `2 * index` and `2 * index + 1` of `source`, and multiplies them by a power of two.

    That power is the exponent of `scale`, whose sign and mantissa are ignored. A short `source` is padded
    with zeros to 32 bits, so `index` goes up to 1 for 8-bit floats and up to 3 for f4E2M1FN. Needs gfx950.
    """

    source = Operand(vector_of(*OCP_FP8, lengths=range(1, 5)) | vector_of(FP4, lengths=range(1, 9)))
    scale = Operand(f32)
    index = Attr(Int(i32, range(8)))
    result = Result(vector_of(*_WIDE, lengths=[2]))
    syntax = "attr-dict $source `[` $index `]` `,` $scale `:` type($source) `to` type($result)"


@amdgpu.op("packed_scaled_trunc", pure=True)
class PackedScaledTrunc(Packing):
    """Divides two values by a power of two, and rounds them into elements `2 * index` and `2 * index + 1`.

    That power is the exponent of `scale`, whose sign and mantissa are ignored. Rounding is to nearest even;
    f4E2M1FN saturates, and the 8-bit types overflow to NaN or infinity. A `source` of one element is padded
    with zero. The other elements are those of `existing`, or zero without it. `index` goes up to 1 for 8-bit
    floats and up to 3 for f4E2M1FN. Needs gfx950.
    """

    source = Operand(vector_of(*_WIDE, lengths=[1, 2]))
    scale = Operand(f32)
    index = Attr(Int(i32, range(8)))
    existing = OptionalOperand(_PACKED_REGISTER)
    result = Result(_PACKED_REGISTER)
    syntax = (
        "attr-dict $source `into` ($existing^):(`undef`)? `[` $index `]` `,` $scale "
        f"`:` type($source) `to` {_TYPES_WITH_EXISTING}"
    )


@amdgpu.op("scaled_ext_packed_matrix", pure=True, convergent=True)
class ScaledExtPackedMatrix(Op):
    """Widens all of `source`, and multiplies it by a scale that another lane may hold. Needs gfx1250.

    Lane L takes one element of the `scale` of lane `first_scale_lane + L % 16`:

    | source | block_size | lanes 0-15 | lanes 16-31 | first_scale_byte |
    |---|---|---|---|---|
    | 4 or 6 bits | 32 | `first_scale_byte` | the next | 0 or 2 |
    | 4 or 6 bits | 16 | `first_scale_byte` | two further | 0 or 1 |
    | 8 bits | 32 | `first_scale_byte` | the same | 0 to 3 |
    | 8 bits | 16 | `first_scale_byte` | the next | 0 with lane 0, or 2 with lane 16 |
    """

    source = Operand(vector_of(FP4, *OCP_FP8, lengths=[8]) | vector_of(*FP6, lengths=[16]))
    scale = Operand(vector(4, E8M0))
    block_size = Attr(Int(i32, (16, 32)), name="blockSize")
    first_scale_lane = Attr(Int(i32, (0, 16)), name="firstScaleLane")
    first_scale_byte = Attr(Int(i32, range(4)), name="firstScaleByte")
    result = Result(vector_of(*_WIDE, lengths=[8, 16]))
    syntax = (
        "attr-dict $source `scale` `(` $scale `)` `blockSize` `(` $block_size `)` "
        "`firstScaleLane` `(` $first_scale_lane `)` `firstScaleByte` `(` $first_scale_byte `)` "
        "`:` type($source) `,` type($scale) `->` type($result)"
    )

    @property
    def first_bytes(self) -> tuple[int, ...]:
        """The values that `first_scale_byte` may have."""
        if self.source.type.element.bits < 8:
            return (0, 1) if self.block_size == 16 else (0, 2)
        return (self.first_scale_lane // 8,) if self.block_size == 16 else (0, 1, 2, 3)

    def verify(self) -> None:
        if self.source.type.shape != self.result.type.shape:
            raise self.error(
                f"keeps the number of elements, but has {self.source.type} and {self.result.type}"
            )
        if self.first_scale_byte not in self.first_bytes:
            raise self.error(
                f"cannot start at scale byte {self.first_scale_byte} for {self.source.type.element} "
                f"in blocks of {self.block_size} from lane {self.first_scale_lane}",
                help=f"use firstScaleByte {listed(self.first_bytes, 'or')}",
            )
