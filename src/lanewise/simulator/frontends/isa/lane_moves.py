"""The moves that registers need, each steered by a uniform value."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.simulator.emitter import Function
from lanewise.simulator.graph.nodes import I1, I32, I64, Call, Node, raw
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.meaning import Helper, Registers

CHOICES = 32


def deal(b: Builder, lanes: Node) -> Node:
    """Each lane's bit, as a flag."""
    return b.call(Call(Helper(_deal), (I64,), (I1,), scalars=(0,)), lanes)


def blend(b: Builder, lanes: Node, new: Node, old: Node) -> Node:
    shape = raw(new.size)
    return b.call(
        Call(Helper(_blend), (I64, shape, shape), (shape,), scalars=(0,), moves=(1, 2)), lanes, new, old
    )


def pick(b: Builder, index: Node, otherwise: Node, choices: Sequence[Node]) -> Node:
    """One of `CHOICES` words. Only that one is read."""
    count = len(choices) + 2
    call = Call(Helper(_pick), (I32,) * count, (I32,), scalars=(0,), moves=tuple(range(1, count)))
    return b.call(call, index, otherwise, *choices)


def _in_lanes(r: Registers) -> Registers:
    return r._replace(exec=r.operands[0].address.load("i64"))


def _deal(f: Function, r: Registers) -> None:
    r.results[0].write(_in_lanes(r).active().to("i8"))


def _blend(f: Function, r: Registers) -> None:
    words = r.results[0].shape.size // 4
    step = r.lanes if words <= 2 else 16 if words <= 8 else 2
    with f.loop(r.lanes, step) as first:
        new, old = (slot.part(first, step).read("i32") for slot in r.operands[1:])
        chosen = r._replace(lanes=step, exec=_in_lanes(r).exec >> first).active()
        r.results[0].part(first, step).write(chosen.repeat(words).select(new, old))


def _pick(f: Function, r: Registers) -> None:
    index, chosen = r.operands[0].address.load("i32"), r.operands[1]
    for number, choice in enumerate(r.operands[2:]):
        chosen = chosen._replace(address=index.cmp("eq", number).select(choice.address, chosen.address))
    r.results[0].write(chosen.read())
