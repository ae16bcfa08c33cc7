"""Barriers, fences and waits."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.hardware.chips import Feature
from lanewise.hardware.counters import Stage, waitcnt_layout
from lanewise.simulator.graph.effects import Event, Moment, Ordering, Scope
from lanewise.simulator.graph.folding import signed
from lanewise.simulator.graph.nodes import I1, I32, I64, Block, Node, Opcode, const, effect
from lanewise.simulator.instructions import named_barriers, split_barriers
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.clusters import await_cluster, signal_cluster
from lanewise.simulator.instructions.instruction import Instruction, Refusal
from lanewise.simulator.instructions.pointers import pointer
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.meaning import Shape
from lanewise.simulator.state import NAMED_BARRIERS, Counter, Space, Status

_WORKGROUP_BARRIER, _CLUSTER_BARRIER = -1, -3
BARRIER_SPACING = 16  # A named barrier's address is this times its number.
PACKED_COUNTERS = {"vm": Counter.MEMORY, "lgkm": Counter.LDS}  # the fields of s_waitcnt


def wait(b: Builder, counter: Counter, outstanding: int) -> None:
    b.event(Event(Moment.WAIT, counter=counter), const(outstanding, 8))


def meet(b: Builder) -> None:
    """The workgroup's barrier itself, with none of the waits that LLVM may put before it."""
    b.event(Event(Moment.BARRIER))
    b.block.add(Node(Opcode.PAUSE, (), 0, Status.AT_BARRIER, b.site()))


@meaning("amdgcn.s.barrier")
def bare_barrier(b: Builder, i: Instruction) -> None:
    if Feature.BACKOFF_BARRIER not in b.target.chip.has:  # LLVM then waits for all memory first.
        b.event(Event(Moment.FENCE, Ordering(Scope.WORKGROUP, acquires=True, releases=True)))
    meet(b)


@meaning("amdgcn.barrier")
def fenced_barrier(b: Builder, i: Instruction) -> None:
    b.event(Event(Moment.FENCE, Ordering(Scope.WORKGROUP, releases=True)))
    meet(b)
    b.event(Event(Moment.FENCE, Ordering(Scope.WORKGROUP, acquires=True)))


@meaning("amdgcn.wave.barrier")
def wave_barrier(b: Builder, i: Instruction) -> None:
    b.event(Event(Moment.FENCE, Ordering(Scope.WAVE, acquires=True, releases=True)))


@meaning("fence")
def fence(b: Builder, i: Instruction) -> None:
    b.event(Event(Moment.FENCE, i.ordering or Ordering(acquires=True, releases=True)))


# Split and named barriers.


def _barrier_number(i: Instruction) -> int:
    number = signed(i.immediate(0) & 0xFFFF, 16)
    if number < _WORKGROUP_BARRIER and (number != _CLUSTER_BARRIER or i.results):
        raise Refusal("it has no model of trap barriers, or of the state of the cluster's")
    return number


@meaning("amdgcn.s.barrier.signal amdgcn.s.barrier.signal.isfirst")
def signal(b: Builder, i: Instruction) -> Node | None:
    number, results = _barrier_number(i), (I1,) if i.results else ()
    if number == _WORKGROUP_BARRIER:
        node = b.call(effect(split_barriers.signal_barrier)._replace(results=results))
        b.event(Event(Moment.SIGNAL))
        return b.first(node) if results else None
    if number == _CLUSTER_BARRIER:
        signal_cluster(b)
        return None
    if not number:  # Barrier 0 stands for none.
        return const(0, 1)
    return _signal_named(b, const(number * BARRIER_SPACING, 4), const(0, 4), *results)


@meaning("amdgcn.s.barrier.signal.var")
def signal_by_address(b: Builder, i: Instruction) -> None:
    _signal_named(b, i.arg(0), i.arg(1))


def _signal_named(b: Builder, address: Node, members: Node, result: Shape | None = None) -> Node | None:
    b.event(Event(Moment.NAMED_SIGNAL), b.resize(b.first_active(address), I32, 64))
    return _named(b, named_barriers.signal, address, members, result=result)


@meaning("amdgcn.s.get.barrier.state")
def state_by_number(b: Builder, i: Instruction) -> Node | None:
    if (number := _barrier_number(i)) == _WORKGROUP_BARRIER:
        return b.first(b.call(effect(split_barriers.barrier_state)._replace(results=(I32,))))
    return _named(b, named_barriers.state, const(number * BARRIER_SPACING, 4), result=I32)


@meaning("amdgcn.s.barrier.wait")
def await_barrier(b: Builder, i: Instruction) -> None:
    """At the workgroup's barrier waves meet here, which is one of the orders that the hardware allows."""
    if _barrier_number(i) == _WORKGROUP_BARRIER:
        b.event(Event(Moment.AWAIT))
        return meet(b)
    if _barrier_number(i) == _CLUSTER_BARRIER:
        return await_cluster(b)
    b.event(Event(Moment.BARRIER))
    b.jump(polling := Block())
    b.block, polling.polls = polling, True
    released = _named(b, named_barriers.take_release, result=I1)
    assert released
    after, b.block = b.branch(released)
    b.jump(polling)
    b.block = after
    b.event(Event(Moment.NAMED_PASS))


@meanings(
    {
        "amdgcn.s.barrier.init": named_barriers.initialise,
        "amdgcn.s.barrier.join": named_barriers.join,
        "amdgcn.s.get.named.barrier.state": named_barriers.state,
    }
)
def on_named_barrier(b: Builder, i: Instruction, build: Callable[..., None]) -> Node | None:
    return _named(b, build, *i.args, result=I32 if i.results else None)


@meaning("amdgcn.s.barrier.leave")
def leave(b: Builder, i: Instruction) -> None:
    b.event(Event(Moment.NAMED_SIGNAL))
    _named(b, named_barriers.leave)


def _named(b: Builder, build: Callable[..., None], *words: Node, result: Shape | None = None) -> Node | None:
    call = effect(build, scalars=len(words))._replace(results=(result,) if result else ())
    site = b.site(f"a workgroup has at most {NAMED_BARRIERS} named barriers")
    node = b.call(call, *(b.resize(b.first_active(word), I32, 64) for word in words), site=site)
    return b.first(node) if result else None


# Barriers whose state is a word of LDS.


def _arrive(b: Builder, i: Instruction, count: Node) -> Node:
    """LDS serves a wave's accesses in order, so whoever sees an arrival sees what came before it."""
    in_order = Ordering(Scope.WORKGROUP, releases=True, spaces=(Space.LDS,))
    return pointer(b, i._replace(ordering=in_order, alignment=8), 0).update("arrive", I64, count)


@meaning("amdgcn.ds.atomic.barrier.arrive.rtn.b64")
def arrive(b: Builder, i: Instruction) -> Node:
    return _arrive(b, i, i.arg(1))


@meaning("amdgcn.ds.atomic.async.barrier.arrive.b64")
def arrive_after_loads(b: Builder, i: Instruction) -> None:
    wait(b, Counter.ASYNC, 0)
    _arrive(b, i, const(1, 8))


# Counters.


@meaning("amdgcn.s.waitcnt")
def packed_wait(b: Builder, i: Instruction) -> None:
    for field, counter in PACKED_COUNTERS.items():
        layout = waitcnt_layout(b.target.chip)[field]
        count = sum((i.immediate(0) >> bit & 1) << place for place, bit in enumerate(layout))
        if count.bit_count() < len(layout):  # All ones never waits.
            wait(b, counter, count)


@meanings(
    {
        "amdgcn.s.wait.loadcnt": Counter.MEMORY,
        "amdgcn.s.wait.storecnt": Counter.STORES,
        "amdgcn.s.wait.dscnt": Counter.LDS,
        "amdgcn.s.wait.asynccnt": Counter.ASYNC,
        "amdgcn.s.wait.tensorcnt": Counter.TENSOR,
    }
)
def counter_wait(b: Builder, i: Instruction, counter: Counter) -> None:
    wait(b, counter, i.immediate(0))


def _marked(b: Builder, i: Instruction, position: int) -> list[Counter]:
    """The counters of the marks that a mask of stages takes in. No mask, or 0, takes in everything."""
    stages = i.immediate(position) if i.operands[position:] else 0
    copies = {Counter.MARKS: Stage.BUFFER_GLOBAL_LOAD}
    if Feature.ASYNC_LDS in b.target.chip.has:
        loads = Stage.GLOBAL_LOAD_ASYNC_TO_LDS | Stage.GLOBAL_LOAD_ASYNC_TO_LDS_MCAST
        copies = {
            Counter.MARKS: loads | Stage.GLOBAL_STORE_ASYNC_FROM_LDS,
            Counter.TENSOR_MARKS: Stage.TENSOR,
        }
    return [counter for counter, its_stages in copies.items() if not stages or stages & its_stages]


@meaning("amdgcn.asyncmark")
def mark(b: Builder, i: Instruction) -> None:
    for counter in _marked(b, i, 0):
        b.event(Event(Moment.ISSUE, counter=counter), const(1, 8))


@meaning("amdgcn.wait.asyncmark")
def await_mark(b: Builder, i: Instruction) -> None:
    for counter in _marked(b, i, 1):
        wait(b, counter, i.immediate(0))
