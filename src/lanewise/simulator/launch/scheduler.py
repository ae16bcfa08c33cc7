"""The code that takes workgroups from the launch's queue and gives each of their waves its turn.

A wave runs until it ends, meets a barrier or polls. When fuel runs out the scheduler returns to Python, which
so sees signals and deadlines; all state is in the worker and the frames, so it can go on at any time.
"""

from __future__ import annotations

import sys

from lanewise.simulator.checks.support.observer import observers_of
from lanewise.simulator.emitter import Function, Module, Val
from lanewise.simulator.state import SCHEDULER, InsertionPoint, Mode, NamedBarrier, Status, Worker, lowest_bit

_FENV_BYTES, _DEFAULT_FENV = 64, -1


def write_scheduler(mode: Mode) -> str:
    """Its parameter is the first wave's frame."""
    f = Function(Module(), SCHEDULER, ["ptr", "i32"], returns="i64")
    worker = InsertionPoint(f).worker
    f.module.items["_setjmp"] = "declare i32 @_setjmp(ptr) returns_twice"
    # The caller's thread may flush subnormals, as PyTorch can make it, or round another way.
    f.call("fegetenv", "i32", environment := f.scratch(_FENV_BYTES))
    # llvm.reset.fpenv would be portable, but leaves the x87 stack marked as full.
    if sys.platform == "linux":
        f.call("fesetenv", "i32", f.const("i64", _DEFAULT_FENV).cast("inttoptr", "ptr"))
    with f.when(~f.call("_setjmp", "i32", worker.jump_buffer).any()):
        worker.status = f.outline(_schedule, *f.parameters, static=(mode,))
    f.call("fesetenv", "i32", environment)
    f.ret(worker.status)
    f.finish()
    return str(f.module)


def _schedule(f: Function, frames: Val, site: Val, mode: Mode) -> Val:
    f.returns = "i64"
    place, observers = InsertionPoint(f), observers_of(mode).all
    worker = place.worker
    with f.forever():
        with f.when(~worker.live.any()):
            _start_workgroup(place)
            for observer in observers:
                observer.on_workgroup(place)
        with f.forever() as round_over:
            f.jump_if(~worker.turn.any(), round_over)
            _run_wave(place)
        with f.when(worker.waiting.cmp("eq", worker.live)):
            with f.when(worker.live.any()):
                for observer in observers:
                    observer.on_barrier(place)
            worker.waiting = worker.signalled = 0
        worker.turn = worker.live & ~worker.waiting
        worker.finished += (~worker.live.any()).to("i64")
        with f.when(worker.fuel.cmp("slt", 0)):
            f.ret(Status.PAUSED)
    return f.poison("i64")


def _start_workgroup(place: InsertionPoint) -> None:
    f, worker = place.f, place.worker
    worker.group += 1
    with f.when(worker.group.cmp("sge", worker.batch_end)):
        worker.group = first = f.emit("i64", f"atomicrmw add {worker.queue}, {worker.batch} monotonic")
        worker.batch_end = f.math("smin", first + worker.batch, worker.groups)
        with f.when(first.cmp("sge", worker.groups)):
            f.ret(Status.ENDED)
    group, width, height = worker.group, worker.grid_x, worker.grid_y
    worker.group_x, worker.group_y = group % width, group // width % height
    worker.group_z = group // width // height
    worker.live = worker.turn = (1 << worker.waves) - 1
    with f.when(NamedBarrier(worker.named_barriers).key.any()):
        f.fill(worker.named_barriers, 0, Worker.FIELDS["named_barriers"].size)


def _run_wave(place: InsertionPoint) -> None:
    f, worker = place.f, place.worker
    worker.wave = index = lowest_bit(worker.turn)
    wave, bit = worker.wave_at(index), 1 << index
    status = f.call_pointer(worker.kernel.text, "i64", wave.address, worker.address)
    worker.fuel -= worker.weight
    with f.when(status.cmp("uge", Status.PAUSED)):
        f.ret(status)
    worker.turn &= ~bit
    worker.polled |= status.cmp("eq", Status.POLLING).to("i64")
    worker.waiting |= status.cmp("eq", Status.AT_BARRIER).select(bit, 0)
    with f.when(status.cmp("eq", Status.ENDED)):
        worker.live &= ~bit
        wave.joined = 0
