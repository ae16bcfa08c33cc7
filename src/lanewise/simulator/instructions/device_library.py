"""What HIP's headers call in OCKL: votes, integer functions, and reductions and barriers beyond the wave."""

from __future__ import annotations

from functools import reduce

from lanewise.simulator.graph.effects import Ordering, Scope
from lanewise.simulator.graph.nodes import I1, I32, I64, Node, const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.ids import AXES, grid_size, lane_number, thread_number
from lanewise.simulator.instructions.instruction import GLOBAL, LDS, Instruction, Outcome
from lanewise.simulator.instructions.pointers import Pointer, pointer
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.meaning import Shape
from lanewise.simulator.plan import Allocation
from lanewise.simulator.state import Intent, Space

_ALL_ORDERED = Ordering(acquires=True, releases=True)


@meanings(
    {
        "@__ockl_mul24_i32": "amdgcn.mul.i24",
        "@__ockl_mul24_u32": "amdgcn.mul.u24",
        **{f"@__ockl_clz_u{bits}": "ctlz" for bits in (8, 16, 32, 64)},
        **{f"@__ockl_ctz_u{bits}": "cttz" for bits in (8, 16, 32, 64)},
        **{f"@__ockl_popcount_u{bits}": "ctpop" for bits in (32, 64)},
    }
)
def synonym(b: Builder, i: Instruction, name: str) -> Outcome:
    return b.run(i._replace(name=name))


@meanings(
    {
        f"@__ockl_{name}": f"amdgcn.{name}"
        for name in ["fdot2", "sdot2", "udot2", "sdot4", "udot4", "sdot8", "udot8"]
    }
)
def dot(b: Builder, i: Instruction, name: str) -> Node:
    """The flag that asks to saturate need not be a constant here."""
    clamped, plain = (b.value(name, *i.args[:3], flag, result=i.result) for flag in (1, 0))
    return b.select(i.arg(3), clamped, plain)


@meanings({f"@__ockl_mul_hi_{sign}{bits}": sign == "i" for sign in "iu" for bits in (32, 64)})
def high_product(b: Builder, i: Instruction, signed: bool) -> Node:
    shape, wide = i.result, Shape("int", 2 * i.result.bits)
    product = b.compute("mul", wide, *(b.resize(arg, shape, wide.bits, signed) for arg in i.args))
    return b.resize(b.compute("lshr", wide, product, shape.bits), wide, shape.bits)


@meaning("@__ockl_sadd_u32")
def add_difference(b: Builder, i: Instruction) -> Node:
    x, y, total = i.args
    difference = b.compute("sub", I32, b.compute("umax", I32, x, y), b.compute("umin", I32, x, y))
    return b.compute("add", I32, difference, total)


@meaning("@__ockl_atomic_add_noret_f32")
def add_to_memory(b: Builder, i: Instruction) -> None:
    pointer(b, i, 0).update("fadd", i.shape(1), i.arg(1))


# Votes.


def _lanes_where(b: Builder, flag: Node) -> Node:
    return b.value("amdgcn.ballot", flag, result=I64)


@meanings({"@__ockl_wfany_i32": "ne", "@__ockl_wfall_i32": "eq"})
def vote(b: Builder, i: Instruction, predicate: str) -> Node:
    """Some lane's value is not zero, or no lane's is zero."""
    lanes = _lanes_where(b, b.compare(predicate, I32, i.arg(0), 0))
    return b.resize(b.compare(predicate, I64, lanes, 0), I1, i.result.bits)


@meaning("@__ockl_activelane_u32")
def rank_among_active(b: Builder, i: Instruction) -> Node:
    lower = b.compute("sub", I64, b.compute("shl", I64, 1, b.resize(lane_number(b), I32, 64)), 1)
    active = _lanes_where(b, const(1, 1))
    return b.resize(b.compute("ctpop", I64, b.compute("and", I64, active, lower)), I64, 32)


# Beyond the wave.


@meanings(
    {f"@__ockl_wgred_{name}_i32": (name, start) for name, start in (("add", 0), ("or", 0), ("and", -1))}
)
def workgroup_reduction(b: Builder, i: Instruction, how: tuple[str, int]) -> Node:
    operation, start = how
    address = b.allocate("reduction", 32, lambda: Allocation("the device library's LDS", Space.LDS, 4))
    total, is_first = Pointer(b, address, LDS), b.compare("eq", I32, thread_number(b), 0)
    total.access(4, Intent.WRITE, const(start, 4), mask=is_first)
    b.emit("amdgcn.barrier")
    Pointer(b, address, LDS, ordering=Ordering(Scope.WORKGROUP)).update(operation, I32, i.arg(0))
    b.emit("amdgcn.barrier")
    result = total.access(4, Intent.READ)
    b.emit("amdgcn.barrier")
    return result


def _meet_across_workgroups(b: Builder, arrives: Node, members: Node) -> None:
    """Lanes in which `arrives` is set count as one member each, and wait for the others."""
    address = b.allocate("arrivals", 64, lambda: Allocation("the grid's barrier", Space.GLOBAL, 4))
    arrivals = Pointer(b, address, GLOBAL, ordering=Ordering())
    with b.when(arrives):
        ticket = arrivals.update("add", I32, const(1, 4))
        start = b.compute("sub", I32, ticket, b.compute("urem", I32, ticket, members))
        b.wait_until(
            lambda: b.compare(
                "uge", I32, b.compute("sub", I32, arrivals.access(4, Intent.READ), start), members
            )
        )


@meaning("amdgcn.ds.gws.barrier")
def global_wave_barrier(b: Builder, i: Instruction) -> None:
    """Its first operand is the number of waves less one."""
    is_first = b.compare("eq", I32, rank_among_active(b, i), 0)
    _meet_across_workgroups(b, is_first, b.compute("add", I32, i.arg(0), 1))


@meaning("@__ockl_grid_sync")
def grid_barrier(b: Builder, i: Instruction) -> None:
    groups = reduce(lambda x, y: b.compute("mul", I64, x, y), (grid_size(b, axis) for axis in AXES))
    b.emit("amdgcn.barrier")
    b.emit("fence", ordering=_ALL_ORDERED)
    _meet_across_workgroups(b, b.compare("eq", I32, thread_number(b), 0), b.resize(groups, I64, 32))
    b.emit("fence", ordering=_ALL_ORDERED)
    b.emit("amdgcn.barrier")


@meaning("@__ockl_grid_is_valid")
def grid_is_valid(b: Builder, i: Instruction) -> Node:
    """Every launch here is a cooperative one."""
    return const(1, i.result.size)
