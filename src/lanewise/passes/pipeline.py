"""The way from a program to the llvm and rocdl ops that the compiler and the simulator take."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lanewise.dialects.llvm.symbols import Func
from lanewise.ir.attributes import StringAttr, integer
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError, Error, unexpected
from lanewise.ir.garbage import collector_paused
from lanewise.passes.check.instructions import check_instructions
from lanewise.passes.check.types import check_types
from lanewise.passes.check.values import check_global_sizes, check_lowered_types, check_value_sizes
from lanewise.passes.lower.assembly import replace_simple_assembly
from lanewise.passes.lower.kernels import lower_kernels, spell_out_accesses
from lanewise.passes.numerics.rewrite import rewrite_exactly
from lanewise.passes.transform.isolate_device_code import isolate_device_code, members, passed_through
from lanewise.passes.transform.keep_one_kernel import keep_one_kernel
from lanewise.target import Target

_CHIP, _WAVE = "lanewise.chip", "lanewise.wave"


class Step(NamedTuple):
    doing: str
    run: Callable[[Op, Target], object]
    for_compiler: bool = True
    for_simulator: bool = True


def _check_record(module: Op, target: Target) -> None:
    """Lowered text no longer shows its fp8 family or its fragment layouts, so it suits only its own target."""
    for key, wanted, flag in ((_CHIP, target.chip.name, "chip"), (_WAVE, target.wave, "wave")):
        if key in module.attrs and (recorded := module.attrs[key].value) != wanted:
            raise CompileError(
                f"this module was lowered for {flag}={recorded}, not {flag}={wanted}",
                module.location,
                help=f"pass {flag}={recorded}, or start from the source that it was lowered from",
            )


def _check_function_targets(module: Op, target: Target) -> None:
    """LLVM compiles a function for the chip that it names, whatever the module is compiled for."""
    for function in members(module.regions[0].entry.ops[0]):
        named = isinstance(function, Func) and (function.target_cpu or passed_through(function, "target-cpu"))
        if named and named != target.chip.name:
            raise function.error(
                f"was made for {named}, not {target.chip}",
                help=f"pass chip={named}, or make it again for {target.chip}",
            )
        if (wave := _stated_wave(function)) not in (None, target.wave):
            raise function.error(
                f"was made for waves of {wave} lanes, not {target.wave}", help=f"pass wave={wave}"
            )


def _stated_wave(function: Op) -> int | None:
    if _WAVE in function.attrs:
        return function.attrs[_WAVE].value
    if not isinstance(function, Func):
        return None
    listed = function.target_features
    features = listed.features if listed else (passed_through(function, "target-features") or "").split(",")
    return next((wave for wave in (32, 64) if f"+wavefrontsize{wave}" in features), None)


def _record(module: Op, target: Target) -> None:
    module.attrs |= {_CHIP: StringAttr(target.chip.name), _WAVE: integer(target.wave)}


def _mark_accesses(module: Op, target: Target) -> None:
    from lanewise.passes.check.mark_accesses import mark_accesses
    from lanewise.passes.check.mark_lanes import mark_lanes

    mark_accesses(module)
    mark_lanes(module)


def _drop_simulated_asserts(module: Op, target: Target) -> None:
    from lanewise.dialects.cf import ONLY_SIMULATED

    for block in {op.parent for op in module.walk() if ONLY_SIMULATED in op.attrs and op.parent}:
        block.ops = [op for op in block.ops if ONLY_SIMULATED not in op.attrs]


_FIRST_STEPS = (
    Step("checking the recorded chip", _check_record),
    Step("finding the device code", lambda module, _: isolate_device_code(module)),
)
STEPS = (
    Step("checking the chips that functions name", _check_function_targets),
    # Both fp8 families lower to the same text, so types are checked before lowering.
    Step("checking types against the chip", check_types),
    Step("checking the sizes of values", check_value_sizes),
    Step("spelling out accesses", spell_out_accesses),
    # Indices are marked while the accesses are still those that the user wrote.
    Step("marking accesses and lanes", _mark_accesses, for_compiler=False),
    Step("dropping the simulator's asserts", _drop_simulated_asserts, for_simulator=False),
    Step("rewriting what the chip lacks", rewrite_exactly),
    Step("lowering", lower_kernels),
    Step(
        "replacing assembly",
        lambda module, target: replace_simple_assembly(module, target.chip),
        for_simulator=False,
    ),
    Step(
        "replacing assembly",
        lambda module, target: replace_simple_assembly(module, target.chip, True),
        for_compiler=False,
    ),
    Step("checking lowered types", check_lowered_types),
    Step("checking instructions", check_instructions, for_simulator=False),
    Step("checking the sizes of globals", check_global_sizes, for_simulator=False),
    Step(
        "checking instructions",
        lambda *given: check_instructions(*given, for_simulator=True),
        for_compiler=False,
    ),
    Step("recording the chip", _record),
)


@collector_paused()
def lower(
    module: Op,
    target: Target,
    *,
    for_simulator: bool = False,
    choose: Callable[[list[str]], str] | None = None,
) -> None:
    """In place. Afterwards the module holds one gpu.module, of llvm and rocdl ops only.

    `choose` picks one of the kernels' names. Then only that kernel and what it reaches are left.
    """
    choice = (
        [Step("choosing the kernel", lambda module, _: keep_one_kernel(module, choose))] if choose else []
    )
    for step in (*_FIRST_STEPS, *choice, *STEPS):
        if step.for_simulator if for_simulator else step.for_compiler:
            try:
                step.run(module, target)
            except Error:
                raise
            except Exception as failure:
                raise unexpected(failure, module.location, step.doing) from failure
