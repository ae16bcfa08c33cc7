"""LLVM's part of a compile. Only worker processes import this."""

from __future__ import annotations

import os
from contextlib import ExitStack, closing
from functools import lru_cache
from typing import Any

import llvmlite.binding as llvm

from lanewise.codegen import device_libraries, launch_sizes
from lanewise.codegen.guards.apply import after_optimising, before_optimising, guards_for
from lanewise.codegen.job import Job
from lanewise.codegen.linker import UndefinedSymbols, link

_VERSION_FLAG = '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdhsa_code_object_version", i32 %d}'

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()


def generate(fields: tuple[Any, ...], format: str) -> tuple[str | bytes | None | tuple[str, ...], ...]:
    """The fields of the job's `Outcome`. The formats are hsaco, object, asm, llvm and bitcode."""
    job = Job(*fields)
    machine = _machine(job.triple, job.chip, job.features, job.opt_level)
    guards = guards_for(job)
    with ExitStack() as stack:
        # A context keeps every type and constant that it has ever seen, so each compile has its own.
        context = stack.enter_context(closing(llvm.create_context()))
        early = before_optimising(job.llvm_ir, job.chip, guards)
        module = stack.enter_context(_parse(early.text, context))
        _set_options(early.options)
        _retarget(module, machine)
        module.link_in(_retarget(_parse(_VERSION_FLAG % job.code_object_version, context), machine))
        libraries_report = _link_libraries(module, context, machine, job)
        module.verify()
        _optimise(module, machine, job.opt_level)
        guarded = after_optimising(optimised := str(module), job.chip, guards)
        if guarded.text != optimised:
            context = stack.enter_context(closing(llvm.create_context()))  # Or named types would be renamed.
            module = stack.enter_context(_parse(guarded.text, context))
        _set_options(guarded.options)
        features = ",".join(filter(None, (job.features, *guarded.features)))
        machine = _machine(job.triple, job.chip, features, job.opt_level)
        try:
            return _EMITTERS[format](module, machine), (), *libraries_report
        except UndefinedSymbols as undefined:
            return None, undefined.args, *libraries_report


def library_text(fields: tuple[Any, ...], symbol: str) -> str | None:
    """A library's function and what it uses as LLVM IR, with the job's settings folded in. None without the file."""
    job = Job(*fields)
    machine = _machine(job.triple, job.chip, job.features, job.opt_level)
    bitcode, _, missing, _ = _pruned_library(
        machine, frozenset([symbol]), job, device_libraries.identities(job.folders)
    )
    with closing(llvm.create_context()) as context, llvm.parse_bitcode(bitcode, context) as module:
        _optimise(module, machine, 1)
        return None if missing else str(module)


def describe(folders: tuple[str, ...]) -> tuple[str, dict[str, str | None], list[str]]:
    """LLVM's version, the copy of each device library that would be used, and why others would not."""
    skipped: list[str] = []
    with closing(llvm.create_context()) as context:
        files = device_libraries.LIBRARIES.values()
        found = {file: _first_readable(file, folders, context, skipped)[0] for file in files}
    return ".".join(map(str, llvm.llvm_version_info)), found, skipped


_EMITTERS = {
    "hsaco": lambda module, machine: link(machine.emit_object(module)),
    "object": lambda module, machine: machine.emit_object(module),
    "asm": lambda module, machine: machine.emit_assembly(module),
    "llvm": lambda module, machine: str(module),
    "bitcode": lambda module, machine: module.as_bitcode(),
}


@lru_cache(maxsize=32)
def _machine(triple: str, chip: str, features: str, opt_level: int) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(triple)
    machine = target.create_target_machine(chip, features, opt_level, reloc="pic", codemodel="default")
    machine.set_asm_verbosity(True)
    return machine


def _set_options(options: dict[str, bool]) -> None:
    for option, is_on in options.items():
        llvm.set_option("", f"-{option}={is_on:d}")


def _parse(text: str, context: llvm.ContextRef) -> llvm.ModuleRef:
    try:
        return llvm.parse_assembly(text, context)
    except RuntimeError as error:
        raise RuntimeError(str(error).partition("error: ")[2]) from None


def _retarget(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return module


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine, level: int) -> None:
    options = llvm.create_pipeline_tuning_options(level)
    options.slp_vectorization = True
    with llvm.create_pass_builder(machine, options) as builder:
        _run_once(builder.getModulePassManager(), module, builder)


def _run_once(passes: llvm.ModulePassManager, module: llvm.ModuleRef, builder: llvm.PassBuilder) -> None:
    passes.run(module, builder)
    # llvmlite's own close() never reaches this call, and so leaks every pass.
    llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)
    passes.detach()


def _link_libraries(
    module: llvm.ModuleRef, context: llvm.ContextRef, machine: llvm.TargetMachine, job: Job
) -> tuple[tuple[str, ...], ...]:
    """Returns the libraries that are missing, and why files were passed over."""
    for path in job.linked_files:
        module.link_in(_retarget(_read_library(path, context), machine))
    declared = [function.name for function in module.functions if function.is_declaration]
    symbols = frozenset(filter(device_libraries.library_of, declared))
    if not symbols:
        return (), ()
    settings, identities = job._replace(llvm_ir=""), device_libraries.identities(job.folders)
    bitcode, provided, missing, skipped = _pruned_library(machine, symbols, settings, identities)
    module.link_in(llvm.parse_bitcode(bitcode, context))
    for name in provided:
        module.get_function(name).linkage = "internal"
    return missing, skipped


@lru_cache(maxsize=256)
def _pruned_library(
    machine: llvm.TargetMachine, symbols: frozenset[str], job: Job, file_identities: object
) -> tuple[bytes, list[str], tuple[str, ...], tuple[str, ...]]:
    """Bitcode with just these functions and what they use; those that it has; and what went wrong."""
    text = "".join(
        f"@{name} = addrspace(4) constant i{bits} {value:d}\n" for name, bits, value in job.constants
    )
    from_amd = symbols
    if job.code_object_version >= launch_sizes.OLDEST_VERSION:
        text, from_amd = text + launch_sizes.LLVM_IR, symbols - launch_sizes.NAMES
    files = set(map(device_libraries.library_of, from_amd))
    missing: list[str] = []
    skipped: list[str] = []
    with closing(llvm.create_context()) as context, _parse(text, context) as library:
        _retarget(library, machine)
        for file in sorted(filter(None, files)):
            if source := _first_readable(file, job.folders, context, skipped)[1]:
                for function in _defined(source, from_amd):
                    function.linkage = "external"  # The linker leaves out what nothing asks for.
                library.link_in(_retarget(source, machine))
            else:
                missing.append(file)
        for value in (*library.functions, *library.global_variables):
            if not value.is_declaration and value.name not in symbols and not value.name.startswith("llvm."):
                value.linkage = "internal"
        passes = llvm.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)) as builder:
            _run_once(passes, library, builder)
        provided = [function.name for function in _defined(library, symbols)]
        return library.as_bitcode(), provided, tuple(missing), tuple(skipped)


def _defined(module: llvm.ModuleRef, names: frozenset[str]) -> list[llvm.ValueRef]:
    return [
        function for function in module.functions if function.name in names and not function.is_declaration
    ]


def _first_readable(
    file: str, folders: tuple[str, ...], context: llvm.ContextRef, skipped: list[str]
) -> tuple[str | None, llvm.ModuleRef | None]:
    for path in (os.path.join(folder, file) for folder in folders):
        try:
            return path, _read_library(path, context)
        except FileNotFoundError:
            continue
        except (OSError, RuntimeError) as error:  # Most often bitcode from a newer LLVM.
            skipped.append(f"{path} cannot be read: {str(error).strip().splitlines()[-1]}")
    return None, None


def _read_library(path: str, context: llvm.ContextRef) -> llvm.ModuleRef:
    with open(path, "rb") as file:
        data = file.read()
    return _parse(data.decode(), context) if path.endswith(".ll") else llvm.parse_bitcode(data, context)
