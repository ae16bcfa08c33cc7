"""A kernel's listing from its code object, for one that came with no assembly."""

from __future__ import annotations

from lanewise.machine_code.code_object import CodeObject, KernelEntry
from lanewise.machine_code.decoder import decoder_for
from lanewise.machine_code.lines import LineTable
from lanewise.machine_code.text import instruction_text
from lanewise.report.listing import Instruction, Listing, kind_of, line_at
from lanewise.simulator.frontends.isa.flow import find_stretches


def disassembled(code: CodeObject, kernel: KernelEntry) -> Listing:
    """What it can reach without a call, by address. The descriptor's padding of registers is not seen."""
    decoder, lines = decoder_for(code.chip, kernel.descriptor.wave), LineTable(code)
    stretches = find_stretches(lambda address: decoder.decode(code.code_at(address)), kernel.descriptor.entry)
    jumps = {
        placed.address: targets[0]
        for (*_, placed), targets in stretches.values()
        if targets and placed.decoded.name.startswith(("s_branch", "s_cbranch"))
    }
    labelled, instructions = set(jumps.values()), []
    for address, decoded in (
        placed for start in sorted(stretches) for placed in stretches[start].instructions
    ):
        if address in labelled:
            instructions.append(Instruction(f".L{address:x}:", None, None))
        text = (
            f"{decoded.name} .L{jumps[address]:x}"
            if address in jumps
            else instruction_text(decoded, code.chip)
        )
        file, number, _ = lines.at(address)
        instructions.append(Instruction(text, kind_of(text), line_at(file, number) if number else None))
    return Listing(instructions, 0, 0)
