"""Lowers functions, calls and returns to the llvm dialect."""

from __future__ import annotations

from lanewise.dialects.func import Call, CallIndirect, Constant, Func, FunctionReturn
from lanewise.dialects.llvm.symbols import AddressOf
from lanewise.dialects.llvm.symbols import Func as LlvmFunc
from lanewise.dialects.llvm.types import FuncType, ptr
from lanewise.ir.attributes import UNIT
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import MemRefType, UnrankedMemRefType
from lanewise.passes.lower.conversion.calls import Convention, convert_function, is_kernel
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import stated_index_bits

rules = RuleSet()
C_INTERFACE = "llvm.emit_c_interface"


def run(op: Op, *, index_bitwidth: int = 0, use_bare_ptr_memref_call_conv: bool = False) -> None:
    LlvmRewriter(
        rules, index_bits=index_bitwidth or stated_index_bits(op), bare_pointers=use_bare_ptr_memref_call_conv
    ).run(op)


def _convention(b: LlvmRewriter, function: Op) -> Convention:
    """In the kernel ABI, bare pointers are a promise to the launcher, so they concern only kernels."""
    if b.kernel_abi:
        return Convention(b, b.bare_pointers and is_kernel(function))
    return Convention(b, b.bare_pointers or "llvm.bareptr" in function.attrs)


@rules.rule
def lower_function(op: Func, b: LlvmRewriter) -> Op:
    convention = _convention(b, op)
    function = convert_function(convention, op, dict(op.attrs))
    if linkage := function.attrs.pop("llvm.linkage", None):
        function.attrs["linkage"] = linkage
    if C_INTERFACE in op.attrs and not convention.bare and not b.kernel_abi:
        _add_c_interface(convention, op, function)
    return function


@rules.named("func.return")
def lower_return(op: FunctionReturn, b: LlvmRewriter) -> Op | None:
    function = op.parent_op
    if not isinstance(function, LlvmFunc):
        return None
    if any(isinstance(value.type, UnrankedMemRefType) for value in op.operands):
        raise op.error(
            "cannot return an unranked memref", help="return a ranked one, and cast it in the caller"
        )
    convention = _convention(b, function)
    values = [convention.returned(value) for value in op.operands]
    if len(values) > 1:
        values = [b.aggregate(function.function_type.results[0], [((n,), v) for n, v in enumerate(values)])]
    return b.llvm.return_(*values)


@rules.rule
def lower_call(op: Call, b: LlvmRewriter) -> list[Value]:
    callee = b.symbols.of(b.table)[op.callee]
    if is_kernel(callee):
        raise op.error(f"calls the kernel @{op.callee}", help="move the shared code to a function")
    return _call(op, _convention(b, callee), op.callee)


@rules.rule
def lower_function_value(op: Constant, b: LlvmRewriter) -> Value:
    return b.llvm.mlir_addressof(global_name=op.value, type=ptr)


@rules.rule
def lower_indirect_call(op: CallIndirect, b: LlvmRewriter) -> Op | list[Value]:
    callee = b.lowered(op.callee)
    if b.optimizes and isinstance(callee.owner, AddressOf):
        types = [result.type for result in op.results]
        return b.func.call(op.arguments, callee=callee.owner.global_name, types=types)
    return _call(op, Convention(b, b.bare_pointers and not b.kernel_abi), None, callee)


def _call(op: Call | CallIndirect, convention: Convention, name: str | None, *address: Value) -> list[Value]:
    b, types = convention.b, [result.type for result in op.results]
    arguments = [part for value in op.arguments for part in convention.spread(b.lowered(value), value.type)]
    values = b.llvm.call([*address, *arguments], callee=name, types=convention.result_types(types)).results
    if len(types) > 1:
        values = [b.member(values[0], position) for position in range(len(types))]
    return [convention.received(value, type) for value, type in zip(values, types)]


def _add_c_interface(convention: Convention, op: Func, function: LlvmFunc) -> None:
    """`_mlir_ciface_name` takes memrefs, and gives structs, through pointers. One calls the other."""
    b, source = convention.b, op.function_type
    indirect = [isinstance(type, MemRefType | UnrankedMemRefType) for type in source.inputs]
    inputs = [ptr if by_pointer else b.types[type] for type, by_pointer in zip(source.inputs, indirect)]
    results = function.function_type.results
    returns_struct = bool(results) and results[0].text.startswith("!llvm.struct")
    type = FuncType((ptr, *inputs), ()) if returns_struct else FuncType(tuple(inputs), results)
    name = f"_mlir_ciface_{op.sym_name}"
    wrapper = LlvmFunc.build(
        sym_name=name, function_type=type, sym_visibility=op.sym_visibility, attrs={C_INTERFACE: UNIT}
    )
    b.insert(wrapper)
    if op.arg_attrs:
        wrapper.arg_attrs = ({}, *op.arg_attrs) if returns_struct else op.arg_attrs
    if function.body.blocks:
        _call_from_c(convention, op, function, wrapper, indirect)
    else:
        _call_into_c(convention, op, function, wrapper, indirect)


def _call_from_c(
    convention: Convention, op: Func, function: LlvmFunc, wrapper: LlvmFunc, indirect: list[bool]
) -> None:
    b, entry = convention.b, wrapper.body.append(Block(wrapper.function_type.inputs))
    outputs = len(entry.args) - len(indirect)
    with b.inside(entry):
        arguments = []
        for given, type, by_pointer in zip(entry.args[outputs:], op.function_type.inputs, indirect):
            arguments += convention.spread(
                b.llvm.load(given, type=b.types[type]) if by_pointer else given, type
            )
        results = b.llvm.call(arguments, callee=op.sym_name, types=function.function_type.results).results
        if outputs:
            b.llvm.store(results[0], entry.args[0])
        b.llvm.return_(*results[outputs:])


def _call_into_c(
    convention: Convention, op: Func, function: LlvmFunc, wrapper: LlvmFunc, indirect: list[bool]
) -> None:
    b, entry = convention.b, function.body.append(Block(function.function_type.inputs))
    function.linkage, wanted = "private", function.function_type.results
    with b.inside(entry):
        outputs = [
            b.stack_slot(type, b.index_constant(1)) for type in wanted[len(wrapper.function_type.results) :]
        ]
        arguments, parts = list(outputs), iter(entry.args)
        for type, by_pointer in zip(op.function_type.inputs, indirect):
            value = convention.gather(parts, type)
            arguments.append(b.spill(value) if by_pointer else value)
        results = b.llvm.call(arguments, callee=wrapper.sym_name, types=wrapper.function_type.results).results
        b.llvm.return_(*([b.llvm.load(outputs[0], type=wanted[0])] if outputs else results))
