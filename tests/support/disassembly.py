"""Compares our decoder with LLVM's."""

import runpy
from types import SimpleNamespace

from lanewise.machine_code.decoder import decoder_for
from lanewise.machine_code.text import instruction_text
from support import ROOT

sweep = SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "opcode_table.py")))


def assemble(chip, wave, texts):
    lines = [f"s_nop {sweep.SEPARATOR & 0xFFFF:#x}\n{text}" for text in texts]
    return [data for _, data in sweep.parse_listing(sweep.run_llvm(chip, wave, lines))]


def disagreements(chip, wave, samples, lenient=True):
    """Of (LLVM's text, bytes) pairs. Our text may spell a number otherwise, if it assembles to the same bytes."""
    differing = []
    for text, data in samples:
        decoded = decoder_for(chip, wave).decode(data + bytes(8))
        ours = instruction_text(decoded, chip)
        if decoded.name and ours.startswith(".long"):  # Graphics instructions are only named.
            ours = text if text.startswith(decoded.name) else ours
        if ours != text or decoded.size != len(data):
            differing.append(
                (text, ours if decoded.size == len(data) else f"{ours} ({decoded.size} bytes)", data)
            )
    ours, theirs = (assemble(chip, wave, [each[which] for each in differing]) for which in (1, 0))
    for (text, our_text, data), from_ours, from_theirs in zip(differing, ours, theirs, strict=True):
        if from_ours != data and (
            from_theirs == data or not lenient
        ):  # LLVM also decodes some that its assembler calls invalid.
            yield text, our_text, data.hex()
