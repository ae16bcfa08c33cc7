"""Each family's opcodes, with their names, operands and modifiers, from the generated table beside this file."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

TABLE = Path(__file__).with_name("opcodes.tsv")


class OperandForm(NamedTuple):
    field: str  # or "vcc" or "literal", which take no bits
    file: str  # "s", "v" or "a" for registers, and "n" for a number
    words: int
    is_half: bool  # a 16-bit register
    flags: dict[str, int]  # the bit for each of neg, abs, sext, high and acc that it takes


class Modifier(NamedTuple):
    bits: tuple[int | None, ...]  # where each of its bits is, lowest first
    length: int  # of the list as which it is written, or 0


class Form(NamedTuple):
    operands: tuple[OperandForm, ...]
    modifiers: dict[str, Modifier]


@cache
def opcodes(family: str) -> dict[tuple[str, int], tuple[str, str]]:
    """The mnemonic and the text of the form, by encoding and opcode."""
    found = {}
    for line in TABLE.read_text(encoding="ascii").splitlines()[1:]:
        families, encoding, form, names = line.split("\t")
        if family in families.split():
            for entry in names.split():
                number, name = entry.split("=")
                found[encoding, int(number)] = name, form
    return found


@cache
def read_form(text: str, wave: int) -> Form:
    """Operands are written as `dst:v2`, or as `sdst:s1/2` where wave64 has another width."""
    operands: dict[str, OperandForm] = {}
    modifiers = {}
    for word in text.split():
        if match := re.fullmatch(r"(\w+):(\w)(\w+)(?:/(\d+))?", word):
            field, file, width = match[1], match[2], match[4] if match[4] and wave == 64 else match[3]
            key = f"{field} in" if field in operands else field  # A carry has vcc twice.
            operands[key] = OperandForm(key, file, 1 if width == "h" else int(width), width == "h", {})
            continue
        name, _, places = word.partition("=")
        bits = tuple(None if bit == "-" else int(bit) for bit in places.split(","))
        if "." in name:
            operands[name.partition(".")[0]].flags[name.partition(".")[2]] = bits[0] or 0
        else:
            name, _, length = name.rstrip("]").partition("[")
            modifiers[name] = Modifier(bits, int(length or 0))
    return Form(tuple(operands.values()), modifiers)
