"""Lowers buffer ops: a memref becomes a descriptor, and its indices a byte offset."""

from __future__ import annotations

from lanewise.dialects.amdgpu.buffers import (
    FatRawBufferCast,
    RawBufferOp,
    buffer_extent,
    check_buffer_size,
)
from lanewise.dialects.llvm.layout import BUFFER, size_of
from lanewise.dialects.llvm.types import PointerType
from lanewise.hardware.chips import Chip, Feature
from lanewise.ir.core import Op, Value
from lanewise.ir.limits import MAX_BUFFER_BYTES
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import IntegerType, Type, i16, i32, i64, vector
from lanewise.passes.lower.amdgpu.features import require
from lanewise.passes.lower.conversion.descriptor import Descriptor, pack
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()

_RESOURCE = PointerType(BUFFER)
_SWIZZLE_ENABLE = 1 << 14  # in the stride field


def _flags(chip: Chip, bounds_check: bool) -> int:
    """The descriptor's last word. Raw accesses ignore its format, but a format of zero disables them."""
    if Feature.BUFFER_45_BIT_SIZE in chip.has:
        return 0
    float_format = 7 << 12 | 4 << 15
    if Feature.BUFFER_BOUNDS_SELECT not in chip.has:
        return float_format
    return float_format | 1 << 24 | (3 if bounds_check else 2) << 28


def _span_in_bytes(op: Op, b: LlvmRewriter, memref: Descriptor, with_offset: bool) -> int | Value:
    """How far a descriptor must reach. LLVM would drop the high bits, and so cut a large memref short."""
    extent, element_bytes = buffer_extent(memref.type), size_of(memref.element_type)
    offset = memref.static_offset if with_offset else 0
    if extent is not None and offset is not None:
        check_buffer_size(op, size := (extent + offset) * element_bytes)
        return size
    count = None
    for dimension in range(memref.type.rank):
        span = b.llvm.mul(
            *[b.resize(each(dimension), i64, signed=True) for each in (memref.size, memref.stride)]
        )
        count = b.llvm.intr_umax(count, span) if count else span
    count = count or b.i64(1)
    if offset != 0:
        count = b.llvm.add(count, b.resize(memref.offset(), i64))
    bytes = b.llvm.mul(count, b.i64(element_bytes))
    if b.is_first_in_block((_trap_if_too_large, memref.struct, with_offset)):
        _trap_if_too_large(b, bytes)
    return bytes


def _trap_if_too_large(b: LlvmRewriter, size: Value) -> None:
    fits = b.llvm.icmp(size, b.i64(MAX_BUFFER_BYTES), predicate="sle")
    b.trap_unless(fits, "a buffer must be smaller than 4 GiB: take a subview of the array first")


def _size_in_bytes(op: FatRawBufferCast | RawBufferOp, b: LlvmRewriter, memref: Descriptor) -> Value:
    # MLIR leaves out an offset that stays, which puts the memref's last elements out of bounds.
    with_offset = isinstance(op, FatRawBufferCast) and not op.reset_offset
    if isinstance(op, FatRawBufferCast) and op.valid_bytes:
        if not op.valid_bytes.constant:
            _trap_if_too_large(b, b.lowered(op.valid_bytes))
        elif not op.ends_within_reach:
            _span_in_bytes(op, b, memref, with_offset)
        return b.lowered(op.valid_bytes)
    size = _span_in_bytes(op, b, memref, with_offset)
    if Feature.BUFFER_45_BIT_SIZE in b.chip.has and not op.bounds_check:
        size = b.chip.max_buffer_bytes
    return b.i64(size) if isinstance(size, int) else size


def _describe(
    b: LlvmRewriter, base: Value, size: Value, bounds_check: bool, type: Type, swizzle: Value | None = None
) -> Value:
    if swizzle and Feature.BUFFER_CACHE_SWIZZLE in b.chip.has:
        stride = b.llvm.or_(
            b.resize(b.lowered(swizzle), i16), b.number(_SWIZZLE_ENABLE, i16), is_disjoint=True
        )
    else:
        stride = b.number(0, i16)
    return b.rocdl.make_buffer_rsrc(base, stride, size, b.i32(_flags(b.chip, bounds_check)), type=type)


@rules.rule
def lower_fat_buffer_cast(op: FatRawBufferCast, b: LlvmRewriter) -> Value:
    memref, type = Descriptor(b, op.source), op.result.type
    size = _size_in_bytes(op, b, memref)
    base = memref.buffer_pointer() if op.reset_offset else memref.aligned()
    offset = b.index_constant(0) if op.reset_offset else memref.offset()
    sizes: Value | tuple[()] = memref.sizes_array() if type.rank else ()
    strides: Value | tuple[()] = memref.strides_array() if type.rank else ()
    pointer = _describe(b, base, size, op.bounds_check, b.types.pointer(type), op.cache_swizzle_stride)
    return pack(b, type, pointer, pointer, offset, sizes, strides)


def _data_type(op: RawBufferOp, type: Type) -> Type:
    """The type in which the intrinsic moves a value of this LLVM type."""
    if not type.bits or type.bits > 128 or (type.bits > 32 and type.bits % 32):
        raise op.error(
            f"cannot move {op.value.type} in one instruction",
            help="use a scalar or a 1-D vector of 8, 16, 32, 64, 96 or 128 bits",
        )
    if op.name == "amdgpu.raw_buffer_atomic_fadd":
        return type
    if op.name == "amdgpu.raw_buffer_atomic_cmpswap":
        return IntegerType(type.bits)
    if (type.shape and type.element.bits < 32) or type.element.bits > 64:
        return vector(type.bits // 32, i32) if type.bits > 32 else IntegerType(type.bits)
    return type.element if type.count == 1 else type


def _linear_index(b: LlvmRewriter, op: RawBufferOp, memref: Descriptor) -> Value:
    total = None
    for dimension, (term, stride) in enumerate(zip(b.all_lowered(op.indices), memref.static_strides)):
        if stride != 1:
            term = b.llvm.mul(
                term, b.resize(memref.stride(dimension), i32) if stride is None else b.i32(stride)
            )
        total = b.llvm.add(total, term) if total else term
    total = total or b.i32(0)
    if op.index_offset:  # MLIR ignores a negative one.
        total = b.llvm.add(total, b.i32(op.index_offset))
    return total


@rules.rule
def lower_raw_buffer_op(op: RawBufferOp, b: LlvmRewriter) -> Value | Op:
    require(op, b.chip, Feature.RAW_BUFFERS, "raw buffer instructions")
    memref, value_type = Descriptor(b, op.memref), b.convert(op.value.type)
    data_type = _data_type(op, value_type)
    element_bytes = b.i32(size_of(memref.element_type))
    data = [b.bitcast(b.lowered(value), data_type) for value in op.operands[: op.operands.index(op.memref)]]
    base = memref.buffer_pointer()
    resource = _describe(b, base, _size_in_bytes(op, b, memref), op.bounds_check, _RESOURCE)
    lane_offset = b.llvm.mul(_linear_index(b, op, memref), element_bytes)
    wave_offset = b.llvm.mul(b.lowered(op.sgpr_offset) if op.sgpr_offset else b.i32(0), element_bytes)
    operands = *data, resource, lane_offset, wave_offset, b.i32(0)
    name = op.name.replace("amdgpu.raw_buffer", "rocdl.raw.ptr.buffer").replace("_", ".")
    if not op.results:
        return b.op(name, *operands)
    built = b.op(name, *operands, type=data_type)
    return b.bitcast(built if isinstance(built, Value) else built.results[0], value_type)
