"""`lw.compile`. A hit in the disk cache imports neither the front end nor LLVM."""

from __future__ import annotations

from typing import Any

from lanewise import cache as disk_cache
from lanewise import worker
from lanewise.codegen import BACKEND, device_libraries
from lanewise.codegen.binary import Binary
from lanewise.codegen.job import Job
from lanewise.ir.diagnostics import CompileError
from lanewise.ir.garbage import collector_paused
from lanewise.program import Program, load_for
from lanewise.target import Target


def compile(
    source: Any,
    *,
    chip: str,
    kernel: str | None = None,
    wave: int | None = None,
    saturate_fp8: bool = False,
    bare_pointers: bool = False,
    line_tables: bool = False,
    cache: bool = True,
) -> Binary:
    """Compile a file (MLIR or LLVM IR), a parsed module or a Python kernel to a code object for `chip`.

    `kernel` names the only one to compile, `wave=64` picks wave64 on RDNA, `saturate_fp8` clamps conversions
    to fp8, `bare_pointers` passes each memref as one pointer, `line_tables` records the source line of each
    instruction, and `cache=False` neither reads nor writes the disk cache.
    """
    program, target = load_for(source, chip, wave, saturate_fp8, bare_pointers)
    folders = device_libraries.folders()
    if kernel is not None:
        program = program.only(kernel)
    key = None
    if cache:
        libraries = device_libraries.identities(folders)
        key = disk_cache.key(
            "compile", program.fingerprint, target.chip.name, *target[1:], line_tables, libraries
        )
    hsaco, job, signatures = disk_cache.remembered(key, lambda: _build(program, target, folders, line_tables))
    return Binary(hsaco, target.wave, job, signatures, key)


def _build(program: Program, target: Target, folders: tuple[str, ...], line_tables: bool) -> tuple[Any, ...]:
    worker.prepare(BACKEND)  # Before the imports below, so that LLVM loads while they run.
    with collector_paused():
        from lanewise.abi.lowered import read_signatures
        from lanewise.codegen.emit import emit
        from lanewise.llvmir.writer import write_llvm

        module = program.lowered(target)
        (gpu_module,) = [op for op in module.regions[0].entry.ops if op.name == "gpu.module"]
        signatures = [signature.to_plain() for signature in read_signatures(gpu_module)]
        if not signatures:
            raise CompileError(
                "there is no kernel to compile", module.location, help="mark a gpu.func with `kernel`"
            )
        llvm_ir = write_llvm(gpu_module, line_tables=line_tables)
    constants = device_libraries.control_constants(target.chip, target.wave)
    features = "" if target.wave == target.chip.wave else f"+wavefrontsize{target.wave}"
    job = Job(llvm_ir, target.chip.name, features, constants, folders)
    return emit(gpu_module, job, "hsaco"), tuple(job), signatures
