"""The chip check on `llvm` and `rocdl`: what the chip cannot do is refused here, at its source line.

LLVM would abort on it, or encode something else without a word.
"""

from __future__ import annotations

from collections.abc import Iterable
from math import prod

from lanewise.dialects.llvm.calls import Call as LlvmCall
from lanewise.dialects.llvm.calls import CallIntrinsic
from lanewise.dialects.llvm.intrinsic_call import stems
from lanewise.dialects.llvm.layout import WORKGROUP, size_of
from lanewise.dialects.llvm.symbols import AddressOf, Func, Global
from lanewise.dialects.rocdl.ops import RocdlOp, names_by_intrinsic, signature_of
from lanewise.hardware.chips import CHIPS, MAX_WORKGROUP_SIZE, Chip, chips_with, spell_chips
from lanewise.hardware.intrinsics import needs_of_intrinsic
from lanewise.ir.attributes import IntegerAttr
from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import UNKNOWN, CompileError
from lanewise.passes.check.instruction_rules import Call, Refusal, check_call, check_dpp_control, lacking
from lanewise.target import Target

_AMDGCN = "llvm.amdgcn."
_NAMING = CallIntrinsic, LlvmCall, AddressOf, Func, Global


def check_instructions(module: Op, target: Target, *, for_simulator: bool = False) -> None:
    """Inline assembly is left to the assembler."""
    accepted: dict[Call, Op] = {}  # with the first op that made each
    symbols: dict[str, Func | Global] = {}
    mentions: dict[str, list[str]] = {}  # the symbols that each function or global refers to
    current: list[str] = []
    refused: dict[str, CompileError] = {}  # the first in each function
    for op in module.walk():
        try:
            if isinstance(op, RocdlOp):
                _check_once(op, _call_of_op(op), target, accepted)
            elif not isinstance(op, _NAMING):
                continue
            elif isinstance(op, CallIntrinsic | LlvmCall):
                if callee := op.callee if isinstance(op, LlvmCall) else op.intrin:
                    current.append(callee)
                    _check_named_call(op, callee, target, accepted)
            elif isinstance(op, AddressOf):
                current.append(op.global_name)
            elif isinstance(op, Func | Global):
                symbols[op.sym_name] = op
                current = mentions[op.sym_name] = []
        except Refusal as refusal:
            refused.setdefault(next(reversed(mentions), ""), op.error(*refusal.args))
    _raise_outside_libraries(refused, mentions)
    if not for_simulator:
        _refuse_newer_intrinsics(accepted)
    all_lds_fits = (
        sum(size_of(array.global_type) for array in _in_lds(symbols.values())) <= target.chip.lds_bytes
    )
    for kernel in [op for op in symbols.values() if isinstance(op, Func) and "rocdl.kernel" in op.attrs]:
        _check_workgroup_size(kernel)
        if not all_lds_fits:
            _check_lds(kernel, [symbols[name] for name in _reachable(kernel.sym_name, mentions)], target.chip)


def _raise_outside_libraries(refused: dict[str, CompileError], mentions: dict[str, list[str]]) -> None:
    """AMD's device libraries, linked in but not optimised, hold the code for every chip behind a constant."""
    libraries = [name for name in mentions if name.startswith(("__ockl_", "__ocml_"))] if refused else []
    excused = {name for library in libraries for name in _reachable(library, mentions)}
    for name, error in refused.items():
        if name not in excused:
            raise error


def _check_once(op: Op, call: Call, target: Target, accepted: dict[Call, Op]) -> None:
    if call not in accepted:
        check_call(call, target)
        accepted[call] = op


def _refuse_newer_intrinsics(calls: dict[Call, Op]) -> None:
    for call, op in calls.items():
        if not signature_of(call.name).in_llvm:
            raise op.error(
                f"cannot be compiled, since LLVM 22 has no {_AMDGCN}{call.name}",
                note="it can be simulated",
                help="use the plain copies to LDS, and wait for them with rocdl.s.waitcnt",
            )


def _constant(value: Value) -> int | None:
    if isinstance(attribute := value.constant, IntegerAttr):
        return attribute.value & 1 if value.type.bits == 1 else attribute.value
    return 0 if value.owner.name == "llvm.mlir.zero" else None


def _call(name: str, op: Op) -> Call:
    types, constants = tuple([value.type for value in op.operands]), tuple(map(_constant, op.operands))
    return Call(name, types, constants, op.results[0].type if op.results else None)


def _call_of_op(op: RocdlOp) -> Call:
    """The call that a rocdl op stands for: its attributes take their places among its operands."""
    call = _call(op.name.removeprefix("rocdl."), op)
    if not op.intrinsic or not op.intrinsic.immediates:
        return call
    types, constants = list(call.types), list(call.constants)
    for position, _ in op.intrinsic.immediates:
        field = op.declaration.fields[signature_of(call.name).arguments[position].key]
        types.insert(position, field.kind.type)
        constants.insert(position, int(getattr(op, field.key)))
    return call._replace(types=tuple(types), constants=tuple(constants))


def _check_named_call(op: Op, callee: str, target: Target, accepted: dict[Call, Op]) -> None:
    """An intrinsic that no table lists passes: every chip has it, or LLVM has never heard of it."""
    if not callee.startswith(_AMDGCN):
        return
    for stem in stems(callee):
        if name := names_by_intrinsic().get(stem):
            return _check_once(op, _call(name, op), target, accepted)
        name = stem.removeprefix(_AMDGCN)
        if (needs := needs_of_intrinsic(name)) not in target.chip.has:
            raise lacking(target.chip, f"instruction for {name}", chips_with(needs))
        if name == "mov.dpp" and len(op.operands) > 1 and (control := _constant(op.operands[1])) is not None:
            check_dpp_control(control, target.chip)


def _reachable(start: str, mentions: dict[str, list[str]]) -> list[str]:
    found, seen = [start], {start}
    for name in found:
        for other in mentions[name]:
            if other in mentions and other not in seen:
                seen.add(other)
                found.append(other)
    return found


def _check_workgroup_size(kernel: Func) -> None:
    sizes = getattr(kernel.attrs.get("rocdl.reqd_work_group_size"), "value", None)
    if (
        isinstance(sizes, tuple)
        and all(isinstance(size, int) for size in sizes)
        and prod(sizes) > MAX_WORKGROUP_SIZE
    ):
        message = f"@{kernel.sym_name} asks for workgroups of {prod(sizes):,} threads"
        raise CompileError(message, kernel.location, help=f"a workgroup has at most {MAX_WORKGROUP_SIZE:,}")


def _in_lds(symbols: Iterable[Op]) -> list[Global]:
    return [op for op in symbols if isinstance(op, Global) and op.addr_space == WORKGROUP]


def _check_lds(kernel: Func, reached: list[Op], chip: Chip) -> None:
    """Padding is left out: it depends on the order that LLVM picks, which needs none for most kernels."""
    arrays = _in_lds(reached)
    total = sum(size_of(array.global_type) for array in arrays)
    if total > chip.lds_bytes:
        largest = max(arrays, key=lambda array: size_of(array.global_type))
        roomier = spell_chips(other for other in CHIPS.values() if other.lds_bytes >= total)
        raise CompileError(
            f"@{kernel.sym_name} needs {total:,} bytes of LDS, but {chip} allows {chip.lds_bytes:,}",
            kernel.location if largest.location is UNKNOWN else largest.location,
            f"it would fit on {roomier}" if roomier else None,
            "use smaller tiles, or let arrays that are not live together share one allocation",
        )
