"""Compiles host LLVM IR to objects. It runs in a worker process, where an abort harms nobody."""

from __future__ import annotations

from functools import cache
from typing import Any

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


@cache
def _machine(cpu: str, features: str, level: int) -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu, features, opt=level, reloc="pic", codemodel="small")


def compile_object(text: str, optimised: bool, cpu: str, features: str) -> bytes:
    machine = _machine(cpu, features, 2 if optimised else 0)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if optimised:
            _optimise(module, machine)
        return machine.emit_object(module)


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(2)
    options.loop_vectorization = options.slp_vectorization = False  # The code is written as vectors already.
    with llvm.create_pass_builder(machine, options) as builder:
        builder.getModulePassManager().run(module, builder)
