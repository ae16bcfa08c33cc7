"""MFMA, SMFMAC, WMMA and SWMMAC: from a use of one to the helper that runs it, and to its shadow."""

from __future__ import annotations

from lanewise.hardware.matrix import BY_NAME, REGISTER_OPERANDS
from lanewise.hardware.matrix_forms import MatrixForm, form_of
from lanewise.simulator.emitter import Function
from lanewise.simulator.graph.effects import Event, Moment
from lanewise.simulator.graph.folding import signed
from lanewise.simulator.graph.nodes import Call, Node, const, effect
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.float_modes import expect_default_overflow
from lanewise.simulator.instructions.helper_calls import call_helper
from lanewise.simulator.instructions.instruction import (
    Instruction,
    Refusal,
)
from lanewise.simulator.instructions.matrix_product import multiply
from lanewise.simulator.instructions.matrix_shadow import spread_shadows
from lanewise.simulator.instructions.matrix_variant import Variant
from lanewise.simulator.instructions.registry import meanings
from lanewise.simulator.meaning import Helper, Registers, Shape
from lanewise.simulator.state import InsertionPoint, Tally

_INLINE_CONSTANTS, _UNIT_SCALE = range(-16, 65), 0x7F
_HINTS = ("reuseA", "reuseB")
_UNEQUAL_COPIES = "on this chip, lane L of a WMMA must hold the same A and B as lane L mod 16"


@meanings({rows[0].intrinsic.removeprefix("llvm."): name for name, rows in BY_NAME.items()})
def matrix_product(b: Builder, i: Instruction, name: str) -> Node:
    form = form_of(name, b.target.chip, b.target.wave)
    if form is None:
        raise Refusal(f"{b.target.chip} does not have it")
    expect_default_overflow(b, i)
    registers, fields = _arguments(i, form)
    _check_sizes(i, form.with_fields(fields), registers)
    if "opselA" in form.row.operands:
        # Kernels use all sixteen pairs of these, so one helper reads them as it runs.
        selectors = {name: form.row.operands.index(name) for name in ("opselA", "opselB")}
        fields = {name: value for name, value in fields.items() if name not in selectors}
        unscaled = {name: registers[name] for name in "abc"}
        registers = unscaled if _is_unscaled(i, registers) else registers | selectors
    elif "scaleA" in registers and not b.is_compiled:
        operands, scales = list(i.operands), (registers["scaleA"], registers["scaleB"])
        for position in scales:
            operands[position] = _scales_as_compiled(b, i.arg(position))
        i = i._replace(operands=operands)
    variant = Variant(name, form.chip.name, form.wave, tuple(registers), tuple(fields.items()))
    b.event(Event(Moment.WHOLE_WAVE), site=b.site(form.mnemonic))
    if b.mode.counting:
        b.call(effect(_count_execution), site=b.site(form.mnemonic))
    call = Call(
        Helper(multiply, (variant, not b.mode.exact)),
        pinned=True,
        shadow=Helper(spread_shadows, (variant,)),
        in_place=2 if form.row.c_type == form.row.d_type else None,
        weight=200,
    )
    taken, fault = list(registers.values()), _UNEQUAL_COPIES if form.a.repeat else ""
    if not form.row.sparse or form.row.c_type == form.row.d_type:
        return call_helper(b, i, call, taken, fault)
    # A narrower D replaces the first half of C.
    half = i.result._replace(count=i.result.count // 2)
    d = call_helper(b, i._replace(results=(half,)), call, taken, fault)
    return b.join([d, b.slice(i.arg(registers["c"]), half.size, half.size)])


def _scales_as_compiled(b: Builder, scales: Node) -> Node:
    """LLVM gives WMMA a uniform scale in an SGPR, and a small constant inline. Then its low byte serves for all."""
    if scales.constant is None:
        shape = Shape("int", 8 * scales.size)
        return b.call(Call(Helper(_spread_if_scalar), (shape,), (shape,), scalars=(0,)), scales)
    if signed(scales.constant, 8 * scales.size) not in _INLINE_CONSTANTS:
        return scales
    return b.join([const(scales.constant % 256 or _UNIT_SCALE, 1)] * scales.size)


def _spread_if_scalar(f: Function, r: Registers) -> None:
    [scales], [result] = r.operands, r.results
    is_scalar = scales.lanes == 1
    result.write(
        scales.address.load("i8").splat(r.lanes * scales.shape.size) if is_scalar else scales.read("i8")
    )


def _count_execution(f: Function, r: Registers) -> None:
    place = InsertionPoint(f)
    (Tally(place.worker.tallies) + place.site.to("i64")).executions += 1


def _arguments(i: Instruction, form: MatrixForm) -> tuple[dict[str, int], dict[str, int]]:
    """The position of each register operand, and the value of each immediate that is not zero."""
    names = form.row.operands
    if len(i.operands) != len(names):
        raise i.wrong_types(f"the operands {', '.join(names)}")
    registers = {name: position for position, name in enumerate(names) if name in REGISTER_OPERANDS}
    fields = {name: i.immediate(at) for at, name in enumerate(names) if name not in (*registers, *_HINTS)}
    if problem := form.field_problem(fields):
        raise Refusal(f"it {problem}")
    return registers, {name: value for name, value in fields.items() if value}


def _is_unscaled(i: Instruction, registers: dict[str, int]) -> bool:
    """LLVM selects the instruction without scales when both are the constant 0."""
    return i.arg(registers["scaleA"]).constant == i.arg(registers["scaleB"]).constant == 0


def _check_sizes(i: Instruction, form: MatrixForm, registers: dict[str, int]) -> None:
    shapes = {name: i.shape(position) for name, position in registers.items()} | {"d": i.result}
    for name, shape in shapes.items():
        element, count = form.operand_type(name)
        size = count * int(element.lstrip("ibf")) // 8
        # Narrow formats may come in the registers of a wider one, and an index may hold further sets.
        may_be_wider = name == "index" or (name in "ab" and form.row.a_type == "f8f6f4")
        if shape.size < size or (shape.size > size and not may_be_wider):
            raise i.wrong_types(f"{count} x {element} as {name}")
