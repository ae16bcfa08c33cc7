"""Inline assembly: only waits, barriers and traps, which MLIR and kernels spell this way, and empty text."""

from __future__ import annotations

import re

from lanewise.dialects.llvm.calls import InlineAsm
from lanewise.dialects.llvm.types import StructType
from lanewise.simulator.frontends.llvm.values import Tree
from lanewise.simulator.instructions.barriers import PACKED_COUNTERS, meet, wait
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import Refusal


def read_assembly(b: Builder, op: InlineAsm, args: list[Tree]) -> Tree:
    lines = [line.partition(";")[0].strip() for line in op.asm_string.splitlines()]
    for line in filter(None, lines):
        if op.results or not re.match(r"s_(barrier$|waitcnt |nop |setprio |trap )", line):
            raise Refusal(f"it has no assembler for {line!r}", "use the rocdl op or the intrinsic")
        for field, count in re.findall(r"(vm|lgkm)cnt\((\d+)\)", line):
            wait(b, PACKED_COUNTERS[field], int(count))
        if line == "s_barrier":
            meet(b)
        if line.startswith("s_trap"):
            b.emit("trap")
    return _tied_results(op, args) if op.results else ()


def _tied_results(op: InlineAsm, args: list[Tree]) -> Tree:
    """An empty text only picks registers. Each result is the operand whose constraint is that result's number."""
    constraints = [word for word in op.constraints.split(",") if not word.startswith(("=", "~"))]
    positions, type = {word: at for at, word in enumerate(constraints[: len(args)])}, op.results[0].type
    results = []
    for number, member in enumerate(type.members if isinstance(type, StructType) else [type]):
        position = positions.get(str(number))
        if position is None or op.operands[position].type is not member:
            raise Refusal(f"its result {number} is not tied to an operand of the same type")
        results.append(args[position])
    return tuple(results) if isinstance(type, StructType) else results[0]
