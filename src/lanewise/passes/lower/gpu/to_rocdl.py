"""Lowers everything in a gpu.module that has a direct lowering to the llvm and rocdl dialects."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.llvm.layout import DATA_LAYOUT
from lanewise.ir.attributes import UNIT, StringAttr
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError, listed
from lanewise.ir.rewrite import RuleSet
from lanewise.passes.check.types import check_types
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import stated_index_bits
from lanewise.passes.lower.func_to_llvm import C_INTERFACE
from lanewise.passes.lower.gpu import barriers, functions, ids, printf, reductions, shuffles
from lanewise.passes.lower.memref.device_memory import mark_carried_allocations
from lanewise.passes.lower.to_llvm import rules_of
from lanewise.passes.transform.isolate_device_code import gpu_modules, members
from lanewise.target import Target, chipset_option

_PRINTF = {"unknown": RuleSet(), "HIP": printf.hip_rules, "OpenCL": printf.opencl_rules}
_OTHER_DIALECTS = {
    "amdgpu": "passes.lower.amdgpu.to_rocdl",
    "math": "passes.lower.math_to_rocdl",
    "arith.remf": "passes.lower.math_to_rocdl",
}


def gather_rules(runtime: str, dialects: Sequence[str] = ()) -> RuleSet:
    own = _PRINTF[runtime] | functions.rules | barriers.rules | ids.rules | shuffles.rules | reductions.rules
    atomics = RuleSet.deferred({"amdgpu": "passes.transform.amdgpu_emulate_atomics"}, "lowering_rules")
    return own | atomics | RuleSet.deferred(_OTHER_DIALECTS) | rules_of(dialects)


def run(
    op: Op,
    *,
    chipset: str = "gfx000",
    index_bitwidth: int = 0,
    use_bare_ptr_memref_call_conv: bool = False,
    runtime: str = "unknown",
    allowed_dialects: tuple[str, ...] = (),
) -> None:
    if runtime not in _PRINTF:
        raise CompileError(f"unknown runtime '{runtime}'", help=f"choose {listed(_PRINTF, 'or')}")
    chip, rules = chipset_option(chipset, op.location), gather_rules(runtime, allowed_dialects)
    for module in gpu_modules(op):
        module.attrs.setdefault("llvm.data_layout", StringAttr(DATA_LAYOUT))
        for function in members(module):
            if function.name == "func.func":
                function.attrs[C_INTERFACE] = UNIT
        check_types(module, Target(chip, chip.wave), knows_wave=False)
        mark_carried_allocations(list(module.walk()))
        LlvmRewriter(
            rules,
            chip=chip,
            index_bits=index_bitwidth or stated_index_bits(module),
            bare_pointers=use_bare_ptr_memref_call_conv,
        ).run(module)
        for left in module.walk():
            if left.name.startswith("gpu.") and left.name not in ("gpu.module", "gpu.yield"):
                help = "set runtime=HIP or runtime=OpenCL" if left.name == "gpu.printf" else None
                raise left.error("has no lowering to rocdl", help=help)
