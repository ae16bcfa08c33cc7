"""Makes the code of a module that holds inline assembly: LLVM writes text, and an outside assembler reads it."""

from __future__ import annotations

import re

from lanewise.codegen.job import Job, Outcome
from lanewise.codegen.linker import UndefinedSymbols, link
from lanewise.dialects.llvm.calls import InlineAsm
from lanewise.machine_code.assembler import INSTALL_HELP, AssemblyError, assemble

_PLACEHOLDER = re.compile(r"\$(?:\d+|\{[^}]*\}|\$)")


def assembled(listing: Outcome, statements: list[InlineAsm], job: Job, format: str) -> Outcome:
    """`listing` holds the assembly, and `format` is hsaco or object."""
    try:
        code = assemble(str(listing.output), job.chip, job.features, statements[0].location)
    except AssemblyError as error:
        if sources := [op for op in statements if error.line and _has_line(op, error.line)]:
            error.location = sources[0].location
        elif error.line:
            error.help = f"LLVM wrote that line, so the assembler may be too old: {INSTALL_HELP}"
        raise
    try:
        return listing._replace(output=link(code) if format == "hsaco" else code)
    except UndefinedSymbols as undefined:
        return listing._replace(output=None, undefined=undefined.args)


def _has_line(op: InlineAsm, line: str) -> bool:
    """Whether one of its lines is this one, once the operands are filled in."""
    for template in op.asm_string.splitlines():
        first, *rest = _PLACEHOLDER.split(template.strip())
        position = len(first) if line.startswith(first) and (rest or line == first) else -1
        for piece in rest:
            position = line.find(piece, position) if position >= 0 else -1
        if position >= 0:
            return True
    return False
