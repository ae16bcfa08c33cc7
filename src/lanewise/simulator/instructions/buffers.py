"""Accesses through buffer descriptors, and loads that go straight to LDS."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.hardware.cache_policy import is_device_coherent
from lanewise.hardware.chips import Feature
from lanewise.simulator.graph.effects import Ordering
from lanewise.simulator.graph.nodes import I1, I32, I64, Node, const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.descriptors import BASE_BITS, unpack_descriptor
from lanewise.simulator.instructions.ids import lane_number
from lanewise.simulator.instructions.instruction import (
    FAT_POINTER,
    LDS,
    Descriptor,
    Instruction,
    Refusal,
    Value,
)
from lanewise.simulator.instructions.pointers import Pointer, pointer
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.state import Counter, Intent

_ATOMICS = {name: name for name in ["add", "sub", "and", "or", "xor", "umax", "umin", "fadd", "fmax", "fmin"]}
_ATOMICS |= {"swap": "xchg", "smax": "max", "smin": "min", "inc": "uinc_wrap", "dec": "udec_wrap"}
_ATOMICS |= {"cond.sub.u32": "usub_cond", "sub.clamp.u32": "usub_sat", "cmpswap": "cmpxchg"}
_STRIDE_MASK, _SWIZZLED, _ADDS_LANE = 0x3FFF, 1 << 15, 1 << 23
_STRIDE_SHIFT, _RULE_SHIFT = 12, 28
_VOLATILE = 1 << 31


def _of_each_kind(name: str) -> str:
    return " ".join(f"amdgcn.{kind}.{name}" for kind in ("raw", "raw.ptr", "struct", "struct.ptr"))


def _has_wide_size(b: Builder) -> bool:
    """Then the stride is in the descriptor's last word, and the size always counts bytes."""
    return Feature.BUFFER_45_BIT_SIZE in b.target.chip.has


@meaning("amdgcn.make.buffer.rsrc")
def make_descriptor(b: Builder, i: Instruction) -> Descriptor:
    base, stride, size, flags = i.args
    if i.shape().bits != 64:
        raise Refusal("its base is not in global memory")
    is_wide = _has_wide_size(b)
    if (flags.constant or 0) & (1 if is_wide else _ADDS_LANE) or (stride.constant or 0) & _SWIZZLED * (
        not is_wide
    ):
        raise Refusal("it has no model of swizzled buffers, or of those that add the lane to the index")
    if is_wide:
        stride = b.compute("shl", I32, b.resize(stride, i.shape(1), 32), _STRIDE_SHIFT)
        flags = b.compute("or", I32, b.compute("shl", I32, flags, _RULE_SHIFT), stride)
    else:
        base = b.compute("or", I64, base, b.compute("shl", I64, b.resize(stride, i.shape(1), 64), BASE_BITS))
    wanted, most = b.resize(size, i.shape(2), 64), b.target.chip.max_buffer_bytes
    records = b.compute("and", I64, wanted, most)
    is_cut = b.compute(
        "and", I1, b.compare("ne", I64, wanted, records), b.compare("ult", I64, records, most >> 1)
    )
    b.fail_if(
        is_cut, f"this buffer's size loses its high bits: it can be at most {most} bytes", "buffer-wrap"
    )
    return Descriptor(base, records, flags, const(0, 4))


def buffer_pointer(
    b: Builder, resource: Value, position: Sequence[Node], ordering: Ordering | None = None
) -> Pointer:
    """`position` is the index, if the access is a structured one, then the offset and the scalar offset."""
    buffer = resource if isinstance(resource, Descriptor) else unpack_descriptor(b, resource)
    *index, offset, scalar_offset = position
    if index:
        buffer = _record(b, buffer, b.resize(index[0], I32, 64), scalar_offset)
    return Pointer(b, buffer._replace(offset=offset), FAT_POINTER, scalar_offset, ordering)


def _buffer(b: Builder, i: Instruction, first: int, is_atomic: bool = False) -> Pointer:
    """The operands from `first` on are the descriptor, the position and the cache policy."""
    policy = i.arg(-1).constant or 0
    is_atomic |= bool(policy & _VOLATILE) or is_device_coherent(b.target.chip, policy, writes=first > 0)
    position = [i.arg(each) for each in range(first + 1, len(i.operands) - 1)]
    return buffer_pointer(b, i.operands[first], position, i.ordering or (Ordering() if is_atomic else None))


def _record(b: Builder, buffer: Descriptor, index: Node, scalar_offset: Node) -> Descriptor:
    """One record of a structured buffer as a raw buffer, which is empty if the index is out of range."""
    if _has_wide_size(b):
        return _record_within_bytes(b, buffer, index, scalar_offset)
    base, records, flags, offset = buffer
    stride = b.compute("and", I64, b.compute("lshr", I64, base, BASE_BITS), _STRIDE_MASK)
    base = b.compute("add", I64, base, b.compute("mul", I64, index, stride))
    unlimited, by_index = const(b.target.chip.max_buffer_bytes, 8), b.compare("ne", I64, stride, 0)
    if Feature.BUFFER_BOUNDS_SELECT in b.target.chip.has:
        # Rules 0 and 1 go by the index, and rule 0 also keeps the offset within the stride.
        chosen = b.compute("and", I32, b.compute("lshr", I32, flags, _RULE_SHIFT), 3)
        by_index, within = b.compare("ult", I32, chosen, 2), b.compare("eq", I32, chosen, 0)
        unlimited = b.select(
            within, b.compute("add", I64, stride, b.resize(scalar_offset, I32, 64)), unlimited
        )
        flags = b.select(within, b.compute("or", I32, flags, 3 << _RULE_SHIFT), flags)
    size = b.select(
        by_index, b.select(b.compare("ult", I64, index, records), unlimited, const(0, 8)), records
    )
    return Descriptor(base, size, flags, offset)


def _record_within_bytes(b: Builder, buffer: Descriptor, index: Node, scalar_offset: Node) -> Descriptor:
    def field(shift: int, mask: int) -> Node:
        return b.resize(b.compute("and", I32, b.compute("lshr", I32, buffer.flags, shift), mask), I32, 64)

    scale = field(_STRIDE_SHIFT + 14, 3)  # 1, 4, 8 or 32 times
    doublings = b.compute("and", I64, b.compute("lshr", I64, 0x5320, b.compute("shl", I64, scale, 2)), 15)
    stride = b.compute("shl", I64, field(_STRIDE_SHIFT, _STRIDE_MASK), doublings)
    start = b.compute("mul", I64, index, stride)
    size = b.compute("usub.sat", I64, buffer.records, start)
    within = b.compute("umin", I64, size, b.compute("add", I64, stride, b.resize(scalar_offset, I32, 64)))
    size = b.select(b.compare("ne", I64, field(_RULE_SHIFT + 1, 1), 0), within, size)
    return buffer._replace(base=b.compute("add", I64, buffer.base, start), records=size)


@meanings({_of_each_kind("buffer.load"): False, _of_each_kind("atomic.buffer.load"): True})
def buffer_load(b: Builder, i: Instruction, is_atomic: bool) -> Value:
    return _buffer(b, i, 0, is_atomic).load(i.results[0])


def scalar_buffer_pointer(b: Builder, resource: Value, offset: Node) -> Pointer:
    """The scalar unit ignores the data format."""
    buffer = resource if isinstance(resource, Descriptor) else unpack_descriptor(b, resource)
    buffer = buffer._replace(flags=b.compute("or", I32, buffer.flags, b.target.chip.buffer_format_bits))
    return buffer_pointer(b, buffer, [offset, const(0, 4)])


@meaning("amdgcn.s.buffer.load amdgcn.ptr.s.buffer.load")
def scalar_buffer_load(b: Builder, i: Instruction) -> Value:
    return scalar_buffer_pointer(b, i.operands[0], i.arg(1)).load(i.results[0])


@meaning(_of_each_kind("buffer.store"))
def buffer_store(b: Builder, i: Instruction) -> None:
    _buffer(b, i, 1).store(i.operands[0], i.shapes[0])


@meanings({_of_each_kind(f"buffer.atomic.{name}"): update for name, update in _ATOMICS.items()})
def buffer_atomic(b: Builder, i: Instruction, name: str) -> Node:
    values = 2 if name == "cmpxchg" else 1
    return _buffer(b, i, values, is_atomic=True).update(name, i.shape(), *map(i.arg, range(values)))


# Loads to LDS. Fences wait for the ordinary ones, and only marks for the asynchronous ones.

_NULL_IN_LDS = 0xFFFFFFFF  # where MLIR sends the lanes that a mask switches off


def _load_to_lds(b: Builder, i: Instruction, source: Pointer, offset: Node, counter: Counter) -> None:
    """Lanes' data lands one after another from the first lane's address, in whole words or in four."""
    size = i.immediate(2)
    data = (source + b.resize(offset, I32, 64, signed=True)).access(size, Intent.READ)
    data = b.join([data, const(0, max(0, 4 - size))])
    b.expect_uniform(i, 1)
    start = b.first_active(i.arg(1))
    own = b.compute("mul", I32, lane_number(b), 4 if size <= 4 else 16)
    target = Pointer(b, b.compute("add", I32, b.compute("add", I32, start, offset), own), LDS)
    target.access(data.size, Intent.WRITE | Intent.DEFERRED, data, counters=(Counter.MEMORY, counter))


@meanings(
    {
        "amdgcn.load.to.lds amdgcn.global.load.lds": Counter.FENCE,
        "amdgcn.load.async.to.lds amdgcn.global.load.async.lds": Counter.MARKS,
    }
)
def load_to_lds(b: Builder, i: Instruction, counter: Counter) -> None:
    _load_to_lds(b, i, pointer(b, i, 0), i.arg(3), counter)


@meanings(
    {_of_each_kind("buffer.load.lds"): Counter.FENCE, _of_each_kind("buffer.load.async.lds"): Counter.MARKS}
)
def buffer_load_to_lds(b: Builder, i: Instruction, counter: Counter) -> None:
    source = buffer_pointer(b, i.operands[0], [i.arg(each) for each in range(3, len(i.operands) - 2)])
    _load_to_lds(b, i, source, i.arg(-2), counter)


@meanings(
    {
        f"amdgcn.{by}.load.async.to.lds.b{8 * size}": size
        for by in ("global", "cluster")
        for size in (1, 4, 8, 16)
    }
)
def async_load(b: Builder, i: Instruction, size: int) -> None:
    """On gfx1250 each lane names its own place in LDS. In a multicast, each workgroup here fetches its own."""
    offset, target = b.resize(i.arg(2), I32, 64, signed=True), pointer(b, i, 1)
    meant, counters = target.lanes_meant(_NULL_IN_LDS), (Counter.ASYNC, Counter.MARKS)
    data = (pointer(b, i, 0) + offset).access(size, Intent.READ, mask=meant)
    (target + offset).access(size, Intent.WRITE | Intent.DEFERRED, data, mask=meant, counters=counters)


@meanings({f"amdgcn.global.store.async.from.lds.b{8 * size}": size for size in (1, 4, 8, 16)})
def async_store(b: Builder, i: Instruction, size: int) -> None:
    offset = b.resize(i.arg(2), I32, 64, signed=True)
    data = (pointer(b, i, 1) + offset).access(size, Intent.READ, counters=(Counter.ASYNC,))
    (pointer(b, i, 0) + offset).access(size, Intent.WRITE, data)
