"""The assembly of each kernel: its instructions, their kinds, and the source line of each."""

from __future__ import annotations

import re
from codecs import escape_decode
from collections import Counter
from os.path import join
from typing import NamedTuple

Line = tuple[str, int]  # a file and a line number

# The first kind whose pattern starts the mnemonic.
KINDS = {
    "matrix": r"v_(s?mfma|s?wmma|swmmac)",
    "vector ALU": r"v_",
    "LDS": r"ds_",
    "scratch": r"scratch_",
    "global memory": r"(global|t?buffer|flat|tensor|cluster)_",
    "scalar memory": r"s_(buffer_)?(load|store|atomic|prefetch)",
    "barrier": r"s_barrier",
    "wait": r"s_(wait|nop|delay|sleep|clause)",
    "branch": r"s_(c?branch|endpgm|setpc|swappc|set_pc|swap_pc|trap)",
    "scalar ALU": r"",
}
_QUOTED = r'"((?:[^"\\]|\\.)*)"'


class Instruction(NamedTuple):
    """Or a label, which has no kind."""

    text: str
    kind: str | None
    line: Line | None


class Listing(NamedTuple):
    instructions: list[Instruction]
    allocated_vgprs: int  # at least those in use, and more if the kernel asks for few waves
    allocated_sgprs: int

    @property
    def mix(self) -> dict[str, int]:
        counts = Counter(each.kind for each in self.instructions)
        return {kind: counts[kind] for kind in KINDS if counts[kind]}


def kernel_listings(assembly: str) -> list[Listing]:
    """In the order of the kernels in the metadata."""
    files = {
        number: join(*(escape_decode(part)[0].decode(errors="replace") for part in re.findall(_QUOTED, path)))
        for number, path in re.findall(r'(?m)^\t\.file\t(\d+) (".*")', assembly)
    }
    functions = re.split(r"(?m)^\t\.type\t.*,@function\n", assembly)[1:]
    return [_listing(text, files) for text in functions if "\n; Kernel info:" in text]


def _listing(text: str, files: dict[str, str]) -> Listing:
    code, _, facts = text.partition("\n; Kernel info:")
    instructions, line = [], None
    for row in re.split(r"(?m)^(?:\.Lfunc_end|\t\.section)", code)[0].splitlines():
        if place := re.match(r"\t\.loc\t(\d+) (\d+)", row):
            line = (files[place[1]], int(place[2])) if place[2] != "0" else None
        elif label := re.match(r"\.LBB\w+:", row):
            instructions.append(Instruction(label[0], None, None))
        elif re.match(r"\t[a-z]", row):
            written = " ".join(row.partition(";")[0].split())
            kind = next(kind for kind, pattern in KINDS.items() if re.match(pattern, written))
            instructions.append(Instruction(written, kind, line))
    allocated = dict(re.findall(r"; Num([VS])GPRsForWavesPerEU: (\d+)", facts))
    return Listing(instructions, int(allocated["V"]), int(allocated["S"]))
