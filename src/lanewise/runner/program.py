"""Runs `@main`, and serves what it asks for."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from lanewise.abi.arguments import Pointer, Slots
from lanewise.dialects import func
from lanewise.dialects.gpu import host as gpu
from lanewise.dialects.gpu.launch import LaunchFunc
from lanewise.dialects.memref import storage
from lanewise.dialects.vector.host import Print
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.diagnostics import Error
from lanewise.ir.symbols import Symbols, symbol_name
from lanewise.ir.types import FloatType, MemRefType, ranked
from lanewise.passes.transform import gpu_kernel_outlining
from lanewise.program import ModuleProgram, Program, load
from lanewise.runner import library, printing
from lanewise.runner.memory import Memory, Origin
from lanewise.runner.requests import ENTRY, WORD, is_signed, make_requests
from lanewise.runner.values import Call, MemRef, element_bytes
from lanewise.simulator.launch.hosting import load_host
from lanewise.target import Target

Simulate = Callable[..., None]
"""`lw.simulate`, with the options that all launches share."""


def run_program(source: str, target: Target, simulate: Simulate, timeout: float | None, cache: bool) -> None:
    program = load(source, target)
    module = program.module()
    while len(ops := module.regions[0].entry.ops) == 1 and ops[0].name == module.name:
        module = ops[0]
    gpu_kernel_outlining.run(module)
    runner = _Runner(program, module, target, simulate, timeout)
    host_code = ModuleProgram(module, f"{program.fingerprint} host", verified=True)
    host = load_host(host_code, ENTRY, target, timeout, cache)
    runner.memory = Memory(host)
    host.run(runner.serve)


class _Runner:
    memory: Memory

    def __init__(
        self, program: Program, module: Op, target: Target, simulate: Simulate, timeout: float | None
    ) -> None:
        self.target, self.simulate = target, simulate
        self.deadline = timeout and time.monotonic() + timeout
        self.device_code: dict[str | None, Program] = {}
        body = module.regions[0].entry
        for op in [op for op in body.ops if op.symbol_table]:
            body.ops.remove(op)
            (alone := Block()).append(op)
            holder = type(module).build(body=alone, location=op.location)
            self.device_code[symbol_name(op)] = ModuleProgram(
                holder, f"{program.fingerprint} {symbol_name(op)}", True
            )
        functions = Symbols().of(module)
        self.requests = make_requests(module, target)
        self.functions = {
            op.callee: library.function_called(op, callee)
            for op in (request.op for request in self.requests)
            if isinstance(op, func.Call) and isinstance(callee := functions[op.callee], func.Func)
        }
        for op in (request.op for request in self.requests):
            if isinstance(op, LaunchFunc) and op.kernel.value not in self.device_code:
                raise op.error(
                    "launches a kernel that is already a binary", help="run the program it was made from"
                )
            if isinstance(op, LaunchFunc) and op.cluster_size_x:
                raise op.error("has clusters, which a host program cannot launch here")

    def serve(self, number: int, mailbox: int) -> None:
        request = self.requests[number]
        self.memory.location = request.op.location
        if words := self.answer(Call(request, mailbox, self.memory), request.op):
            self.memory.span(mailbox, WORD * len(words))[:] = np.array(words, np.int64).view(np.uint8)

    def answer(self, call: Call, op: Op) -> Sequence[int] | None:
        memory = self.memory
        match op:
            case func.Call():
                return self.functions[op.callee](call, op)
            case storage.Allocation():
                return _allocate(call, op, op.result, Origin(op.name))
            case gpu.Alloc():
                return _allocate(call, op, op.memref, Origin.DEVICE, op.host_shared)
            case storage.Dealloc() | gpu.Dealloc():
                origin = Origin.DEVICE if isinstance(op, gpu.Dealloc) else Origin.HEAP
                memory.free(call.memref(op.memref).allocated, origin)
            case gpu.Registration():
                allocation, _ = memory.find(call.memref(op.value).aligned, from_host=True)
                allocation.is_on_device = op.name == "gpu.host_register" or allocation.origin is Origin.DEVICE
            case gpu.Memcpy():
                source, target = call.memref(op.src), call.memref(op.dst)
                if source.sizes != target.sizes:
                    raise call.fault(
                        f"copies the sizes {list(source.sizes)} to the sizes {list(target.sizes)}"
                    )
                call.elements(target, writes=True)[...] = call.elements(source)
            case gpu.Memset():
                elements = call.elements(call.memref(op.dst), writes=True)
                elements[...] = np.frombuffer(call.parts(op.value)[0], elements.dtype)[0]
            case Print():
                library.write(_printed(call, op))
            case LaunchFunc():
                self.launch(call, op)
            case _ if call.request.opens_scope:
                memory.scopes.append([])
            case _:
                memory.end_scope()
        return None

    def launch(self, call: Call, op: LaunchFunc) -> None:
        whole: list[bytes | Pointer] = []
        bare: list[bytes | Pointer] = []
        for position, operand in enumerate(op.kernel_operands):
            values = [
                self.memory.for_kernel(address, f"argument {position}")
                if part.is_pointer and (address := int.from_bytes(data, "little"))
                else data
                for part, data in zip(call.request.operands[operand], call.parts(operand))
            ]
            whole += values
            bare += values[1:2] if isinstance(operand.type, MemRefType) else values
        grid, block = (
            tuple(call.integer(size) for size in op.sizes(level) if size) for level in ("grid", "block")
        )
        try:
            self.simulate(
                self.device_code[op.kernel.value],
                Slots(whole, bare),
                kernel=op.kernel.nested[-1],
                grid=grid,
                block=block,
                lds_bytes=call.integer(size) if (size := op.dynamic_shared_memory_size) else 0,
                timeout=self.deadline and max(self.deadline - time.monotonic(), 1e-3),
            )
        except Error as error:
            if error.location is None:
                error.location = op.location
            elif error.location is not op.location:
                error.related += ((op.location, "the kernel was launched here"),)
            raise


def _allocate(
    call: Call, op: storage.Allocation | gpu.Alloc, result: Value, origin: Origin, is_shared: bool = False
) -> list[int]:
    type, dynamic = ranked(result.type), map(call.integer, op.dynamic_sizes)
    sizes = tuple(next(dynamic) if size is None else size for size in type.shape)
    if min(sizes, default=0) < 0:
        raise call.fault(f"is given the sizes {list(sizes)}")
    stated, offset = type.strides_and_offset or ((), 0)
    strides = tuple(prod(sizes[n + 1 :]) if each is None else each for n, each in enumerate(stated))
    count = prod(sizes) and (offset or 0) + 1 + sum((size - 1) * each for size, each in zip(sizes, strides))
    address = call.memory.allocate(origin, count * element_bytes(type), element_bytes(type), is_shared)
    return MemRef(type, address, address, offset or 0, sizes, strides).words()


def _printed(call: Call, op: Print) -> str:
    if op.source is None:
        return printing.PUNCTUATION[op.punctuation] if op.text is None else op.text
    type, rows = op.source.type, call.parts(op.source)
    dtype = "f8" if isinstance(type.element, FloatType) else "i8" if is_signed(type.element) else "u8"
    values = np.array([np.frombuffer(row, dtype, type.shape[-1] if type.shape else 1) for row in rows])
    if ENTRY in op.attrs and dtype == "f8":  # The result of @main
        return f"{values.item():e}\n"
    shape = type.shape or ((1,) if type is not type.element else ())
    return printing.vector(values.reshape(shape).tolist()) + printing.PUNCTUATION[op.punctuation]
