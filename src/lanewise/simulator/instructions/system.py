"""Hints, promises, clocks and traps."""

from __future__ import annotations

from lanewise.simulator.emitter import Function
from lanewise.simulator.graph.nodes import I1, I64, Block, Node, const, effect
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import Instruction, Refusal
from lanewise.simulator.instructions.registry import meaning
from lanewise.simulator.meaning import Registers
from lanewise.simulator.state import InsertionPoint

_TICKS_PER_READING = 1000
_HINTS = (
    "s.nop s.sleep s.setprio sched.barrier sched.group.barrier iglp.opt flat.prefetch global.prefetch "
    "s.wait.expcnt s.wait.kmcnt s.wait.samplecnt s.wait.bvhcnt s.sleep.var s.wakeup.barrier "
    "s.setprio.inc.wg s.prefetch.data s.buffer.prefetch.data s.dcache.inv s.dcache.inv.vol s.dcache.wb "
    "s.dcache.wb.vol buffer.wbinvl1 buffer.wbinvl1.vol s.incperflevel s.decperflevel s.ttracedata s.ttracedata.imm "
    "ds.gws.init"
)


@meaning("lifetime.start lifetime.end invariant.end prefetch donothing sideeffect")
@meaning("experimental.noalias.scope.decl", *(f"amdgcn.{name}" for name in _HINTS.split()))
def hint(b: Builder, i: Instruction) -> None:
    """These change no value."""


@meaning("assume")
def assume(b: Builder, i: Instruction) -> None:
    message = "the kernel assumes a condition that does not hold"
    b.fail_if(b.compute("xor", I1, i.arg(0), 1), message, kind="broken-promise")


def _tick(f: Function, r: Registers) -> None:
    worker = InsertionPoint(f).worker
    worker.clock += _TICKS_PER_READING
    r.results[0].address.store(worker.clock)


@meaning("readcyclecounter readsteadycounter amdgcn.s.memtime amdgcn.s.memrealtime")
@meaning("@__ockl_cyclectr_u64 @__ockl_steadyctr_u64")
def clock(b: Builder, i: Instruction) -> Node:
    """It measures nothing, and only goes up, so that a loop that waits for it ends."""
    return b.first(b.call(effect(_tick)._replace(results=(I64,))))


_PLACEMENT_REGISTERS = (4, 20, 23, 24)  # HW_ID, XCC_ID, HW_ID1 and HW_ID2
_CYCLES_REGISTER, _REAL_TIME_MESSAGE = 29, 0x83


@meaning("amdgcn.s.getreg")
def hardware_register(b: Builder, i: Instruction) -> Node:
    """Every wave seems to run in the first slot of the first compute unit."""
    field = i.immediate(0)
    number, offset, width = field & 63, field >> 6 & 31, (field >> 11 & 31) + 1
    if number in _PLACEMENT_REGISTERS:
        return const(0, 4)
    if number != _CYCLES_REGISTER:
        raise Refusal(f"it has no model of hardware register {number}")
    return b.resize(
        b.compute("and", I64, b.compute("lshr", I64, clock(b, i), offset), (1 << width) - 1), I64, 32
    )


@meaning("amdgcn.s.sendmsg.rtn")
def message_with_answer(b: Builder, i: Instruction) -> Node:
    if i.immediate(0) != _REAL_TIME_MESSAGE:
        raise Refusal(f"it has no model of message {i.immediate(0):#x}")
    return b.resize(clock(b, i), I64, i.result.bits)


@meaning("invariant.start is.constant")
def nothing_known(b: Builder, i: Instruction) -> Node:
    return const(0, i.result.size)


@meaning("amdgcn.endpgm")
def end(b: Builder, i: Instruction) -> None:
    b.block = Block()


@meaning("trap debugtrap ubsantrap")
def trap(b: Builder, i: Instruction) -> None:
    b.fail("the kernel trapped")
