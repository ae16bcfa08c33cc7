"""Rules for the chips' own ways to memory: buffers, loads to LDS, and transposed loads."""

from __future__ import annotations

from lanewise.dialects.llvm.layout import FAT_POINTER, WORKGROUP
from lanewise.hardware.chips import Feature
from lanewise.simulator.frontends.llvm.builder import Builder, Instruction, Refusal, Tree, packed_size, rule
from lanewise.simulator.frontends.llvm.descriptors import BASE_BITS, unpack_descriptor
from lanewise.simulator.frontends.llvm.memory import Pointer, pointer
from lanewise.simulator.frontends.llvm.system import lane_number
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.nodes import I32, I64, Call, Node, const, raw
from lanewise.simulator.instructions.transposes import TRANSPOSES, transpose
from lanewise.simulator.meaning import Helper
from lanewise.simulator.state import Counter, Intent

_ATOMICS = {name: name for name in ["add", "sub", "and", "or", "xor", "umax", "umin", "fadd", "fmax", "fmin"]}
_ATOMICS |= {"swap": "xchg", "smax": "max", "smin": "min", "inc": "uinc_wrap", "dec": "udec_wrap"}
_ATOMICS |= {"cond.sub.u32": "usub_cond", "sub.clamp.u32": "usub_sat", "cmpswap": "cmpxchg"}
_STRIDE_MASK, _SWIZZLED, _ADDS_LANE = 0x3FFF, 1 << 15, 1 << 23
_RULE_SHIFT = 28
_VOLATILE = 1 << 31


def _buffer_ops(*names: str, before: str = "") -> list[str]:
    kinds = "raw", "raw.ptr", "struct", "struct.ptr"
    return [f"amdgcn.{kind}.{before}buffer.{name}" for kind in kinds for name in names]


def _has_stride(b: Builder) -> bool:
    return Feature.BUFFER_45_BIT_SIZE not in b.target.chip.has


@rule("amdgcn.make.buffer.rsrc")
def read_descriptor(b: Builder, i: Instruction) -> Tree:
    base, stride, size, flags = i.args
    if i.shape().bits != 64:
        raise Refusal("its base is not in global memory")
    if _has_stride(b):
        if (stride.constant or 0) & _SWIZZLED or (flags.constant or 0) & _ADDS_LANE:
            raise Refusal("it has no model of swizzled buffers, or of those that add the lane to the index")
        base = b.compute("or", I64, base, b.compute("shl", I64, b.resize(stride, i.shape(1), 64), BASE_BITS))
    records = b.compute("and", I64, b.resize(size, i.shape(2), 64), b.target.chip.max_buffer_bytes)
    return (base, records, flags, *[const(0, 4)] * (i.op.results[0].type.space == FAT_POINTER))


def _buffer(b: Builder, resource: Tree, *position: Node) -> Pointer:
    """`position` is the index, if the access is a structured one, then the offset and the scalar offset."""
    resource = resource if type(resource) is tuple else unpack_descriptor(b, resource)
    *index, offset, scalar_offset = position
    if index:
        return _record(b, resource, b.resize(index[0], I32, 64), offset, scalar_offset)
    return Pointer(b, (*resource, offset), FAT_POINTER, scalar_offset)


def _record(b: Builder, resource: Tree, index: Node, offset: Node, scalar_offset: Node) -> Pointer:
    """One record of a structured buffer as a raw buffer, which is empty if the index is out of range."""
    if not _has_stride(b):
        raise Refusal(f"it has no model of structured buffers on {b.target.chip}")
    base, records, flags = resource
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
        flags = b.select(within, const(3 << _RULE_SHIFT, 4), flags)
    size = b.select(
        by_index, b.select(b.compare("ult", I64, index, records), unlimited, const(0, 8)), records
    )
    return Pointer(b, (base, size, flags, offset), FAT_POINTER, scalar_offset)


def _ordering(i: Instruction) -> Intent:
    return Intent.ATOMIC if "atomic" in i.name or (i.args[-1].constant or 0) & _VOLATILE else Intent.READ


@rule(*_buffer_ops("load"), *_buffer_ops("load", before="atomic."))
def read_buffer_load(b: Builder, i: Instruction) -> Tree:
    return _buffer(b, *i.args[:-1]).load(i.op.results[0].type, _ordering(i))


@rule("amdgcn.s.buffer.load")
def read_scalar_buffer_load(b: Builder, i: Instruction) -> Tree:
    return _buffer(b, *i.args[:2], const(0, 4)).load(i.op.results[0].type)


@rule(*_buffer_ops("store"))
def read_buffer_store(b: Builder, i: Instruction) -> None:
    _buffer(b, *i.args[1:-1]).store(i.args[0], i.op.operands[0].type, Intent.WRITE | _ordering(i))


@rule(*_buffer_ops(*(f"atomic.{name}" for name in _ATOMICS)))
def read_buffer_atomic(b: Builder, i: Instruction) -> Node:
    name = _ATOMICS[i.name.partition("atomic.")[2]]
    values = 2 if name == "cmpxchg" else 1
    return _buffer(b, *i.args[values:-1]).update(name, i.shape(), *i.args[:values])


# Loads to LDS.


def _load_to_lds(b: Builder, source: Pointer, base: Node, size: int, offset: Node, is_async: bool) -> None:
    """Lanes' data lands one after another from the first lane's address, in whole words or in four."""
    data = (source + b.resize(offset, I32, 64, signed=True)).access(size, Intent.READ)
    data = b.join([data, const(0, max(0, 4 - size))])
    start = b.first_active(base)
    own = b.compute("mul", I32, lane_number(b), 4 if size <= 4 else 16)
    target = Pointer(b, b.compute("add", I32, b.compute("add", I32, start, offset), own), WORKGROUP)
    counters = (Counter.MEMORY, Counter.MARKS if is_async else Counter.FENCE)
    target.access(data.size, Intent.WRITE | Intent.DEFERRED, data, counters=counters)


@rule("amdgcn.load.to.lds amdgcn.load.async.to.lds amdgcn.global.load.lds amdgcn.global.load.async.lds")
def read_load_to_lds(b: Builder, i: Instruction) -> None:
    _load_to_lds(b, pointer(b, i, 0), i.args[1], i.constant(2), i.args[3], "async" in i.name)


@rule(*_buffer_ops("load.lds", "load.async.lds"))
def read_buffer_load_to_lds(b: Builder, i: Instruction) -> None:
    source = _buffer(b, i.args[0], *i.args[3:-2])
    _load_to_lds(b, source, i.args[1], i.constant(2), i.args[-2], "async" in i.name)


@rule(
    *(f"amdgcn.{by}.load.async.to.lds.b{bits}" for by in ("global", "cluster") for bits in (8, 32, 64, 128))
)
def read_async_load(b: Builder, i: Instruction) -> None:
    """On gfx1250 each lane names its own place in LDS. Launches have no clusters, so no other workgroup gets it."""
    offset, size = b.resize(i.args[2], I32, 64, signed=True), int(i.name.rpartition("b")[2]) // 8
    meant = pointer(b, i, 1).lanes_meant()
    data = (pointer(b, i, 0) + offset).access(size, Intent.READ, mask=meant)
    counters = (Counter.ASYNC, Counter.MARKS)
    (pointer(b, i, 1) + offset).access(
        size, Intent.WRITE | Intent.DEFERRED, data, mask=meant, counters=counters
    )


@rule(*(f"amdgcn.{name}" for name in TRANSPOSES))
def read_transposed_load(b: Builder, i: Instruction) -> Node:
    name = i.name.removeprefix("amdgcn.")
    layout, lanes = TRANSPOSES[name], b.mode.lanes
    size = layout.size * layout.lanes // lanes
    if packed_size(i.result) != size or (lanes != layout.lanes and layout.bits < 8):
        raise Refusal(f"in a wave of {lanes} it gives each lane {size} bytes, not a {i.result}")
    b.event(Event(Moment.WHOLE_WAVE), site=b.site(name))
    reading = b.compare("ult", I32, lane_number(b), layout.lanes) if lanes > layout.lanes else None
    data = pointer(b, i, 0).access(layout.size, Intent.READ, mask=reading)
    call = Call(Helper(transpose, (name,)), (raw(layout.size),), (raw(size),), pinned=True, moves=(0,))
    return b.from_bytes(b.call(call, data), i.result)
