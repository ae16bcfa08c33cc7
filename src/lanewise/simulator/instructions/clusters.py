"""gfx1250's clusters of workgroups. A kernel states their size, and without that each workgroup is its own."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from lanewise.simulator.graph.effects import Ordering
from lanewise.simulator.graph.nodes import I32, I64, Node, const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.ids import AXES, grid_size, group_id, lane_number, wave_number
from lanewise.simulator.instructions.instruction import GLOBAL, Instruction
from lanewise.simulator.instructions.pointers import Pointer
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.plan import Allocation
from lanewise.simulator.state import Intent, Space

# For each workgroup: the signals of the cluster that it is first in, and how often each of its waves has waited.
_STATE_SIZE = 4 * (1 + 32)


def _size(b: Builder, axis: str) -> int:
    size = b.cluster[AXES.index(axis)]
    if size > 1:
        is_cut = b.compare("ne", I64, b.compute("urem", I64, grid_size(b, axis), size), 0)
        b.fail_if(is_cut, f"the grid's {axis} size is no multiple of the kernel's clusters of {size}")
    return size


def _place(b: Builder, axis: str) -> Node:
    return b.compute("urem", I64, group_id(b, axis), _size(b, axis))


_REGISTERS: dict[str, Callable[[Builder, str], Node]] = {
    "id": lambda b, axis: b.compute("udiv", I64, group_id(b, axis), _size(b, axis)),
    "workgroup.id": _place,
    "workgroup.max.id": lambda b, axis: const(_size(b, axis) - 1, 8),
}


@meanings({f"amdgcn.cluster.{name}.{axis}": (name, axis) for name in _REGISTERS for axis in AXES})
def register(b: Builder, i: Instruction, which: tuple[str, str]) -> Node:
    name, axis = which
    return b.resize(_REGISTERS[name](b, axis), I64, i.result.bits)


def _flattened(b: Builder, ids: list[Node], sizes: list[Node]) -> Node:
    number = const(0, 8)
    for id, size in zip(reversed(ids), reversed(sizes)):
        number = b.compute("add", I64, b.compute("mul", I64, number, size), id)
    return number


@meaning("amdgcn.cluster.workgroup.flat.id")
def flat_place(b: Builder, i: Instruction) -> Node:
    number = _flattened(b, [_place(b, axis) for axis in AXES], [const(size, 8) for size in b.cluster])
    return b.resize(number, I64, i.result.bits)


@meaning("amdgcn.cluster.workgroup.max.flat.id")
def last_place(b: Builder, i: Instruction) -> Node:
    return const(prod(b.cluster) - 1, i.result.size)


def _state(b: Builder, of_first: bool) -> Pointer:
    start = b.allocate(
        "clusters",
        64,
        lambda: Allocation("the clusters' barriers", Space.GLOBAL, _STATE_SIZE, filled="each group"),
    )
    ids = [b.compute("sub", I64, group_id(b, axis), _place(b, axis) if of_first else 0) for axis in AXES]
    number = _flattened(b, ids, [grid_size(b, axis) for axis in AXES])
    # A signal passes on what the workgroup has completed. To see that takes a fence that acquires.
    return Pointer(b, start, GLOBAL, ordering=Ordering(releases=of_first)) + b.compute(
        "mul", I64, number, _STATE_SIZE
    )


def _is_first_lane(b: Builder) -> Node:
    return b.compare("eq", I32, lane_number(b), b.first_active(lane_number(b)))


def signal_cluster(b: Builder) -> None:
    if prod(b.cluster) > 1:
        with b.when(_is_first_lane(b)):
            _state(b, of_first=True).update("add", I32, const(1, 4))


def await_cluster(b: Builder) -> None:
    if prod(b.cluster) == 1:
        return
    signals = _state(b, of_first=True)
    waits = _state(b, of_first=False) + b.resize(b.compute("mul", I32, wave_number(b), 4), I32, 64) + 4
    with b.when(_is_first_lane(b)):
        rounds = b.compute("add", I32, waits.update("add", I32, const(1, 4)), 1)
        needed = b.compute("mul", I32, rounds, prod(b.cluster))
        b.wait_until(lambda: b.compare("uge", I32, signals.access(4, Intent.READ), needed))


@meaning("amdgcn.s.cluster.barrier")
def cluster_barrier(b: Builder, i: Instruction) -> None:
    """The waves of each workgroup meet, and one signals for them all."""
    b.emit("amdgcn.s.barrier")
    with b.when(b.compare("eq", I32, wave_number(b), 0)):
        signal_cluster(b)
    await_cluster(b)
