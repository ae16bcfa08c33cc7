"""The decoder against LLVM's, on random encodings of every opcode and on real code objects."""

import random
import re
from collections import Counter

import pytest
from support import tool
from support.disassembly import assemble, disagreements, sweep

from lanewise.hardware.chips import CHIPS
from lanewise.machine_code import encodings as formats
from lanewise.machine_code.decoder import decoder_for
from lanewise.machine_code.opcodes import TABLE, opcodes, read_form
from lanewise.machine_code.text import instruction_text

FAMILIES = {chip.family: chip for chip in CHIPS.values()}
TARGETS = [(chip, wave) for chip in FAMILIES.values() for wave in chip.waves]


def random_source(rng, width, constants):
    if width == 9 and rng.random() < 0.5:
        return 256 + rng.randrange(0, 224, rng.choice([1, 2]))
    others = [106, 124, 125, 126, *constants]
    return rng.choice([rng.randrange(96), 4 * rng.randrange(24), rng.choice(others)]) % (1 << width)


def constants_for(field, encoding, family):
    """llvm-mc may crash on a literal where there can be none."""
    if not field.startswith(("src", "soffset")):
        return []
    takes_literal = encoding.size == 4 or (
        encoding.name in ("vop3", "vop3p", "dual", "dual y") and "RDNA" in family
    )
    return [128, 135, 192, 193, 208, 240, 243, 248, 235, 253, *[254, 255, 255] * takes_literal]


def random_word(rng, encoding, family, opcode, form):
    """Mostly valid: only fields that the opcode has are set, and most modifiers stay off."""
    word = rng.choice(sweep.blank_words(encoding, family, opcode))
    used = {operand.field: operand for operand in form.operands}
    density = rng.choice([0, 0.15, 0.5])
    values = {}
    for name, field in encoding.fields.items():
        if name in used and not density:
            values[name] = 4 * rng.randrange(16) + 256 * (field.width == 9 and rng.random() < 0.8)
            values[name] //= encoding.register_step(name)
        elif name in used and (field.width == 9 or used[name].file == "s"):
            values[name] = random_source(rng, field.width, constants_for(name, encoding, family))
            values[name] //= encoding.register_step(name)
        elif name in used:
            values[name] = rng.getrandbits(field.width) & rng.choice([-1, -2, -4])
        elif name not in ("op", "segment", *sweep.MARKS) and rng.random() < (
            0.7 if name == "offset" else density
        ):
            values[name] = rng.getrandbits(field.width)
    if encoding.name.startswith("vop") and "src0" in used and rng.random() < 0.3:
        values["src0"] = rng.choice([formats.SDWA, formats.DPP, formats.DPP8, formats.DPP8_INACTIVE])
        values |= {name: 128 for name in ("src1", "src2") if values.get(name) == formats.LITERAL}  # No room.
    bits = [bit for each in form.modifiers.values() for bit in each.bits if bit]
    bits += [bit for operand in form.operands for bit in operand.flags.values()]
    flips = sum(1 << bit for bit in set(bits) if rng.random() < density)
    word = sweep.with_fields(word, encoding, values) ^ flips
    return word.to_bytes(encoding.size, "little") + random_last_word(rng, values.get("src0"))


def random_last_word(rng, source):
    """A literal reads as `s_nop` where it is none, since stray bits can crash llvm-mc."""
    if source not in (formats.SDWA, formats.DPP, formats.DPP8, formats.DPP8_INACTIVE):
        return (0xBF800000 | rng.getrandbits(16) | 1 << 15).to_bytes(4, "little")
    word = rng.getrandbits(32) & (rng.getrandbits(32) | rng.choice([0xFF01FFFF, 0x070707FF]))
    if source == formats.SDWA:
        for name, count in ("dst_sel", 7), ("src0_sel", 7), ("src1_sel", 7), ("dst_unused", 3):
            lowest, width = formats.EXTENSIONS["sdwa"][name]
            word = word & ~((1 << width) - 1 << lowest) | rng.randrange(count) << lowest
    return word.to_bytes(4, "little")


def random_samples(chip, wave, tries):
    rng, layouts = random.Random(f"{chip} {wave}"), formats.encodings(chip.family)
    words = [
        random_word(rng, layouts[encoding], chip.family, opcode, read_form(form, wave))
        for (encoding, opcode), (_, form) in opcodes(chip.family).items()
        for _ in range(tries)
    ]
    found = sweep.disassemble(chip, wave, words)
    for start, ((encoding, opcode), (name, _)) in enumerate(
        opcodes(chip.family).items() if tries > 2 else ()
    ):
        if not any(
            data and name in text and "/*" not in text for text, data in found[start * tries :][:tries]
        ):
            size = layouts[encoding].size  # Its operands are too particular for chance.
            plain = [
                word.to_bytes(size, "little")
                for word in sweep.marked_words(layouts[encoding], chip.family, opcode)
            ]
            words += plain
    found += sweep.disassemble(chip, wave, words[len(found) :])
    return {(text, data) for text, data in found if data and "/*" not in text}


def check_random_encodings(chip, wave, tries):
    tool("llvm-mc-22")
    samples = sorted(random_samples(chip, wave, tries))
    wrong = list(disagreements(chip, wave, samples))
    assert not wrong, (
        len(wrong),
        len(samples),
        Counter(text.split()[0] for text, *_ in wrong).most_common(5),
        wrong[:5],
    )
    return {
        re.sub("_e32|_e64|_dpp|_sdwa", "", name)
        for text, _ in samples
        for name in re.findall(r"(?:^|:: )(\w+)", text)
    }


@pytest.mark.parametrize("chip", ["gfx950", "gfx1201"])
def test_a_random_encoding_of_each_opcode(chip):
    assert len(check_random_encodings(CHIPS[chip], CHIPS[chip].wave, 2)) > 500


@pytest.mark.slow
@pytest.mark.parametrize(("chip", "wave"), TARGETS, ids=str)
def test_many_random_encodings_of_every_opcode(chip, wave):
    seen = check_random_encodings(chip, wave, 8)
    names = {re.sub("_e32|_e64", "", name) for name, _ in opcodes(chip.family).values()}
    # Graphics instructions have no operands in the table, and only a wave of 32 has pairs.
    absent = ("v_interp_",) if wave == 32 else ("v_interp_", "v_dual_")
    assert {name for name in names - seen if not name.startswith(absent)} == set()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gfx1201", "v_cmp_eq_u16_e64 s0, v1.h, v2.h"),  # LLVM does not print these halves.
        (
            "gfx950",
            "v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[0:7], v[8:15], a[0:3], v1, v2 op_sel_hi:[1,1,0]",
        ),
        ("gfx942", "v_cvt_pk_f32_fp8_sdwa v[40:41], v250 src0_sel:WORD_1"),
    ],
)
def test_forms_that_random_encodings_miss(name, text):
    tool("llvm-mc-22")
    chip, wave = CHIPS[name], CHIPS[name].waves[0]
    [data] = assemble(chip, wave, [text])
    assert instruction_text(decoder_for(chip, wave).decode(data), chip) == text


@pytest.mark.slow
def test_the_table_is_what_its_script_makes():
    tool("llvm-mc-22")
    assert TABLE.read_text() == sweep.table()
