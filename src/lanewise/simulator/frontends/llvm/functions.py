"""Reads a kernel, inlining its calls, and hands each instruction to its meaning."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import prod

from lanewise.abi.signature import KernelSignature
from lanewise.dialects.llvm.aggregates import ExtractValue, InsertValue, ShuffleVector
from lanewise.dialects.llvm.arithmetic import Freeze, Select
from lanewise.dialects.llvm.calls import Call, InlineAsm
from lanewise.dialects.llvm.constants import Constant, Placeholder
from lanewise.dialects.llvm.intrinsics import Assume
from lanewise.dialects.llvm.memory import Alloca, GetElementPtr, Load, Store
from lanewise.dialects.llvm.symbols import AddressOf, Func
from lanewise.ir.attributes import StringAttr
from lanewise.ir.core import Op, Region
from lanewise.ir.diagnostics import CompileError, Error
from lanewise.ir.symbols import Symbols
from lanewise.ir.types import Type
from lanewise.passes.check.mark_accesses import ARRAY_NAME
from lanewise.passes.transform.isolate_device_code import passed_through
from lanewise.program import Promises
from lanewise.simulator.frontends.llvm import structure
from lanewise.simulator.frontends.llvm.arguments import read_arguments
from lanewise.simulator.frontends.llvm.assembly import read_assembly
from lanewise.simulator.frontends.llvm.body import Body
from lanewise.simulator.frontends.llvm.call_graph import MAX_CALL_DEPTH, TOO_DEEP, CallGraph
from lanewise.simulator.frontends.llvm.constants import constant_value
from lanewise.simulator.frontends.llvm.recursion import Recursion
from lanewise.simulator.frontends.llvm.stack import STACK_INTRINSICS, Stack, private_array, stacked_arrays
from lanewise.simulator.frontends.llvm.translation import translate
from lanewise.simulator.frontends.llvm.values import Tree, as_node, grow, is_aggregate, leaves
from lanewise.simulator.frontends.llvm.variables import address_of
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.nodes import Block, Node, Opcode, const, raw
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import Refusal
from lanewise.simulator.state import Mode
from lanewise.target import Target

_MAX_OPS = 300_000
Returns = list[tuple[Block, Tree]]  # the blocks that return, each with its value

_LARGEST_CLUSTER = 16


class Reader(Builder):
    def __init__(self, target: Target, mode: Mode, promises: Promises) -> None:
        super().__init__(target, mode, promises)
        self.symbols = Symbols()
        self.stacked: set[Op] = set()
        self.stack: Stack | None = None
        self.recursion: Recursion | None = None

    def read_kernel(self, kernel: Func, signature: KernelSignature) -> None:
        self.location = kernel.location
        self.site()
        try:
            self.calls = calls = CallGraph(kernel, self.symbols, self.target)
            if calls.size > _MAX_OPS:
                raise Refusal(f"with its calls inlined, it has more than {_MAX_OPS:,} ops")
            arguments = read_arguments(self, kernel, signature)
        except Refusal as refusal:
            raise self.refused(f"'{signature.name}'", refusal) from None
        self.stacked = {op for each in calls.callees for op in stacked_arrays(each, each in calls.recursive)}
        self.stack = Stack(self) if self.stacked or calls.recursive else None
        self.flushed, self.cluster = _flushed_widths(kernel), _cluster_size(kernel)
        self.read_region(kernel.regions[0], arguments)

    def refused(self, name: str, refusal: Refusal) -> Error:
        message = f"the simulator cannot run {name}: {refusal.reason}"
        return CompileError(message, self.full_location(), help=refusal.help)

    def read_region(self, region: Region, arguments: list[Tree]) -> Returns:
        """Go on from the current block."""
        return Body(self, region, arguments, self.block).read()

    def block_with(self, types: Sequence[Type]) -> tuple[Block, list[Tree]]:
        """A new block, and its arguments."""
        block = Block()
        return block, [
            grow(type, lambda shape: block.add(Node(Opcode.PHI, (), shape.size))) for type in types
        ]

    def jump_with(self, target: Block, values: Sequence[Tree]) -> None:
        self.jump(target, [node for value in values for node in leaves(value)])

    def read_op(self, op: Op, args: list[Tree]) -> Tree:
        if (value := self._read_structure(op, args)) is not None:
            return value
        if isinstance(op, Call) and (value := self._read_call(op, args)) is not None:
            return value
        if isinstance(message := op.attrs.get("lanewise.message"), StringAttr):
            self.fail(f"an assertion failed: {message.value}")
            return ()
        instruction = translate(op, args)
        if instruction.name in STACK_INTRINSICS:
            return STACK_INTRINSICS[instruction.name](self, instruction) or ()
        return self.run(instruction) or ()

    def _read_structure(self, op: Op, args: list[Tree]) -> Tree | None:
        """None for an op that is an instruction or a call."""
        match op:
            case Constant():
                return constant_value(op.attrs["value"], op.results[0].type)
            case GetElementPtr():
                return structure.element_address(self, op, args)
            case Placeholder() if op.name == "llvm.mlir.zero":
                return grow(op.results[0].type, lambda shape: const(0, shape.size))
            case Placeholder():
                return grow(op.results[0].type, lambda shape: self.poison(shape.size))
            case Assume() if op.op_bundle_operands:
                return structure.assumed(self, op, args)
            case ExtractValue():
                return structure.member_at(args[0], op.position)
            case InsertValue():
                return structure.with_member(args[0], op.position, args[1])
            case ShuffleVector():
                return structure.shuffled(self, op, args)
            case AddressOf():
                return address_of(self, op)
            case Alloca():
                return private_array(self, op, as_node(args[0]))
            case InlineAsm():
                return read_assembly(self, op, args)
            case Freeze() if isinstance(args[0], tuple):
                return args[0]
            case Select() if isinstance(args[1], tuple):
                return structure.selected(self, as_node(args[0]), args[1], args[2])
            case Load() if is_aggregate(op.results[0].type):
                return structure.load_members(
                    structure.place_of_aggregate(self, op, args[0]), op.results[0].type
                )
            case Store() if is_aggregate(op.operands[0].type):
                structure.store_members(
                    structure.place_of_aggregate(self, op, args[1]), args[0], op.operands[0].type
                )
                return ()
        return None

    # Calls.

    def _read_call(self, call: Call, args: list[Tree]) -> Tree | None:
        """None for a call of an instruction."""
        if call.callee is None:
            return self._call_pointer(call, as_node(args[0]), args[1:])
        if isinstance(array := call.attrs.get(ARRAY_NAME), StringAttr):
            self.event(
                Event(Moment.INDICES), *map(as_node, args), site=self.site(array.value, len(args) // 2)
            )
            return ()
        callee = self.symbols.lookup(call, call.callee)
        defined = self.calls.definition(callee) if isinstance(callee, Func) else None
        if isinstance(defined, Refusal):
            raise defined
        return self._call_function(call, defined, args) if defined else None

    def _call_function(self, call: Call, callee: Func, arguments: list[Tree]) -> Tree:
        if len(self.callers) > MAX_CALL_DEPTH:
            raise Refusal(TOO_DEEP)
        if self.recursion and callee in self.calls.recursive:
            return self.recursion.call(callee, arguments)
        outer, self.recursion = self.recursion, None
        self.callers.append(call.location)
        if self.stack and callee in self.calls.recursive:
            self.recursion = recursion = Recursion(self, self.stack)
            result = recursion.call(callee, arguments)
            recursion.finish()
        else:
            top = self.stack.top.get() if self.stack else None
            result = self._merged(call, self.read_region(callee.regions[0], arguments))
            if self.stack and top:
                self.stack.top.set(top)
        self.location, self.recursion = self.callers.pop(), outer
        return result

    def _call_pointer(self, call: Call, address: Node, arguments: list[Tree]) -> Tree:
        returns = []
        for callee in self.calls.targets(call):
            number = self.calls.address_of(callee)
            self.block, otherwise = self.branch(self.compare("eq", raw(address.size), address, number))
            result = self._call_function(call, callee, arguments)
            returns.append((self.block, result))
            self.block = otherwise
        self.fail("the kernel calls through a pointer that names no function of this type")
        return self._merged(call, returns)

    def _merged(self, call: Call, returns: Returns) -> Tree:
        """Go on where these blocks meet."""
        if len(returns) == 1:
            self.block, value = returns[0]
            return value
        after, results = self.block_with([result.type for result in call.results])
        for self.block, value in returns:
            self.jump_with(after, [value])
        self.block = after
        return results[0] if results else ()


def _cluster_size(kernel: Func) -> list[int]:
    """Zeros mean no clusters, and 1024s that the launch chooses, which here is none."""
    sizes = [
        int(size) for size in re.findall("[0-9]{1,4}", passed_through(kernel, "amdgpu-cluster-dims") or "")
    ]
    return sizes if len(sizes) == 3 and 0 < prod(sizes) <= _LARGEST_CLUSTER else [1, 1, 1]


def _flushed_widths(kernel: Func) -> set[int]:
    def mode(name: str) -> str | None:
        stated = kernel.attrs.get(name.replace("-", "_"))
        return stated.value if isinstance(stated, StringAttr) else passed_through(kernel, name)

    others = mode("denormal-fp-math") or "ieee"
    single = mode("denormal-fp-math-f32") or others
    modes = {16: others, 32: single, 64: others}
    return {bits for bits, words in modes.items() if set(words.split(",")) == {"preserve-sign"}}
