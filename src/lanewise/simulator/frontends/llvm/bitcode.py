"""AMD's own code for the functions of the device libraries that have no model."""

from __future__ import annotations

from lanewise import worker
from lanewise.codegen import BACKEND, device_libraries
from lanewise.codegen.job import Job
from lanewise.dialects.llvm.symbols import Func
from lanewise.ir.core import Op
from lanewise.llvmir.reader import read_llvm
from lanewise.simulator.instructions.instruction import Refusal
from lanewise.target import Target


def library_function(declared: Func, target: Target) -> Func | None:
    """The definition, in a module with all that it calls. None if the name is not a library's."""
    name, chip = declared.sym_name, target.chip
    if not (file := device_libraries.library_of(name)):
        return None
    features = "" if target.wave == chip.wave else f"+wavefrontsize{target.wave}"
    constants = device_libraries.control_constants(chip, target.wave)
    job = Job("", chip.name, features, constants, device_libraries.folders())
    text = worker.call(f"{BACKEND}:library_text", tuple(job), name, location=declared.location)
    if text is None:
        help = f"install the device libraries with: {device_libraries.INSTALL_COMMAND}"
        raise Refusal(f"it has no model of {name}, and no {file} was found", help)
    ops: list[Op] = read_llvm(text, file).regions[0].entry.ops
    defined = next((op for op in ops if isinstance(op, Func) and op.sym_name == name), None)
    if defined is None or not defined.regions[0].blocks:
        return None
    if defined.function_type is not declared.function_type:
        raise Refusal(f"in {file}, {name} has the type {defined.function_type}")
    return defined
