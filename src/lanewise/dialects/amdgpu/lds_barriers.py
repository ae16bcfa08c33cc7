"""Barrier objects in LDS, which count arrivals on gfx1250 and at which waves wait by polling."""

from __future__ import annotations

from lanewise.dialects.amdgpu.common import amdgpu, check_access
from lanewise.ir.constraints import AnyMemRef
from lanewise.ir.core import Op
from lanewise.ir.fields import Operand, Operands, Result
from lanewise.ir.types import Type, i1, i32, i64, index


@amdgpu.type("ds_barrier_state")
class BarrierState(Type):
    """The pending count, the phase and the count to start again from. `hardware.counters` has the bits."""

    bits, lowers_to = 64, i64

    def spell(self) -> str:
        return "!amdgpu.ds_barrier_state"


class OnBarrier(Op):
    newer = True
    base, indices = Operand(AnyMemRef), Operands(index)

    def verify(self) -> None:
        check_access(self, self.base, self.indices, "workgroup")
        if self.base.type.element is not BarrierState():
            raise self.error(f"needs a memref of {BarrierState()}, but has {self.base.type}")


_PLACE = "$base `[` $indices `]`"


@amdgpu.op("ds_barrier_init")
class BarrierInit(OnBarrier):
    """Starts a barrier in phase 0. Its phase then changes at every `participants` arrivals. Needs gfx1250.

    The write is atomic, but no other wave waits for it.
    """

    participants = Operand(i32)
    syntax = f"{_PLACE} `,` $participants attr-dict `:` type($base) `,` type($participants)"


@amdgpu.op("ds_barrier_poll_state")
class BarrierPoll(OnBarrier):
    """Reads a barrier's state atomically, and acquires what those who arrived had written. Needs gfx1250."""

    result = Result(BarrierState())
    syntax = f"{_PLACE} attr-dict `:` type($base) `->` type($result)"


@amdgpu.op("ds_barrier_arrive")
class BarrierArrive(OnBarrier):
    """Counts `count` arrivals for each active lane, and gives the state from before. Needs gfx1250."""

    count = Operand(i64)
    result = Result(BarrierState())
    syntax = f"{_PLACE} `,` $count attr-dict `:` type($base) `,` type($count) `->` type($result)"


@amdgpu.op("ds_async_barrier_arrive")
class BarrierArriveLater(OnBarrier):
    """Counts an arrival for each active lane, once the wave's asynchronous loads so far have ended. Needs gfx1250."""

    syntax = f"{_PLACE} attr-dict `:` type($base)"


class StateField(Op):
    pure = newer = True
    state = Operand(BarrierState())
    result = Result(i32)
    syntax = "$state attr-dict `:` type($state) `->` type($result)"


amdgpu.table(
    StateField,
    {
        "ds_barrier_state_init_count": "A barrier's participants, less one.",
        "ds_barrier_state_pending_count": "The arrivals that a barrier's phase still needs, less one.",
        "ds_barrier_state_phase": "A barrier's phase, which counts down from 0 modulo 8.",
    },
)
amdgpu.table(
    StateField, {"ds_barrier_state_phase_parity": "The lowest bit of a barrier's phase."}, result=Result(i1)
)
