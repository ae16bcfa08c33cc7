"""Reads a kernel, inlining its calls, and hands each other op to its rule."""

from __future__ import annotations

from functools import cache

from lanewise.abi.signature import KernelSignature
from lanewise.dialects.llvm.intrinsic_call import stems
from lanewise.ir.core import Op, Region
from lanewise.ir.diagnostics import CompileError, Error
from lanewise.ir.symbols import Symbols
from lanewise.simulator.frontends.llvm import arithmetic, barriers, buffers, memory, system, vectors  # noqa: F401
from lanewise.simulator.frontends.llvm.arguments import read_arguments
from lanewise.simulator.frontends.llvm.body import Body
from lanewise.simulator.frontends.llvm.builder import (
    RULES,
    Builder,
    Instruction,
    Refusal,
    Tree,
    shapes_of,
)
from lanewise.simulator.frontends.llvm.call_graph import MAX_CALL_DEPTH, TOO_DEEP, CallGraph
from lanewise.simulator.frontends.llvm.float_modes import flushed_widths
from lanewise.simulator.frontends.llvm.meanings import read_meaning
from lanewise.simulator.frontends.llvm.recursion import Recursion
from lanewise.simulator.frontends.llvm.stack import Stack, stacked_arrays
from lanewise.simulator.graph.nodes import Block, Node, const, raw
from lanewise.simulator.state import Mode
from lanewise.target import Target

_MAX_OPS = 300_000


class Reader(Builder):
    def __init__(self, target: Target, mode: Mode) -> None:
        super().__init__(target, mode)
        self.symbols = Symbols()
        self.stacked: set[Op] = set()
        self.stack: Stack | None = None
        self.recursion: Recursion | None = None

    def read_kernel(self, kernel: Op, signature: KernelSignature) -> None:
        self.op, self.is_imported = kernel, kernel.c_conv == "amdgpu_kernelcc"
        self.site()
        try:
            self.calls = calls = CallGraph(kernel, self.symbols)
            if calls.size > _MAX_OPS:
                raise Refusal(f"with its calls inlined, it has more than {_MAX_OPS:,} ops")
            arguments = read_arguments(self, kernel, signature)
        except Refusal as refusal:
            raise self.refused(f"'{signature.name}'", refusal) from None
        self.stacked = {op for each in calls.callees for op in stacked_arrays(each, each in calls.recursive)}
        self.stack = Stack(self) if self.stacked or calls.recursive else None
        self.flushed = flushed_widths(kernel)
        self.read_region(kernel.regions[0], arguments)

    def refused(self, name: str, refusal: Refusal) -> Error:
        reason, help, *_ = *refusal.args, None
        return CompileError(f"the simulator cannot run {name}: {reason}", self.location(), help=help)

    def read_region(self, region: Region, arguments: list[Tree]) -> list[tuple[Block, Tree]]:
        """Go on from the current block. Returns the blocks that return, each with its value."""
        return Body(self, region, arguments, self.block).read()

    def call_function(self, call: Op, callee: Op, arguments: list[Tree]) -> Tree:
        if len(self.callers) > MAX_CALL_DEPTH:
            raise Refusal(TOO_DEEP)
        if self.recursion and callee in self.calls.recursive:
            return self.recursion.call(callee, arguments)
        outer, self.recursion = self.recursion, None
        self.callers.append(call)
        if self.stack and callee in self.calls.recursive:
            self.recursion = recursion = Recursion(self, self.stack)
            result = recursion.call(callee, arguments)
            recursion.finish()
        else:
            top = self.stack.top.get() if self.stack else None
            result = self.merged(call, self.read_region(callee.regions[0], arguments))
            if self.stack and top:
                self.stack.top.set(top)
        self.op, self.recursion = self.callers.pop(), outer
        return result

    def call_pointer(self, call: Op, address: Node, arguments: list[Tree]) -> Tree:
        returns = []
        for callee in self.calls.targets(call):
            number = self.calls.addressed.index(callee) + 1
            self.block, otherwise = self.branch(self.compare("eq", raw(address.size), address, number))
            result = self.call_function(call, callee, arguments)
            returns.append((self.block, result))
            self.block = otherwise
        self.fail("the kernel calls through a pointer that names no function of this type")
        return self.merged(call, returns)

    def merged(self, call: Op, returns: list[tuple[Block, Tree]]) -> Tree:
        """Go on where these blocks meet."""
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
                return self.call_pointer(op, args[0], args[1:])
            name, callee = op.callee, self.symbols.lookup(op, op.callee)
            if callee.regions[0].blocks:
                return self.call_function(op, callee, args)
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
