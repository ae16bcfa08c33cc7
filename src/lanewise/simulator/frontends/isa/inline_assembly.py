"""Runs a statement of inline assembly: its operands get registers, llvm-mc assembles it, and it is lifted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from lanewise.hardware.chips import Chip, Feature
from lanewise.ir.diagnostics import Location
from lanewise.machine_code import descriptor, elf
from lanewise.machine_code.assembler import AssemblyError, assemble
from lanewise.machine_code.decoder import EXEC, M0, SCC, VCC, Decoded, Operand, decoder_for
from lanewise.machine_code.text import InstructionLocation, operand_text
from lanewise.simulator.frontends.isa.calls import Linker
from lanewise.simulator.frontends.isa.flow import Placed
from lanewise.simulator.frontends.isa.lifter import Lifter
from lanewise.simulator.frontends.isa.machine import Machine
from lanewise.simulator.frontends.isa.terms import FLAG
from lanewise.simulator.frontends.isa.words import FILES, MODE, Part
from lanewise.simulator.graph.folding import signed
from lanewise.simulator.graph.nodes import I1, I64, Block, Node, const
from lanewise.simulator.instructions.builder import Builder, packed_size
from lanewise.simulator.instructions.instruction import Refusal
from lanewise.simulator.meaning import Shape

_REGISTERS = re.compile(r"\b([sva])(?:(\d+)\b|\[(\d+)(?::(\d+))?\])")
_SPECIAL = {"vcc": VCC, "vcc_lo": VCC, "vcc_hi": VCC + 1, "m0": M0, "exec": EXEC, "exec_lo": EXEC, "scc": SCC}
_FILE_OF = {"v": "v", "V": "v", "s": "s", "r": "s", "a": "a"}
_FILE_SIZES = {"s": 102, "v": 256, "a": 256}
_PLACEHOLDER = re.compile(r"\$(?:(\$)|(\d+)|\{(\d*)(?::(\w+))?\})")
_END = bytes.fromhex("000080bf")  # s_nop, which stands for whatever follows the statement
_FP16_OVERFLOW_FIELD = 1 | 23 << 6  # as s_setreg names it
# What the last statement in a block left in the registers that it names, for the next one there.
_left_behind: WeakKeyDictionary[Block, dict[int, Part]] = WeakKeyDictionary()


class Input(NamedTuple):
    value: Node
    shape: Shape


class Statement:
    """Pointers are already the simulator's own, so LDS and scratch start at 0."""

    has_apertures = False

    def __init__(
        self, b: Builder, text: str, constraints: str, inputs: Sequence[Input], outputs: Sequence[Shape]
    ) -> None:
        self.b, self.inputs, self.outputs, self.location = b, inputs, outputs, b.location
        self.named = {
            FILES[file] + number
            for file, one, first, last in _REGISTERS.findall(f"{text} {constraints}")
            for number in range(int(one or first), min(int(one or last or first) + 1, _FILE_SIZES[file]))
        }
        self.clobbered = {register for register in self.named if _is_clobbered(register, constraints)}
        self.taken, self.places = set(self.named), list[Operand]()
        words = [word for word in constraints.split(",") if word and not word.startswith("~")]
        if len(words) != len(outputs) + len(inputs) or any("*" in word for word in words):
            raise Refusal("its constraints must name one register or constant for each result and operand")
        for word, shape, value in zip(
            words, [*outputs, *(each.shape for each in inputs)], [*[None] * len(outputs), *inputs]
        ):
            self.places.append(self._place(word.lstrip("=&"), shape, value and value.value.constant))
        self.code = self._assembled(text) + _END
        self.results = [const(0, shape.size) for shape in outputs]

    def run(self) -> list[Node]:
        b, decoder = self.b, decoder_for(self.b.target.chip, self.b.mode.lanes)
        flushed, saturates, earlier = b.flushed, b.saturates, _left_behind.pop(b.block, {})

        def decode(address: int) -> Decoded:
            decoded = decoder.decode(self.code if address >= 0 else b"", address)
            return decoded._replace(name="s_endpgm") if address == len(self.code) - len(_END) else decoded

        def locate(placed: Placed) -> Location:
            return self.location.called_from(InstructionLocation("inline assembly", *placed, b.target.chip))

        self.mode = descriptor.IEEE | descriptor.DX10_CLAMP | descriptor.FP16_OVERFLOW * saturates
        self.mode |= 0x30 * (32 not in flushed) | 0xC0 * (64 not in flushed)
        self.last_mode = self.mode
        lifter = Lifter(b, self, Linker(decode).link(0), locate)
        lifter.lift(lambda m: self._start(m, earlier), (len(self.code) - len(_END), self._finish))
        b.location, b.flushed, b.saturates = self.location, flushed, saturates
        if self.last_mode != self.mode:
            if (self.last_mode ^ self.mode) != descriptor.FP16_OVERFLOW:
                raise Refusal("it leaves the float mode changed")
            b.emit("amdgcn.s.setreg", _FP16_OVERFLOW_FIELD, int(not saturates))
        return self.results

    # Registers for the operands.

    def _place(self, constraint: str, shape: Shape, constant: int | None) -> Operand:
        words = (
            self.b.mode.lanes // 32
            if shape == I1 and "v" not in constraint[:1]
            else -(-packed_size(shape) // 4)
        )
        if constraint.isdecimal() and int(constraint) < min(len(self.outputs), len(self.places)):
            return self.places[int(constraint)]
        if (name := constraint.strip("{}")) in _SPECIAL:
            return Operand("s", _SPECIAL[name], words)
        if constraint.startswith("{") and (match := _REGISTERS.fullmatch(name)):
            return Operand(match[1], int(match[2] or match[3]), words)
        if constant is not None and re.search("[inIJABC]", constraint.replace("VA", "")):
            return Operand(
                "int", signed(constant, shape.bits) if shape.kind == "int" and shape != I1 else constant
            )
        if not (file := next((_FILE_OF[letter] for letter in constraint if letter in _FILE_OF), None)):
            raise Refusal(f"it cannot meet the constraint {constraint!r}")
        step = min(words + words % 2, 4 if file == "s" else 2) if words > 1 else 1
        for first in range(0, _FILE_SIZES[file] - words + 1, step):
            if self.taken.isdisjoint(wanted := range(FILES[file] + first, FILES[file] + first + words)):
                self.taken.update(wanted)
                return Operand(file, first, words)
        raise Refusal("its operands need more registers than there are")

    def _assembled(self, text: str) -> bytes:
        """Where registers have halves, LLVM may give a 16-bit value either the low half or the whole."""
        chip, wave = self.b.target.chip, f"+wavefrontsize{self.b.mode.lanes}"
        try:
            return _machine_code(self._filled(text, None), chip, f"{wave},-real-true16", self.location)
        except AssemblyError as failure:
            if Feature.WMMA not in chip.has:
                raise
            try:
                return _machine_code(self._filled(text, 0), chip, f"{wave},+real-true16", self.location)
            except AssemblyError:
                raise failure from None

    def _filled(self, text: str, half: int | None) -> str:
        shapes = [*self.outputs, *(each.shape for each in self.inputs)]

        def fill(match: re.Match[str]) -> str:
            dollar, number, modifier = match[1], match[2] or match[3], match[4]
            if not number:
                return dollar or {"comment": ";", "private": ".L"}.get(modifier, "0")
            if int(number) >= len(self.places):
                raise Refusal(f"it has no operand {number}")
            place = self.places[int(number)]
            if place.file == "int" and modifier == "n":
                return str(-place.number)
            return operand_text(
                place._replace(half=half if shapes[int(number)].size == 2 else None), self.b.target.chip
            )

        return _PLACEHOLDER.sub(fill, text)

    # Values in and out.

    def _start(self, m: Machine, earlier: dict[int, Part]) -> None:
        b, registers = self.b, m.registers
        lanes = b.value("amdgcn.ballot", (const(1, 1), I1), result=I64)
        m.rest_under(lanes)
        registers.put(MODE, [registers.constant(self.mode)])
        registers.words |= dict.fromkeys(self.clobbered | (self.taken - self.named), registers.zero) | earlier
        for place, (value, shape) in zip(self.places[len(self.outputs) :], self.inputs):
            if place.file == "s" and shape == I1 and place.number != SCC:
                m.write_flags(place, m.term(value, FLAG))
            elif place.file != "int":
                data = b.to_bytes(value, shape)
                parts = registers.split(b.join([data, const(0, -data.size % 4)]))
                if place.file == "s":
                    parts = [
                        registers.split(b.first_active(registers.node([part], True)))[0] for part in parts
                    ]
                registers.put(FILES[place.file] + place.number, parts)
        registers.is_strict = True

    def _finish(self, m: Machine) -> None:
        b, registers = self.b, m.registers
        registers.is_strict, self.last_mode = False, m.setting(MODE)
        if registers.exec != m.resting_mask:
            raise Refusal("it cannot tell that EXEC ends as it began")
        for position, (place, shape) in enumerate(zip(self.places, self.outputs)):
            if place.file == "s" and shape == I1:
                self.results[position] = (m.scc if place.number == SCC else m.flag(place)).node
            else:
                data = registers.read(FILES[place.file] + place.number, place.words, registers.exec)
                self.results[position] = b.from_bytes(b.slice(data, 0, packed_size(shape)), shape)
        kept = [register for register in (*self.named, M0, VCC, VCC + 1) if register in registers.words]
        _left_behind[b.block] = {
            each: registers.parts(registers.get(each), registers.exec)[0] for each in kept
        }

    # Surroundings.

    def lds(self) -> Node:
        return const(0, 4)

    private = lds

    def code_address(self, offset: int) -> Node:
        raise Refusal("inline assembly has no address")

    def argument(self, address: int, size: int) -> None:
        return None


def _is_clobbered(register: int, constraints: str) -> bool:
    return any(
        int(one or first) <= register - FILES[file] <= int(one or last or first)
        for file, one, first, last in _REGISTERS.findall(" ".join(re.findall(r"[~=]&?\{.*?\}", constraints)))
    )


def _machine_code(text: str, chip: Chip, features: str, location: Location) -> bytes:
    try:
        return _text_section(text, chip.name, features)
    except AssemblyError as failure:
        failure.location = location
        raise


@lru_cache(maxsize=1024)
def _text_section(text: str, chip: str, features: str) -> bytes:
    file = elf.ElfFile(assemble(text, chip, features))
    if file.of_type(elf.RELA):
        raise Refusal("it names a symbol that it does not define", "pass the address as an operand")
    return b"".join([section.data for section in file.sections if section.name == ".text"])
