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


def compile_objects(texts: list[str], optimised: bool, cpu: str, features: str) -> list[bytes]:
    machine, objects = _machine(cpu, features, 2 if optimised else 0), []
    triple, layout = machine.triple, str(machine.target_data)
    with llvm.create_context() as context:
        for text in texts:
            with llvm.parse_assembly(text, context) as module:
                module.triple, module.data_layout = triple, layout
                module.verify()
                if optimised:
                    _optimise(module, machine)
                objects.append(machine.emit_object(module))
    return objects


def _optimise(module: Any, machine: Any) -> None:
    with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)) as builder:
        _passes().run(module, builder)


@cache  # llvmlite never frees them.
def _passes() -> Any:
    """The code is written as vectors already, so a few passes do what O2 would in a quarter of the time."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_loop_unroll_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes
