"""Rules for ids and sizes, hints, clocks, printing and traps."""

from __future__ import annotations

from lanewise.simulator.emitter import Function
from lanewise.simulator.frontends.llvm.builder import Builder, Instruction, Refusal, rule
from lanewise.simulator.graph.nodes import I32, I64, Block, Call, Node, Opcode, const, effect
from lanewise.simulator.meaning import Helper, Registers, Shape
from lanewise.simulator.plan import IMPLICIT_SIZE, Allocation
from lanewise.simulator.state import Place, Space, Status

_AXES = "xyz"
_TICKS_PER_READING = 1000
_DOUBLE = Shape("float", 64)


def _number_lanes(f: Function, r: Registers) -> None:
    r.results[0].write(f.const("i32", range(r.lanes)))


def _number_wave(f: Function, r: Registers) -> None:
    r.results[0].address.store(Place(f).wave.index.to("i32"))


def lane_number(b: Builder) -> Node:
    return b.call(Call(Helper(_number_lanes), (), (I32,)))


def _wave_number(b: Builder) -> Node:
    return b.first(b.call(Call(Helper(_number_wave), (), (I32,))))


def _thread_id(b: Builder, axis: str) -> Node:
    """Lanes beyond the block get ids within it, so that they do not widen the footprint of an address."""
    number = b.compute("add", I32, b.compute("mul", I32, _wave_number(b), b.mode.lanes), lane_number(b))
    for earlier in _AXES[: _AXES.index(axis)]:
        number = b.compute("udiv", I32, number, b.state(f"block_{earlier}", 4))
    return b.compute("urem", I32, number, b.state(f"block_{axis}", 4))


def _launch_value(b: Builder, what: str, axis: str) -> Node:
    """As an i64, by the name that the device library gives it."""
    match what:
        case "local_id":
            return b.resize(_thread_id(b, axis), I32, 64)
        case "global_size":
            return b.compute("mul", I64, b.state(f"grid_{axis}"), b.state(f"block_{axis}"))
        case "global_id":
            first = b.compute("mul", I64, b.state(f"group_{axis}"), b.state(f"block_{axis}"))
            return b.compute("add", I64, first, _launch_value(b, "local_id", axis))
    return b.state(f"{_STATE_FIELDS[what]}_{axis}")


_STATE_FIELDS = {"group_id": "group", "local_size": "block", "num_groups": "grid"}
_REGISTERS = {
    "workitem.id": "local_id",
    "workgroup.id": "group_id",
    "cluster.id": "group_id",  # Launches have no clusters, so each workgroup is its own.
    "workgroup.dim": "local_size",
    "grid.dim": "num_groups",
}


@rule(*(f"amdgcn.{register}.{axis}" for register in _REGISTERS for axis in _AXES))
def read_register(b: Builder, i: Instruction) -> Node:
    value = _launch_value(b, _REGISTERS[i.name.removeprefix("amdgcn.")[:-2]], i.name[-1])
    return b.resize(value, I64, i.result.bits)


@rule(*(f"__ockl_get_{what}" for what in (*_STATE_FIELDS, "local_id", "global_size", "global_id")))
def read_library_size(b: Builder, i: Instruction) -> Node:
    what = i.name.removeprefix("__ockl_get_")
    value = const(int("id" not in what), 8)
    for number, axis in enumerate(_AXES):
        value = b.select(b.compare("eq", I32, i.args[0], number), _launch_value(b, what, axis), value)
    return b.resize(value, I64, i.result.bits)


@rule("amdgcn.wavefrontsize")
def read_wave_size(b: Builder, i: Instruction) -> Node:
    return const(b.mode.lanes, i.result.size)


@rule("amdgcn.wave.id")
def read_wave_id(b: Builder, i: Instruction) -> Node:
    return _wave_number(b)


@rule("__ockl_lane_u32")
def read_lane_id(b: Builder, i: Instruction) -> Node:
    return lane_number(b)


@rule("amdgcn.implicitarg.ptr amdgcn.dispatch.ptr")
def read_launch_block(b: Builder, i: Instruction) -> Node:
    kind = i.name.split(".")[1]
    name = "the dispatch packet" if kind == "dispatch" else "the implicit arguments"
    return b.allocate(
        kind, 64, lambda: Allocation(name, Space.GLOBAL, IMPLICIT_SIZE, writable=False, filled=kind)
    )


# Hints.

_HINTS = (
    "s.nop s.sleep s.setprio sched.barrier sched.group.barrier iglp.opt wave.barrier flat.prefetch "
    "global.prefetch s.wait.dscnt s.wait.expcnt s.wait.storecnt s.wait.tensorcnt s.wait.kmcnt s.wait.samplecnt "
    "s.wait.bvhcnt s.sleep.var s.wakeup.barrier s.setprio.inc.wg s.prefetch.data s.buffer.prefetch.data "
    "s.dcache.inv s.dcache.inv.vol s.dcache.wb s.dcache.wb.vol buffer.wbinvl1 buffer.wbinvl1.vol "
    "s.incperflevel s.decperflevel s.ttracedata s.ttracedata.imm"
)


@rule("assume lifetime.start lifetime.end invariant.end prefetch donothing sideeffect")
@rule("experimental.noalias.scope.decl", *(f"amdgcn.{name}" for name in _HINTS.split()))
def read_hint(b: Builder, i: Instruction) -> None:
    """Each access is complete before the next instruction, so these change nothing."""


def _tick(f: Function, r: Registers) -> None:
    worker = Place(f).worker
    worker.clock += _TICKS_PER_READING
    r.results[0].address.store(worker.clock)


@rule("readcyclecounter readsteadycounter amdgcn.s.memtime amdgcn.s.memrealtime __ockl_cyclectr_u64")
@rule("__ockl_steadyctr_u64")
def read_clock(b: Builder, i: Instruction) -> Node:
    """It measures nothing, and only goes up, so that a loop that waits for it ends."""
    return b.first(b.call(effect(_tick)._replace(results=(I64,))))


@rule("invariant.start is.constant")
def read_nothing_known(b: Builder, i: Instruction) -> Node:
    return const(0, i.result.size)


@rule("amdgcn.endpgm")
def read_end(b: Builder, i: Instruction) -> None:
    b.block = Block()


# Printing and failing.


@rule("trap debugtrap ubsantrap __assert_fail")
def read_trap(b: Builder, i: Instruction) -> None:
    stated = i.op.attrs.get("lanewise.message")
    message = f"an assertion failed: {stated.value}" if stated else "the kernel trapped"
    if i.name == "__assert_fail":
        variable = b.allocation_at(i.args[0])
        text = variable.data.partition(b"\0")[0] if variable else b""
        message = f"an assertion failed: {text.decode(errors='replace')}"
    b.fail(message)


def _print(b: Builder, words: list[Node]) -> None:
    b.block.add(Node(Opcode.PAUSE, [b.join(words)], 0, Status.PRINTING, b.site("print", len(words))))


@rule("__ockl_printf_begin __ockl_fprintf_stderr_begin")
def read_message_start(b: Builder, i: Instruction) -> Node:
    handle = const(0, 8)
    b.messages[handle] = []
    return handle


@rule("__ockl_printf_append_string_n __ockl_printf_append_args")
def read_message_part(b: Builder, i: Instruction) -> Node:
    if i.args[0] not in b.messages:
        raise Refusal("its message does not come straight from __ockl_printf_begin")
    words = b.messages[i.args[0]]
    words += i.args[1:2] if "string" in i.name else i.args[2 : 2 + i.constant(1)]
    if i.constant(-1):
        _print(b, words)
    return i.args[0]


@rule("printf")
def read_printf(b: Builder, i: Instruction) -> Node:
    def word(value: Node, shape: Shape) -> Node:
        if shape.kind == "int":
            return b.resize(value, shape, 64)
        return value if shape == _DOUBLE else b.compute("fpext", shape, value, result=_DOUBLE)

    _print(b, [word(value, i.shape(position)) for position, value in enumerate(i.args)])
    return const(0, 4)
