"""A decoded instruction as text that LLVM's assembler reads back to the same bytes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lanewise.hardware import lanes
from lanewise.hardware.chips import Chip, Feature
from lanewise.hardware.counters import decode_waitcnt
from lanewise.ir.diagnostics import Location
from lanewise.machine_code.decoder import EXEC, INLINE_FLOATS, M0, NULL, TTMP, VCC, Decoded, Operand
from lanewise.machine_code.encodings import SEGMENTS

_PAIRS = {VCC: "vcc", EXEC: "exec"}
_GFX9_PAIRS = {102: "flat_scratch", 104: "xnack_mask"}
SPECIAL_SOURCES = {
    M0: "m0",
    NULL: "null",
    230: "src_flat_scratch_base_lo",
    231: "src_flat_scratch_base_hi",
    235: "src_shared_base",
    236: "src_shared_limit",
    237: "src_private_base",
    238: "src_private_limit",
    239: "src_pops_exiting_wave_id",
    251: "src_vccz",
    252: "src_execz",
    253: "src_scc",
    254: "src_lds_direct",
}
_FORMATS = [f"MATRIX_FMT_{name}" for name in ("FP8", "BF8", "FP6", "BF6", "FP4")]
_ROWS = ["MATRIX_SCALE_ROW0", "MATRIX_SCALE_ROW1"]
_SCALE_FORMATS = [f"MATRIX_SCALE_FMT_{name}" for name in ("E8", "E5M3", "E4M3")]
_SELECTORS = ["BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"]
NAMED_VALUES = {
    **{f"matrix_{which}_fmt": _FORMATS for which in "ab"},
    **{f"matrix_{which}_scale": _ROWS for which in "ab"},
    **{f"matrix_{which}_scale_fmt": _SCALE_FORMATS for which in "ab"},
    **{f"{field}_sel": _SELECTORS for field in ("dst", "src0", "src1")},
    "dst_unused": ["UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"],
    "scope": [f"SCOPE_{name}" for name in ("CU", "SE", "DEV", "SYS")],
}
# The assembler wants modifiers in this order. Those of the first kind stand alone, without a value.
_FLAGS = "idxen offen glc sc0 slc nt dlc scc sc1 lds tfe gds scale_offset nv clamp matrix_a_reuse matrix_b_reuse high"
_ORDER = (
    "idxen offen offset glc sc0 slc nt dlc scc sc1 scale_offset th scope nv lds tfe gds high bitop3 "
    "matrix_a_fmt matrix_b_fmt matrix_a_scale matrix_b_scale matrix_a_scale_fmt matrix_b_scale_fmt index_key "
    "matrix_a_reuse matrix_b_reuse op_sel op_sel_hi cbsz abid blgp neg neg_lo neg_hi byte_sel scale_sel clamp omod"
)
_OUTPUT_MODIFIERS = ("", "mul:2", "mul:4", "div:2")
_HINTS = ("RT", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "NT_WB")
_ATOMIC_HINTS = ("RT", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "", "CASCADE_NT", "")
_GRAPHICS = ("tbuffer_", "image_", "exp", "v_interp_", "lds_", "ds_param_", "ds_direct_")  # only named


class InstructionLocation(Location):
    """An instruction by its address, whose text stands where a line of source would."""

    __slots__ = ("decoded", "chip")

    def __init__(self, file: str, address: int, decoded: Decoded, chip: Chip) -> None:
        super().__init__(f"{file}:{address:#x}")
        self.decoded, self.chip = decoded, chip

    def source_line(self) -> str:
        return instruction_text(self.decoded, self.chip)


def instruction_text(decoded: Decoded, chip: Chip) -> str:
    if not decoded.name or decoded.name.startswith(_GRAPHICS):
        raw = ", ".join(f"{decoded.word >> bit & 0xFFFFFFFF:#010x}" for bit in range(0, 8 * decoded.size, 32))
        return f".long {raw}" + (f" ; {decoded.name}" if decoded.name else "")
    words = [_mnemonic(decoded, chip), ", ".join(_operands(decoded, chip)), *_modifiers(decoded, chip)]
    text = " ".join(filter(None, words))
    return f"{text} :: {instruction_text(decoded.partner, chip)}" if decoded.partner else text


def _mnemonic(decoded: Decoded, chip: Chip) -> str:
    if not decoded.extension:
        return decoded.mnemonic
    wide = "_e64" if decoded.encoding.startswith("vop3") else ""
    if decoded.encoding == "vopc" and decoded.extension != "sdwa":
        return decoded.name
    return f"{decoded.name}{wide}_{decoded.extension.rstrip('8')}"


def _operands(decoded: Decoded, chip: Chip) -> Iterator[str]:
    fields = [field for field, *_ in decoded.form.operands]
    if decoded.name.startswith("tensor_") and all(
        decoded.operands[field].number == NULL for field in fields[2:]
    ):
        del fields[2:]  # A tensor of two dimensions has no further groups.
    for field in fields:
        if operand := decoded.operands.get(field):
            yield (
                _immediate(decoded, operand.number, chip)
                if operand.file == "n"
                else operand_text(operand, chip)
            )
        elif decoded.encoding == "smem":
            yield hex(decoded.modifiers["offset"])
        elif field == "address" or (field == "base" and SEGMENTS[decoded.modifiers["segment"]] != "flat"):
            yield "off"


def _immediate(decoded: Decoded, number: int, chip: Chip) -> str:
    if decoded.name == "s_waitcnt":
        counts = decode_waitcnt(chip, number)
        return " ".join(f"{name}cnt({count})" for name, count in counts.items()) or hex(number)
    if decoded.name == "s_endpgm" and not number:
        return ""
    is_decimal = re.match("s_(c?branch|call)", decoded.name) or (
        number <= 64 and decoded.encoding != "sopk" and not decoded.name.startswith(("s_wait_", "s_clause"))
    )
    return str(number) if is_decimal else hex(number)


def operand_text(operand: Operand, chip: Chip) -> str:
    text = _plain_operand(operand, chip)
    if operand.abs:
        text = f"|{text}|"
    if operand.neg:
        text = f"-{text}" if operand.abs or operand.file in ("s", "v") else f"neg({text})"
    return f"sext({text})" if operand.sext else text


def _plain_operand(operand: Operand, chip: Chip) -> str:
    file, number, words, half, *_ = operand
    if file == "int":
        return str(number)
    if file == "float":
        return str(INLINE_FLOATS[number])[: None if words in (2, 8) else 10]
    if file.startswith("literal"):
        return hex(number)
    if file == "s":
        pairs = _PAIRS | _GFX9_PAIRS if Feature.WAITCNT_GFX9 in chip.has else _PAIRS
        if pair := pairs.get(number & ~1):
            return pair if words == 2 else f"{pair}_{'hi' if number & 1 else 'lo'}"
        if number >= M0:
            return SPECIAL_SOURCES.get(number, f"reserved{number}")
        if number >= TTMP:
            file, number = "ttmp", number - TTMP
    if words > 1:
        return f"{file}[{number}:{number + words - 1}]"
    return f"{file}{number}" + ("" if half is None or file != "v" else f".{'lh'[half]}")


def _modifiers(decoded: Decoded, chip: Chip) -> Iterator[str]:
    values = decoded.modifiers
    for name in _ORDER.split():
        if name in values and not (
            name == "omod" and decoded.extension == "sdwa" and decoded.encoding == "vopc"
        ):
            yield _modifier(decoded, name, values[name])
    if decoded.extension == "sdwa":
        fields = [f"{field}_sel" for field in ("src0", "src1") if field in decoded.operands]
        selects_result = decoded.encoding != "vopc" and not decoded.name.endswith(("_fp8", "_bf8"))
        for name in (["dst_sel", "dst_unused"] if selects_result else []) + fields:
            yield _named(name, values[name])
    elif decoded.extension == "dpp":
        yield _dpp_control(values["control"], chip)
        yield f"row_mask:{values['row_mask']:#x} bank_mask:{values['bank_mask']:#x}"
    elif decoded.extension == "dpp8":
        yield f"dpp8:{_list(values['selectors'], 8, 3)}"
    yield from (f"{name}:1" for name in ("bound_ctrl", "fi") if values.get(name))


def _modifier(decoded: Decoded, name: str, value: int) -> str:
    if name in decoded.form.modifiers and (length := decoded.form.modifiers[name].length):
        all_set = name == "op_sel_hi" and decoded.encoding == "vop3p" and "mix" not in decoded.name
        is_default = value == ((1 << length) - 1 if all_set else 0) and not (
            name == "op_sel_hi" and decoded.encoding == "scaled"
        )
        return "" if is_default else f"{name}:{_list(value, length, 1)}"
    if name == "offset" and decoded.encoding == "smem":
        return (
            f"offset:{value:#x}"
            if "soffset" in decoded.operands and decoded.modifiers.get("imm", value)
            else ""
        )
    if not value or (name == "clamp" and decoded.encoding == "vopc"):
        return ""
    if name == "offset" and decoded.has_two_addresses:
        return " ".join(f"offset{n}:{part}" for n, part in enumerate((value & 0xFF, value >> 8)) if part)
    if name == "th":
        return _temporal_hint(decoded, value)
    if name == "omod":
        return _OUTPUT_MODIFIERS[value]
    if name == "bitop3" and value > 10:
        return f"{name}:{value:#x}"
    return name if name in _FLAGS.split() else _named(name, value)


def _named(name: str, value: int) -> str:
    names = NAMED_VALUES.get(name, [])
    return f"{name}:{names[value] if 0 <= value < len(names) else value}"


def _list(value: int, length: int, width: int) -> str:
    return f"[{','.join(str(value >> width * at & (1 << width) - 1) for at in range(length))}]"


def _temporal_hint(decoded: Decoded, hint: int) -> str:
    if "atomic" in decoded.name:
        return f"th:TH_ATOMIC_{_ATOMIC_HINTS[hint]}"
    kind = "STORE" if re.search("store|save|stop", decoded.name) else "LOAD"
    name = _HINTS[hint]
    if name == "LU":
        name = "BYPASS" if decoded.modifiers["scope"] == 3 else "WB" if kind == "STORE" else name
    return f"th:TH_{kind}_{name}"


def _dpp_control(code: int, chip: Chip) -> str:
    control, argument = lanes.decode_dpp(code) or (None, 0)
    if control is None:
        return f"dpp_ctrl:{code:#x}"
    if control.name == "quad_perm":
        return f"quad_perm:{_list(code, 4, 2)}"
    if control.name.startswith("wave"):
        return f"{control.name}:1"
    name = control.name.replace("bcast_", "bcast:")
    name = name.replace("share", "newbcast") if Feature.DPP_WAVE in chip.has else name
    return f"{name}:{argument}" if control.has_argument else name
