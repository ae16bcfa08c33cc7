"""Gives a shared object's sections their addresses and segments, and writes the file."""

from __future__ import annotations

from itertools import groupby

from lanewise.machine_code import elf
from lanewise.machine_code.elf import Section, aligned

_PAGE = 0x1000
_PT_LOAD, _PT_DYNAMIC, _PT_NOTE, _PT_PHDR = 1, 2, 4, 6
_PT_GNU_STACK, _PT_GNU_RELRO = 0x6474E551, 0x6474E552
_X, _W, _R = 1, 2, 4

# The loadable segments in order, with their permissions. RELRO is made read-only once it is relocated.
READ_ONLY, CODE, RELRO, DATA, NOT_LOADED = range(5)
_PERMISSIONS = {READ_ONLY: _R, CODE: _R | _X, RELRO: _R | _W, DATA: _R | _W}
_RELRO_SECTIONS = (".data.rel.ro", ".init_array", ".fini_array", ".dynamic", ".got", ".relro_padding")


def segment_of(section: Section) -> int:
    if not section.flags & elf.ALLOC:
        return NOT_LOADED
    if section.flags & elf.WRITE:
        return RELRO if section.name in _RELRO_SECTIONS else DATA
    return CODE if section.flags & elf.EXECUTE else READ_ONLY


class Image:
    """Sections in their final order. The loadable ones have their addresses as soon as this is made."""

    def __init__(self, sections: list[Section]) -> None:
        padding = Section(".relro_padding", elf.NOBITS, elf.ALLOC | elf.WRITE)
        self.names = Section(".shstrtab", elf.STRTAB)
        self.sections = sorted([*sections, padding, self.names], key=_rank)
        for number, section in enumerate(self.sections, start=1):
            section.number = number
        self.groups = {segment: list(members) for segment, members in groupby(self.sections, segment_of)}
        self.unloaded = self.groups.pop(NOT_LOADED)
        self.headers_end = elf.HEADER.size + len(self._segments(headers_size=0)) * elf.PROGRAM_HEADER.size
        self.loaded_end = self._assign_addresses()
        padding.size = -padding.address % _PAGE

    def _assign_addresses(self) -> int:
        address = offset = self.headers_end
        for segment, members in self.groups.items():
            if segment != READ_ONLY:
                # A page of its own in memory, without wasting one in the file.
                address = aligned(aligned(address, _PAGE) + address % _PAGE, members[0].align)
                offset += (address - offset) % _segment_alignment(members)
            shift = address - offset
            for section in members:
                section.address = aligned(address, section.align)
                address = section.address + section.size
                section.offset = offset if section.type == elf.NOBITS else section.address - shift
                offset = section.offset + len(section.data)
        return offset

    def _segments(self, headers_size: int) -> list[tuple[int, ...]]:
        start = elf.HEADER.size
        rows: list[tuple[int, ...]] = [(_PT_PHDR, _R, start, start, start, headers_size, headers_size, 8)]
        for segment, members in self.groups.items():
            first = [Section("headers", 0)] if segment == READ_ONLY else []
            rows.append(
                _segment(_PT_LOAD, _PERMISSIONS[segment], first + members, _segment_alignment(members))
            )
        rows += [_segment(_PT_DYNAMIC, _R | _W, [one], 8) for one in self.sections if one.type == elf.DYNAMIC]
        rows.append(_segment(_PT_GNU_RELRO, _R, self.groups[RELRO], 1))
        rows.append((_PT_GNU_STACK, _R | _W, 0, 0, 0, 0, 0, 0))
        rows += [_segment(_PT_NOTE, _R, [one], one.align) for one in self.sections if one.type == elf.NOTES]
        return rows

    def write(self, template: elf.Header) -> bytes:
        """The file, for the machine and with the flags that `template` names."""
        table, name_starts = elf.string_table([section.name.encode("latin-1") for section in self.sections])
        self.names.fill(table)
        end = self.loaded_end
        for section in self.unloaded:
            section.offset = aligned(end, section.align)
            end = section.offset + section.size
        segments = self._segments(self.headers_end - elf.HEADER.size)
        segments = [row for row in segments if row[0] != _PT_LOAD or row[-2]]  # An empty one loads nothing.
        header = template._replace(
            type=elf.SHARED_OBJECT,
            segments_offset=elf.HEADER.size,
            segment_size=elf.PROGRAM_HEADER.size,
            segment_count=len(segments),
            sections_offset=aligned(end, 8),
            section_count=len(self.sections) + 1,
            names_section=self.names.number,
        )
        file = bytearray(header.sections_offset + elf.SECTION_HEADER.size)
        headers = [elf.HEADER.pack(*header), *(elf.PROGRAM_HEADER.pack(*row) for row in segments)]
        file[: self.headers_end] = b"".join(headers).ljust(self.headers_end, b"\0")
        for one in self.sections:
            file[one.offset : one.offset + len(one.data)] = one.data
            name = name_starts[one.name.encode("latin-1")]
            place = one.address, one.offset, one.size
            file += elf.SECTION_HEADER.pack(
                name, one.type, one.flags, *place, one.link, one.info, one.align, one.entry_size
            )
        return bytes(file)


def _rank(section: Section) -> tuple[int, bool, bool]:
    return segment_of(section), section.type != elf.NOTES, section.type == elf.NOBITS


def _segment_alignment(members: list[Section]) -> int:
    return max(_PAGE, *(section.align for section in members))


def _segment(type: int, permissions: int, members: list[Section], alignment: int) -> tuple[int, ...]:
    first, last = members[0], members[-1]
    in_file, in_memory = last.offset + len(last.data) - first.offset, last.address + last.size - first.address
    return type, permissions, first.offset, first.address, first.address, in_file, in_memory, alignment
