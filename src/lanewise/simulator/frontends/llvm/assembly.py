"""Inline assembly. Its text is lifted as machine code, unless it is empty or a trap, which need no assembler."""

from __future__ import annotations

import re

from lanewise.dialects.llvm.calls import InlineAsm
from lanewise.dialects.llvm.types import StructType
from lanewise.ir.types import Type
from lanewise.simulator.frontends.llvm.values import Tree, as_node, shape_of
from lanewise.simulator.graph.nodes import raw
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.descriptors import pack_descriptor
from lanewise.simulator.instructions.instruction import Descriptor, Refusal


def read_assembly(b: Builder, op: InlineAsm, args: list[Tree]) -> Tree:
    text = re.sub(r"(;|//).*", "", op.asm_string).strip()
    if not text or re.fullmatch(r"s_trap \w+", text):
        if text:
            b.emit("trap")
        return _tied_results(op, args) if op.results else ()
    from lanewise.simulator.frontends.isa.inline_assembly import Input, Statement

    inputs = [
        Input(pack_descriptor(b, value, False), raw(16))
        if isinstance(value, Descriptor)
        else Input(as_node(value), shape_of(operand.type))
        for value, operand in zip(args, op.operands)
    ]
    outputs = [shape_of(member) for result in op.results for member in _members(result.type)]
    results = Statement(b, op.asm_string, op.constraints, inputs, outputs).run()
    return results[0] if op.results and not isinstance(op.results[0].type, StructType) else tuple(results)


def _members(type: Type) -> list[Type]:
    return list(type.members) if isinstance(type, StructType) else [type]


def _tied_results(op: InlineAsm, args: list[Tree]) -> Tree:
    """An empty text only picks registers. Each result is the operand whose constraint is that result's number."""
    constraints = [word for word in op.constraints.split(",") if not word.startswith(("=", "~"))]
    positions, type = {word: at for at, word in enumerate(constraints[: len(args)])}, op.results[0].type
    results = []
    for number, member in enumerate(_members(type)):
        position = positions.get(str(number))
        if position is None or op.operands[position].type is not member:
            raise Refusal(f"its result {number} is not tied to an operand of the same type")
        results.append(args[position])
    return tuple(results) if isinstance(type, StructType) else results[0]
