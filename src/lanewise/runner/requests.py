"""Turns a module's host code into a kernel of one thread, in which ops that need the runtime are requests.

A request writes the parts of its operands to a mailbox, stops, and then reads the parts of its results there.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lanewise.dialects import func
from lanewise.dialects.builtin import f64
from lanewise.dialects.gpu import host
from lanewise.dialects.gpu.launch import AsyncToken, LaunchFunc
from lanewise.dialects.llvm.layout import size_of
from lanewise.dialects.llvm.types import PointerType
from lanewise.dialects.memref import storage
from lanewise.dialects.memref.hints import AllocaScope
from lanewise.dialects.vector.host import Print
from lanewise.ir.attributes import UNIT
from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.diagnostics import CompileError
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.symbols import Symbols
from lanewise.ir.types import FloatType, FunctionType, IntegerType, MemRefType, Type, i8, i64
from lanewise.passes.lower.conversion.calls import Convention
from lanewise.passes.lower.conversion.kernel_rewriter import KernelRewriter
from lanewise.passes.lower.conversion.types import address_space
from lanewise.simulator.plan import REQUEST
from lanewise.target import Target

ENTRY = "lanewise.main"
WORD = 8

rules = RuleSet()


class Part(NamedTuple):
    start: int
    size: int
    is_pointer: bool


class Request(NamedTuple):
    op: Op
    operands: dict[Value, list[Part]]
    opens_scope: bool = False
    """For a function or an `alloca_scope`, which asks at its start and at its end."""


class _Rewriter(KernelRewriter):
    def __init__(self, target: Target) -> None:
        super().__init__(rules, target)
        self.requests: list[Request] = []


def make_requests(module: Op, target: Target) -> list[Request]:
    """In place, on a module without device code."""
    _add_entry(module)
    (b := _Rewriter(target)).run(module)
    return b.requests


def _add_entry(module: Op) -> None:
    main = Symbols().of(module).get("main")
    if not isinstance(main, func.Func) or not main.body.blocks:
        raise CompileError(
            "there is no func.func @main to run", module.location, help="to launch a kernel, give its --grid"
        )
    if main.function_type.inputs or len(main.function_type.results) > 1:
        raise main.error("must take no arguments, and give at most one result")
    b = Builder(Block(), main.location)
    for result in b.func.call([], callee="main", types=main.function_type.results).results:
        b.vector.print(result, attrs={ENTRY: UNIT})
    b.func.return_([])
    fields = {"function_type": FunctionType((), ()), "attrs": {"gpu.kernel": UNIT}, "location": main.location}
    module.regions[0].entry.append(func.Func.build(sym_name=ENTRY, body=b.block, **fields))


def _ask(
    op: Op, b: _Rewriter, operands: dict[Value, Sequence[Value]], opens_scope: bool = False
) -> list[Value]:
    """`operands` holds the parts of each. Tokens mean nothing, as every request is done at once."""
    convention, layout, end = Convention(b, bare=False), {}, 0
    for operand, parts in operands.items():
        layout[operand] = [
            Part((end := end + _room(part.type)) - _room(part.type), size_of(part.type), _is_pointer(part))
            for part in parts
        ]
    results = [] if op.regions else op.results
    types = [result.type for result in results if result.type is not AsyncToken()]
    wanted = [part for type in types for part in convention.part_types(type)]
    mailbox = b.stack_slot(i64, b.index_constant(max(end // WORD, len(wanted), 1)))
    for operand, parts in operands.items():
        for part, place in zip(parts, layout[operand]):
            b.llvm.store(part, b.gep(mailbox, i8, place.start), alignment=1)
    b.call(REQUEST, None, b.i64(len(b.requests)), b.llvm.ptrtoint(mailbox, type=i64))
    b.requests.append(Request(op, layout, opens_scope))
    loaded = iter([b.llvm.load(b.gep(mailbox, i64, n), type=type) for n, type in enumerate(wanted)])
    return [
        b.llvm.mlir_zero(type=b.types[AsyncToken()])
        if result.type is AsyncToken()
        else convention.gather(loaded, result.type)
        for result in results
    ]


def _room(type: Type) -> int:
    return size_of(type) + -size_of(type) % WORD


def _is_pointer(part: Value) -> bool:
    return isinstance(part.type, PointerType)


def _ask_plainly(op: Op, b: _Rewriter) -> list[Value]:
    spread = Convention(b, bare=False).spread
    values = [value for value in op.operands if value.type is not AsyncToken()]
    return _ask(op, b, {value: spread(b.lowered(value), value.type) for value in values})


@rules.rule
def ask_runtime(
    op: host.Memcpy | host.Memset | host.Dealloc | host.Registration | LaunchFunc, b: _Rewriter
) -> list[Value]:
    return _ask_plainly(op, b)


@rules.rule
def ask_for_memory(op: host.Alloc | storage.Allocation | storage.Dealloc, b: _Rewriter) -> list[Value]:
    for type in (result.type for result in op.results):
        if isinstance(type, MemRefType) and address_space(type) > 1:
            raise op.error(f"cannot allocate {type} in host code", help="leave out the memory space")
    return _ask_plainly(op, b)


@rules.rule
def skip(op: host.Wait | host.SetDefaultDevice, b: _Rewriter) -> list[Value]:
    return [b.llvm.mlir_zero(type=b.types[AsyncToken()]) for _ in op.results]


@rules.rule
def ask_library(op: func.Call, b: _Rewriter) -> list[Value] | None:
    callee = b.symbols.of(b.table)[op.callee]
    return None if callee.regions[0].blocks else _ask_plainly(op, b)


@rules.rule
def ask_to_print(op: Print, b: _Rewriter) -> list[Value]:
    """Each element goes as an i64 or an f64."""
    if (source := op.source) is None:
        return _ask(op, b, {})
    element, wide = source.type.element, source
    if isinstance(element, FloatType):
        wide = source if element is f64 else b.arith.extf(source, type=source.type.with_element(f64))
    elif b.types[element].bits not in range(1, 65) or not isinstance(b.types[element], IntegerType):
        raise op.error(f"cannot print {source.type}", help="it takes floats, and integers of up to 64 bits")
    rows = b.rows(b.lowered(wide), wide.type)
    if not isinstance(element, FloatType):
        rows = [b.resize(row, row.type.with_element(i64), is_signed(element)) for row in rows]
    return _ask(op, b, {source: rows})


def is_signed(type: Type) -> bool:
    return isinstance(type, IntegerType) and type.bits > 1 and not type.text.startswith("u")


@rules.rule
def mark_stack(op: func.Func | AllocaScope, b: _Rewriter) -> Op | None:
    """What `memref.alloca` gives is freed where its scope ends."""
    if not any(inner.name == "memref.alloca" for inner in op.walk()):
        return None
    with b.inside(op.regions[0].entry, at_start=True):
        _ask(op, b, {}, opens_scope=True)
    for block in op.regions[0].blocks:
        if not block.successors:
            last = block.ops.pop()
            with b.inside(block):
                _ask(op, b, {})
            block.append(last)
    return op
