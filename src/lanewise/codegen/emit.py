"""Sends a lowered `gpu.module` through LLVM, and puts what goes wrong there at its place in the source."""

from __future__ import annotations

import re

from lanewise.codegen.device_libraries import INSTALL_COMMAND, library_of
from lanewise.codegen.job import Job, Outcome
from lanewise.dialects.llvm.calls import CallIntrinsic, InlineAsm
from lanewise.dialects.llvm.symbols import Func
from lanewise.ir.attributes import SymbolRefAttr
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError
from lanewise.ir.types import spell_types
from lanewise.passes.lower.math_to_rocdl import OCML_FUNCTIONS


def emit(module: Op, job: Job, format: str) -> str | bytes:
    definitions = [op for op in module.regions[0].entry.ops if isinstance(op, Func) and op.body.blocks]
    statements = _inline_assembly(module) if format in ("hsaco", "object") and " asm " in job.llvm_ir else []
    from_llvm = "asm" if statements else format
    try:
        outcome = job.run(from_llvm, (definitions[0] if len(definitions) == 1 else module).location)
    except CompileError as error:
        if unknown := re.search(r"unknown intrinsic '(.*)'", error.message):
            raise _unknown_intrinsic(*_first_use(module, unknown.groups())) from None
        raise _at_its_cause(module, job, from_llvm, error) from None
    if statements:
        from lanewise.codegen.inline_assembly import assembled

        outcome = assembled(outcome, statements, job, format)
    if outcome.output is None:
        raise _undefined_symbol(module, outcome)
    return outcome.output


def _inline_assembly(module: Op) -> list[InlineAsm]:
    return [op for op in module.walk() if isinstance(op, InlineAsm) and op.asm_string]


def _at_its_cause(module: Op, job: Job, format: str, failure: CompileError) -> CompileError:
    from lanewise.codegen.culprit import find_culprit
    from lanewise.ir.verifier import verify

    # Lowering is not checked on the way, but an op that it left invalid says best what is wrong.
    verify(module)
    if found := find_culprit(module, lambda text: job._replace(llvm_ir=text).run(format)):
        op, failure = found
        types = (spell_types(value.type for value in values) for values in (op.operands, op.results))
        typed = " with the types ({}) -> ({})".format(*types) if op.operands else ""
        return op.error(f"cannot be compiled for {job.chip}{typed}", note=failure.message)
    return failure


def _undefined_symbol(module: Op, outcome: Outcome) -> CompileError:
    user, name = _first_use(module, outcome.undefined)
    if name.startswith("llvm."):
        return _unknown_intrinsic(user, name)
    file = library_of(name)
    if file is None:
        return CompileError(
            f"'{name}' is used but defined nowhere",
            user.location,
            help="a code object stands alone: define it in this module",
        )
    if file not in outcome.missing:
        return CompileError(f"AMD's {file} has no function '{name}'", user.location)
    return CompileError(
        f"{_purpose(name)} needs '{name}' from AMD's {file}, and no usable copy was found",
        user.location,
        note="; ".join(outcome.skipped)
        or "looked in ROCM_PATH, /opt/rocm, the conda prefix and the triton wheel",
        help=f"install it with: {INSTALL_COMMAND}",
    )


def _unknown_intrinsic(user: Op, name: str) -> CompileError:
    return CompileError(
        f"LLVM 22 has no intrinsic '{name}'",
        user.location,
        help="check its spelling; the newer ones that Triton uses can be simulated, but not compiled",
    )


def _first_use(module: Op, names: tuple[str, ...]) -> tuple[Op, str]:
    for op in module.walk():
        if isinstance(op, CallIntrinsic) and op.intrin in names:
            return op, op.intrin
        for attribute in op.attrs.values():
            if isinstance(attribute, SymbolRefAttr) and attribute.value in names:
                return op, attribute.value
    return module, names[0]


def _purpose(symbol: str) -> str:
    """The op that was lowered to a call of this function."""
    if symbol.startswith("__ockl_printf_"):
        return "'gpu.printf' op"
    stem = symbol.removeprefix("__ocml_").rpartition("_")[0]
    return next((f"'{op}' op" for op, function in OCML_FUNCTIONS.items() if function == stem), "this call")
