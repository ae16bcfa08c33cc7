"""The source line of each instruction, from a code object's DWARF line tables."""

from __future__ import annotations

import io
import os
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from lanewise.machine_code.code_object import CodeObject


class SourceLine(NamedTuple):
    file: str
    line: int  # 0 where the compiler gave none
    column: int


_NO_LINE = SourceLine("", 0, 0)


class LineTable:
    def __init__(self, code: CodeObject) -> None:
        self._rows: list[tuple[int, SourceLine]] = []
        if any(section.name == ".debug_line" for section in code.file.sections):
            try:
                # A sequence may start where another ends, and then the end comes first.
                self._rows = sorted(_rows(code.data), key=lambda row: (row[0], row[1] is not _NO_LINE))
            except Exception:  # pyelftools raises all kinds, and the chip runs a kernel whatever its DWARF.
                self._rows = []

    def at(self, address: int) -> SourceLine:
        position = bisect_right(self._rows, address, key=lambda row: row[0])
        return self._rows[position - 1][1] if position else _NO_LINE


def _rows(data: bytes) -> Iterator[tuple[int, SourceLine]]:
    from elftools.elf.elffile import ELFFile

    dwarf = ELFFile(io.BytesIO(data)).get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
    for unit in dwarf.iter_CUs():
        if not (program := dwarf.line_program_for_CU(unit)):
            continue
        home = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
        unnumbered = [b""] if program["version"] < 5 else []  # Before DWARF 5, both lists count from 1.
        folders = [*unnumbered, *program["include_directory"]]
        paths = [
            os.path.join(home.value if home else b"", folders[entry.dir_index], entry.name)
            for entry in program["file_entry"]
        ]
        files = [os.path.normpath(os.fsdecode(path)) for path in (*unnumbered, *paths)]
        for state in filter(None, (entry.state for entry in program.get_entries())):
            line = _NO_LINE if state.end_sequence else SourceLine(files[state.file], state.line, state.column)
            yield state.address, line
