"""Instructions that combine a wave's lanes, or turn lanes into the bits of a mask and back."""

from __future__ import annotations

from lanewise.simulator.emitter import Function
from lanewise.simulator.graph.moves import lanes_with_bits
from lanewise.simulator.graph.nodes import Call, Node
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.cross_lane import first_active_lane, scalar_operand
from lanewise.simulator.instructions.elementwise import evaluate
from lanewise.simulator.instructions.helper_calls import call_helper
from lanewise.simulator.instructions.instruction import (
    Instruction,
    Refusal,
)
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.meaning import Helper, Registers


@meaning("amdgcn.ballot")
def ballot(b: Builder, i: Instruction) -> Node:
    i.expect_sizes([1], [8 if i.result.size == 8 else 4])
    call = Call(Helper(_collect_bits, (False,)), pinned=True, shadow=Helper(_collect_bits, (True,)))
    return b.first(call_helper(b, i, call))


# LLVM's numbers for its predicates.
_FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true"
_INTEGER_PREDICATES = "eq ne ugt uge ult ule sgt sge slt sle"


@meanings(
    {
        "amdgcn.fcmp": dict(enumerate(_FLOAT_PREDICATES.split())),
        "amdgcn.icmp": dict(enumerate(_INTEGER_PREDICATES.split(), 32)),
    }
)
def lanes_comparing(b: Builder, i: Instruction, predicates: dict[int, str]) -> Node:
    if i.immediate(2) not in predicates:
        raise Refusal(f"{i.immediate(2)} is no predicate")
    flag = b.compare(predicates[i.immediate(2)], i.shape(), i.arg(0), i.arg(1))
    return b.value("amdgcn.ballot", flag, result=i.result)


def _collect_bits(f: Function, r: Registers, shadows: bool) -> None:
    bits = (r.shadows if shadows else r.operands)[0].read().cmp("ne", 0).bitcast(f"i{r.lanes}")
    r.results[0].write((bits.to("i64") & r.exec).to(r.results[0].shape.element))


_INTEGER_REDUCTIONS = {name: name for name in ("add", "sub", "and", "or", "xor", "umin", "umax")}
_INTEGER_REDUCTIONS |= {"min": "smin", "max": "smax"}
_FLOAT_REDUCTIONS = {"fadd": "fadd", "fsub": "fsub", "fmin": "minnum", "fmax": "maxnum"}


@meanings(
    {f"amdgcn.wave.reduce.{name}": how for name, how in (_INTEGER_REDUCTIONS | _FLOAT_REDUCTIONS).items()}
)
def wave_reduction(b: Builder, i: Instruction, operation: str) -> Node:
    i.expect_sizes([i.result.size, 4], [i.result.size])
    on_floats = operation in _FLOAT_REDUCTIONS.values()
    if i.result.count > 1 or (i.result.kind == "int") == on_floats:
        raise i.wrong_types("one float" if on_floats else "one integer")
    call = Call(Helper(_reduce, (operation,)), pinned=True, shadow=Helper(_reduce_shadows))
    return b.first(call_helper(b, i, call, (0,)))


def _reduce(f: Function, r: Registers, name: str) -> None:
    """Lowest lane first, as LLVM's loop goes. A difference starts from zero."""
    data, shape = r.operands[0], r.operands[0].shape
    first = data.at(first_active_lane(f, r)).load(shape.element)
    total = f.variable(
        evaluate(name, [f.const(first.type, 0), first], shape, shape) if "sub" in name else first
    )
    with f.each_bit(r.exec & r.exec - 1) as lane:
        total.set(evaluate(name, [total.get(), data.at(lane).load(first.type)], shape, shape))
    r.results[0].address.store(total.get())


def _reduce_shadows(f: Function, r: Registers) -> None:
    tainted = (lanes_with_bits(r.shadows[0]) & r.exec).any()
    r.results[0].address.store(tainted.to(f"i{8 * r.results[0].shape.size}", signed=True))


@meaning("amdgcn.inverse.ballot")
def inverse_ballot(b: Builder, i: Instruction) -> Node:
    i.expect_sizes([b.target.wave // 8], [1])
    return call_helper(b, i, Call(Helper(_deal_bits), pinned=True))


def _deal_bits(f: Function, r: Registers) -> None:
    r.results[0].write(r._replace(exec=scalar_operand(f, r, r.operands[0])).active().to("i8"))


@meanings({"amdgcn.mbcnt.lo": 0, "amdgcn.mbcnt.hi": 32})
def mbcnt(b: Builder, i: Instruction, first: int) -> Node:
    i.expect_sizes([4, 4], [4])
    return call_helper(b, i, Call(Helper(_count_lower_lanes, (first,))))


def _count_lower_lanes(f: Function, r: Registers, first: int) -> None:
    mask, base = (slot.read("i32") for slot in r.operands)
    lower = f.const("i32", [(1 << lane) - 1 >> first for lane in range(r.lanes)])
    r.results[0].write(f.math("ctpop", mask & lower) + base)
