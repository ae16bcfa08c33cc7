"""Reads a code object as a loader would. Whatever is wrong with the file is an `Error` that names it."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from lanewise.hardware.chips import CHIPS, MAX_WORKGROUP_SIZE, Chip
from lanewise.ir.diagnostics import CompileError, Location, listed, printable
from lanewise.ir.files import unreadable
from lanewise.machine_code import descriptor, elf

T = TypeVar("T")

_BUNDLE, _COMPRESSED_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_BUNDLE_ENTRY = struct.Struct("<QQQ")  # offset, size, length of the target's name
_HSA = 64  # the header's OS ABI
_VERSIONS = {2: 4, 3: 5, 4: 6}  # by the header's ABI version
# Targets whose code runs on several chips, by EF_AMDGPU_MACH, with the families of those chips.
_GENERIC_TARGETS = {
    0x51: ("GCN5",),
    0x53: ("RDNA2",),
    0x54: ("RDNA3", "RDNA3.5"),
    0x59: ("RDNA4",),
    0x5F: ("CDNA3", "CDNA4"),
}
_LONGEST_INSTRUCTION = 20
_MAX_IMAGE_BYTES = 1 << 30
_MAX_ARGUMENT_BYTES = 1 << 20


class Argument(NamedTuple):
    kind: str  # the metadata's `.value_kind`
    offset: int
    size: int


class KernelEntry(NamedTuple):
    name: str
    descriptor: descriptor.Descriptor
    arguments: tuple[Argument, ...]
    argument_bytes: int
    block: tuple[int, int, int] | None
    max_threads: int
    cluster: tuple[int, ...]
    metadata: Mapping[str, Any]


class Variable(NamedTuple):
    address: int
    size: int
    writable: bool


class CodeObject:
    """Addresses count from the start of `image`, which is the file as it lies in memory."""

    def __init__(self, data: bytes, name: str, chip: str | None = None) -> None:
        self.name = name
        with self.reading("header"):
            self.data = self._unbundled(data, chip)
            header = self._check_header(self.data)
            self.version = _VERSIONS[header.identity[8]]
            self.chip = self._pick_chip(header.flags & 0xFF, chip)
        with self.reading("sections"):
            self.file = elf.ElfFile(self.data)
            loaded = [section for section in self.file.sections if section.flags & elf.ALLOC]
            self.image = self._load(loaded)
            self.code = [range(s.address, s.address + s.size) for s in loaded if s.flags & elf.EXECUTE]
        with self.reading("symbols"):
            symbols = self.file.symbols(elf.DYNSYM) + self.file.symbols()
            self.functions = {s.value: _name(s) for s in symbols if s.type == elf.FUNCTION and s.section}
            self.variables = {
                _name(symbol): self._variable(symbol)
                for symbol in symbols
                if symbol.type == elf.OBJECT and 0 < symbol.section < len(self.file.sections)
            }
        with self.reading("relocations"):
            self.pointers = dict(self._relocations())
            """The places that the loader fills with an address, and those addresses."""
        with self.reading("metadata"):
            kernels = map(self._kernel, self.file.metadata()["amdhsa.kernels"])
            self.kernels = {kernel.name: kernel for kernel in kernels}

    def error(self, message: str, help: str | None = None) -> CompileError:
        return CompileError(message, Location(self.name), help=help)

    def holds_code(self, address: int) -> bool:
        return address % 4 == 0 and any(address in section for section in self.code)

    def code_at(self, address: int) -> bytes:
        """Enough for one instruction, or nothing outside the code."""
        return self.image[address : address + _LONGEST_INSTRUCTION] if self.holds_code(address) else b""

    @contextmanager
    def reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except (struct.error, LookupError, ValueError, TypeError, OverflowError):
            raise self.error(f"the code object is damaged or cut short: its {part} cannot be read") from None

    def _unbundled(self, data: bytes, chip: str | None) -> bytes:
        """`hipcc --genco` wraps one code object for each chip."""
        if data.startswith(_COMPRESSED_BUNDLE):
            raise self.error(
                "this is a compressed offload bundle", "clang-offload-bundler --unbundle opens it"
            )
        if not data.startswith(_BUNDLE):
            return data
        members, position = {}, len(_BUNDLE) + 8
        for _ in range(int.from_bytes(data[len(_BUNDLE) : position], "little")):
            offset, size, length = _BUNDLE_ENTRY.unpack_from(data, position)
            position += _BUNDLE_ENTRY.size + length
            _, is_device, target = data[position - length : position].decode().partition("amdhsa--")
            if is_device:
                members[target.partition(":")[0]] = data[offset : offset + size]
        if chip not in members and len(members) > 1:
            raise self.error(f"this bundle holds code for {listed(members)}", "pass one of them as the chip")
        return members.get(chip or "") or [*members.values()][0]

    def _check_header(self, data: bytes) -> elf.Header:
        if not data.startswith(elf.MAGIC):
            raise self.error("this file is no code object: it does not start as an ELF file does")
        header = elf.Header._make(elf.HEADER.unpack_from(data))
        if header.machine != elf.AMDGPU or header.identity[7] != _HSA:
            raise self.error(
                "this ELF file is not for amdgcn-amd-amdhsa, the target of AMD's compute kernels"
            )
        if header.type != elf.SHARED_OBJECT:
            raise self.error("this object is not linked", "link it with `ld.lld -shared`")
        if header.identity[8] not in _VERSIONS:
            raise self.error(f"this code object is of version {header.identity[8] + 2}, and not of 4, 5 or 6")
        if header.sections_offset + header.section_count * elf.SECTION_HEADER.size > len(data):
            raise self.error(f"the code object is cut short: it ends after {len(data)} bytes")
        return header

    def _pick_chip(self, machine: int, asked: str | None) -> Chip:
        families = _GENERIC_TARGETS.get(machine, ())
        fitting = [
            name for name, chip in CHIPS.items() if chip.elf_machine == machine or chip.family in families
        ]
        if not fitting:
            raise self.error(
                f"the code object is for a chip that Lanewise does not know (number {machine:#x})"
            )
        if asked is not None and str(asked) not in fitting:
            raise self.error(
                f"the code object is for {listed(fitting, 'or')}, not for {asked}", "leave the chip out"
            )
        return CHIPS[str(asked or fitting[0])]

    def _load(self, sections: list[elf.Section]) -> bytes:
        size = max(section.address + section.size for section in sections)
        if size > _MAX_IMAGE_BYTES:
            raise self.error(
                f"the code object takes {size:,} bytes when loaded, and may take {_MAX_IMAGE_BYTES:,}"
            )
        image = bytearray(size)
        for section in sections:
            if section.type != elf.NOBITS:
                memoryview(image)[section.address : section.address + section.size] = section.data
        return bytes(image)

    def _variable(self, symbol: elf.Symbol) -> Variable:
        _within(symbol.value + symbol.size, len(self.image))
        return Variable(symbol.value, symbol.size, bool(self.file.sections[symbol.section].flags & elf.WRITE))

    def _relocations(self) -> Iterator[tuple[int, int]]:
        symbols = self.file.symbols(elf.DYNSYM)
        for section in self.file.of_type(elf.RELA):
            if not section.flags & elf.ALLOC:
                continue
            for place, type, number, addend in elf.RELOCATION.iter_unpack(section.data):
                if type not in (elf.ABS64, elf.RELATIVE64):
                    raise self.error(
                        f"the code object has a relocation of type {type}, which is not supported"
                    )
                if type == elf.ABS64 and symbols[number].section == elf.UNDEFINED:
                    raise self.error(
                        f"the code object uses '{printable(_name(symbols[number]))}' but does not define it",
                        "link it with the object that does",
                    )
                target = addend + (symbols[number].value if type == elf.ABS64 else 0)
                yield _within(place, len(self.image) - 8), target

    def _kernel(self, entry: Mapping[str, Any]) -> KernelEntry:
        name, address = _of_type(entry[".name"], str), self.variables[entry[".symbol"]].address
        found = descriptor.read_descriptor(self.image[address:][: descriptor.LAYOUT.size], address, self.chip)
        if not self.holds_code(found.entry):
            raise self.error(f"the code object is damaged: '{printable(name)}' starts outside its code")
        arguments = tuple(
            Argument(
                _of_type(row[".value_kind"], str),
                _within(row[".offset"], _MAX_ARGUMENT_BYTES),
                _within(row[".size"], _MAX_ARGUMENT_BYTES),
            )
            for row in map(dict, entry.get(".args", ()))
        )
        stated = _within(entry[".kernarg_segment_size"], _MAX_ARGUMENT_BYTES)
        x, y, z = (_within(size, MAX_WORKGROUP_SIZE) for size in entry.get(".reqd_workgroup_size", (0, 0, 0)))
        return KernelEntry(
            name,
            found,
            arguments,
            max([stated, *(argument.offset + argument.size for argument in arguments)]),
            (x, y, z) if x * y * z else None,
            _within(entry[".max_flat_workgroup_size"], MAX_WORKGROUP_SIZE),
            tuple(_within(size, MAX_WORKGROUP_SIZE) or 1 for size in entry.get(".cluster_dims", (1, 1, 1))),
            entry,
        )


def read_file(name: str) -> bytes:
    try:
        with open(name, "rb") as stream:
            return stream.read(_MAX_IMAGE_BYTES)
    except (OSError, ValueError) as error:
        raise unreadable(name, error) from None


def _name(symbol: elf.Symbol) -> str:
    return symbol.name.decode(errors="surrogateescape")


def _of_type(value: object, expected: type[T]) -> T:
    if not isinstance(value, expected):
        raise TypeError(value)
    return value


def _within(value: object, limit: int) -> int:
    if not 0 <= (number := _of_type(value, int)) <= limit:
        raise ValueError(value)
    return number
