"""Reads the blocks and branches of one function."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from lanewise.dialects.llvm.branches import Switch
from lanewise.ir import core
from lanewise.ir.cfg import reverse_postorder
from lanewise.ir.core import Op, Region, Value
from lanewise.ir.diagnostics import Error, unexpected
from lanewise.simulator.frontends.llvm.translation import spelling
from lanewise.simulator.frontends.llvm.values import (
    Tree,
    as_node,
    shape_of,
)
from lanewise.simulator.graph.nodes import Block
from lanewise.simulator.instructions.instruction import Refusal

if TYPE_CHECKING:
    from lanewise.simulator.frontends.llvm.functions import Reader


class Body:
    """One inlined copy of a region."""

    def __init__(self, reader: Reader, region: Region, arguments: list[Tree], entry: Block) -> None:
        self.b, self.order = reader, reverse_postorder(region)
        self.values: dict[Value, Tree] = dict(zip(region.entry.args, arguments))
        self.blocks: dict[core.Block, Block] = {region.entry: entry}
        self.entries = Counter(successor for block in self.order for successor in block.successors)
        self.returns: list[tuple[Block, Tree]] = []

    def define(self, value: Value, tree: Tree) -> None:
        self.values[value] = tree

    def use(self, value: Value) -> Tree:
        return self.values[value]

    def read(self) -> list[tuple[Block, Tree]]:
        """Returns the blocks that return, each with its value."""
        b = self.b
        for block in self.order:
            b.block = self.blocks[block]
            for argument in block.args:
                self.define(argument, self.values[argument])
            for op in block.ops:
                b.location = op.location
                try:
                    args = list(map(self.use, op.operands))
                    if op.terminator:
                        self.terminate(op, args)
                    else:
                        value = b.read_op(op, args)
                except Refusal as refusal:
                    raise b.refused(spelling(op), refusal) from None
                except Error:
                    raise
                except Exception as failure:
                    raise unexpected(
                        failure, op.location, f"preparing '{op.name}' for the simulator"
                    ) from failure
                if op.results:
                    self.define(op.results[0], value)
        return self.returns

    def terminate(self, op: Op, args: list[Tree]) -> None:
        b = self.b
        passed = [args[op.successor_slice(position)] for position in range(len(op.successors))]
        if op.name == "llvm.return":
            self.returns.append((b.block, args[0] if args else ()))
        elif op.name == "llvm.unreachable":
            b.fail("the kernel reached code that is marked unreachable")
        elif op.name == "llvm.cond_br":
            b.block.condition, b.block.site = as_node(args[0]), b.site()
            for successor, values in zip(op.successors, passed):
                self.jump(successor, values)
        else:
            numbers = op.numbers if isinstance(op, Switch) else ()
            for number, successor, values in zip(numbers, op.successors[1:], passed[1:]):
                b.block, otherwise = b.branch(
                    b.compare("eq", shape_of(op.operands[0].type), as_node(args[0]), number)
                )
                self.jump(successor, values)
                b.block = otherwise
            self.jump(op.successors[0], passed[0])

    def jump(self, successor: core.Block, values: list[Tree]) -> None:
        b = self.b
        if self.entries[successor] == 1:
            self.values.update(zip(successor.args, values))
            self.blocks[successor] = Block() if b.block.condition else b.block
            if b.block.condition:
                b.jump(self.blocks[successor])
            return
        if successor not in self.blocks:
            self.blocks[successor], phis = b.block_with([arg.type for arg in successor.args])
            self.values.update(zip(successor.args, phis))
        b.jump_with(self.blocks[successor], values)
