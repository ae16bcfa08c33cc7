"""Rules for the chips' own ways to memory: buffers, loads to LDS, and transposed loads."""

from __future__ import annotations

from lanewise.simulator import checks, moves
from lanewise.simulator.graph import I32, I64, Call, Node, const, raw
from lanewise.simulator.meaning import Helper
from lanewise.simulator.reading.builder import (
    FAT_POINTER,
    Builder,
    Instruction,
    Refusal,
    Tree,
    packed_size,
    rule,
)
from lanewise.simulator.reading.descriptors import unpack_descriptor
from lanewise.simulator.reading.memory import Pointer, pointer
from lanewise.simulator.reading.system import lane_number
from lanewise.simulator.state import Counter, Intent
from lanewise.simulator.transposes import TRANSPOSES, transpose

_LDS = 3
_ATOMICS = {name: name for name in ["add", "sub", "and", "or", "xor", "umax", "umin", "fadd", "fmax", "fmin"]}
_ATOMICS |= {"swap": "xchg", "smax": "max", "smin": "min", "inc": "uinc_wrap", "dec": "udec_wrap"}
_ATOMICS |= {"cond.sub.u32": "usub_cond", "cmpswap": "cmpxchg"}


def _buffer_ops(*names: str) -> list[str]:
    return [f"amdgcn.raw.{form}buffer.{name}" for form in ("", "ptr.") for name in names]


@rule("amdgcn.make.buffer.rsrc")
def read_descriptor(b: Builder, i: Instruction) -> Tree:
    """Raw accesses have no index, so the stride plays no part in them."""
    if i.shape().bits != 64:
        raise Refusal("its base is not in global memory")
    records = b.compute("and", I64, b.resize(i.args[2], i.shape(2), 64), b.target.chip.max_buffer_bytes)
    return (i.args[0], records, i.args[3], *[const(0, 4)] * (i.op.results[0].type.space == FAT_POINTER))


def _buffer(b: Builder, resource: Tree, offset: Node, scalar_offset: Node) -> Pointer:
    resource = resource if type(resource) is tuple else unpack_descriptor(b, resource)
    return Pointer(b, (*resource, offset), FAT_POINTER, scalar_offset)


@rule(*_buffer_ops("load"))
def read_buffer_load(b: Builder, i: Instruction) -> Tree:
    return _buffer(b, *i.args[:3]).load(i.op.results[0].type)


@rule(*_buffer_ops("store"))
def read_buffer_store(b: Builder, i: Instruction) -> None:
    _buffer(b, *i.args[1:4]).store(i.args[0], i.op.operands[0].type)


@rule(*_buffer_ops(*(f"atomic.{name}" for name in _ATOMICS)))
def read_buffer_atomic(b: Builder, i: Instruction) -> Node:
    return _buffer(b, *i.args[-4:-1]).update(
        _ATOMICS[i.name.partition("atomic.")[2]], i.shape(), *i.args[:-4]
    )


# Loads to LDS.


def _load_to_lds(b: Builder, source: Pointer, base: Node, size: int, offset: Node, is_async: bool) -> None:
    """Lanes' data lands one after another from the first lane's address, in whole words or in four."""
    data = (source + b.resize(offset, I32, 64, signed=True)).access(size, Intent.READ)
    data = b.join([data, const(0, max(0, 4 - size))])
    start = b.first(
        b.call(Call(Helper(moves.first_active), (I32,), (I32,), scalars=(0,), pinned=True, moves=(0,)), base)
    )
    own = b.compute("mul", I32, lane_number(b), 4 if size <= 4 else 16)
    target = Pointer(b, b.compute("add", I32, b.compute("add", I32, start, offset), own), _LDS)
    counters = (Counter.MEMORY, Counter.MARKS if is_async else Counter.FENCE)
    target.access(data.size, Intent.WRITE | Intent.DEFERRED, data, counters=counters)


@rule("amdgcn.load.to.lds amdgcn.load.async.to.lds amdgcn.global.load.lds amdgcn.global.load.async.lds")
def read_load_to_lds(b: Builder, i: Instruction) -> None:
    _load_to_lds(b, pointer(b, i, 0), i.args[1], i.constant(2), i.args[3], "async" in i.name)


@rule(*_buffer_ops("load.lds", "load.async.lds"))
def read_buffer_load_to_lds(b: Builder, i: Instruction) -> None:
    source = _buffer(b, i.args[0], i.args[3], i.args[4])
    _load_to_lds(b, source, i.args[1], i.constant(2), i.args[5], "async" in i.name)


@rule(*(f"amdgcn.global.load.async.to.lds.b{bits}" for bits in (8, 32, 64, 128)))
def read_async_load(b: Builder, i: Instruction) -> None:
    """On gfx1250 each lane names its own place in LDS."""
    offset, size = b.resize(i.args[2], I32, 64, signed=True), int(i.name.rpartition("b")[2]) // 8
    data = (pointer(b, i, 0) + offset).access(size, Intent.READ)
    counters = (Counter.ASYNC, Counter.MARKS)
    (pointer(b, i, 1) + offset).access(size, Intent.WRITE | Intent.DEFERRED, data, counters=counters)


@rule(*(f"amdgcn.{name}" for name in TRANSPOSES))
def read_transposed_load(b: Builder, i: Instruction) -> Node:
    name = i.name.removeprefix("amdgcn.")
    layout, lanes = TRANSPOSES[name], b.mode.lanes
    size = layout.size * layout.lanes // lanes
    if packed_size(i.result) != size or (lanes != layout.lanes and layout.bits < 8):
        raise Refusal(f"in a wave of {lanes} it gives each lane {size} bytes, not a {i.result}")
    if b.mode.checks:
        b.effect(checks.effect(checks.require_full_wave), label=name)
    reading = b.compare("ult", I32, lane_number(b), layout.lanes) if lanes > layout.lanes else None
    data = pointer(b, i, 0).access(layout.size, Intent.READ, mask=reading)
    call = Call(Helper(transpose, (name,)), (raw(layout.size),), (raw(size),), pinned=True, moves=(0,))
    return b.from_bytes(b.call(call, data), i.result)
