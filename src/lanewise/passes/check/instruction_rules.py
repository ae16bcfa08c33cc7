"""What a chip takes of one AMDGPU intrinsic call: the instruction, its operand types and its fields."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from lanewise.dialects.llvm.types import PointerType
from lanewise.dialects.rocdl.memory import MARKED_COPIES
from lanewise.dialects.rocdl.ops import exact_type, signature_of
from lanewise.hardware.chips import Chip, Feature, chips_with, spell_chips
from lanewise.hardware.lanes import DPP_CONTROLS, TRANSPOSED_LOADS, decode_dpp
from lanewise.hardware.matrix import BY_NAME, REGISTER_OPERANDS
from lanewise.hardware.matrix_forms import MatrixForm, form_of, forms
from lanewise.ir.diagnostics import listed
from lanewise.ir.types import Type
from lanewise.target import Target


class Refusal(Exception):
    """Its arguments are a message, a note and a help text, still without a location."""


class Call(NamedTuple):
    """All that the rules look at, so that equal calls are checked once."""

    name: str  # as `signature_of` takes it
    types: tuple[Type, ...]  # of the intrinsic's arguments
    constants: tuple[int | None, ...]
    result: Type | None

    def position(self, argument: str) -> int:
        return [each.name for each in signature_of(self.name).arguments].index(argument)

    def type(self, argument: str) -> Type:
        found = self.result if argument == "res" else self.types[self.position(argument)]
        assert found
        return found

    def constant(self, argument: str) -> int:
        """That of an argument which must be one."""
        found = self.constants[self.position(argument)]
        assert found is not None
        return found


def check_call(call: Call, target: Target) -> None:
    if call.name in BY_NAME:
        _check_matrix(call, target)
        return
    _require(signature_of(call.name).needs, target.chip, f"instruction for {call.name}")
    _check_arguments(call)
    if rule := _RULES.get(call.name):
        rule(call, target)


def lacking(chip: Chip, what: str, others: Iterable[Chip], help: str | None = None) -> Refusal:
    return Refusal(f"{chip} has no {what}", f"available on {spell_chips(others) or 'no chip'}", help)


def _require(needs: Feature, chip: Chip, what: str, help: str | None = None) -> None:
    if needs not in chip.has:
        raise lacking(chip, what, chips_with(needs), help)


def _check_arguments(call: Call) -> None:
    signature = signature_of(call.name)
    required = len(signature.arguments) - call.name.endswith("asyncmark")  # LLVM 23's have no stages.
    if not required <= len(call.types) <= len(signature.arguments):
        names = listed(argument.name for argument in signature.arguments) or "none"
        raise Refusal(f"has {len(call.types)} arguments for {call.name}", f"its arguments are: {names}")
    for argument, type, value in zip(signature.arguments, call.types, call.constants):
        wanted = call.type(argument.type[1:]) if argument.type[0] == "=" else exact_type(argument.type)
        if wanted not in (None, type):
            raise Refusal(f"needs '{argument.name}' to be {wanted}, but it is {type}")
        if argument.constant and value is None:
            raise Refusal(f"needs a constant for '{argument.name}', which is a field of the instruction")
        if argument.bound and value is not None and not 0 <= value < argument.bound:
            raise Refusal(f"needs '{argument.name}' to be from 0 to {argument.bound - 1}, but it is {value}")
    if signature.result and call.result is None:
        raise Refusal(f"needs a result for {call.name}")
    if signature.result and exact_type(signature.result.type) not in (None, call.result):
        raise Refusal(f"gives {exact_type(signature.result.type)}, not {call.result}")


# Matrix instructions


def _check_matrix(call: Call, target: Target) -> None:
    form = form_of(call.name, target.chip, target.wave)
    if form is None:
        rows = BY_NAME[call.name]
        types = listed(dict.fromkeys((rows[0].a_type, rows[0].b_type)), "by")
        what = f"{rows[0].shape} {types} {rows[0].kind.upper()} instruction"
        others = [chip for row in rows for chip in chips_with(row.needs)]
        raise lacking(target.chip, what, others, _matrix_alternatives(call.name, target))
    _check_arguments(call)
    fields = {name: call.constant(name) for name in form.field_limits}
    if problem := form.field_problem(fields):
        moves_b = fields.get("blgp") and not form.field_limits["blgp"]
        raise Refusal(problem, None, "it cannot move B between lanes: use blgp = none" if moves_b else None)
    form = form.with_fields(fields)
    for operand in (*(name for name in form.row.operands if name in REGISTER_OPERANDS), "res"):
        _check_fragment(form, operand, call.type(operand))


def _matrix_alternatives(name: str, target: Target) -> str:
    wanted, available = BY_NAME[name][0], [form.row for form in forms(target.chip, target.wave)]
    element = wanted.a_type.replace("iu", "i")
    alike = [
        f"{row.shape} ({row.name})"
        for row in available
        if (row.a_type.replace("iu", "i"), row.sparse, row.blocks) == (element, wanted.sparse, 1)
        and (row.b_type == row.a_type) == (wanted.b_type == wanted.a_type)
        and row.has_op == wanted.has_op
    ]
    if alike:
        return f"on {target.chip}, try {listed(alike, 'or')}"
    return (
        f"`lanewise layout {target.chip}` lists its own" if available else f"{target.chip} has no matrix unit"
    )


def _fragment_type(form: MatrixForm, operand: str) -> Type | None:
    element, count = form.operand_type("d" if operand == "res" else operand)
    return exact_type(f"v{count}{element}" if count > 1 else element)


def _check_fragment(form: MatrixForm, operand: str, type: Type) -> None:
    wanted = _fragment_type(form, operand)
    if type is wanted or (operand == "index" and form.row.kind == "swmmac"):
        return
    if form.row.a_type == "f8f6f4" and operand in ("a", "b"):
        # Any size that the widest format allows is taken, and what the format does not need is ignored.
        sizes = [form.with_formats(of, of).a.registers for of in ("f4E2M1FN", "f6E2M3FN", "f8E5M2")]
        if any(
            type is exact_type(f"v{size}i32") for size in sizes if size >= getattr(form, operand).registers
        ):
            return
    help = None
    for wave in form.chip.waves:
        other = form_of(form.row.name, form.chip, wave)
        if other and _fragment_type(other, operand) is type and wave != form.wave:
            help = f"{type} is the fragment for waves of {wave} lanes: ask for wave={wave}"
    name = "the result" if operand == "res" else f"'{operand}'"
    raise Refusal(
        f"needs {name} of {form} to be {wanted} on {form.chip} in wave{form.wave}, but it is {type}",
        None,
        help,
    )


# Cross-lane instructions


def check_dpp_control(code: int, chip: Chip) -> None:
    decoded = decode_dpp(code)
    usable = [control for control in DPP_CONTROLS.values() if control.needs in chip.has]
    if decoded is None:
        codes = listed(f"{control.codes} ({control.name})" for control in usable)
        for control in usable:
            if code == control.base:
                raise Refusal(f"needs the amount of {control.name} to be from 1 to 15, but it is 0")
        raise Refusal(f"has the code {code:#x}, which is no DPP control", None, f"the codes are {codes}")
    help = f"its controls are {listed(control.name for control in usable)}"
    _require(decoded[0].needs, chip, f"DPP control {decoded[0].name}", help)


def _fits_registers(type: Type) -> bool:
    """Whether LLVM can move the type as it is, without first casting it to 32-bit words."""
    if isinstance(type, PointerType):
        return True
    if not type.shape:
        return type.bits in (1, 16, 32, 64)
    return (
        type.count in (2, 4, 8, 16, 32)
        if type.element.bits == 16
        else type.count > 1 and type.element.bits in (32, 64)
    )


def _check_lane_data(call: Call, target: Target) -> None:
    if not _fits_registers(call.type("res")):
        raise Refusal(f"cannot move {call.result} between lanes", None, "extend or bitcast it to i32 values")


def _check_dpp(call: Call, target: Target) -> None:
    check_dpp_control(call.constant("dppCtrl"), target.chip)
    _check_lane_data(call, target)


def _check_ballot(call: Call, target: Target) -> None:
    _among(call.type("res"), {f"i{bits}": Feature.NONE for bits in (target.wave, 64)}, call, target)


# Math and memory


def _among(type: Type, allowed: dict[str, Feature], call: Call, target: Target) -> None:
    """`allowed` maps the types that some chip takes to what they need."""
    usable = [str(exact_type(word)) for word, needs in allowed.items() if needs in target.chip.has]
    help = f"in wave{target.wave} on {target.chip} it takes {listed(usable, 'or')}" if usable else None
    for word, needs in allowed.items():
        if exact_type(word) is type:
            return _require(needs, target.chip, f"{call.name} for {type}", help)
    raise Refusal(f"has no {call.name} instruction for {type}", None, help)


def _takes(argument: str, everywhere: str, **some_chips: Feature) -> Callable[[Call, Target], None]:
    allowed = dict.fromkeys(everywhere.split(), Feature.NONE) | some_chips

    def check(call: Call, target: Target) -> None:
        _among(call.type(argument), allowed, call, target)
        if call.name in _MATH and call.type("arg") is not call.result:
            raise Refusal(f"needs its result to be {call.type('arg')} too, but it is {call.result}")

    return check


def _refuse_exp(call: Call, target: Target) -> None:
    raise Refusal(
        "has no instruction on any chip", None, "use math.exp, or rocdl.exp2 of the value times log2(e)"
    )


def _check_buffer_data(call: Call, target: Target) -> None:
    type = call.result or call.type("vdata")
    scalar = not type.shape and type.bits in (8, 128)
    if not scalar and not (_fits_registers(type) and (type.bits or 0) <= 128):
        raise Refusal(
            f"cannot move {type} in one buffer access", None, "bitcast it to at most four i32 values"
        )


def _check_descriptor(call: Call, target: Target) -> None:
    for argument, spaces in (("base", (0, 1, 4)), ("res", (7, 8))):
        if getattr(call.type(argument), "space", None) not in spaces:
            allowed = f"a pointer into address space {listed(spaces, 'or')}"
            raise Refusal(f"needs '{argument}' to be {allowed}, but it is {call.type(argument)}")
    size, limit = call.constants[call.position("numRecords")], target.chip.max_buffer_bytes
    if size is not None and size > limit:
        message = f"describes a buffer of {size:,} bytes, but on {target.chip} a buffer has at most {limit:,}"
        raise Refusal(message, None, "take a view of a part of it, or use ordinary loads and stores")


def _check_load_to_lds(call: Call, target: Target) -> None:
    if call.name.startswith("load.") and getattr(call.type("globalPtr"), "space", None) not in (0, 1, 4, 7):
        raise Refusal(f"copies from global memory or a buffer pointer, not from {call.type('globalPtr')}")
    size = call.constant("size")
    if size in (12, 16):
        _require(
            Feature.LOAD_TO_LDS_WIDE, target.chip, f"{size}-byte load to LDS", "load 1, 2 or 4 bytes a lane"
        )
    elif size not in (1, 2, 4):
        wide = [12, 16] if Feature.LOAD_TO_LDS_WIDE in target.chip.has else []
        raise Refusal(f"copies {listed([1, 2, 4, *wide], 'or')} bytes a lane on {target.chip}, not {size}")


def _check_transposed_load(call: Call, target: Target) -> None:
    load = TRANSPOSED_LOADS[call.name]
    items = load.items * target.chip.wave // target.wave
    if load.element_bits == 16:
        words = [f"v{items}{element}" for element in ("f16", "bf16", "i16")]
    else:
        words = [f"v{items * load.element_bits // 32}i32".replace("v1i", "i")]
    _among(call.type("res"), dict.fromkeys(words, Feature.NONE), call, target)


_MATH = {
    **dict.fromkeys(("sin", "cos", "exp2", "log", "tanh"), _takes("arg", "f32 f16", bf16=Feature.BF16_MATH)),
    **dict.fromkeys(("rcp", "rsq", "sqrt"), _takes("arg", "f64 f32 f16", bf16=Feature.BF16_MATH)),
}

_BUFFER_RULES = {
    "load": _check_buffer_data,
    "store": _check_buffer_data,
    "atomic.fadd": _takes(
        "vdata",
        "",
        f32=Feature.BUFFER_FADD_F32,
        f64=Feature.BUFFER_FADD_F64,
        v2f16=Feature.BUFFER_FADD_PK_F16,
        v2bf16=Feature.BUFFER_FADD_PK_BF16,
    ),
    "atomic.fmax": _takes("vdata", "", f32=Feature.BUFFER_FMAX_F32, f64=Feature.BUFFER_FMAX_F64),
    "atomic.smax": _takes("vdata", "i32 i64"),
    "atomic.umin": _takes("vdata", "i32 i64"),
    "atomic.cmpswap": _takes("src", "i32 i64"),
}

_RULES: dict[str, Callable[[Call, Target], None]] = {
    **_MATH,
    "exp": _refuse_exp,
    "fmed3": _takes("src0", "f32 f16"),
    "ballot": _check_ballot,
    "update.dpp": _check_dpp,
    **dict.fromkeys(("readlane", "readfirstlane", "permlanex16"), _check_lane_data),
    "make.buffer.rsrc": _check_descriptor,
    **{
        f"raw.{kind}.{name}": rule
        for name, rule in _BUFFER_RULES.items()
        for kind in ("buffer", "ptr.buffer")
    },
    **dict.fromkeys((*MARKED_COPIES, *MARKED_COPIES.values()), _check_load_to_lds),
    **dict.fromkeys(TRANSPOSED_LOADS, _check_transposed_load),
}
