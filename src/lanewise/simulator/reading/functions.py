"""Reads a kernel's control flow, inlining every call, and hands each other op to its rule."""

from __future__ import annotations

import ctypes
from collections import Counter
from functools import cache
from typing import Any

from lanewise.abi.signature import KernelSignature
from lanewise.dialects.llvm.intrinsic_call import stems
from lanewise.ir.cfg import reverse_postorder
from lanewise.ir.core import Op, Region, Value
from lanewise.ir.diagnostics import CompileError, Error, unexpected
from lanewise.ir.symbols import Symbols
from lanewise.simulator import checks
from lanewise.simulator.graph import Block, Node, const, raw
from lanewise.simulator.reading import arithmetic, buffers, memory, system, vectors  # noqa: F401
from lanewise.simulator.reading.builder import (
    RULES,
    Builder,
    Instruction,
    Refusal,
    Tree,
    packed_size,
    shape_of,
    shapes_of,
)
from lanewise.simulator.reading.meanings import read_meaning
from lanewise.simulator.state import Mode, Worker
from lanewise.target import Target

_MAX_OPS = 300_000
_MAX_CALL_DEPTH = 100
_TOO_DEEP = f"calls are nested more than {_MAX_CALL_DEPTH} deep"


class Reader(Builder):
    def __init__(self, target: Target, mode: Mode) -> None:
        super().__init__(target, mode)
        self.symbols = Symbols()
        self.inlined_sizes: dict[Op, int] = {}

    def read_kernel(self, kernel: Op, signature: KernelSignature) -> None:
        self.op = kernel
        self.site()
        try:
            if self.inlined_size(kernel, ()) > _MAX_OPS:
                raise Refusal(f"with its calls inlined, it has more than {_MAX_OPS:,} ops")
            shapes = [shape_of(argument.type) for argument in kernel.regions[0].entry.args]
        except Refusal as refusal:
            raise self.refused(f"'{signature.name}'", refusal) from None
        arguments = []
        for shape, slot in zip(shapes, signature.slots):
            start, words = ctypes.sizeof(Worker) + slot.offset, raw(packed_size(shape))
            step = words.element_size
            parts = [
                self.prologue.add(Node("state", (), step, start + at)) for at in range(0, words.size, step)
            ]
            arguments.append(self.from_bytes(self.join(parts), shape))
        self.read_region(kernel.regions[0], arguments)

    def inlined_size(self, function: Op, callers: tuple[Op, ...]) -> int:
        if function not in self.inlined_sizes:
            ops = [op for block in function.regions[0].blocks for op in block.ops]
            size, path = len(ops), (*callers, function)
            for call in (op for op in ops if op.name == "llvm.call" and op.callee):
                callee = self.symbols.lookup(call, call.callee)
                if callee in path:
                    self.op = call
                    raise Refusal(f"'{call.callee}' is recursive", "write the recursion as a loop")
                if len(path) > _MAX_CALL_DEPTH:
                    raise Refusal(_TOO_DEEP)
                size += self.inlined_size(callee, path)
            self.inlined_sizes[function] = size
        return self.inlined_sizes[function]

    def refused(self, name: str, refusal: Refusal) -> Error:
        reason, help, *_ = *refusal.args, None
        return CompileError(f"the simulator cannot run {name}: {reason}", self.location(), help=help)

    def read_region(self, region: Region, arguments: list[Tree]) -> list[tuple[Block, Tree]]:
        """Go on from the current block. Returns the blocks that return, each with its value."""
        return _Body(self, region, arguments).read()

    def inline(self, call: Op, callee: Op, arguments: list[Tree]) -> Tree:
        if len(self.callers) > _MAX_CALL_DEPTH:
            raise Refusal(_TOO_DEEP)
        self.callers.append(call)
        returns = self.read_region(callee.regions[0], arguments)
        self.op = self.callers.pop()
        if len(returns) == 1:
            self.block, value = returns[0]
            return value
        after, result = self.block_taking(shapes_of(call.results[0].type) if call.results else [])
        for self.block, value in returns:
            self.jump(after, value)
        self.block = after
        return result

    def read_op(self, op: Op, args: list[Tree]) -> Tree:
        name = op.name
        if name == "llvm.call":
            if op.callee is None:
                raise Refusal("it calls through a pointer", "call the function by name")
            name, callee = op.callee, self.symbols.lookup(op, op.callee)
            if callee.regions[0].blocks:
                return self.inline(op, callee, args)
        elif name == "llvm.call_intrinsic":
            name = op.intrin
        key = name if op.name == "llvm.call" else _rule_name(name)
        if key not in RULES:
            return read_meaning(self, Instruction(name, op, args))
        if intrinsic := getattr(op, "intrinsic", None):
            for position, attribute in intrinsic.immediates:
                args.insert(position, const(op.attrs[attribute].value if attribute in op.attrs else 0, 4))
        return RULES[key](self, Instruction(key, op, args))


@cache
def _rule_name(name: str) -> str:
    """`add`, `fma` and `amdgcn.s.barrier`, whether written as an op or as an intrinsic with its types."""
    name = name.replace("rocdl.", "amdgcn.").replace("_", ".").removeprefix("llvm.")
    if name in ("intr.trunc", "trunc") or name.startswith("trunc."):
        return "trunc" if name == "trunc" else "ftrunc"
    return next((stem for stem in stems(name.removeprefix("intr.")) if stem in RULES), name)


class _Body:
    """One inlined copy of a region."""

    def __init__(self, reader: Reader, region: Region, arguments: list[Tree]) -> None:
        self.b, self.order = reader, reverse_postorder(region)
        self.values: dict[Value, Tree] = dict(zip(region.entry.args, arguments))
        self.blocks: dict[Any, Block] = {region.entry: reader.block}
        self.entries = Counter(successor for block in self.order for successor in block.successors)
        self.returns: list[tuple[Block, Tree]] = []

    def read(self) -> list[tuple[Block, Tree]]:
        b, values = self.b, self.values
        for block in self.order:
            b.block = self.blocks[block]
            for op in block.ops:
                b.op = op
                try:
                    args = [values[operand] for operand in op.operands]
                    value = self.terminate(op, args) if op.terminator else b.read_op(op, args)
                except Refusal as refusal:
                    callee = op.attrs.get("callee") or op.attrs.get("intrin")
                    raise b.refused(callee.value if callee else op.name, refusal) from None
                except Error:
                    raise
                except Exception as failure:
                    raise unexpected(
                        failure, op.location, f"preparing '{op.name}' for the simulator"
                    ) from failure
                if op.results:
                    values[op.results[0]] = value
        return self.returns

    def terminate(self, op: Op, args: list[Tree]) -> None:
        b = self.b
        passed = [args[op.successor_slice(position)] for position in range(len(op.successors))]
        if op.name == "llvm.return":
            self.returns.append((b.block, args[0] if args else ()))
        elif op.name == "llvm.unreachable":
            b.effect(checks.effect(checks.trap), label="the kernel reached code that is marked unreachable")
        elif op.name == "llvm.cond_br":
            b.block.condition, b.block.site = args[0], b.site()
            for successor, values in zip(op.successors, passed):
                self.jump(successor, values)
        else:
            numbers = op.numbers if op.name == "llvm.switch" else ()
            for number, successor, values in zip(numbers, op.successors[1:], passed[1:]):
                b.block, otherwise = b.branch(b.compare("eq", shape_of(op.operands[0].type), args[0], number))
                self.jump(successor, values)
                b.block = otherwise
            self.jump(op.successors[0], passed[0])

    def jump(self, successor: Any, values: list[Tree]) -> None:
        b = self.b
        if self.entries[successor] == 1:
            self.values.update(zip(successor.args, values))
            self.blocks[successor] = Block() if b.block.condition else b.block
            if b.block.condition:
                b.jump(self.blocks[successor])
            return
        if successor not in self.blocks:
            self.blocks[successor], phis = b.block_taking([shapes_of(arg.type) for arg in successor.args])
            self.values.update(zip(successor.args, phis))
        b.jump(self.blocks[successor], values)
