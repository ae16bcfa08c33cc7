"""Replace each gpu.module with a gpu.binary that has one object for each of its targets."""

from __future__ import annotations

import os

from lanewise import worker
from lanewise.codegen import BACKEND, device_libraries
from lanewise.codegen.emit import emit
from lanewise.codegen.job import Job
from lanewise.dialects.gpu.modules import Binary, GpuModule, ObjectAttr
from lanewise.dialects.rocdl.target import TargetAttr
from lanewise.hardware.chips import CHIPS
from lanewise.ir.attributes import Attribute, StringAttr, dictionary
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError, listed
from lanewise.llvmir.writer import write_llvm
from lanewise.machine_code.elf import ElfFile
from lanewise.passes.lower.assembly import replace_simple_assembly
from lanewise.target import chipset_option

# Each value of the option, with what LLVM is asked for and what the object is then called.
_FORMATS = {
    **dict.fromkeys(("offloading", "llvm"), ("bitcode", "offload")),
    **dict.fromkeys(("assembly", "isa"), ("asm", "assembly")),
    **dict.fromkeys(("binary", "bin", "fatbinary", "fatbin"), ("hsaco", "bin")),
}


def run(
    op: Op,
    *,
    toolkit: str = "",
    l: tuple[str, ...] = (),
    opts: str = "",
    format: str = "fatbin",
    section: str = "",
) -> None:
    """`l` names more bitcode files to link. As in MLIR, `opts` means nothing for a ROCDL target."""
    if format not in _FORMATS:
        raise CompileError(f"'{format}' is not a format", help=f"the formats are {listed(_FORMATS)}")
    worker.prepare(BACKEND)
    request, kind = _FORMATS[format]
    properties = dictionary({"section": StringAttr(section)}) if section else None
    for block in [block for region in op.regions for block in region.blocks]:
        for position, module in enumerate(block.ops):
            if not isinstance(module, GpuModule):
                continue
            if not module.targets:
                raise module.error("has no target", help="run rocdl-attach-target first")
            objects = []
            for target in module.attrs["targets"].value:
                output = emit(own := module.clone(), _job(own, target, toolkit, l), request)
                contents = StringAttr(output) if isinstance(output, str) else StringAttr.of_bytes(output)
                objects.append(ObjectAttr(target, kind, contents, properties, None))
            kept = {name: value for name, value in module.attrs.items() if name == "offloadingHandler"}
            binary = Binary.build(sym_name=module.sym_name, objects=objects, attrs=kept)
            binary.location, binary.parent = module.location, block
            block.ops[position] = binary


def _job(module: Op, target: Attribute, toolkit: str, files: tuple[str, ...]) -> Job:
    if not isinstance(target, TargetAttr):
        raise module.error(f"has the target {target}, but Lanewise compiles only for #rocdl.target")
    chip, flag = chipset_option(target.chip, module.location), target.has_flag
    if chip.name not in CHIPS and not _llvm_knows(chip.name):
        raise module.error(f"has the target chip {chip}, which LLVM does not know")
    # As in MLIR, only the features set the code's wave size. The libraries must agree with the code.
    wave = next((size for size in chip.waves if f"+wavefrontsize{size}" in target.features), chip.wave)
    fast = flag("fast")
    constants = device_libraries.control_constants(
        chip,
        wave,
        flush_denormals=fast or flag("daz"),
        finite_only=fast or flag("finite_only"),
        unsafe_math=fast or flag("unsafe_math"),
        exact_sqrt=not (fast or flag("unsafe_sqrt")),
        abi_version=int(target.abi),
    )
    folders = device_libraries.folders()
    if toolkit:
        folders = os.path.abspath(f"{toolkit}/amdgcn/bitcode"), *folders
    linked = [*files, *(file.value for file in (target.link.value if target.link else ()))]
    replace_simple_assembly(module, chip)
    job = Job(write_llvm(module), target.chip, target.features, constants, folders)
    return job._replace(
        opt_level=target.level,
        code_object_version=int(target.abi),
        triple=target.triple,
        linked_files=tuple(map(os.path.abspath, linked)),
    )


def _llvm_knows(chip: str) -> bool:
    """For any other name it only warns, and makes code whose header names no machine."""
    code = Job("", chip).run("object").output
    return isinstance(code, bytes) and bool(ElfFile(code).header.flags & 0xFF)
