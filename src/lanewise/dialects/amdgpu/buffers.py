"""Access to global memory through buffer descriptors, which the hardware checks against their size."""

from __future__ import annotations

from operator import mul
from typing import TYPE_CHECKING

from lanewise.dialects.amdgpu.common import FAT_RAW_BUFFER, amdgpu, check_access, check_same_element
from lanewise.dialects.builtin import bf16, f16, f32, f64
from lanewise.ir.attributes import StridedLayout
from lanewise.ir.constraints import AnyMemRef, any_of, vector_of
from lanewise.ir.core import Op
from lanewise.ir.fields import Attr, Operand, Operands, OptionalOperand, OptionalResult, Result, SingleValue
from lanewise.ir.kinds import BOOL, UNIT
from lanewise.ir.limits import MAX_BUFFER_BYTES
from lanewise.ir.types import IntegerType, MemRefType, i32, i64, row_major_strides

if TYPE_CHECKING:
    from lanewise.ir.printer import Printer

_PLACE = "$memref `[` $indices `]` (`sgprOffset` $sgpr_offset^)?"
_PLACE_TYPES = "type($memref) (`,` type($indices)^)?"


def buffer_extent(memref: MemRefType) -> int | None:
    """How many elements a descriptor of this memref covers, or None if that is known only at run time."""
    if not memref.is_static or not memref.strides_and_offset or None in memref.strides_and_offset[0]:
        return None
    return max(map(mul, memref.shape, memref.strides_and_offset[0]), default=1)


def check_buffer_size(op: Op, size: int | None) -> None:
    if size is not None and size > MAX_BUFFER_BYTES:
        raise op.error(
            f"needs a buffer of {size} bytes, but 32-bit offsets reach at most {MAX_BUFFER_BYTES}",
            help="take a memref.subview of less than 4 GiB first, or use memref.load and memref.store",
        )


def _fat_buffer_type(op: FatRawBufferCast) -> MemRefType:
    source, layout = op.source.type, op.source.type.layout
    if op.reset_offset and layout:
        if not isinstance(layout, StridedLayout):
            raise op.error(f"can reset the offset only of a strided<...> layout, but has {source}")
        contiguous = layout.strides == row_major_strides(source.shape)
        layout = (
            None if contiguous and (source.is_static or source.rank == 1) else StridedLayout(layout.strides)
        )
    return MemRefType(source.shape, source.element, layout, FAT_RAW_BUFFER)


@amdgpu.op("fat_raw_buffer_cast", pure=True)
class FatRawBufferCast(Op):
    """The same memory as `source`, as a memref whose loads, stores and atomics are buffer instructions.

    Past the end of the buffer, loads give zero and writes are dropped. The end is `valid_bytes` from the base
    pointer, or else the end of `source`. `reset_offset` first moves the base pointer by the memref's offset,
    which should then be the same in all lanes. `bounds_check = false` turns the check off on RDNA and
    gfx1250; CDNA always checks. `cache_swizzle_stride` changes how gfx942 and gfx950 spread lines over their
    cache, and no address.
    """

    source = Operand(AnyMemRef)
    valid_bytes = OptionalOperand(i64)
    cache_swizzle_stride = OptionalOperand(IntegerType(14))
    bounds_check = Attr(BOOL, default=True, name="boundsCheck")
    reset_offset = Attr(UNIT, name="resetOffset")
    result = Result(AnyMemRef, infer=_fat_buffer_type)
    syntax = (
        "$source oilist(`validBytes` `(` $valid_bytes `)` "
        "| `cacheSwizzleStride` `(` $cache_swizzle_stride `)` "
        "| `boundsCheck` `(` $bounds_check `)` | `resetOffset` $reset_offset) "
        "attr-dict `:` type($source) `to` type($result)"
    )

    @property
    def ends_within_reach(self) -> bool:
        """Whether `valid_bytes` ends the buffer, and does not just stand for "no end", as -1 does."""
        if not self.valid_bytes:
            return False
        return not (size := self.valid_bytes.constant) or 0 <= size.value <= MAX_BUFFER_BYTES


class RawBufferOp(Op):
    """Subclasses declare the operands, since the data comes first among them."""

    memref: Operand[MemRefType]
    indices: Operands
    sgpr_offset: OptionalOperand
    value: SingleValue
    bounds_check = Attr(BOOL, default=True, name="boundsCheck")
    index_offset = Attr(i32, optional=True, name="indexOffset")

    def verify(self) -> None:
        check_access(self, self.memref, self.indices, "global")
        check_same_element(self, self.value, self.memref)

    def show(self, printer: Printer) -> str | None:
        """MLIR reads an atomic without indices only in generic form."""
        return super().show(printer) if self.indices or "atomic" not in self.name else None


@amdgpu.op("raw_buffer_load", only_reads=True)
class RawBufferLoad(RawBufferOp):
    """Loads up to 128 bits from `memref[indices]`, or zeros if that lies past the end of the memref.

    `index_offset` and `sgpr_offset` are added to the position, in elements. `sgpr_offset` must be the same in
    all lanes, and chips differ on whether the check counts it. Only the total is checked, not each index, and
    a negative total is past the end. Chips also differ on a vector that lies partly outside.
    `bounds_check = false` turns the check off on RDNA and gfx1250; CDNA always checks.
    """

    memref = Operand(AnyMemRef)
    indices = Operands(i32)
    sgpr_offset = OptionalOperand(i32)
    value = Result()
    syntax = f"attr-dict {_PLACE} `:` {_PLACE_TYPES} `->` type($value)"


@amdgpu.op("raw_buffer_atomic_cmpswap")
class RawBufferAtomicCmpswap(RawBufferOp):
    """Atomically stores `src` if the memory holds the bits of `cmp`, and gives what it held.

    The value has 32 or 64 bits. The place is found and checked as in `amdgpu.raw_buffer_load`; past the end,
    nothing is stored and the result is zero.
    """

    src = Operand()
    cmp = Operand(like=src)
    memref = Operand(AnyMemRef)
    indices = Operands(i32)
    sgpr_offset = OptionalOperand(i32)
    value = Result(like=src)
    syntax = f"attr-dict $src `,` $cmp `->` {_PLACE} `:` type($value) `->` {_PLACE_TYPES}"


class RawBufferWrite(RawBufferOp):
    value = Operand()
    memref = Operand(AnyMemRef)
    indices = Operands(i32)
    sgpr_offset = OptionalOperand(i32)
    syntax = f"attr-dict $value `->` {_PLACE} `:` type($value) `->` {_PLACE_TYPES}"


class _Atomic(RawBufferWrite):
    old = OptionalResult(like=RawBufferWrite.__dict__["value"])


class _IntegerAtomic(_Atomic):
    def verify(self) -> None:
        check_access(self, self.memref, self.indices, "global")


_AS_IN_LOAD = (
    "\n\nThe place is found and checked as in `amdgpu.raw_buffer_load`; past the end, nothing happens."
)
_EMULATED = " On a chip without the instruction, `compile` and `simulate` use a compare-and-swap loop."

amdgpu.define("raw_buffer_store", RawBufferWrite, f"Stores up to 128 bits at `memref[indices]`.{_AS_IN_LOAD}")
amdgpu.define(
    "raw_buffer_atomic_fadd",
    _Atomic,
    f"Atomically adds `value` to the memory.{_AS_IN_LOAD}{_EMULATED}",
    value=Operand(any_of(f32, vector_of(f16, bf16, lengths=[2]))),
)
amdgpu.define(
    "raw_buffer_atomic_fmax",
    _Atomic,
    f"Atomically keeps the greater of `value` and the memory. A number beats NaN.{_AS_IN_LOAD}{_EMULATED}",
    value=Operand(any_of(f32, f64)),
)
amdgpu.table(
    _IntegerAtomic,
    {
        "raw_buffer_atomic_smax": f"An atomic signed maximum of `value` and the memory.{_AS_IN_LOAD}",
        "raw_buffer_atomic_umin": f"An atomic unsigned minimum of `value` and the memory.{_AS_IN_LOAD}",
    },
    value=Operand(i32),
)
