"""MFMA, SMFMAC, WMMA and SWMMAC: from a use of one to the helper that runs it, and to its shadow."""

from __future__ import annotations

from functools import partial

from lanewise.hardware.matrix import BY_NAME, REGISTER_OPERANDS, SCALE_FORMAT_CODES
from lanewise.hardware.matrix_forms import MatrixForm, form_of
from lanewise.simulator.instructions.matrix_product import multiply
from lanewise.simulator.instructions.matrix_shadow import spread_shadows
from lanewise.simulator.instructions.matrix_variant import Variant
from lanewise.simulator.instructions.uses import Describe, attribute, expect_default_overflow, wrong_types
from lanewise.simulator.meaning import Helper, Meaning, Use

_HINTS = ("reuseA", "reuseB")
_UNEQUAL_COPIES = "on this chip, lane L of a WMMA must hold the same A and B as lane L mod 16"


def _describe(name: str, use: Use) -> Meaning:
    form = form_of(name, use.target.chip, use.target.wave)
    if form is None:
        raise use.refusal(f"{use.target.chip} does not have it")
    if not form.settled:
        raise use.refusal("AMD's manual and emulator do not settle which lanes hold its operands")
    expect_default_overflow(use)
    registers, fields = _arguments(use, form)
    _check_sizes(use, form.with_fields(fields), registers)
    if "opselA" in form.row.operands:
        # Kernels use all sixteen pairs of these, so one helper reads them as it runs.
        selectors = {name: form.row.operands.index(name) for name in ("opselA", "opselB")}
        fields = {name: value for name, value in fields.items() if name not in selectors}
        registers = (
            {name: registers[name] for name in "abc"}
            if _is_unscaled(use, registers)
            else registers | selectors
        )
    variant = Variant(name, form.chip.name, form.wave, tuple(registers), tuple(fields.items()))
    return Meaning(
        Helper(multiply, (variant, use.fast)),
        operands=tuple(registers.values()),
        crosses_lanes=True,
        matrix=form.mnemonic,
        shadow=Helper(spread_shadows, (variant,)),
        fault=_UNEQUAL_COPIES if form.a.repeat else "",
        weight=200,
        in_place=2 if form.row.c_type == form.row.d_type else None,
    )


def _arguments(use: Use, form: MatrixForm) -> tuple[dict[str, int], dict[str, int]]:
    """The position of each register operand, and the value of each immediate that is not zero."""
    names = form.row.operands
    registers = [name for name in names if name in REGISTER_OPERANDS]
    immediates = [name for name in names if name not in REGISTER_OPERANDS and name not in _HINTS]
    if len(use.operands) == len(names):
        positions = {name: names.index(name) for name in registers}
        fields = {name: use.constant(names.index(name)) for name in immediates}
    elif use.name.startswith("rocdl.wmma"):
        positions = {name: position for position, name in enumerate(registers)}
        fields = {name: attribute(use, name) for name in immediates}
    else:
        raise wrong_types(use, f"the operands {', '.join(names)}")
    for name, value in fields.items():
        if not 0 <= value <= form.field_limits[name]:
            raise use.refusal(f"{name} is {value}", help=f"it can be 0 to {form.field_limits[name]}")
        if name.startswith("fmtScale") and value not in SCALE_FORMAT_CODES:
            raise use.refusal("the sources do not settle what its E5M3 scales mean")
    return positions, {name: value for name, value in fields.items() if value}


def _is_unscaled(use: Use, registers: dict[str, int]) -> bool:
    """LLVM selects the instruction without scales when both are the constant 0."""
    return use.constants[registers["scaleA"]] == use.constants[registers["scaleB"]] == 0


def _check_sizes(use: Use, form: MatrixForm, registers: dict[str, int]) -> None:
    shapes = {name: use.operands[position] for name, position in registers.items()} | dict(
        zip("d", use.results)
    )
    for name in (*registers, "d"):
        element, count = form.operand_type(name)
        size, shape = count * int(element.lstrip("ibf")) // 8, shapes.get(name)
        # Narrow formats may come in the registers of a wider one, and an index may hold further sets.
        may_be_wider = name == "index" or (name in "ab" and form.row.a_type == "f8f6f4")
        if not shape or shape.size < size or (shape.size > size and not may_be_wider):
            raise wrong_types(use, f"{count} x {element} as {name}")


MEANINGS: dict[str, Describe] = {name.replace("_", "."): partial(_describe, name) for name in BY_NAME}
