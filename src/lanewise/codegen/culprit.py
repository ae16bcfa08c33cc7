"""Finds the op that LLVM fails on, which its own messages do not say."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import FuncType
from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Op
from lanewise.ir.diagnostics import CompileError
from lanewise.ir.dialect import op_class
from lanewise.ir.symbols import Symbols, symbol_name
from lanewise.llvmir.writer import write_llvm

_PROBE = "lanewise.probe."
_CONSTANTS = ("llvm.mlir.constant", "llvm.mlir.zero", "llvm.mlir.addressof")


def find_culprit(module: Op, compile: Callable[[str], object]) -> tuple[Op, CompileError] | None:
    """The first global or instruction that fails by itself, found by halving, and how it fails."""

    def failure_of(ops: list[Op]) -> CompileError | None:
        try:
            compile(write_llvm(_probe_module(module, ops)))
        except CompileError as error:
            return error
        return None

    instructions: dict[object, Op] = {}
    for op in filter(_is_instruction, module.walk()):
        instructions.setdefault(_shape(op), op)
    suspects = [op for op in module.regions[0].entry.ops if op.name == "llvm.mlir.global"]
    suspects += instructions.values()
    if not suspects or not failure_of(suspects):
        return None
    while half := len(suspects) // 2:
        suspects = suspects[:half] if failure_of(suspects[:half]) else suspects[half:]
    return (suspects[0], failure) if (failure := failure_of(suspects)) else None


def _is_instruction(op: Op) -> bool:
    in_function = op.parent_op and op.parent_op.name == "llvm.func"
    return bool(in_function) and not op.terminator and op.name not in _CONSTANTS


def _shape(op: Op) -> tuple[object, ...]:
    values = (*op.operands, *op.results)
    return op.name, *op.attrs.items(), *(value.constant or value.type for value in values)


def _probe_module(module: Op, suspects: list[Op]) -> Op:
    """A function for each instruction, beside the globals under suspicion and what they all refer to."""
    symbols = Symbols().of(module)
    parts = [
        _probe(op, f"{_PROBE}{n}") if _is_instruction(op) else op.clone() for n, op in enumerate(suspects)
    ]
    present = set(map(symbol_name, parts))
    for part in parts:
        for op in part.walk():
            name = getattr(op.attrs.get("callee") or op.attrs.get("global_name"), "value", None)
            if name in symbols and name not in present:
                present.add(name)
                parts.append(_stand_in(symbols[name]))
    body = Block()
    for part in parts:
        body.append(part)
    return op_class("builtin.module").build(body=body)


def _stand_in(symbol: Op) -> Op:
    if not isinstance(symbol, Func):
        return symbol.clone()
    return Func.build(sym_name=symbol.sym_name, function_type=symbol.function_type)


def _probe(op: Op, name: str) -> Op:
    """A function that takes the op's operands, but for constants, and returns its result."""
    b, mapping = Builder(Block()), {}
    for value in op.operands:
        if isinstance(value.owner, Op) and value.owner.name in _CONSTANTS:
            mapping[value] = b.insert(value.owner.clone()).results[0]
        else:
            mapping[value] = b.block.add_argument(value.type)
    results = b.insert(op.clone(mapping)).results
    b.llvm.return_(*results)
    type = FuncType(*(tuple(value.type for value in values) for values in (b.block.args, results)))
    return Func.build(sym_name=name, function_type=type, body=b.block)
