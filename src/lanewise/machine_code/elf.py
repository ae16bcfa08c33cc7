"""The parts of the ELF64 format that code objects use, and a reader for them."""

from __future__ import annotations

from struct import Struct
from typing import Any, NamedTuple

HEADER = Struct("<16sHHIQQQIHHHHHH")
PROGRAM_HEADER = Struct("<IIQQQQQQ")
SECTION_HEADER = Struct("<IIQQQQIIQQ")
SYMBOL = Struct("<IBBHQQ")
RELOCATION = Struct("<QIIq")  # offset, type, symbol, addend
NOTE = Struct("<III")  # size of the owner's name, size of the content, type

MAGIC = b"\x7fELF"
SHARED_OBJECT, AMDGPU = 3, 224  # the header's type and machine
METADATA_NOTE = (b"AMDGPU", 32)
ABS64, RELATIVE64 = 3, 13  # the relocations that are left to the loader

# Section types, section flags and special section numbers
PROGBITS, SYMTAB, STRTAB, RELA, HASH, DYNAMIC, NOTES, NOBITS, DYNSYM = 1, 2, 3, 4, 5, 6, 7, 8, 11
GNU_HASH = 0x6FFFFFF6
WRITE, ALLOC, EXECUTE, MERGE, STRINGS = 1, 2, 4, 0x10, 0x20
UNDEFINED, ABSOLUTE = 0, 0xFFF1

# Symbol binding, type and visibility
LOCAL = 0
OBJECT, FUNCTION = 1, 2
DEFAULT, PROTECTED = 0, 3


class Header(NamedTuple):
    identity: bytes
    type: int
    machine: int
    version: int
    entry: int
    segments_offset: int
    sections_offset: int
    flags: int
    size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_section: int


class Section:
    def __init__(
        self, name: str, type: int, flags: int = 0, align: int = 1, entry_size: int = 0, data: bytes = b""
    ) -> None:
        self.name, self.type, self.flags, self.align, self.entry_size = name, type, flags, align, entry_size
        self.data, self.size = bytearray(data), len(data)
        self.address = self.offset = self.link = self.info = self.number = 0

    def fill(self, data: bytes) -> None:
        self.data, self.size = bytearray(data), len(data)


class Symbol(NamedTuple):
    name: bytes
    info: int
    other: int
    section: int
    value: int
    size: int

    @property
    def type(self) -> int:
        return self.info & 15

    @property
    def visibility(self) -> int:
        return self.other & 3

    @property
    def is_exported(self) -> bool:
        return self.info >> 4 != LOCAL and self.visibility in (DEFAULT, PROTECTED)

    @property
    def is_preemptible(self) -> bool:
        """Whether the loader, and not the linker, decides what the name means."""
        return self.info >> 4 != LOCAL and self.visibility == DEFAULT


class ElfFile:
    def __init__(self, data: bytes) -> None:
        self.header = header = Header._make(HEADER.unpack_from(data))
        table = data[header.sections_offset :][: header.section_count * SECTION_HEADER.size]
        rows = list(SECTION_HEADER.iter_unpack(table))
        names_offset = rows[header.names_section][4]
        self.sections: list[Section] = []
        for number, (name, type, flags, address, offset, size, link, info, align, entry_size) in enumerate(
            rows
        ):
            title = _string_at(data, names_offset + name).decode("latin-1")
            content = b"" if type == NOBITS else data[offset : offset + size]
            section = Section(title, type, flags, align or 1, entry_size, content)
            section.address, section.offset, section.size = address, offset, size
            section.link, section.info, section.number = link, info, number
            self.sections.append(section)

    def of_type(self, type: int) -> list[Section]:
        return [section for section in self.sections if section.type == type]

    def symbols(self, table_type: int = SYMTAB) -> list[Symbol]:
        return [
            Symbol(_string_at(self.sections[table.link].data, name), *fields)
            for table in self.of_type(table_type)
            for name, *fields in SYMBOL.iter_unpack(table.data)
        ]

    def notes(self) -> dict[tuple[bytes, int], bytes]:
        """The content of each note, by owner and type."""
        found = {}
        for section in self.of_type(NOTES):
            position = 0
            while position < section.size:
                owner_size, content_size, type = NOTE.unpack_from(section.data, position)
                start = aligned(position + NOTE.size + owner_size, 4)
                owner = _string_at(section.data, position + NOTE.size)
                found[owner, type] = bytes(section.data[start : start + content_size])
                position = aligned(start + content_size, 4)
        return found

    def metadata(self) -> dict[str, Any]:
        import msgpack

        return msgpack.unpackb(self.notes()[METADATA_NOTE], unicode_errors="surrogateescape")


def aligned(value: int, alignment: int) -> int:
    return value + -value % alignment


def string_table(names: list[bytes]) -> tuple[bytes, dict[bytes, int]]:
    """The table, and where each name starts in it."""
    table, starts = bytearray(1), {b"": 0}
    for name in names:
        if name not in starts:
            starts[name] = len(table)
            table += name + b"\0"
    return bytes(table), starts


def _string_at(data: bytes | bytearray, start: int) -> bytes:
    return bytes(data[start : data.index(0, start)])
