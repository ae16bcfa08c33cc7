"""Rules for barriers and waits."""

from __future__ import annotations

import re
from collections.abc import Callable

from lanewise.dialects.llvm.types import StructType
from lanewise.hardware.chips import Feature
from lanewise.hardware.counters import waitcnt_layout
from lanewise.simulator.frontends.llvm.builder import Builder, Instruction, Refusal, Tree, rule
from lanewise.simulator.frontends.llvm.system import read_trap
from lanewise.simulator.graph.effects import Event, Moment, Ordering, Scope
from lanewise.simulator.graph.folding import signed
from lanewise.simulator.graph.nodes import I1, I32, Block, Node, Opcode, const, effect
from lanewise.simulator.instructions import named_barriers, split_barriers
from lanewise.simulator.meaning import Shape
from lanewise.simulator.state import NAMED_BARRIERS, Counter, Status

_WORKGROUP_BARRIER = -1
_BARRIER_SPACING = 16  # A named barrier's address is this times its number.


def _wait(b: Builder, counter: Counter, outstanding: int) -> None:
    b.event(Event(Moment.WAIT, counter=counter), const(outstanding, 8))


def _meet(b: Builder) -> None:
    b.event(Event(Moment.BARRIER))
    b.block.add(Node(Opcode.PAUSE, (), 0, Status.AT_BARRIER, b.site()))


@rule("amdgcn.s.barrier amdgcn.barrier")
def read_barrier(b: Builder, i: Instruction) -> None:
    if i.name == "amdgcn.barrier" or Feature.BACKOFF_BARRIER not in b.target.chip.has:
        b.event(Event(Moment.FENCE, Ordering(Scope.WORKGROUP, acquires=True, releases=True)))
    _meet(b)


def _barrier_number(i: Instruction) -> int:
    if (number := signed(i.constant(0) & 0xFFFF, 16)) < _WORKGROUP_BARRIER:
        raise Refusal("it has no model of cluster and trap barriers", "use the workgroup's barrier, -1")
    return number


@rule("amdgcn.s.barrier.signal amdgcn.s.barrier.signal.isfirst amdgcn.s.get.barrier.state")
def read_barrier_signal(b: Builder, i: Instruction) -> Node | None:
    number, asks = _barrier_number(i), "state" in i.name
    if number == _WORKGROUP_BARRIER:
        call = effect(split_barriers.barrier_state if asks else split_barriers.signal_barrier)
        node = b.call(call._replace(results=(i.result,) if i.op.results else ()))
        if not asks:
            b.event(Event(Moment.SIGNAL))
        return b.first(node) if i.op.results else None
    address = const(number * _BARRIER_SPACING, 4)
    if asks:
        return _named(b, named_barriers.state, address, result=I32)
    if not number:  # Barrier 0 stands for none.
        return const(0, 1)
    return _named(b, named_barriers.signal, address, const(0, 4), result=I1 if i.op.results else None)


@rule("amdgcn.s.barrier.wait")
def read_barrier_wait(b: Builder, i: Instruction) -> None:
    """At the workgroup's barrier waves meet here, which is one of the orders that the hardware allows."""
    if _barrier_number(i) == _WORKGROUP_BARRIER:
        b.event(Event(Moment.AWAIT))
        return _meet(b)
    b.event(Event(Moment.BARRIER))
    b.jump(polling := Block())
    b.block, polling.polls = polling, True
    released = _named(b, named_barriers.take_release, result=I1)
    assert released
    after, b.block = b.branch(released)
    b.jump(polling)
    b.block = after
    b.event(Event(Moment.NAMED_PASS))


_ON_NAMED_BARRIERS = {
    "amdgcn.s.barrier.init": named_barriers.initialise,
    "amdgcn.s.barrier.join": named_barriers.join,
    "amdgcn.s.barrier.leave": named_barriers.leave,
    "amdgcn.s.barrier.signal.var": named_barriers.signal,
    "amdgcn.s.get.named.barrier.state": named_barriers.state,
}


@rule(*_ON_NAMED_BARRIERS)
def read_named_barrier_op(b: Builder, i: Instruction) -> Node | None:
    words = [] if "leave" in i.name else i.args
    return _named(b, _ON_NAMED_BARRIERS[i.name], *words, result=I32 if i.op.results else None)


def _named(b: Builder, build: Callable[..., None], *words: Node, result: Shape | None = None) -> Node | None:
    call = effect(build, scalars=len(words))._replace(results=(result,) if result else ())
    site = b.site(f"a workgroup has at most {NAMED_BARRIERS} named barriers")
    node = b.call(call, *(b.resize(b.first_active(word), I32, 64) for word in words), site=site)
    return b.first(node) if result else None


@rule("fence")
def read_fence(b: Builder, i: Instruction) -> None:
    if not (i.op.syncscope or "").startswith(("wavefront", "singlethread")):  # Those are no instruction.
        b.event(Event(Moment.FENCE, Ordering(Scope.DEVICE, acquires=True, releases=True)))


@rule("amdgcn.s.waitcnt")
def read_packed_wait(b: Builder, i: Instruction) -> None:
    layout = waitcnt_layout(b.target.chip)["vm"]
    _wait(b, Counter.MEMORY, sum((i.constant(0) >> bit & 1) << place for place, bit in enumerate(layout)))


_WAITS = {"s.wait.loadcnt": Counter.MEMORY, "s.wait.asynccnt": Counter.ASYNC, "wait.asyncmark": Counter.MARKS}


@rule(*(f"amdgcn.{name}" for name in _WAITS))
def read_wait(b: Builder, i: Instruction) -> None:
    _wait(b, _WAITS[i.name.removeprefix("amdgcn.")], i.constant(0))


@rule("amdgcn.asyncmark")
def read_mark(b: Builder, i: Instruction) -> None:
    b.event(Event(Moment.ISSUE, counter=Counter.MARKS), const(1, 8))


@rule("inline.asm")
def read_assembly(b: Builder, i: Instruction) -> Tree:
    """Only waits, barriers and traps, which MLIR and hand-written kernels spell this way, and empty text."""
    lines = [line.partition(";")[0].strip() for line in i.op.asm_string.splitlines()]
    for line in filter(None, lines):
        if i.op.results or not re.match(r"s_(barrier$|waitcnt |nop |setprio |trap )", line):
            raise Refusal(f"it has no assembler for {line!r}", "use the rocdl op or the intrinsic")
        if count := re.search(r"vmcnt\((\d+)\)", line):
            _wait(b, Counter.MEMORY, int(count[1]))
        if line == "s_barrier":
            _meet(b)
        if line.startswith("s_trap"):
            read_trap(b, i)
    return _tied_results(i) if i.op.results else None


def _tied_results(i: Instruction) -> Tree:
    """An empty text only picks registers. Each result is the operand whose constraint is that result's number."""
    constraints = [word for word in i.op.constraints.split(",") if not word.startswith(("=", "~"))]
    tied, type = dict(zip(constraints, zip(i.args, i.op.operands))), i.op.results[0].type
    results = []
    for number, member in enumerate(type.members if isinstance(type, StructType) else [type]):
        value, operand = tied.get(str(number), (None, None))
        if operand is None or operand.type is not member:
            raise Refusal(f"its result {number} is not tied to an operand of the same type")
        results.append(value)
    return tuple(results) if isinstance(type, StructType) else results[0]
