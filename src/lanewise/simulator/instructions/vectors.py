"""The elements of vectors."""

from __future__ import annotations

from functools import reduce

from lanewise.simulator.graph import moves
from lanewise.simulator.graph.nodes import I64, Call, Node, assemble, const
from lanewise.simulator.instructions.builder import Builder, splat
from lanewise.simulator.instructions.instruction import (
    Instruction,
    Refusal,
)
from lanewise.simulator.instructions.registry import meaning, meanings
from lanewise.simulator.meaning import Helper

_REDUCTIONS = {
    name: name for name in ["add", "mul", "and", "or", "xor", "smax", "smin", "umax", "umin", "fadd", "fmul"]
}
_REDUCTIONS |= {"fmax": "maxnum", "fmin": "minnum", "fmaximum": "maximum", "fminimum": "minimum"}


def _past_the_end(b: Builder, i: Instruction, position: int) -> Node:
    index, count = b.resize(i.arg(position), i.shape(position), 64), i.shape().count
    is_past = (
        const(index.bits >= count, 1) if index.constant is not None else b.compare("uge", I64, index, count)
    )
    return b.doubt(is_past, "a value from indexing past the end of a vector", "poison")


@meaning("extractelement")
def element(b: Builder, i: Instruction) -> Node:
    (vector, index), shape = i.args, i.shape()
    if index.constant is not None or shape.count == 1:
        size = shape.element_size
        value = b.slice(vector, min(index.constant or 0, shape.count - 1) * size, size)
    else:
        call = Call(Helper(moves.extract_element), (shape, I64), (i.result,), scalars=(1,), moves=(0,))
        value = b.call(call, vector, b.resize(index, i.shape(1), 64))
    return b.doubted(value, _past_the_end(b, i, 1))


def _replaced(b: Builder, vector: Node, part: Node, start: int) -> Node:
    end = start + part.size
    return b.add(assemble([(vector, 0, start), (part, 0, part.size), (vector, end, vector.size - end)]))


@meaning("insertelement")
def new_element(b: Builder, i: Instruction) -> Node:
    (vector, value, index), shape = i.args, i.shape()
    if index.constant is not None or shape.count == 1:
        changed = _replaced(b, vector, value, min(index.constant or 0, shape.count - 1) * value.size)
    else:
        call = Call(
            Helper(moves.insert_element), (shape, i.shape(1), I64), (shape,), scalars=(2,), moves=(0, 1)
        )
        changed = b.call(call, vector, value, b.resize(index, i.shape(2), 64))
    return b.doubted(changed, _past_the_end(b, i, 2))


@meaning("vector.extract")
def subvector(b: Builder, i: Instruction) -> Node:
    return b.slice(i.args[0], _start_of_part(i, 1, i.result.size), i.result.size)


@meaning("vector.insert")
def new_subvector(b: Builder, i: Instruction) -> Node:
    return _replaced(b, i.args[0], i.args[1], _start_of_part(i, 2, i.args[1].size))


def _start_of_part(i: Instruction, position: int, size: int) -> int:
    if (start := i.immediate(position) * i.result.element_size) + size > i.args[0].size:
        raise Refusal("the part reaches past the end of the vector")
    return start


@meaning("vector.reverse")
def reversal(b: Builder, i: Instruction) -> Node:
    return b.join(b.elements(i.args[0], i.shape())[::-1])


@meaning(*(f"vector.interleave{ways}" for ways in range(2, 9)))
def interleaving(b: Builder, i: Instruction) -> Node:
    return b.join([each for group in zip(*(b.elements(arg, i.shape()) for arg in i.args)) for each in group])


@meanings({f"vector.deinterleave{ways}": ways for ways in range(2, 9)})
def deinterleaving(b: Builder, i: Instruction, ways: int) -> tuple[Node, ...]:
    elements = b.elements(i.args[0], i.shape())
    return tuple([b.join(elements[way::ways]) for way in range(ways)])


@meaning("stepvector")
def steps(b: Builder, i: Instruction) -> Node:
    return b.join(
        [const(step % (1 << i.result.bits), i.result.element_size) for step in range(i.result.count)]
    )


@meaning("experimental.cttz.elts")
def first_nonzero(b: Builder, i: Instruction) -> Node:
    """LLVM asks this when it has vectorised a loop that exits early."""
    shape, element = i.shape(), i.shape()._replace(count=1)
    first = splat(shape.count, i.result)
    for position, value in reversed(list(enumerate(b.elements(i.args[0], shape)))):
        first = b.select(b.compare("ne", element, value, 0), splat(position, i.result), first)
    return first


@meaning("experimental.vector.extract.last.active")
def last_flagged(b: Builder, i: Instruction) -> Node:
    """And this, when it has vectorised a loop that assigns under a condition."""
    values, flags, last = i.args
    for value, flag in zip(b.elements(values, i.shape()), b.elements(flags, i.shape(1))):
        last = b.select(flag, value, last)
    return last


@meanings({f"vector.reduce.{name}": operation for name, operation in _REDUCTIONS.items()})
def reduction(b: Builder, i: Instruction, operation: str) -> Node:
    terms = [*i.args[:-1], *b.elements(i.args[-1], i.shape(-1))]
    return reduce(lambda total, term: b.compute(operation, i.result, total, term), terms)
