"""What an amdgpu op must satisfy on one chip and wave size, beyond what its lowering asks.

Each of these faults would otherwise crash LLVM or give a wrong answer in silence.
"""

from __future__ import annotations

from lanewise.dialects.amdgpu.buffers import FatRawBufferCast, RawBufferOp, buffer_extent, check_buffer_size
from lanewise.dialects.amdgpu.common import memory_space
from lanewise.dialects.amdgpu.conversions import ExtPackedFp8, PackedScaledTrunc, ScaledExtPacked
from lanewise.dialects.amdgpu.cross_lane import Dpp, PermlaneSwap, SwizzleBitmode
from lanewise.dialects.amdgpu.lds import MemoryCounterWait
from lanewise.dialects.amdgpu.matrix import (
    MatrixOp,
    Mfma,
    ScaledMfma,
    ScaledWmma,
    SparseMfma,
    SparseWmma,
    Wmma,
)
from lanewise.dialects.amdgpu.tensor_dma import Tile
from lanewise.dialects.llvm.layout import size_of
from lanewise.hardware.chips import Feature
from lanewise.hardware.lanes import DPP_CONTROLS
from lanewise.hardware.matrix_forms import MatrixForm, form_of
from lanewise.ir.attributes import IntegerAttr
from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import listed
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import MemRefType, vector
from lanewise.passes.lower.amdgpu.features import require
from lanewise.passes.lower.amdgpu.matrix_selection import select_instruction
from lanewise.target import Target

checks = RuleSet()  # Each takes an op and the target.


def check(op: Op, target: Target, knows_wave: bool = True) -> None:
    """A named pass does not know the wave, and so leaves matrix fragments to LLVM, which refuses wrong ones."""
    if not knows_wave and isinstance(op, Mfma | Wmma | SparseWmma):
        return
    for check_op in checks.for_class(type(op)):
        check_op(op, target)


def _check_range(op: Op, name: str, item: int | Value | None, least: int, most: int, where: str = "") -> None:
    """An operand is checked if it is a constant."""
    if isinstance(item, Value):
        item = item.constant.value if isinstance(item.constant, IntegerAttr) else None
    if item is not None and not least <= item <= most:
        allowed = f"{least} to {most}" if most > least else f"only {least}"
        raise op.error(f"has {name} = {item}, but takes {allowed}{where}")


# Matrix instructions.


def _form(op: MatrixOp, target: Target) -> MatrixForm:
    form = form_of(select_instruction(op, target.chip).name, target.chip, target.wave)
    assert form
    return form


@checks.rule
def _check_sparse_mfma(op: SparseMfma, target: Target) -> None:
    form = _form(op, target)
    if not op.cbsz:  # The instruction would ignore the high bits.
        _check_range(op, "abid", op.abid, 0, form.index_sets - 1, f" in {form}")


@checks.rule
def _check_scaled_mfma(op: ScaledMfma, target: Target) -> None:
    _check_fragment(op, _form(op, target), "C", op.dest_c)


@checks.rule
def _check_wmma(op: Wmma, target: Target) -> None:
    form = _form(op, target)
    _check_fragment(op, form, "A", op.source_a)
    _check_fragment(op, form, "C", op.dest_c)
    if op.subword_offset and op.dest_c.type.element.bits != 16:
        raise op.error(f"has a subwordOffset, but {op.dest_c.type.element} results fill whole registers")


@checks.rule
def _check_sparse_wmma(op: SparseWmma, target: Target) -> None:
    form = _form(op, target)
    for matrix, fragment in ("C", op.dest_c), ("A", op.source_a), ("B", op.source_b):
        _check_fragment(op, form, matrix, fragment)
    if op.sparse_idx.type.bits < 2 * form.a.items:
        raise op.error(f"needs {2 * form.a.items} bits of positions for {form}, but has {op.sparse_idx.type}")


@checks.rule
def _check_instruction_exists(op: Mfma | ScaledWmma, target: Target) -> None:
    _form(op, target)


def _check_fragment(op: Op, form: MatrixForm, matrix: str, fragment: Value) -> None:
    def count_in(wave: int) -> int:
        other = form_of(form.row.name, form.chip, wave)
        return getattr(other, matrix.lower()).items

    if fragment.type.count != count_in(form.wave):
        wanted = vector(count_in(form.wave), fragment.type.element)
        fitting = [wave for wave in form.chip.waves if count_in(wave) == fragment.type.count]
        raise op.error(
            f"has {fragment.type} for {matrix}, which does not fit {form} on {form.chip} in wave{form.wave}",
            help=f"use {wanted}" + (f", or wave={fitting[0]}" if fitting else ""),
        )


# Conversions. Their lowering refuses a type or an instruction that the chip lacks.


@checks.rule
def _check_fp8_pair(op: ExtPackedFp8, target: Target) -> None:
    if op.result.type.shape:
        _check_range(op, "index", op.index, 0, 1, ", as it counts pairs")


@checks.rule
def _check_scaled_pair(op: ScaledExtPacked | PackedScaledTrunc, target: Target) -> None:
    small = min(op.source.type.element, op.result.type.element, key=lambda element: element.bits)
    _check_range(op, "index", op.index, 0, 16 // small.bits - 1, f", as it counts pairs of {small}")


# Cross-lane ops.


@checks.rule
def _check_dpp(op: Dpp, target: Target) -> None:
    help = "only quad_perm and the shifts and mirrors of a row are on all chips; gpu.shuffle reaches any lane"
    require(op, target.chip, DPP_CONTROLS[op.kind].needs, op.kind, help)


@checks.rule
def _check_swizzle(op: SwizzleBitmode, target: Target) -> None:
    for name in "and_mask", "or_mask", "xor_mask":
        _check_range(op, name, getattr(op, name), 0, 31, ", as a swizzle stays within 32 lanes")


@checks.rule
def _check_permlane_swap(op: PermlaneSwap, target: Target) -> None:
    needs = Feature.PERMLANE16_SWAP if op.row_length == 16 else Feature.PERMLANE32_SWAP
    require(op, target.chip, needs, f"swaps of {op.row_length} lanes", "gpu.shuffle xor works on any chip")


# Memory.


def _buffer_bytes(memref: MemRefType, with_offset: bool = False) -> int | None:
    """The least that the memref can need, whatever its dynamic sizes and strides are."""
    if not memref.strides_and_offset or not memref.element.bits:
        return None
    strides, offset = memref.strides_and_offset
    spans = [size * (stride or 0) for size, stride in zip(memref.shape, strides) if size]
    extent = buffer_extent(memref) or max(spans, default=0)
    return (extent + ((offset or 0) if with_offset else 0)) * size_of(memref.element)


@checks.rule
def _check_fat_buffer(op: FatRawBufferCast, target: Target) -> None:
    if memory_space(op.source.type) != "global":
        raise op.error(f"needs a memref in global memory, but has {op.source.type}")
    if not op.valid_bytes:
        check_buffer_size(op, _buffer_bytes(op.source.type, with_offset=not op.reset_offset))
    elif (
        isinstance(size := op.valid_bytes.constant, IntegerAttr) and size.value > target.chip.max_buffer_bytes
    ):
        check_buffer_size(op, size.value)


@checks.rule
def _check_raw_buffer(op: RawBufferOp, target: Target) -> None:
    check_buffer_size(op, _buffer_bytes(op.memref.type))
    type = op.value.type
    if (type.element.bits or 8) % 8:
        raise op.error(f"cannot address elements of {type.element}", help="view the memory as i8")
    widths = (32, 64) if op.name == "amdgpu.raw_buffer_atomic_cmpswap" else (8, 16, 32, 64, 96, 128)
    if type.bits not in widths:
        raise op.error(f"cannot move {type} in one instruction", help=f"use {listed(widths, 'or')} bits")


@checks.rule
def _check_wait(op: MemoryCounterWait, target: Target) -> None:
    for name, count in op.counts.items():
        _check_range(op, name, count, 0, 2**31 - 1)
    if "tensor" in op.counts:
        require(op, target.chip, Feature.TENSOR_DMA, "a counter of tensor transfers")


@checks.rule
def _check_descriptor(op: Tile, target: Target) -> None:
    for keyword, bits in ("globalSize", 32), ("globalStride", 48), ("sharedSize", 16):
        for item in op.index_list(keyword):
            _check_range(op, f"a {keyword}", item, 0, 2**bits - 1)
    _check_range(op, "padShared's amount", op.pad_amount, 1, 128)
    _check_range(op, "padShared's interval", op.pad_interval, 2, 256)
    _check_range(op, "iterate's count", op.iteration_count, 1, 256)
    if (
        op.pad_interval
        and isinstance(known := op.pad_interval.constant, IntegerAttr)
        and known.value.bit_count() > 1
    ):
        raise op.error(f"pads every {known.value} dwords, but takes only a power of two")
    if op.global_increment and (op.name != "amdgpu.make_dma_descriptor" or len(op.global_static_sizes) > 3):
        raise op.error("can iterate only over a plain tile of up to three dimensions")
