"""Turns an instruction's bytes into its name, operands and modifiers."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from lanewise.hardware.chips import Chip
from lanewise.machine_code import encodings as formats
from lanewise.machine_code.encodings import EXTENSIONS, Encoding, encoding_of, encodings
from lanewise.machine_code.opcodes import Form, OperandForm, opcodes, read_form

# Scalar registers have gfx10's numbers on all chips.
VCC, TTMP, M0, NULL, EXEC, SCC = 106, 108, 124, 125, 126, 253
INLINE_FLOATS = dict(enumerate((0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494309189532), start=240))
WHOLE_WORD = 6  # as an SDWA selector
_LONGEST, _MOST_REMEMBERED = 20, 1 << 15
_OP_SEL = 11  # its first bit in VOP3
_NO_BASE = 0x7F  # as well as NULL
_SMALL_FLOAT_BITS = (8, 8, 6, 6, 4, 8, 8, 8)  # by the number of a matrix's format
_MATRIX_FORMATS = {"src0": ("cbsz", "matrix_a_fmt"), "src1": ("blgp", "matrix_b_fmt")}
_EXTENDED_BY = {formats.SDWA: "sdwa", formats.DPP: "dpp", formats.DPP8: "dpp8", formats.DPP8_INACTIVE: "dpp8"}
_OPERAND_FIELDS = re.compile(r"op|s?dst|(src|scale)\d|address|data1?|base|resource|soffset|simm16")


class Operand(NamedTuple):
    file: str
    """"s", "v" or "a" for registers; "int" or "float" for inline constants; "literal" or "literal64"; and
    "n" for a number that is a field of the instruction."""
    number: int
    words: int = 1
    half: int | None = None  # which half a 16-bit register is
    neg: bool = False
    abs: bool = False
    sext: bool = False


class Decoded(NamedTuple):
    name: str  # the same for all encodings of an operation, and empty for bytes that are no instruction
    mnemonic: str
    encoding: str
    size: int
    word: int
    operands: dict[str, Operand]  # by field, in the assembler's order
    modifiers: dict[str, int]
    form: Form
    extension: str = ""  # "dpp", "dpp8" or "sdwa"
    partner: Decoded | None = None  # the second half of a dual instruction

    @property
    def returns(self) -> bool:
        """Whether an atomic gives the old value."""
        modifiers = self.modifiers
        return bool(modifiers.get("glc") or modifiers.get("sc0") or modifiers.get("th", 0) & 1)

    @property
    def has_two_addresses(self) -> bool:
        return bool(re.match(r"ds_[a-z]+(2|_2addr)", self.name))


@cache
def decoder_for(chip: Chip, wave: int) -> Decoder:
    return Decoder(chip, wave)


@cache
def _plain_fields(family: str, encoding: str) -> list[tuple[str, formats.Field]]:
    fields = encodings(family)[encoding].fields
    return [(name, field) for name, field in fields.items() if not _OPERAND_FIELDS.fullmatch(name)]


class Decoder:
    def __init__(self, chip: Chip, wave: int) -> None:
        self.chip, self.wave = chip, wave
        self.opcodes, self.encodings = opcodes(chip.family), encodings(chip.family)
        self.swaps_m0_and_null = self.has_halves = "dual" in self.encodings
        self._recent: dict[bytes, Decoded] = {}

    def decode(self, code: bytes, position: int = 0) -> Decoded:
        recent = self._recent
        if known := recent.get(code[position : position + 4]) or recent.get(code[position : position + 8]):
            return known
        if len(recent) > _MOST_REMEMBERED:
            recent.clear()
        decoded = self._decode_first(code[position : position + _LONGEST])
        if decoded.name and "ld_scale" not in decoded.name:
            recent[code[position : position + decoded.size]] = decoded
        return decoded

    def _decode_first(self, data: bytes) -> Decoded:
        word = int.from_bytes(data, "little")
        encoding = encoding_of(word, self.chip.family)
        packed = self.encodings["vop3p"]
        if encoding and encoding.size == 16 and encoding_of(word >> 64, self.chip.family) is not packed:
            encoding = packed  # The scales' half of a scaled product can stand alone.
        decoded = encoding and self._decode(encoding, word)
        if encoding and decoded and encoding.name.startswith("dual"):
            partner = self._decode(self.encodings[f"{encoding.name} y"], word)
            decoded = partner and decoded._replace(size=max(decoded.size, partner.size), partner=partner)
        if not decoded or decoded.size > len(data):
            return Decoded("", "", "", 4, word & 0xFFFFFFFF, {}, {}, Form((), {}))
        return decoded

    def _decode(self, encoding: Encoding, word: int) -> Decoded | None:
        if not (row := self.opcodes.get((encoding.name, encoding.opcode(word)))):
            return None
        mnemonic, form = row[0], read_form(row[1], self.wave)
        name = mnemonic.removesuffix("_e32").removesuffix("_e64")
        modifiers = {key: field.of(word) for key, field in _plain_fields(self.chip.family, encoding.name)}
        for key, modifier in form.modifiers.items():
            modifiers[key] = sum([(word >> bit & 1) << at for at, bit in enumerate(modifier.bits) if bit])
        extension, size = "", encoding.size
        if encoding.name.startswith("vop") and form.operands and not name.startswith("v_accvgpr"):
            extension = _EXTENDED_BY.get(encoding.fields["src0"].of(word), "")
        if extension:
            modifiers = {key: f.of(word >> 8 * size) for key, f in EXTENSIONS[extension].items()} | modifiers
            if extension == "dpp8":
                modifiers["fi"] = int(encoding.fields["src0"].of(word) == formats.DPP8_INACTIVE)
            size += 4
        operands = {
            each.field: self._operand(each, encoding, word, modifiers, extension) for each in form.operands
        }
        size += max(
            [{"literal": 4, "literal64": 8}.get(each.file, 0) for each in operands.values()], default=0
        )
        word &= (1 << 8 * size) - 1
        decoded = Decoded(name, mnemonic, encoding.name, size, word, operands, modifiers, form, extension)
        self._adjust(decoded, encoding)
        return decoded

    def _operand(
        self, form: OperandForm, encoding: Encoding, word: int, modifiers: dict[str, int], extension: str
    ) -> Operand:
        name, file, words, is_half, flags = form
        if name.startswith("vcc"):
            chosen = name == "vcc" and encoding.name == "vopc" and modifiers.get("has_sdst")
            return Operand("s", self._scalar(modifiers["sdst"]) if chosen else VCC, words)
        if name == "literal":
            is_wide = form.words == 2
            return self._source(formats.WIDE_LITERAL if is_wide else formats.LITERAL, words, encoding, word)
        field = encoding.fields[name]
        number, is_vector = field.of(word) * encoding.register_step(name), file != "s"
        if file == "n":
            return Operand("n", number)
        if encoding.name == "dual y" and name == "dst":  # The two results are in registers of unlike parity.
            number |= ~self.encodings["dual"].fields["dst"].of(word) & 1
        if extension and name == "src0":
            number = modifiers["src0"]
        elif field.width == 9:
            number, is_vector = number & 0xFF, number > 0xFF
        state = {flag: bool(word >> bit & 1) for flag, bit in flags.items()}
        if extension and encoding.size == 4 and name.startswith("src"):
            state = {flag: bool(modifiers.get(flag + name[3])) for flag in ("neg", "abs", "sext")}
            is_vector &= not modifiers.get(f"scalar{name[3]}")
        half = int(state.pop("high", False)) if is_half else None
        if state.pop("acc", False) or (modifiers.get("acc") and (name != "address" or modifiers.get("gds"))):
            file = "a"
        if not is_vector:
            file, number, *_ = self._source(number, words, encoding, word)
            return Operand(file, number, words, half or None, **state)
        if is_half and encoding.size == 4:
            half, number = divmod(number, 128)
        return Operand(file, number, words, half, **state)

    def _scalar(self, number: int) -> int:
        return M0 + NULL - number if self.swaps_m0_and_null and number in (M0, NULL) else number

    def _source(self, number: int, words: int, encoding: Encoding, word: int) -> Operand:
        if 128 <= number <= 208:
            return Operand("int", number - 128 if number <= 192 else 192 - number, words)
        if number in INLINE_FLOATS:
            return Operand("float", number, words)
        if number == formats.LITERAL:
            return Operand("literal", word >> 8 * encoding.size & 0xFFFFFFFF, words)
        if number == formats.WIDE_LITERAL and "dual3" in self.encodings:
            return Operand("literal64", word >> 8 * encoding.size & (1 << 64) - 1, words)
        return Operand("s", self._scalar(number), words)

    def _adjust(self, decoded: Decoded, encoding: Encoding) -> None:
        """Drop and resize the operands that depend on other fields."""
        operands, modifiers = decoded.operands, decoded.modifiers
        if encoding.name == "flat":
            self._adjust_flat(decoded, encoding)
        elif encoding.name == "buffer" and "address" in operands:
            _resize(operands, "address", modifiers["offen"] + modifiers["idxen"])
            if "data" in operands:
                _resize(
                    operands,
                    "data",
                    0 if modifiers.get("lds") else operands["data"].words + modifiers.get("tfe", 0),
                )
        elif encoding.name == "smem" and "soffset" in operands:
            if modifiers.get("imm", 1):
                modifiers["offset"] = _signed(modifiers["offset"], encoding.fields["offset"].width)
            elif not modifiers["soe"]:
                operands["soffset"], modifiers["offset"] = Operand("s", modifiers["offset"] & 0x7F), 0
            if "offset" in operands:
                operands["offset"] = Operand("n", modifiers.pop("offset"))
            elif operands["soffset"].number == NULL or (modifiers.get("imm") and not modifiers["soe"]):
                del operands["soffset"]
        elif decoded.name.endswith("f8f6f4"):
            for field, names in _MATRIX_FORMATS.items():
                bits = _SMALL_FLOAT_BITS[sum([modifiers.get(name, 0) for name in names])]
                _resize(operands, field, operands[field].words * bits // 8)
        elif encoding.name == "vop3" and self.has_halves and re.fullmatch("v_cmp.*16", decoded.name):
            for position, field in enumerate(
                ("src0", "src1")
            ):  # LLVM 22 assembles these, but drops them in print.
                if decoded.word >> _OP_SEL + position & 1:
                    operands[field] = operands[field]._replace(half=1)
        if encoding.size == 12 and "offset" in modifiers:
            modifiers["offset"] = _signed(modifiers["offset"], encoding.fields["offset"].width)

    def _adjust_flat(self, decoded: Decoded, encoding: Encoding) -> None:
        operands, modifiers = decoded.operands, decoded.modifiers
        segment = formats.SEGMENTS[modifiers["segment"]]
        if "base" in operands and operands["base"].number in (NULL, _NO_BASE):
            unused = operands.pop("base")
            if segment == "global":
                _resize(operands, "address", 2)
            elif "sve" not in modifiers and "dlc" in modifiers:
                _resize(operands, "address", int(unused.number == NULL))  # RDNA2 has a form with no address.
        elif segment == "scratch" and "sve" not in modifiers:
            _resize(operands, "address", 0)
        if segment == "flat" and "base" not in operands:
            _resize(operands, "address", 2)
        if segment == "scratch" and not modifiers.get("sve", 1):
            _resize(operands, "address", 0)
        if modifiers.get("lds") or ("atomic" in decoded.name and not decoded.returns):
            operands.pop("dst", None)
        if segment != "flat" and encoding.size == 8:
            modifiers["offset"] = _signed(modifiers["offset"], encoding.fields["offset"].width)


def _resize(operands: dict[str, Operand], field: str, words: int) -> None:
    if not words:
        operands.pop(field, None)
    elif field in operands:
        operands[field] = operands[field]._replace(words=words)


def _signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)
