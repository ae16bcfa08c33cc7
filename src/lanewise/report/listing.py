"""The assembly of each kernel: its instructions, their kinds, and the source line of each."""

from __future__ import annotations

import re
from codecs import escape_decode
from collections import Counter
from os.path import basename, join
from typing import NamedTuple

from lanewise.ir.diagnostics import printable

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
_LIBRARY = re.compile(r"/triton/(experimental/gluon/)?language/")
_QUOTED = r'"((?:[^"\\]|\\.)*)"'


class Instruction(NamedTuple):
    """Or a label, which has no kind."""

    text: str
    kind: str | None
    line: Line | None


class Listing(NamedTuple):
    instructions: list[Instruction]
    # LLVM pads a wave's registers up to these, so that no more waves fit than it planned for.
    least_vgprs: int
    least_sgprs: int

    @property
    def mix(self) -> dict[str, int]:
        counts = Counter(each.kind for each in self.instructions)
        return {kind: counts[kind] for kind in KINDS if counts[kind]}


def kind_of(instruction: str) -> str:
    return next(kind for kind, pattern in KINDS.items() if re.match(pattern, instruction))


def line_at(file: str, number: int) -> Line:
    """With the file spelled as the assembly spells it, so that both name a line alike."""
    return re.sub("/+", "/", printable(file)), number


def place_of(line: Line | None) -> str:
    return printable(f"{basename(line[0])}:{line[1]}") if line else "no line"


def own_line(chain: list[Line]) -> Line:
    """Of a line and those that call it, the first outside Triton's library: that of `tl.sum`, not one in it."""
    return next((line for line in chain if not _LIBRARY.search(line[0])), chain[0])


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
    for row in re.split(r"(?m)^(?:\.Lfunc_end|\t\.section)", code)[0].split("\n"):
        if place := re.match(r"\t\.loc\t(\d+) (\d+)", row):
            callers = re.findall(r" @\[ (.*?):(\d+)(?::\d+)?(?= @\[| \])", row)
            chain = [(files[place[1]], place[2]), *callers]
            line = own_line([line_at(file, int(number)) for file, number in chain])
            line = line if line[1] else None
        elif label := re.match(r"\.LBB\w+:", row):
            instructions.append(Instruction(label[0], None, None))
        elif re.match(r"\t[a-z]", row):
            written = " ".join(row.partition(";")[0].split())
            kind = kind_of(written)
            # Chips before gfx942 and gfx11 spill with buffer instructions, which only LLVM's comment tells apart.
            kind = "scratch" if kind == "global memory" and "-byte Folded " in row else kind
            instructions.append(Instruction(written, kind, line))
    # Where the registers depend on a callee's, LLVM writes `max(used, 1, least)` in place of a number.
    least = dict(re.findall(r"(?m)^; Num([VS])GPRsForWavesPerEU:.* (\d+)\)?$", facts))
    return Listing(instructions, int(least["V"]), int(least["S"]))
