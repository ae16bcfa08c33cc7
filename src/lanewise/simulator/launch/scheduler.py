"""The code that takes workgroups from the launch's queue and gives each of their waves its turn.

A wave runs until it ends, meets a barrier or polls. When fuel runs out the scheduler returns to Python, which
so sees signals and deadlines; all state is in the worker and the frames, so it can go on at any time.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from inspect import signature

from lanewise.simulator.checks import lds_checks
from lanewise.simulator.emitter import Function, Module, Val
from lanewise.simulator.host import lane_accesses as memory
from lanewise.simulator.launch import counting
from lanewise.simulator.state import OWNERS, SCHEDULER, Mode, Place, Record, Status, Wave, Worker, lowest_bit

_FENV_BYTES, _DEFAULT_FENV = 64, -1
_POINTERS = ("addresses", "data", "shadow", "record", "parts")


def write_runtime(mode: Mode) -> str:
    """The scheduler and the services that helpers share."""
    services: list[Callable[..., Val | None]] = [memory.from_host, memory.access]
    services += [memory.land, lds_checks.wait, lds_checks.advance_epoch] * mode.checks
    module = _write_services(services + [counting.count] * mode.counting, mode)
    _write_entry(Function(module, SCHEDULER, ["ptr", "i32"], returns="i64"), mode)
    return str(module)


def write_atomic_service(mode: Mode) -> str:
    return str(_write_services([memory.atomic_target], mode))


def _write_services(services: list[Callable[..., Val | None]], mode: Mode) -> Module:
    module = Module()
    for service in services:
        types = ["ptr" if name in _POINTERS else "i64" for name in list(signature(service).parameters)[2:]]
        f = Function(module, f"lanewise.{service.__name__}", ["ptr", "i32", *types])
        f.attributes += " noinline"
        if result := service(Place(f), mode, *f.parameters[2:]):
            f.returns = result.type
            f.ret(result)
        f.finish()
    return module


def _write_entry(f: Function, mode: Mode) -> None:
    """Its parameter is the first wave's frame."""
    worker = Place(f).worker
    f.module.items["_setjmp"] = "declare i32 @_setjmp(ptr) returns_twice"
    # The caller's thread may flush subnormals, as PyTorch can make it, or round another way.
    f.call("fegetenv", "i32", environment := f.scratch(_FENV_BYTES))
    # llvm.reset.fpenv would be portable, but leaves the x87 stack marked as full.
    if sys.platform == "linux":
        f.call("fesetenv", "i32", f.const("i64", _DEFAULT_FENV).cast("inttoptr", "ptr"))
    with f.when(~f.call("_setjmp", "i32", worker.at("jump_buffer")).any()):
        worker.status = f.outline(_schedule, *f.parameters, static=(mode,))
    f.call("fesetenv", "i32", environment)
    f.ret(worker.status)
    f.finish()


def _schedule(f: Function, frames: Val, site: Val, mode: Mode) -> Val:
    f.returns = "i64"
    place = Place(f)
    worker = place.worker
    with f.forever():
        with f.when(~worker.live.any()):
            _start_workgroup(place, mode)
        with f.forever() as round_over:
            f.jump_if(~worker.turn.any(), round_over)
            _run_wave(place, mode, frames)
        if mode.checks:
            # No stamp may reach the next workgroup.
            with f.when(worker.signalled.any() & ~worker.live.any()):
                place.service("advance_epoch")
        with f.when(worker.waiting.cmp("eq", worker.live)):
            worker.waiting = worker.signalled = 0
        worker.turn = worker.live & ~worker.waiting
        worker.finished += (~worker.live.any()).to("i64")
        if mode.checks:
            place.service("advance_epoch")
        with f.when(worker.fuel.cmp("slt", 0) | worker.is_last_round.any()):
            f.ret(Status.PAUSED)
    return f.poison("i64")


def _start_workgroup(place: Place, mode: Mode) -> None:
    f, worker = place.f, place.worker
    worker.group += 1
    with f.when(worker.group.cmp("sge", worker.batch_end)):
        worker.group = first = f.emit(
            "i64", f"atomicrmw add {worker.pointer('queue')}, {worker.batch} monotonic"
        )
        worker.batch_end = f.math("smin", first + worker.batch, worker.groups)
        with f.when(first.cmp("sge", worker.groups)):
            f.ret(Status.ENDED)
    group, width, height = worker.group, worker.grid_x, worker.grid_y
    worker.group_x, worker.group_y, worker.group_z = (
        group % width,
        group // width % height,
        group // width // height,
    )
    worker.live = worker.turn = (1 << worker.waves) - 1
    with f.when(worker.at("named_barriers").load("i64").any()):
        f.fill(worker.at("named_barriers"), 0, Worker.named_barriers.size)
    if mode.checks:
        worker.owner = group % OWNERS + 1
        f.fill(worker.pointer("lds") + worker.lds_size, lds_checks.UNWRITTEN, worker.lds_size)


def _run_wave(place: Place, mode: Mode, frames: Val) -> None:
    f, worker = place.f, place.worker
    worker.wave = wave = lowest_bit(worker.turn)
    frame, bit = frames + wave * worker.frame_size, 1 << wave
    if mode.checks:
        lds_checks.stamp_wave(place)
    status = f.call_pointer(worker.pointer("kernel").text, "i64", frame, worker.address)
    worker.fuel -= worker.weight
    with f.when(status.cmp("uge", Status.PAUSED)):
        f.ret(status)
    worker.turn &= ~bit
    worker.polled |= status.cmp("eq", Status.POLLING).to("i64")
    worker.waiting |= status.cmp("eq", Status.AT_BARRIER).select(bit, 0)
    with f.when(status.cmp("eq", Status.ENDED)):
        worker.live &= ~bit
        Record(frame, Wave).joined = 0
        if mode.checks:
            lds_checks.land_all(Place(f, frame))
