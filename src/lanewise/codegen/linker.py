"""Links one AMDGPU object into an HSACO, as `ld.lld -shared` does."""

from __future__ import annotations

import struct
from typing import NamedTuple

from lanewise.codegen import hash_tables
from lanewise.codegen.segments import Image
from lanewise.machine_code import elf
from lanewise.machine_code.elf import ALLOC, WRITE, ElfFile, Section, Symbol, aligned


class LinkError(Exception):
    pass


class UndefinedSymbols(LinkError):
    """Its arguments are the names."""


class RelocationKind(NamedTuple):
    size: int
    relative: bool = False  # to the place itself
    through_got: bool = False
    shift: int = 0


# The R_AMDGPU_* table of LLVM's AMDGPU user guide.
_KINDS = {
    1: RelocationKind(4),  # ABS32_LO
    2: RelocationKind(4, shift=32),  # ABS32_HI
    elf.ABS64: RelocationKind(8),
    4: RelocationKind(4, relative=True),  # REL32
    5: RelocationKind(8, relative=True),  # REL64
    6: RelocationKind(4),  # ABS32
    7: RelocationKind(4, relative=True, through_got=True),  # GOTPCREL
    8: RelocationKind(4, relative=True, through_got=True),  # GOTPCREL32_LO
    9: RelocationKind(4, relative=True, through_got=True, shift=32),  # GOTPCREL32_HI
    10: RelocationKind(4, relative=True),  # REL32_LO
    11: RelocationKind(4, relative=True, shift=32),  # REL32_HI
}
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_RELAENT, _DT_STRSZ, _DT_SYMENT = range(4, 12)
_DT_GNU_HASH, _DT_RELACOUNT = 0x6FFFFEF5, 0x6FFFFFF9
_GATHERED = (".text", ".rodata", ".data.rel.ro", ".data", ".bss")  # each with all sections named `it.*`
_GOT_ENTRY = 8


class Relocation(NamedTuple):
    section: Section
    offset: int
    type: int
    symbol: int
    addend: int


def link(object_file: bytes) -> bytes:
    return _Linker(ElfFile(object_file)).link()


class _Linker:
    def __init__(self, source: ElfFile) -> None:
        self.source, self.symbols = source, source.symbols()
        if undefined := [symbol.name for symbol in self.symbols[1:] if symbol.section == elf.UNDEFINED]:
            raise UndefinedSymbols(*(name.decode("utf-8", "surrogateescape") for name in undefined))
        self.outputs: dict[str, Section] = {}
        self.homes: dict[int, tuple[Section, int]] = {}  # where each input section went
        for section in source.sections[1:]:
            if section.type not in (elf.SYMTAB, elf.STRTAB, elf.RELA) and section.name != ".note.GNU-stack":
                self._gather(section)
        self.static: list[Relocation] = []
        self.dynamic: list[Relocation] = []  # left to the loader
        for table in source.of_type(elf.RELA):
            output, start = self.homes[table.info]
            for offset, *fields in elf.RELOCATION.iter_unpack(table.data):
                self._sort_relocation(Relocation(output, start + offset, *fields))
        self._make_got()

    def _gather(self, section: Section) -> None:
        name = next((name for name in _GATHERED if f"{section.name}.".startswith(f"{name}.")), section.name)
        output = self.outputs.setdefault(name, Section(name, section.type, entry_size=section.entry_size))
        output.flags |= section.flags & (WRITE | ALLOC | elf.EXECUTE | elf.MERGE | elf.STRINGS)
        output.align = max(output.align, section.align)
        if output.entry_size != section.entry_size:
            output.entry_size = 0
        start = aligned(output.size, section.align)
        if output.type != elf.NOBITS:
            output.data += bytes(start - output.size) + section.data.ljust(section.size, b"\0")
        output.size = start + section.size
        self.homes[section.number] = output, start

    def _sort_relocation(self, relocation: Relocation) -> None:
        kind = _KINDS.get(relocation.type)
        is_loaded = relocation.section.flags & ALLOC
        is_address = is_loaded and self.symbols[relocation.symbol].section != elf.ABSOLUTE
        if is_address and relocation.type == elf.ABS64:
            self.dynamic.append(relocation)
            return
        if kind is None or is_address and not kind.relative:
            raise LinkError(f"a code object cannot hold a relocation of type {relocation.type}")
        self.static.append(relocation)

    def _make_got(self) -> None:
        wanted = sorted({one.symbol for one in self.static if _KINDS[one.type].through_got})
        self.got = Section(
            ".got", elf.PROGBITS, ALLOC | WRITE, _GOT_ENTRY, 0, bytes(len(wanted) * _GOT_ENTRY)
        )
        self.got_offsets = {symbol: position * _GOT_ENTRY for position, symbol in enumerate(wanted)}
        self.dynamic += [
            Relocation(self.got, at, elf.ABS64, symbol, 0) for symbol, at in self.got_offsets.items()
        ]

    def link(self) -> bytes:
        exported = [number for number, symbol in enumerate(self.symbols) if symbol.is_exported]
        strings, name_starts = elf.string_table([self.symbols[number].name for number in exported])
        exported = sorted(
            exported, key=lambda at: hash_tables.gnu_bucket(self.symbols[at].name, len(exported))
        )
        names = [self.symbols[number].name for number in exported]

        dynsym = Section(".dynsym", elf.DYNSYM, ALLOC, 8, elf.SYMBOL.size)
        gnu_hash = Section(".gnu.hash", elf.GNU_HASH, ALLOC, 8, 0, hash_tables.gnu_table(names))
        sysv_hash = Section(".hash", elf.HASH, ALLOC, 4, 4, hash_tables.sysv_table(names))
        dynstr = Section(".dynstr", elf.STRTAB, ALLOC, data=strings)
        rela = Section(".rela.dyn", elf.RELA, ALLOC, 8, elf.RELOCATION.size)
        dynamic = Section(".dynamic", elf.DYNAMIC, ALLOC | WRITE, 8, 16)
        symtab, strtab = Section(".symtab", elf.SYMTAB, 0, 8, elf.SYMBOL.size), Section(".strtab", elf.STRTAB)
        tables = [dynsym, gnu_hash, sysv_hash, dynstr, rela]
        dynsym.fill(bytes((len(exported) + 1) * elf.SYMBOL.size))
        rela.fill(bytes(len(self.dynamic) * elf.RELOCATION.size))
        dynamic.fill(self._dynamic_entries(*tables))  # For its size; the addresses come next.

        loader_parts = [table for table in tables if table.size]
        got = [self.got] if self.got.size else []
        image = Image([*loader_parts, *self.outputs.values(), dynamic, *got, symtab, strtab])
        gnu_hash.link = sysv_hash.link = rela.link = dynsym.number
        dynsym.link = dynamic.link = dynstr.number
        dynsym.info = 1
        dynsym.fill(self._symbol_table([self.symbols[number] for number in exported], name_starts))
        rela.fill(self._loader_relocations(exported))
        dynamic.fill(self._dynamic_entries(*tables))
        self._fill_symtab(symtab, strtab)
        for relocation in self.static:
            self._apply(relocation)
        return image.write(self.source.header)

    def _address(self, symbol: Symbol) -> int:
        if symbol.section not in self.homes:
            return symbol.value
        output, start = self.homes[symbol.section]
        return output.address + start + symbol.value

    def _apply(self, relocation: Relocation) -> None:
        section, offset, type, symbol, addend = relocation
        kind = _KINDS[type]
        if kind.through_got:
            value = self.got.address + self.got_offsets[symbol] + addend
        else:
            value = self._address(self.symbols[symbol]) + addend
        if kind.relative:
            value -= section.address + offset
        bits = (value >> kind.shift) % (1 << 8 * kind.size)
        section.data[offset : offset + kind.size] = bits.to_bytes(kind.size, "little")

    def _loader_relocations(self, exported: list[int]) -> bytes:
        dynamic_number = {number: position for position, number in enumerate(exported, start=1)}
        rows = []
        for section, offset, _, number, addend in self.dynamic:
            symbol, place = self.symbols[number], section.address + offset
            if symbol.is_preemptible:
                rows.append((place, elf.ABS64, dynamic_number[number], addend))
            else:
                rows.append((place, elf.RELATIVE64, 0, self._address(symbol) + addend))
        rows.sort(key=lambda row: (row[2], row[0]))
        return b"".join([elf.RELOCATION.pack(*row) for row in rows])

    def _dynamic_entries(
        self, dynsym: Section, gnu_hash: Section, sysv_hash: Section, dynstr: Section, rela: Section
    ) -> bytes:
        entries = {}
        if self.dynamic:
            entries = {_DT_RELA: rela.address, _DT_RELASZ: rela.size, _DT_RELAENT: rela.entry_size}
        if relative := sum(not self.symbols[relocation.symbol].is_preemptible for relocation in self.dynamic):
            entries[_DT_RELACOUNT] = relative
        entries |= {_DT_SYMTAB: dynsym.address, _DT_SYMENT: dynsym.entry_size}
        entries |= {_DT_STRTAB: dynstr.address, _DT_STRSZ: dynstr.size}
        entries |= {_DT_GNU_HASH: gnu_hash.address, _DT_HASH: sysv_hash.address, 0: 0}
        return b"".join([struct.pack("<QQ", *entry) for entry in entries.items()])

    def _symbol_table(self, symbols: list[Symbol], name_starts: dict[bytes, int]) -> bytes:
        rows = [bytes(elf.SYMBOL.size)]
        for symbol in symbols:
            section = self.homes[symbol.section][0].number if symbol.section in self.homes else symbol.section
            info = symbol.info if symbol.is_exported else symbol.info & 0xF  # Hidden symbols become local.
            name, address = name_starts[symbol.name], self._address(symbol)
            rows.append(elf.SYMBOL.pack(name, info, symbol.other, section, address, symbol.size))
        return b"".join(rows)

    def _fill_symtab(self, symtab: Section, strtab: Section) -> None:
        named = [symbol for symbol in self.symbols if symbol.name]
        kept = [symbol for symbol in named if symbol.is_exported or not symbol.name.startswith(b".L")]
        kept.sort(key=lambda symbol: symbol.is_exported)
        strings, name_starts = elf.string_table([symbol.name for symbol in kept])
        strtab.fill(strings)
        symtab.fill(self._symbol_table(kept, name_starts))
        symtab.link, symtab.info = strtab.number, 1 + sum(not symbol.is_exported for symbol in kept)
