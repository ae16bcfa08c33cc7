"""Ids and sizes: of the lane, the wave, the workgroup and the launch."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.simulator.emitter import Function
from lanewise.simulator.graph.nodes import I32, I64, Call, Node, const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import Instruction
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.meaning import Helper, Registers
from lanewise.simulator.plan import IMPLICIT_SIZE, Allocation
from lanewise.simulator.state import InsertionPoint, Space

AXES = "xyz"
_GRID_INFO_SIZE = 48
AlongAxis = Callable[[Builder, str], Node]  # gives an i64


def _number_lanes(f: Function, r: Registers) -> None:
    r.results[0].write(f.const("i32", range(r.lanes)))


def _number_wave(f: Function, r: Registers) -> None:
    r.results[0].address.store(InsertionPoint(f).wave.index.to("i32"))


def lane_number(b: Builder) -> Node:
    return b.call(Call(Helper(_number_lanes), (), (I32,)))


def wave_number(b: Builder) -> Node:
    return b.first(b.call(Call(Helper(_number_wave), (), (I32,))))


def thread_number(b: Builder) -> Node:
    return b.compute("add", I32, b.compute("mul", I32, wave_number(b), b.mode.lanes), lane_number(b))


def thread_id(b: Builder, axis: str) -> Node:
    """Lanes beyond the block get ids within it, so that they do not widen the footprint of an address."""
    number = thread_number(b)
    for earlier in AXES[: AXES.index(axis)]:
        number = b.compute("udiv", I32, number, b.state(f"block_{earlier}", 4))
    return b.resize(b.compute("urem", I32, number, b.state(f"block_{axis}", 4)), I32, 64)


def group_id(b: Builder, axis: str) -> Node:
    return b.state(f"group_{axis}")


def block_size(b: Builder, axis: str) -> Node:
    return b.state(f"block_{axis}")


def grid_size(b: Builder, axis: str) -> Node:
    return b.state(f"grid_{axis}")


def _global_size(b: Builder, axis: str) -> Node:
    return b.compute("mul", I64, grid_size(b, axis), block_size(b, axis))


def _global_id(b: Builder, axis: str) -> Node:
    first = b.compute("mul", I64, group_id(b, axis), block_size(b, axis))
    return b.compute("add", I64, first, thread_id(b, axis))


def _zero(b: Builder, axis: str) -> Node:
    return const(0, 8)


_REGISTERS: dict[str, AlongAxis] = {
    "workitem.id": thread_id,
    "workgroup.id": group_id,
    "workgroup.dim": block_size,
    "grid.dim": grid_size,
}


@meanings({f"amdgcn.{name}.{axis}": (read, axis) for name, read in _REGISTERS.items() for axis in AXES})
def register(b: Builder, i: Instruction, which: tuple[AlongAxis, str]) -> Node:
    read, axis = which
    return b.resize(read(b, axis), I64, i.result.bits)


# Each with what it gives for an axis beyond z.
_LIBRARY: dict[str, tuple[AlongAxis, int]] = {
    "local_id": (thread_id, 0),
    "group_id": (group_id, 0),
    "global_id": (_global_id, 0),
    "global_offset": (_zero, 0),
    "local_size": (block_size, 1),
    "enqueued_local_size": (block_size, 1),
    "num_groups": (grid_size, 1),
    "global_size": (_global_size, 1),
}


@meanings({f"@__ockl_get_{name}": row for name, row in _LIBRARY.items()})
def library_size(b: Builder, i: Instruction, row: tuple[AlongAxis, int]) -> Node:
    read, beyond = row
    value = const(beyond, 8)
    for number, axis in enumerate(AXES):
        value = b.select(b.compare("eq", I32, i.arg(0), number), read(b, axis), value)
    return b.resize(value, I64, i.result.bits)


@meaning("amdgcn.wavefrontsize")
def wave_size(b: Builder, i: Instruction) -> Node:
    return const(b.mode.lanes, i.result.size)


@meanings({"amdgcn.wave.id": wave_number, "@__ockl_lane_u32": lane_number})
def own_number(b: Builder, i: Instruction, read: Callable[[Builder], Node]) -> Node:
    return read(b)


@meanings(
    {
        "amdgcn.implicitarg.ptr": ("implicitarg", "the implicit arguments"),
        "amdgcn.dispatch.ptr": ("dispatch", "the dispatch packet"),
    }
)
def launch_block(b: Builder, i: Instruction, which: tuple[str, str]) -> Node:
    kind, name = which
    if kind == "implicitarg":
        b.allocate(
            "grid", 64, lambda: Allocation("the grid's barrier", Space.GLOBAL, _GRID_INFO_SIZE, filled="grid")
        )
    return b.allocate(
        kind, 64, lambda: Allocation(name, Space.GLOBAL, IMPLICIT_SIZE, writable=False, filled=kind)
    )
