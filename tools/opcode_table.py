"""Makes src/lanewise/machine_code/opcodes.tsv by asking llvm-mc-22 about every opcode of every encoding.

Each operand field is given a register of its own, which shows in the disassembly with its width. Then each
spare bit of a VOP3 instruction is flipped, which shows the modifier that it belongs to.

    python tools/opcode_table.py
"""

import itertools
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator

from lanewise.hardware.chips import CHIPS, Chip
from lanewise.machine_code.encodings import Encoding, encoding_of, encodings
from lanewise.machine_code.opcodes import TABLE
from lanewise.machine_code.text import NAMED_VALUES

Listing = list[tuple[str, bytes]]
SEPARATOR, SPARE_WORD = 0xBF801234, 0xBF804321  # two s_nops; the second may also be read as a literal
MARKS = {"dst": 8, "src0": 16, "src1": 32, "src2": 48, "sdst": 64, "scale0": 64, "scale1": 80, "src3": 64}
MARKS |= {"address": 16, "data": 32, "data1": 48, "base": 64, "resource": 64, "soffset": 80}
FLAT_ORDER = ["dst", "address", "data", "base"]
_RETURNS = {"glc": 1, "sc0": 1, "th": 1}
# What some opcodes need in fields that are no operands.
SETTINGS = {
    "sopp": [{"simm16": 1}, {}],
    "vop3": [{}, {"dst": 0x7E}],
    "ds": [{}, {"gds": 1}],
    "smem": [{"imm": 1, "soe": 1}, {}],
    "flat": [
        {"sve": 1},
        _RETURNS,
        {},
        *({"base": off, **also} for off in (0x7C, 0x7D) for also in (_RETURNS, {})),
    ],
    "buffer": [{"offen": 1}, {"offen": 1, "lds": 1}, {"offen": 1, "glc": 1}, {}],
    "image": [{}, {"src2": 0x7C, "src3": 0x7C}],
}
_VOP3_BITS = [*range(8, 16), *range(59, 64)]
MODIFIER_BITS = {
    "vop3": _VOP3_BITS,
    "vop3p": _VOP3_BITS,
    "scaled": [*_VOP3_BITS, *(64 + bit for bit in _VOP3_BITS)],
    "dual3": [41, 42, 43],
    "dual3 y": [44, 45, 46, *range(80, 88)],
}
MODIFIER_BITS["scaled16"] = MODIFIER_BITS["scaled"]
_OP_SEL_HI = 1 << 14 | 3 << 59
_DUAL_MOVE = 8


def run_llvm(chip: Chip, wave: int, lines: list[str], *flags: str) -> str:
    features = f"+wavefrontsize{wave}" + (",+real-true16" if chip.version >= (11,) else "")
    command = [
        "llvm-mc-22",
        "-triple=amdgcn-amd-amdhsa",
        f"-mcpu={chip}",
        f"-mattr={features}",
        "-show-encoding",
    ]
    quiet = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1"}
    done = subprocess.run(
        [*command, *flags], input="\n".join(lines), capture_output=True, text=True, env=quiet
    )
    return done.stdout if done.returncode >= 0 else ""


def parse_listing(listing: str) -> Listing:
    """The first instruction between each two separators, with its bytes as LLVM would encode it."""
    found = []
    for group in listing.split(f"\ts_nop {SEPARATOR & 0xFFFF:#x} ")[1:]:
        match = re.search(r"\n\t(.*?) *; encoding: \[([0-9a-fx,]*)\]", group)
        found.append((match[1], bytes.fromhex(re.sub("0x|,", "", match[2]))) if match else ("", b""))
    return found


def disassemble(chip: Chip, wave: int, instructions: list[bytes]) -> Listing:
    def line(data: bytes) -> str:
        return f"[{','.join(map(hex, data))}]"

    separator, spare = (word.to_bytes(4, "little") for word in (SEPARATOR, SPARE_WORD))
    lines = [f"{line(separator)}\n{line(data + 2 * spare)}" for data in instructions]
    found = parse_listing(run_llvm(chip, wave, lines, "--disassemble"))
    if len(found) == len(instructions) or len(instructions) == 1:
        return found or [("", b"")]
    middle = len(instructions) // 2  # Some invalid encodings crash llvm-mc.
    return disassemble(chip, wave, instructions[:middle]) + disassemble(chip, wave, instructions[middle:])


def with_fields(word: int, encoding: Encoding, values: dict[str, int]) -> int:
    for name, value in values.items():
        if field := encoding.fields.get(name):
            word = word & ~((1 << field.width) - 1 << field.lowest) | value << field.lowest
    return word


def blank_words(encoding: Encoding, family: str, opcode: int) -> list[int]:
    """The opcode with no operands, in each of the settings."""
    values = {"op": opcode % (1 << encoding.fields["op"].width), "segment": opcode >> 8}
    word = with_fields(encoding.prefix << 32 - encoding.prefix_width, encoding, values)
    words = [word]
    if encoding.name.startswith("dual"):
        other = encodings(family)[
            encoding.name.removesuffix(" y") if " y" in encoding.name else f"{encoding.name} y"
        ]
        words = [with_fields(word, other, {"op": _DUAL_MOVE, "dst": 101, "src0": 256 + 103})]
    elif encoding.name.startswith("scaled"):
        inner = encodings(family)["vop3p"]
        word |= inner.prefix << 96 - inner.prefix_width
        words = [
            word | unused << 50 | fixed << 64 for unused in (0, 0x100) for fixed in (0, 1 << 11, _OP_SEL_HI)
        ]
    elif encoding.name == "vop3p":
        words = [word, word | _OP_SEL_HI, word | 0x100 << 50]
    elif encoding.name == "image":  # with one channel, or as tensor instructions have it
        words = (
            [word | 1 << 8]
            if encoding.size == 8
            else [word | 1 << 22 | bits for bits in (0, 1, 1 | 0x7C << 56)]
        )
    return [
        with_fields(each, encoding, values) for each in words for values in SETTINGS.get(encoding.name, [{}])
    ]


def opcodes_of(encoding: Encoding) -> list[int]:
    count, segments = (1 << encoding.fields.get(name, (0, 0))[1] for name in ("op", "segment"))
    return [op | segment << 8 for segment in range(segments) for op in range(count)]


def marked_words(encoding: Encoding, family: str, opcode: int) -> Iterator[int]:
    """With each choice of operand fields that an instruction might use, as unused ones may have to be zero."""
    names = [name for name in encoding.fields if name in MARKS]
    sources = [name for name in names if name.startswith("src")]
    others = [name for name in names if name not in sources]
    for word in blank_words(encoding, family, opcode):
        for count in range(len(sources) + 1):
            for chosen in itertools.product(*((name, None) for name in others)):
                values = {
                    name: MARKS[name] // encoding.register_step(name)
                    + 256 * (encoding.fields[name].width == 9)
                    for name in (*filter(None, chosen), *sources[:count])
                }
                yield with_fields(word, encoding, values)


def split(text: str, encoding: Encoding) -> tuple[str, list[str], dict[str, str]]:
    """The mnemonic, the operands and the modifiers."""
    halves = re.sub(r"/\*.*?\*/", "", text).split(" :: ")
    name, _, rest = halves[-1 if " y" in encoding.name else 0].partition(" ")
    *operands, last = rest.split(", ")
    last, *modifiers = last.split(" ")
    return name, [*operands, last] if rest else [], dict(word.partition(":")[::2] for word in modifiers)


def operand_forms(text: str, encoding: Encoding) -> list[str]:
    """Such as `src0:v2`, for a field that names two vector registers."""
    fields = {MARKS[name]: name for name in encoding.fields if name in MARKS}
    forms = []
    for operand in split(text, encoding)[1]:
        if match := re.fullmatch(r"([sva])\[?(\d+)(?::(\d+)\])?(\.l)?", operand):
            first = int(match[2])
            width = "h" if match[4] else int(match[3] or first) - first + 1
            forms.append(f"{fields[first]}:{match[1]}{width}" if first in fields else "")
        elif operand.startswith("vcc"):
            forms.append(f"vcc:s{1 if operand == 'vcc_lo' else 2}")
        elif operand in (hex(SPARE_WORD), hex(SPARE_WORD & 0xFFFF)):
            forms.append("literal:n1")
        elif f"{SPARE_WORD:x}" * 2 in operand:
            forms.append("literal:n2")
        elif "simm16" in encoding.fields:
            forms.append("simm16:n1")
        elif encoding.name == "smem":
            forms.append("dst:n1" if operand.isdigit() else "offset:n1")
        elif encoding.name == "sop1":
            forms.append("src0:n1")
        elif encoding.name == "sopc":
            forms.append("src1:n1")
    if text.startswith("scratch"):  # Older chips take either, and show the other as `off`.
        forms = sorted(
            {*forms, "address:v1", "base:s1"} - {""}, key=lambda form: FLAT_ORDER.index(form.split(":")[0])
        )
    forms = list(filter(None, forms))
    return (
        list(dict.fromkeys(forms)) if encoding.name.startswith("sop") else forms
    )  # Some numbers hold commas.


def changes(before: str, after: str, encoding: Encoding) -> Iterator[tuple[str, int]]:
    """What a flipped bit did, as (modifier, its bit) pairs."""
    (name, operands, modifiers), (new_name, new_operands, new_modifiers) = (
        split(before, encoding),
        split(after, encoding),
    )
    if name != new_name:
        return
    fields = {MARKS[field]: field for field in encoding.fields if field in MARKS}
    for old, new in zip(operands, new_operands):
        number = re.search(r"\d+", old)
        field = fields.get(int(number[0])) if number else None
        for flag, pattern in (
            ("neg", "^-"),
            ("abs", r"^\|"),
            ("sext", "^sext"),
            ("high", r"\.h$"),
            ("acc", "^a"),
        ):
            if field and bool(re.search(pattern, old)) != bool(re.search(pattern, new)):
                yield f"{field}.{flag}", 0
    for key in modifiers.keys() | new_modifiers.keys():
        if modifiers.get(key) == new_modifiers.get(key):
            continue
        old, new = modifiers.get(key, ""), new_modifiers.get(key, "")
        value = new or old
        if value.startswith("["):
            flags = [value[1:-1].split(",") for value in (old, new)]
            default = ["1" if key == "op_sel_hi" and "mix" not in name else "0"] * len(value.split(","))
            old_flags, new_flags = (each if each != [""] else default for each in flags)
            yield from (
                (f"{key}[{len(default)}]", at)
                for at, pair in enumerate(zip(old_flags, new_flags))
                if len(set(pair)) > 1
            )
        elif key == "mul":
            yield "omod", int(value) // 4
        else:
            yield key, number_of(value).bit_length() - 1


def number_of(value: str) -> int:
    for names in NAMED_VALUES.values():
        if value in names:
            return names.index(value)
    return int(value or "1", 0)


def modifier_forms(word: int, text: str, flipped: Listing, encoding: Encoding) -> list[str]:
    """Such as `op_sel[3]=11,12,14`: the instruction's bit for each of the modifier's, with `-` for none."""
    found = defaultdict[str, dict[int, int]](dict)
    for bit, (changed, _) in zip(MODIFIER_BITS[encoding.name], flipped):
        for name, position in changes(text, changed, encoding) if changed else ():
            found[name][position] = bit
    return [
        f"{name}={','.join(str(bits.get(at, '-')) for at in range(max(bits) + 1))}"
        for name, bits in sorted(found.items())
    ]


def sweep(chip: Chip, encoding: Encoding) -> Iterator[tuple[int, str, str]]:
    """Each opcode's name and form."""
    probes = [
        (op, word)
        for op in opcodes_of(encoding)
        for word in dict.fromkeys(marked_words(encoding, chip.family, op))
    ]
    own = ("vop3p", "scaled", "scaled16") if encoding.name == "vop3p" else (encoding.name.removesuffix(" y"),)
    probes = [(op, word) for op, word in probes if (encoding_of(word, chip.family) or encoding).name in own]

    def ask(words: list[int], wave: int = chip.wave) -> Listing:
        return disassemble(chip, wave, [word.to_bytes(encoding.size, "little") for word in words])

    best: dict[int, tuple[tuple[int, int], int, str]] = {}
    for (op, word), (text, data) in zip(probes, ask([word for _, word in probes])):
        score = len(operand_forms(text, encoding)), -len(text)
        if len(data) >= encoding.size and (op not in best or score > best[op][0]):
            best[op] = score, word, text
    bits = MODIFIER_BITS.get(encoding.name, [])
    flipped = iter(ask([word ^ 1 << bit for _, word, _ in best.values() for bit in bits]))
    in_wave64 = ask([word for _, word, _ in best.values()], chip.waves[-1])
    for (op, (_, word, text)), (other, _) in zip(best.items(), in_wave64):
        forms = operand_forms(text, encoding)
        wide = operand_forms(other or text, encoding)
        forms = [
            form if form == twin else f"{form}/{twin.partition(':')[2][1:]}"
            for form, twin in zip(forms, wide)
        ]
        if bits:
            forms += modifier_forms(word, text, list(itertools.islice(flipped, len(bits))), encoding)
        yield op, split(text, encoding)[0], " ".join(forms)


def table() -> str:
    families = defaultdict[tuple[str, str, int, str], dict[str, None]](dict)
    for chip in {(chip.family, chip.has): chip for chip in reversed(CHIPS.values())}.values():
        for encoding in encodings(chip.family).values():
            for op, name, form in sweep(chip, encoding):
                families[encoding.name, form, op, name][chip.family] = None
    rows = defaultdict(list)
    for (kind, form, op, name), members in sorted(families.items()):
        rows[" ".join(sorted(members)), kind, form].append(f"{op}={name}")
    lines = ["\t".join([*key, " ".join(names)]) for key, names in sorted(rows.items())]
    return "\n".join(["# Made by tools/opcode_table.py. Families, encoding, form, opcodes.", *lines, ""])


if __name__ == "__main__":
    TABLE.write_text(table())
