"""Reads the ops whose meaning is in `simulator.instructions`."""

from __future__ import annotations

from lanewise.dialects.llvm.intrinsic_call import stems
from lanewise.simulator.emitter import Function
from lanewise.simulator.frontends.llvm.builder import (
    Builder,
    Instruction,
    Refusal,
    Tree,
    leaves,
    shape_of,
    shapes_of,
)
from lanewise.simulator.frontends.llvm.float_modes import flushed
from lanewise.simulator.graph import moves
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.nodes import Call, effect, raw
from lanewise.simulator.instructions.registry import find_meaning
from lanewise.simulator.meaning import Helper, Registers, Use
from lanewise.simulator.state import Place, Tally, element


def _count_execution(f: Function, r: Registers) -> None:
    place = Place(f)
    element(place.worker.pointer("tallies"), place.site.to("i64"), Tally).executions += 1


def read_meaning(b: Builder, instruction: Instruction) -> Tree:
    name, op, args = instruction
    if op.name == "llvm.call_intrinsic" and not name.startswith("llvm.amdgcn."):
        name = [*stems(name)][-1].replace("llvm.", "llvm.intr.", 1)
    if not (describe := find_meaning(name)) or not op.results:
        raise Refusal("it has no model of it")
    operands = tuple([shape_of(operand.type) for operand in op.operands])
    results = tuple(leaves(shapes_of(op.results[0].type)))
    constants = tuple([argument.constant for argument in args])
    meaning = describe(Use(op, name, b.target, not b.mode.exact, operands, results, constants, b.saturates))
    if meaning.matrix:
        b.event(Event(Moment.WHOLE_WAVE), site=b.site(meaning.matrix))
    if meaning.matrix and b.mode.counting:
        b.call(effect(_count_execution), site=b.site(meaning.matrix))
    taken = range(len(args)) if meaning.operands is None else meaning.operands
    call = Call(
        meaning.helper,
        tuple([operands[position] for position in taken]),
        results,
        pinned=meaning.crosses_lanes,
        effect=bool(meaning.fault),
        moves=meaning.moves,
        shadow=meaning.shadow,
        in_place=meaning.in_place,
        weight=meaning.weight,
    )
    site = b.site(meaning.fault) if meaning.fault else 0
    if not name.startswith(("rocdl.", "llvm.amdgcn.")):  # The libraries' functions follow the kernel's mode.
        args = [flushed(b, argument, shape) for argument, shape in zip(args, operands)]
        if len(results) == 1:
            return flushed(b, b.call(call, *args), results[0])
    value = b.call(call, *(args[position] for position in taken), site=site)
    if len(results) == 1:
        return b.first(value) if meaning.uniform else value
    parts, preceding = [], 0
    for shape in results:
        helper = Helper(moves.part, (preceding,))
        parts.append(b.call(Call(helper, (raw(value.size),), (raw(shape.size),), moves=(0,)), value))
        preceding += shape.size
    return tuple(parts)
